//! `tailbound doctor`: a dry run, explained for a person.

use std::fmt::Write;
use std::process::ExitCode;
use std::time::Duration;

use serde_json::{Value, json};

use super::{client, once};
use crate::config::{RootSpec, Settings};
use crate::display;
use crate::error::{ErrorContext, Result};
use crate::reconcile::{ProcVisibility, Reconciler};
use crate::volume::{Abilities, own_uid};

pub fn run(settings: Settings, json: bool) -> Result<ExitCode> {
    let is_dry_run = settings.dry_run;
    let reconciler = Reconciler::new(
        {
            let mut settings = settings;
            settings.dry_run = true;
            settings
        },
        0,
    );
    let (mut report, settings) = (once::pass(&reconciler)?, &reconciler.settings);
    for (index, root) in settings.roots.iter().enumerate() {
        report["directories"][index]["abilities"] =
            match Abilities::probe(&root.path).context("test the filesystem") {
                Ok(abilities) => json!(abilities),
                Err(error) => error.status(),
            };
        if root.is_sealed() {
            borrow_from_daemon(&mut report, settings, index, root);
        }
    }
    let visibility = ProcVisibility::now();
    report["dryRun"] = is_dry_run.into();
    report["version"] = env!("CARGO_PKG_VERSION").into();
    report["user"] = format!("{}:{}", own_uid(), nix::unistd::getegid()).into();
    report["settings"] = json!(settings.effective);
    report["warnings"] = json!(settings.warnings);
    report["processes"] = json!(visibility);
    super::print(if json {
        format!("{report}\n")
    } else {
        render(&report, visibility)
    })?;
    Ok(ExitCode::from(u8::from(once::has_findings(&report))))
}

/// A sealed root cannot be listed without changing it. The daemon holds it open, and can tell.
fn borrow_from_daemon(report: &mut Value, settings: &Settings, index: usize, root: &RootSpec) {
    let Ok(reply) = client::get(settings.listen, "/status", Duration::from_secs(2)) else {
        return;
    };
    let (status, path): (Value, _) = (
        serde_json::from_slice(&reply).unwrap_or_default(),
        display::name(&root.path),
    );
    let Some(directory) = items(&status["directories"]).find(|directory| directory["path"] == path)
    else {
        return;
    };
    report["directories"][index]["bytes"] = directory["bytes"].clone();
    let is_inside = |item: &Value| std::path::Path::new(text(&item["path"])).starts_with(&path);
    for list in ["findings", "notes"] {
        let own = items(&report[list]).filter(|item| !is_inside(item));
        report[list] = own
            .chain(items(&status[list]).filter(|item| is_inside(item)))
            .cloned()
            .collect();
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn render(report: &Value, visibility: ProcVisibility) -> String {
    let settings = report["settings"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, set)| {
            let origin = if set["origin"] == "default" {
                String::new()
            } else {
                format!("  ({})", text(&set["origin"]))
            };
            format!("{name:<18} {}{origin}", text(&set["value"]))
        });
    let warnings = items(&report["warnings"]).map(|warning| format!("warning: {}", text(warning)));
    let mut processes = vec![visibility.describe().to_owned()];
    if visibility != ProcVisibility::Shared {
        processes.push(
            "so an open file or cwd does not protect a directory: only its age and flock do".into(),
        );
    }
    let explained = |item: &Value| {
        let [reason, path, message, cure] =
            ["reason", "path", "message", "cure"].map(|key| text(&item[key]));
        format!("{reason}  {path}\n    cause: {message}\n    cure:  {cure}")
    };
    let unlisted = report["unlistedFindings"]
        .as_u64()
        .filter(|&count| count > 0)
        .map(|count| format!("and {count} more"));
    let planned = |item: &Value| {
        format!(
            "{}  {}: {}",
            text(&item["action"]),
            text(&item["path"]),
            text(&item["reason"])
        )
    };

    let sections: [(&str, Vec<String>); 6] = [
        ("Settings", settings.chain(warnings).collect()),
        ("Processes", processes),
        (
            "Directories",
            items(&report["directories"]).map(directory).collect(),
        ),
        (
            "Findings",
            items(&report["findings"])
                .map(explained)
                .chain(unlisted)
                .collect(),
        ),
        ("Notes", items(&report["notes"]).map(explained).collect()),
        (
            "The daemon would",
            items(&report["planned"]).map(planned).collect(),
        ),
    ];
    let mut out = format!(
        "tailbound {}, running as {}\n",
        text(&report["version"]),
        text(&report["user"])
    );
    for (title, lines) in sections {
        let _ = writeln!(
            out,
            "\n{title}\n  {}",
            if lines.is_empty() {
                "(nothing)".into()
            } else {
                lines.join("\n  ")
            }
        );
    }
    out
}

fn directory(item: &Value) -> String {
    let abilities = &item["abilities"];
    let abilities = abilities["message"]
        .as_str()
        .map(str::to_owned)
        .unwrap_or_else(|| {
            ["leases", "holes", "collapse"]
                .map(|name| {
                    format!(
                        "{name}: {}",
                        if abilities[name] == true { "yes" } else { "no" }
                    )
                })
                .join(", ")
        });
    let size = display::size(item["bytes"].as_u64().unwrap_or(0));
    format!(
        "{} ({}): {size} allocated; {abilities}",
        text(&item["path"]),
        text(&item["role"])
    )
}
