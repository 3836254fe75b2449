//! Lays out the parts of a status for a person.
//!
//! The layout may change between releases. Scripts read the JSON.

use std::path::Path;

use crate::display;
use crate::report::{ActionRecord, Directory, Finding, Status};

pub fn section(title: &str, lines: impl IntoIterator<Item = String>) -> String {
    let lines = Vec::from_iter(lines);
    if lines.is_empty() {
        return format!("\n{title}\n  (nothing)\n");
    }
    format!("\n{title}\n  {}\n", lines.join("\n  "))
}

/// A path, with the repository that it belongs to.
fn place(path: &str, repository: &Option<String>) -> String {
    match repository {
        Some(repository) => format!("{repository} ({path})"),
        None => path.into(),
    }
}

pub fn finding(finding: &Finding) -> String {
    let Finding { message, cure, .. } = finding;
    let place = place(&finding.path, &finding.repository);
    let reason = finding.reason.name();
    format!("{reason}  {place}\n    cause: {message}\n    cure:  {cure}")
}

pub fn action(record: &ActionRecord) -> String {
    let place = place(&record.path, &record.repository);
    format!("{}  {place}: {}", record.action.name(), record.reason)
}

fn more(count: usize) -> Option<String> {
    if count == 0 {
        return None;
    }
    Some(format!("and {count} more"))
}

pub fn planned(status: &Status) -> String {
    let lines = status.planned.iter().map(action);
    section(
        "The daemon would",
        lines.chain(more(status.unlisted_planned)),
    )
}

pub fn findings_and_notes(status: &Status) -> String {
    let findings = status.findings.iter().map(finding);
    section("Findings", findings.chain(more(status.unlisted_findings)))
        + &section("Notes", status.notes.iter().map(finding))
}

pub fn warnings(status: &Status) -> impl Iterator<Item = String> {
    let warnings = status.warnings.iter();
    warnings.map(|warning| format!("warning: {warning}"))
}

/// `suffix` goes at the end of its first line. Its cache entries follow.
pub fn directory(directory: &Directory, suffix: &str) -> String {
    let (path, role) = (&directory.path, directory.role.name());
    // Only a directory that could be opened has been measured.
    if directory.volume_size_bytes == 0 && !Path::new(path).exists() {
        return format!("{path} ({role}): absent");
    }
    let sizes = [
        directory.bytes,
        directory.volume_free_bytes,
        directory.volume_size_bytes,
    ];
    let [allocated, free, size] = sizes.map(display::size);
    let mut lines = vec![format!(
        "{path} ({role}): {allocated} allocated; {free} of {size} free{suffix}"
    )];
    for entry in &directory.entries {
        let size = display::size(entry.bytes);
        let name = place(&entry.name, &entry.repository);
        lines.push(format!("{size:>11}  last used {}  {name}", entry.last_used));
    }
    lines.extend(more(directory.unlisted_entries));
    lines.join("\n    ")
}
