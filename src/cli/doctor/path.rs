//! `tailbound doctor PATH`: what one path is taken for, by which rule, and what would happen to it.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde::Serialize;

use crate::cli::once::UntilSigterm;
use crate::cli::print::{print, print_json};
use crate::cli::render::{self, section};
use crate::config::{Policy, Role};
use crate::display;
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::reconcile::{Reconciler, Root};
use crate::report::{ActionRecord, Finding, Status};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Explanation {
    path: String,
    root: String,
    role: Role,
    taken_for: String,
    rules: Vec<String>,
    policy: Vec<String>,
    findings: Vec<Finding>,
    notes: Vec<Finding>,
    planned: Vec<ActionRecord>,
}

/// `status` is that of a dry run.
pub fn explain(
    reconciler: &Reconciler,
    status: Status,
    path: &Path,
    json: bool,
) -> Result<ExitCode> {
    let (root, relative) = locate(reconciler, path)?;
    let (settings, spec) = (&reconciler.settings, &root.spec);
    let (whole, is_dir) = (display::name(spec.absolute(&relative)), path.is_dir());
    // What is done to a unit above it is done to it too.
    let concerns =
        |other: &str| Path::new(other).starts_with(&whole) || Path::new(&whole).starts_with(other);
    let keep = |list: Vec<Finding>| list.into_iter().filter(|it| concerns(&it.path)).collect();
    let mut explanation = Explanation {
        path: whole.clone(),
        root: display::name(&spec.path),
        role: spec.role,
        taken_for: "it is a root, which is never removed".into(),
        rules: Vec::new(),
        policy: Vec::new(),
        findings: keep(status.findings),
        notes: keep(status.notes),
        planned: (status.planned.into_iter().filter(|it| concerns(&it.path))).collect(),
    };
    if !relative.as_os_str().is_empty() {
        let described = reconciler.describe(root, &relative, &UntilSigterm::default())?;
        explanation.taken_for = described.taken_for;
        explanation.rules = settings.rule_labels(spec, &relative, is_dir);
        explanation.policy = (described.policy).map_or_else(Vec::new, |it| duties(&it, spec.role));
    }
    match json {
        true => print_json(&explanation)?,
        false => print(explanation.to_text())?,
    }
    Ok(ExitCode::from(u8::from(!explanation.findings.is_empty())))
}

/// The innermost root that holds `path`, however either is spelled, and the path from there. A
/// symlink at its end is not followed.
fn locate<'a>(reconciler: &'a Reconciler, path: &Path) -> Result<(&'a Root, PathBuf)> {
    let shown = display::name(path);
    let real = match (path.is_symlink(), path.parent(), path.file_name()) {
        (true, Some(parent), Some(name)) => {
            (Path::new(".").join(parent).canonicalize()).map(|it| it.join(name))
        }
        _ => path.canonicalize(),
    };
    let real = real.context(format!("find {shown}"))?;
    let inside = reconciler.roots.iter().filter_map(|root| {
        let relative = real
            .strip_prefix(root.spec.path.canonicalize().ok()?)
            .ok()?;
        Some((root, relative.to_owned()))
    });
    let innermost = inside.min_by_key(|(_, relative)| relative.as_os_str().len());
    innermost.ok_or_else(|| {
        let why = format!("{shown} is in none of the configured directories, and is left alone");
        Error::new(Reason::NotFound, why)
    })
}

fn duties(policy: &Policy, role: Role) -> Vec<String> {
    let limit = display::size(policy.max_bytes as u64);
    let age = policy.max_age.map(humantime::format_duration);
    let duties = [
        (policy.bound).then(|| format!("a log here is bounded to {limit}")),
        (policy.repair).then(|| "lost permissions are given back".into()),
        (policy.git).then(|| "what a killed git leaves is cleared".into()),
        age.and_then(|age| match role {
            Role::Output if policy.bound && !policy.is_unit() => {
                Some(format!("a closed log here goes after {age} unchanged"))
            }
            _ if !policy.is_unit() => None,
            Role::Cache => Some(format!("it goes after {age} unused")),
            _ => Some(format!("it goes after {age} unchanged")),
        }),
    ];
    duties.into_iter().flatten().collect()
}

impl Explanation {
    fn to_text(&self) -> String {
        let Explanation {
            path,
            root,
            taken_for,
            ..
        } = self;
        let role = self.role.name();
        [
            format!("{path}\n  in the {role} directory {root}\n  {taken_for}\n"),
            section("Rules that match", self.rules.clone()),
            section("What applies", self.policy.clone()),
            section("Findings", self.findings.iter().map(render::finding)),
            section("Notes", self.notes.iter().map(render::finding)),
            section("The daemon would", self.planned.iter().map(render::action)),
        ]
        .concat()
    }
}
