//! `tailbound status`: what the running daemon knows.
//!
//! It reads nothing but the daemon's answer, so it is quick, and as old as the last sweep.

use std::process::ExitCode;

use super::client;
use super::print::print;
use super::render::{self, section};
use crate::config::Settings;
use crate::error::Result;
use crate::report::ActionRecord;

/// So many of the last actions are shown to a person.
const SHOWN_ACTIONS: usize = 20;

pub fn run(settings: &Settings, json: bool) -> Result<ExitCode> {
    if json {
        // As it came, with any key that a newer daemon has added.
        print(client::get(settings.listen, "/status", client::TIMEOUT)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let status = client::status(settings.listen, client::TIMEOUT)?;
    let state = if status.ready == Some(false) {
        "in its first pass"
    } else if status.dry_run {
        "ready, in a dry run"
    } else {
        "ready"
    };
    let mut text = format!("The daemon is {state}.\n");
    text.extend(render::warnings(&status).map(|warning| warning + "\n"));
    let directories = status.directories.iter();
    text += &section(
        "Directories",
        directories.map(|it| render::directory(it, "")),
    );
    text += &render::findings_and_notes(&status);
    if status.dry_run {
        text += &render::planned(&status);
    } else {
        let older = status.actions.len().saturating_sub(SHOWN_ACTIONS);
        let line = |record: &ActionRecord| format!("{}  {}", record.time, render::action(record));
        text += &section("Last actions", status.actions[older..].iter().map(line));
    }
    print(text)?;
    Ok(ExitCode::SUCCESS)
}
