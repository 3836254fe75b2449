//! `tailbound runs`: prints the shims' recent runs, as the daemon remembers them.
//!
//! The daemon keeps them in memory only, so the list starts empty when the daemon restarts.

use std::cmp::Reverse;
use std::process::ExitCode;

use super::client;
use super::print::{print, print_json};
use crate::config::Settings;
use crate::display;
use crate::error::Result;
use crate::report::shims::Run;

#[derive(Debug, clap::Args)]
pub struct Options {
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
    /// Put the slowest or the largest first, and not the newest
    #[arg(long, value_enum)]
    by: Option<Order>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Order {
    Time,
    Memory,
}

const HEADINGS: [&str; 8] = [
    "STARTED",
    "PROGRAM",
    "OUTCOME",
    "SECONDS",
    "MEMORY",
    "APPLICATION",
    "PATH",
    "REPOSITORY",
];

pub fn run(settings: &Settings, options: &Options) -> Result<ExitCode> {
    let reply = client::get(settings.listen, "/runs", client::TIMEOUT)?;
    let mut runs: Vec<Run> = client::decode(&reply)?;
    match options.by {
        Some(Order::Time) => runs.sort_by(|one, other| other.seconds.total_cmp(&one.seconds)),
        Some(Order::Memory) => runs.sort_by_key(|run| Reverse(run.peak_bytes)),
        None => {}
    }
    if options.json {
        print_json(&runs)?;
    } else if runs.is_empty() {
        print("No shim has reported a run since the daemon started.\n")?;
    } else {
        print(table(runs))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn table(runs: Vec<Run>) -> String {
    let mut rows = vec![HEADINGS.map(String::from)];
    rows.extend(runs.into_iter().map(cells));
    let widths: [usize; HEADINGS.len()] = std::array::from_fn(|column| {
        let lengths = rows.iter().map(|row| row[column].chars().count());
        lengths.max().unwrap_or(0)
    });
    let mut text = String::new();
    for row in &rows {
        let padded = row.iter().zip(widths);
        let line = String::from_iter(padded.map(|(cell, width)| format!("{cell:width$}  ")));
        text += line.trim_end();
        text += "\n";
    }
    text
}

fn cells(run: Run) -> [String; HEADINGS.len()] {
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
    [
        run.started_at,
        run.program,
        run.outcome.name().into(),
        format!("{:.2}", run.seconds),
        or_dash(run.peak_bytes.map(display::size)),
        or_dash(run.subject.application),
        or_dash(run.subject.path),
        or_dash(run.subject.repository),
    ]
}
