//! `tailbound doctor`: a dry run, explained for a person. What is wrong comes first.
//!
//! It makes a pass of its own, so it works without a daemon. What only a daemon can know, it takes
//! from the one that runs, and lacks otherwise.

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
use crate::argocd;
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
    /// What the filesystem of each directory can do.
    #[serde(skip)]
    abilities: Vec<Result<Abilities>>,
}

pub fn run(mut settings: Settings, json: bool, path: Option<&Path>) -> Result<ExitCode> {
    let dry_run = std::mem::replace(&mut settings.dry_run, true);
    // For one path, as many actions are listed as the report has room for.
    let max_actions = if path.is_some() { usize::MAX } else { 0 };
    let reconciler = argocd::sidecar::reconciler(settings, max_actions);
    if let Some(path) = path {
        let (root, relative) = path::locate(&reconciler, path)?;
        reconciler.report.focus_on(root.spec.absolute(&relative));
    }
    let settings = &reconciler.settings;
    let daemons = status_of_daemon(settings);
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
    if json {
        print_json(&diagnosis.to_json())?;
    } else {
        print(diagnosis.to_text())?;
    }
    Ok(ExitCode::from(u8::from(diagnosis.status.has_findings())))
}

/// An empty status if no daemon answers, or if it can know nothing that we do not.
fn status_of_daemon(settings: &Settings) -> Status {
    if !settings.is_borrowed && !settings.roots.iter().any(|root| root.is_sealed()) {
        return Status::default();
    }
    client::status(settings.listen, settings::TIMEOUT).unwrap_or_default()
}

/// Takes the last use of cache entries from the daemon, which sees reads that leave no trace.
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

/// Takes from the daemon what only it knows: what is in a sealed root, which it holds open, and
/// what shims have told it.
fn borrow_findings(status: &mut Status, settings: &Settings, daemons: Status) {
    let mut sealed: Vec<String> = Vec::new();
    for (root, own) in settings.roots.iter().zip(&mut status.directories) {
        let known = daemons.directories.iter().find(|it| it.path == own.path);
        if root.is_sealed()
            && let Some(known) = known
        {
            own.clone_from(known);
            sealed.push(display::name(&root.path));
        }
    }
    let is_daemons = |it: &Finding| {
        let is_sealed = sealed
            .iter()
            .any(|root| Path::new(&it.path).starts_with(root));
        is_sealed || (settings.is_borrowed && it.reason.needs_a_daemon())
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
        let title = if self.from_daemon {
            "Settings, as the running daemon has them"
        } else {
            "Settings"
        };
        let mut processes = vec![self.processes.describe()];
        if self.processes != ProcVisibility::Shared {
            processes.push("so a process's cwd does not protect a directory");
        }
        let directories = status.directories.iter().zip(&self.abilities);
        let directories =
            directories.map(|(it, abilities)| render::directory(it, &describe(abilities)));
        [
            headline(status),
            String::from_iter(render::warnings(status).map(|warning| warning + "\n")),
            render::findings_and_notes(status),
            render::planned(status),
            section("Directories", directories),
            section("Processes", processes.into_iter().map(String::from)),
            format!("\ntailbound {version}, running as {user}\n"),
            section(title, settings),
        ]
        .concat()
    }
}

fn headline(status: &Status) -> String {
    match status.findings.len() + status.unlisted_findings {
        0 => "No findings.\n".into(),
        1 => "1 finding needs attention.\n".into(),
        count => format!("{count} findings need attention.\n"),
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
