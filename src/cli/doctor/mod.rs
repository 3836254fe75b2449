//! `tailbound doctor`: a dry run, explained for a person.

mod path;
mod settings;

use std::path::Path;
use std::process::ExitCode;

use serde::Serialize;
use serde_json::json;

pub use settings::of_daemon;

use super::print::{print, print_json};
use super::render::{self, section};
use super::{client, once};
use crate::config::{Origin, Settings};
use crate::display;
use crate::error::{ErrorContext, Result};
use crate::reconcile::{ProcVisibility, Reconciler};
use crate::report::{Finding, Status};
use crate::sys::{Abilities, Time, own_uid};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Diagnosis {
    #[serde(flatten)]
    status: Status,
    version: &'static str,
    user: String,
    processes: ProcVisibility,
    /// The settings are those of the running daemon.
    from_daemon: bool,
    /// For each directory.
    #[serde(skip)]
    abilities: Vec<Result<Abilities>>,
}

pub fn run(mut settings: Settings, json: bool, path: Option<&Path>) -> Result<ExitCode> {
    let dry_run = std::mem::replace(&mut settings.dry_run, true);
    // One path may be behind any number of others.
    let reconciler = Reconciler::new(settings, path.map_or(0, |_| usize::MAX));
    let settings = &reconciler.settings;
    let is_needed = settings.is_borrowed || settings.roots.iter().any(|root| root.is_sealed());
    let daemons = is_needed.then(|| client::status(settings.listen, settings::TIMEOUT).ok());
    let daemons = daemons.flatten().unwrap_or_default();
    borrow_reads(&reconciler, &daemons);
    let mut status = once::pass(&reconciler)?;
    status.dry_run = dry_run;
    borrow_findings(&mut status, settings, daemons);
    if let Some(path) = path {
        return path::explain(&reconciler, status, path, json);
    }
    let roots = settings.roots.iter();
    let abilities = roots.map(|it| Abilities::probe(&it.path).context("test the filesystem"));
    let diagnosis = Diagnosis {
        status,
        version: env!("CARGO_PKG_VERSION"),
        user: format!("{}:{}", own_uid(), nix::unistd::getegid()),
        processes: ProcVisibility::now(),
        from_daemon: settings.is_borrowed,
        abilities: abilities.collect(),
    };
    match json {
        true => print_json(&diagnosis.to_json())?,
        false => print(diagnosis.to_text())?,
    }
    Ok(ExitCode::from(u8::from(diagnosis.status.has_findings())))
}

/// The daemon hears reads that leave no trace on the volume.
fn borrow_reads(reconciler: &Reconciler, daemons: &Status) {
    for root in &reconciler.roots {
        let path = display::name(&root.spec.path);
        let known = daemons.directories.iter().filter(|it| it.path == path);
        for entry in known.flat_map(|directory| &directory.entries) {
            if let Ok(used) = humantime::parse_rfc3339(&entry.last_used) {
                let used = Time::now().minus(used.elapsed().unwrap_or_default());
                root.reads.record(entry.name.as_ref(), used);
            }
        }
    }
}

/// Only the daemon knows what is in a sealed root, which it holds open, and what shims have told
/// it.
fn borrow_findings(status: &mut Status, settings: &Settings, daemons: Status) {
    let mut sealed: Vec<String> = Vec::new();
    for (root, own) in settings.roots.iter().zip(&mut status.directories) {
        let known = daemons.directories.iter().find(|it| it.path == own.path);
        if let Some(known) = known.filter(|_| root.is_sealed()) {
            own.clone_from(known);
            sealed.push(display::name(&root.path));
        }
    }
    let is_daemons = |it: &Finding| {
        let is_sealed = sealed
            .iter()
            .any(|root| Path::new(&it.path).starts_with(root));
        is_sealed || settings.is_borrowed && it.reason.needs_a_daemon()
    };
    let lists = [
        (&mut status.findings, daemons.findings),
        (&mut status.notes, daemons.notes),
    ];
    for (own, daemons) in lists {
        own.retain(|it| !is_daemons(it));
        own.extend(daemons.into_iter().filter(is_daemons));
    }
}

impl Diagnosis {
    fn to_json(&self) -> serde_json::Value {
        let mut value = json!(self);
        for (index, abilities) in self.abilities.iter().enumerate() {
            value["directories"][index]["abilities"] = match abilities {
                Ok(abilities) => json!(abilities),
                Err(error) => error.status(),
            };
        }
        value
    }

    fn to_text(&self) -> String {
        let Diagnosis {
            status,
            version,
            user,
            ..
        } = self;
        let settings = status.settings.iter().map(|(name, set)| {
            let value = display::name(&set.value);
            match set.origin {
                Origin::Default => format!("{name:<18} {value}"),
                origin => format!("{name:<18} {value}  ({})", origin.name()),
            }
        });
        let title = match self.from_daemon {
            true => "Settings, as the running daemon has them",
            false => "Settings",
        };
        let unguarded = (self.processes != ProcVisibility::Shared).then_some(
            "so an open file or cwd does not protect a directory: only its age and flock do",
        );
        let processes = [self.processes.describe()].into_iter().chain(unguarded);
        let directories = status.directories.iter().zip(&self.abilities);
        let directories =
            directories.map(|(it, abilities)| render::directory(it, &describe(abilities)));
        [
            format!("tailbound {version}, running as {user}\n"),
            section(title, settings.chain(render::warnings(status))),
            section("Processes", processes.map(String::from)),
            section("Directories", directories),
            render::findings_and_notes(status),
            render::planned(status),
        ]
        .concat()
    }
}

fn describe(abilities: &Result<Abilities>) -> String {
    match abilities {
        Ok(it) => {
            let word = |is_able| if is_able { "yes" } else { "no" };
            let [leases, holes, collapse] = [it.leases, it.holes, it.collapse].map(word);
            format!("; leases: {leases}, holes: {holes}, collapse: {collapse}")
        }
        Err(error) => format!("; {error}"),
    }
}
