//! `tailbound doctor PATH`: what one path is taken for, by which rule, and what would happen to it.
//!
//! It filters a dry run of all roots. That is slower than a look at one path, but it shows what
//! a budget would do to the path too.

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
    // What happens to a directory above the path, or to anything below it, concerns the path too.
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
        planned: status.planned,
    };
    explanation.planned.retain(|it| concerns(&it.path));
    if !relative.as_os_str().is_empty() {
        let described = reconciler.describe(root, &relative, &UntilSigterm::default())?;
        explanation.taken_for = described.taken_for;
        explanation.rules = settings.rule_labels(spec, &relative, is_dir);
        if let Some(policy) = &described.policy {
            explanation.policy = duties(policy, spec.role);
        }
    }
    if json {
        print_json(&explanation)?;
    } else {
        print(explanation.to_text())?;
    }
    Ok(ExitCode::from(u8::from(!explanation.findings.is_empty())))
}

/// The innermost root that holds `path`, however either is spelled, and the path from there. A
/// symlink at its end is not followed.
pub fn locate<'a>(reconciler: &'a Reconciler, path: &Path) -> Result<(&'a Root, PathBuf)> {
    let shown = display::name(path);
    let real = if path.is_symlink()
        && let (Some(parent), Some(name)) = (path.parent(), path.file_name())
    {
        let real_parent = Path::new(".").join(parent).canonicalize();
        real_parent.map(|it| it.join(name))
    } else {
        path.canonicalize()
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
    let mut duties = Vec::new();
    if policy.bound {
        let limit = display::size(policy.max_bytes as u64);
        duties.push(format!("a log here is bounded to {limit}"));
    }
    if policy.repair {
        duties.push("lost permissions are given back".into());
    }
    if policy.git {
        duties.push("what a killed git leaves is cleared".into());
    }
    let Some(age) = policy.max_age.map(humantime::format_duration) else {
        return duties;
    };
    if policy.is_unit() && role == Role::Cache {
        duties.push(format!("it goes after {age} unused"));
    } else if policy.is_unit() {
        duties.push(format!("it goes after {age} unchanged"));
    } else if policy.bound && role == Role::Output {
        duties.push(format!("a closed log here goes after {age} unchanged"));
    }
    duties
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
