//! `tailbound submit`: hands a document to a client, smaller each time that it is refused for size.
//!
//! tailbound does not talk to the API server itself. The user's own client does, with its own
//! credentials. The price is that a refusal must be recognised in what that client prints.

mod bounded_json;
mod client;
mod document;
mod input;
mod yaml;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use super::input::Source;
use crate::config::Settings;
use crate::error::{Reason, Result};
use crate::refusal;
use document::Document;

/// Each attempt is half the size of the last, so the final one is 1/128 of the first.
const ATTEMPTS: usize = 8;

pub fn run(settings: &Settings, path: &Path, words: &[OsString]) -> Result<ExitCode> {
    crate::sys::map_large_buffers();
    let mut document = Document::read(settings, Source::open(settings, Some(path))?)?;
    if settings.dry_run {
        return super::print(document.bytes()).map(|()| ExitCode::SUCCESS);
    }
    let reply = offer(&mut document, words);
    if let Some(error) = document.archive(settings) {
        super::warn(error);
    }
    super::print(reply?).map(|()| ExitCode::SUCCESS)
}

/// Offers the document until the server takes it. Returns what the client then printed.
fn offer(document: &mut Document, words: &[OsString]) -> Result<Vec<u8>> {
    let mut attempts = 0;
    loop {
        let mut error = match client::offer(words, document.bytes()) {
            Ok(reply) => return Ok(reply),
            Err(error) => error,
        };
        attempts += 1;
        let is_smaller = attempts < ATTEMPTS
            && match error.reason {
                Reason::RequestEntityTooLarge => document.halve(),
                Reason::Invalid => document.cap(refusal::field_limits(&error.message)),
                _ => false,
            };
        if !is_smaller {
            if error.reason == Reason::RequestEntityTooLarge {
                error.message += document.largest_parts();
            }
            return Err(error);
        }
    }
}
