//! `tailbound evict`: has the daemon remove one idle cache entry.
//!
//! It needs the daemon, since only that knows the URL of a sealed clone and what was read lately.

use std::process::ExitCode;
use std::time::Duration;

use super::print::print;
use super::{client, render};
use crate::config::Settings;
use crate::display;
use crate::error::Result;
use crate::report::Evicted;

/// A sweep may come first, and a large tree takes long to delete.
const TIMEOUT: Duration = Duration::from_secs(300);

pub fn run(settings: &Settings, name: &str) -> Result<ExitCode> {
    let query = form_urlencoded::Serializer::new(String::new())
        .append_pair("name", name)
        .append_pair("dryRun", &settings.dry_run.to_string())
        .finish();
    let reply = client::ask(settings.listen, "POST", &format!("/evict?{query}"), TIMEOUT)?;
    let Evicted { actions, dry_run } = client::decode(&reply)?;
    let prefix = if dry_run { "dry run: " } else { "" };
    for record in actions {
        let size = display::size(record.bytes);
        print(format!("{prefix}{} ({size})\n", render::action(&record)))?;
    }
    Ok(ExitCode::SUCCESS)
}
