//! `tailbound status`: what the running daemon knows.

use std::process::ExitCode;

use super::client;
use super::print::print;
use super::render::{self, section};
use crate::config::Settings;
use crate::error::Result;

/// So many of the last actions are shown to a person.
const ACTIONS: usize = 20;

pub fn run(settings: &Settings, json: bool) -> Result<ExitCode> {
    if json {
        // As it came, with any key that a newer daemon has added.
        print(client::get(settings.listen, "/status", client::TIMEOUT)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let status = client::status(settings.listen, client::TIMEOUT)?;
    let state = match (status.ready, status.dry_run) {
        (Some(false), _) => "in its first pass",
        (_, true) => "ready, in a dry run",
        (_, false) => "ready",
    };
    let mut text = format!("The daemon is {state}.\n");
    text.extend(render::warnings(&status).map(|warning| warning + "\n"));
    let directories = status.directories.iter();
    text += &section(
        "Directories",
        directories.map(|it| render::directory(it, "")),
    );
    text += &render::findings_and_notes(&status);
    let last = &status.actions[status.actions.len().saturating_sub(ACTIONS)..];
    let last = last
        .iter()
        .map(|it| format!("{}  {}", it.time, render::action(it)));
    text += &match status.dry_run {
        true => render::planned(&status),
        false => section("Last actions", last),
    };
    print(text).map(|()| ExitCode::SUCCESS)
}
