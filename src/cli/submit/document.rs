//! The document of `submit`, and the ever smaller forms in which it is offered.
//!
//! Each form is made from the input again, and not from the last form. That holds the input in
//! memory for longer, but a log is never cut from an already cut copy.

use super::bounded_json::ceiling;
use super::input::{self, Form, Input};
use crate::bound::{FieldPath, Fitted, Fitter, Limits, Verdict};
use crate::cli::input::Source;
use crate::config::Settings;
use crate::error::{Error, Reason, Result};

/// If the data alone is over the budget, the first attempt still gives the logs this much.
const ROOM_FOR_LOGS: usize = 64 << 10;

pub struct Document {
    input: Input,
    limits: Limits,
    /// The limits that the server has stated for single fields.
    caps: Vec<(FieldPath, usize)>,
    /// The current form. `None` for a manifest of several objects, which is never shortened.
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
        // The budget is only a guess at the server's limit, so a document over it is still offered.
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

    /// What to offer now.
    pub fn bytes(&self) -> &[u8] {
        match &self.fitted {
            Some(fitted) if fitted.changed => &fitted.bytes,
            _ => &self.input.bytes,
        }
    }

    /// The end of an error message that names what cannot be shortened.
    pub fn largest_parts(&self) -> &str {
        &self.largest_parts
    }

    /// Stores the input if some of it was dropped. Returns why that failed, if it did.
    pub fn archive(self, settings: &Settings) -> Option<Error> {
        let is_shortened = self.fitted.is_some_and(|fitted| fitted.changed);
        let recording = match self.input.recording {
            None if is_shortened => input::record(input::archive_of(settings), &self.input.bytes),
            recording => recording,
        };
        recording?.finish().error
    }

    /// Halves what may be shortened, and says whether that made it smaller.
    pub fn halve(&mut self) -> bool {
        let Some(fitted) = &self.fitted else {
            return false;
        };
        self.limits.object = fitted.least.midpoint(fitted.encoded);
        self.refit()
    }

    /// Keeps fields to limits of their own, and says whether that changed any.
    pub fn cap(&mut self, mut caps: Vec<(FieldPath, usize)>) -> bool {
        caps.dedup();
        self.caps.append(&mut caps);
        self.fitted.is_some() && self.refit()
    }

    /// Makes a new form under the current limits, and says whether it differs from the last one.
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

    /// The form for a budget of `object` bytes. `None` for a manifest of several objects.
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
