//! The document that `submit` sends, and the smaller versions that it tries after a refusal.
//!
//! Each version is made from the input again, and not from the last version. That holds the input
//! in memory for longer, but a retry does not cut a log that the last attempt has already cut.

use super::bounded_json::ceiling;
use super::input::{self, Form, Submission};
use crate::bound::{FieldPath, Fitted, Fitter, Limits, Verdict};
use crate::cli::input::Source;
use crate::config::Settings;
use crate::error::{Error, Reason, Result};

/// If the parts that cannot be cut exceed the budget, the first attempt gives the logs this much.
const ROOM_FOR_LOGS: usize = 64 << 10;

pub struct Document {
    input: Submission,
    limits: Limits,
    /// The limits that the server has stated for single fields.
    caps: Vec<(FieldPath, usize)>,
    /// The current version. `None` for a manifest of several objects, which is never shortened.
    fitted: Option<Fitted>,
    largest_parts: String,
}

impl Document {
    pub fn read(settings: &Settings, source: Source) -> Result<Document> {
        let limits = settings.limits_under(&source.policy);
        let mut document = Document {
            input: input::read(settings, source, &limits)?,
            limits,
            caps: Vec::new(),
            fitted: None,
            largest_parts: String::new(),
        };
        // The budget is only a guess at the server's limit, so a document over it is still sent.
        document.fitted = match document.fit(document.limits.object) {
            Err(error) if error.reason == Reason::RequestEntityTooLarge => {
                let least = document.fit(ceiling(&document.limits))?.map(|it| it.least);
                document.limits.object = least.unwrap_or(0) + ROOM_FOR_LOGS;
                document.fit(document.limits.object)?
            }
            fitted => fitted?,
        };
        Ok(document)
    }

    /// The bytes to send in the next attempt.
    pub fn bytes(&self) -> &[u8] {
        match &self.fitted {
            Some(fitted) if fitted.changed => &fitted.bytes,
            _ => &self.input.bytes,
        }
    }

    /// Text to append to an error message. It names the largest parts that cannot be shortened.
    pub fn largest_parts(&self) -> &str {
        &self.largest_parts
    }

    /// Stores the whole input in the archive if some of it was dropped. Returns the error, if any.
    pub fn archive(self, settings: &Settings) -> Option<Error> {
        let is_shortened = self.fitted.is_some_and(|fitted| fitted.changed);
        let recording = match self.input.recording {
            None if is_shortened => input::record(input::archive_of(settings), &self.input.bytes),
            recording => recording,
        };
        recording?.finish().error
    }

    /// Halves the room for logs. Returns whether the document became smaller.
    pub fn halve(&mut self) -> bool {
        let Some(fitted) = &self.fitted else {
            return false;
        };
        self.limits.object = fitted.least.midpoint(fitted.encoded);
        self.refit()
    }

    /// Adds limits for single fields. Returns whether the document changed.
    pub fn cap(&mut self, mut caps: Vec<(FieldPath, usize)>) -> bool {
        caps.dedup();
        self.caps.append(&mut caps);
        self.fitted.is_some() && self.refit()
    }

    /// Makes a new version under the current limits. Returns whether it differs from the last one.
    fn refit(&mut self) -> bool {
        let Ok(Some(fitted)) = self.fit(self.limits.object) else {
            return false;
        };
        if !fitted.changed || fitted.bytes == self.bytes() {
            return false;
        }
        self.fitted = Some(fitted);
        true
    }

    /// The version for a budget of `object` bytes. `None` for a manifest of several objects.
    fn fit(&mut self, object: usize) -> Result<Option<Fitted>> {
        let json = match &self.input.form {
            Form::Json => &self.input.bytes,
            Form::Yaml(json) => json,
            Form::Manifest => return Ok(None),
        };
        let limits = Limits {
            object,
            ..self.limits.clone()
        };
        let mut fitter = Fitter::with_caps(limits, &self.caps);
        fitter.push(json);
        let verdict = fitter.finish();
        self.largest_parts = fitter.largest_parts();
        match verdict {
            Verdict::Document(fitted) => fitted.map(Some),
            Verdict::Manifest(_) => Ok(None),
            Verdict::Several | Verdict::Trailer => Err(Fitter::trailer()),
        }
    }
}
