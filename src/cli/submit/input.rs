//! Reads the input of `submit` in bounded memory.
//!
//! A small input is held as it is, so that the client can get the very same bytes. A large one is
//! not held: the client gets shortened JSON, and only the archive has the whole input.

use std::io::{self, Read};

use super::bounded_json::{BoundedJson, Json, ceiling};
use super::yaml;
use crate::archive::Recording;
use crate::bound::{Limits, Verdict, opens_document};
use crate::cli::input::{Source, one_document};
use crate::config::{ArchiveSettings, Settings};
use crate::error::{Error, ErrorContext, Reason, Result};

/// YAML over this size is offered as JSON. A manifest must be offered as it is, so it is refused.
const MAX_HELD_YAML: usize = 16 << 20;
const READING: &str = "read the document";

pub struct Submission {
    /// What is offered if nothing more has to be shortened.
    pub bytes: Vec<u8>,
    pub form: Form,
    /// The whole input on its way to the archive, if `bytes` is not the whole input.
    pub recording: Option<Recording>,
}

/// What [`Submission::bytes`] is.
pub enum Form {
    Json,
    /// One YAML document, with the same as JSON.
    Yaml(Vec<u8>),
    /// YAML with several objects. It is never shortened.
    Manifest,
}

pub fn read(settings: &Settings, source: Source, limits: &Limits) -> Result<Submission> {
    source.check_size()?;
    let mut reader = source.into_reader()?;
    // Enough to get past white space at the start, and to see whether it is JSON.
    let mut head = Vec::new();
    let mut head_reader = reader.by_ref().take(1 << 20);
    head_reader.read_to_end(&mut head).context(READING)?;
    let is_json = opens_document(&head);
    let input = Tee {
        reader: io::Cursor::new(head).chain(reader),
        held: Some(Vec::new()),
        max_held: if is_json {
            ceiling(limits)
        } else {
            MAX_HELD_YAML
        },
        archive: archive_of(settings),
        recording: None,
    };
    if is_json {
        read_json(input, limits)
    } else {
        read_yaml(input, limits)
    }
}

/// Starts to store an input in the archive, if there is one.
pub fn record(archive: Option<&ArchiveSettings>, start: &[u8]) -> Option<Recording> {
    let mut recording = Recording::new(archive?, "submit", "stdin");
    recording.push(start);
    Some(recording)
}

pub fn archive_of(settings: &Settings) -> Option<&ArchiveSettings> {
    if settings.dry_run {
        return None;
    }
    settings.archive.as_ref()
}

fn read_json(mut input: Tee<impl Read>, limits: &Limits) -> Result<Submission> {
    let mut json = BoundedJson::new(limits);
    let mut buffer = vec![0; 256 << 10];
    while json.wants_more() {
        match input.read(&mut buffer).context(READING)? {
            0 => break,
            count => json.push(&buffer[..count]),
        }
    }
    let bytes = match json.finish() {
        Json::Whole(bytes) => bytes,
        Json::Shortened(mut fitter) => one_document(&mut fitter)?.bytes,
    };
    Ok(Submission {
        bytes,
        form: Form::Json,
        recording: input.recording,
    })
}

fn read_yaml(mut input: Tee<impl Read>, limits: &Limits) -> Result<Submission> {
    let mut json = BoundedJson::new(limits);
    if yaml::to_json(&mut input, &mut json)? > 1 {
        return input.into_manifest();
    }
    let json = match json.finish() {
        Json::Whole(json) => {
            if let Some(bytes) = input.held {
                return Ok(Submission {
                    bytes,
                    form: Form::Yaml(json),
                    recording: None,
                });
            }
            json
        }
        Json::Shortened(mut fitter) => match fitter.finish() {
            Verdict::Document(fitted) => fitted?.bytes,
            _ => return input.into_manifest(),
        },
    };
    input.release();
    Ok(Submission {
        bytes: json,
        form: Form::Json,
        recording: input.recording,
    })
}

/// A reader that keeps a copy of what passes: in memory while it is small, and then in the archive.
struct Tee<'a, R> {
    reader: R,
    held: Option<Vec<u8>>,
    max_held: usize,
    archive: Option<&'a ArchiveSettings>,
    recording: Option<Recording>,
}

impl<R> Tee<'_, R> {
    /// Moves the copy from memory to the archive.
    fn release(&mut self) {
        if let Some(held) = self.held.take() {
            self.recording = record(self.archive, &held);
        }
    }

    fn into_manifest(self) -> Result<Submission> {
        let why = "the YAML is a manifest of several objects and over 16 MiB: split it";
        Ok(Submission {
            bytes: self
                .held
                .ok_or(Error::new(Reason::RequestEntityTooLarge, why))?,
            form: Form::Manifest,
            recording: None,
        })
    }
}

impl<R: Read> Read for Tee<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        match &mut self.held {
            Some(held) if held.len() + count <= self.max_held => {
                held.extend_from_slice(&buffer[..count]);
            }
            _ => self.release(),
        }
        if let Some(recording) = &mut self.recording {
            recording.push(&buffer[..count]);
        }
        Ok(count)
    }
}
