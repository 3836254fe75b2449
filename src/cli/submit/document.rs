//! The document of `submit`, and the ever smaller forms in which it is offered.

use serde_json::Value;

use crate::archive::Recording;
use crate::bound::{FieldPath, Fitted, Fitter, Limits, Verdict, opens_document};
use crate::cli::input::{Source, one_document};
use crate::config::Settings;
use crate::error::{Error, Reason, Result};

/// JSON beyond this size is shortened to it while it is read. No API server takes as much.
const MAX_JSON: usize = 8 << 20;
/// YAML has to be held whole.
const MAX_YAML: usize = 64 << 20;
/// What logs get at first beside data that is over the budget by itself.
const ROOM_FOR_LOGS: usize = 64 << 10;

pub struct Document {
    /// As it was given. It is offered so, unless something in it is shortened.
    original: Vec<u8>,
    /// The same as JSON, if it is YAML.
    json: Option<Vec<u8>>,
    limits: Limits,
    caps: Vec<(FieldPath, usize)>,
    /// `None` if nothing in it can be shortened.
    fitted: Option<Fitted>,
    largest_parts: String,
    /// Of an input that was too large to hold.
    recording: Option<Recording>,
}

impl Document {
    pub fn read(settings: &Settings, source: Source) -> Result<Document> {
        let limits = settings.limits_under(&source.policy);
        let (original, recording) = read_bounded(settings, source, &limits)?;
        let mut document = Document {
            original,
            recording,
            json: None,
            limits,
            caps: Vec::new(),
            fitted: None,
            largest_parts: String::new(),
        };
        if !opens_document(&document.original) {
            match from_yaml(&document.original)? {
                Some(json) => document.json = Some(json),
                None => return Ok(document),
            }
        }
        // The budget is a guess at the server's limit. Only the server can refuse.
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

    pub fn bytes(&self) -> &[u8] {
        let changed = self.fitted.as_ref().filter(|fitted| fitted.changed);
        changed.map_or(&self.original, |fitted| &fitted.bytes)
    }

    pub fn largest_parts(&self) -> &str {
        &self.largest_parts
    }

    /// Stores the input if some of it was dropped. Returns why that failed, if it did.
    pub fn archive(self, settings: &Settings) -> Option<Error> {
        let is_shortened = self.fitted.is_some_and(|fitted| fitted.changed);
        let recording = match self.recording {
            None if is_shortened => record(settings, &self.original),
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

    fn refit(&mut self) -> bool {
        let fitted = self.fit(self.limits.object).ok().flatten();
        let fitted = fitted.filter(|fitted| fitted.changed && fitted.bytes != self.bytes());
        fitted.map(|fitted| self.fitted = Some(fitted)).is_some()
    }

    /// `None` for a manifest of several objects.
    fn fit(&mut self, object: usize) -> Result<Option<Fitted>> {
        let limits = Limits {
            object,
            ..self.limits.clone()
        };
        let mut fitter = Fitter::with_caps(limits, &self.caps);
        fitter.push(self.json.as_ref().unwrap_or(&self.original));
        let verdict = fitter.finish();
        self.largest_parts = fitter.largest_parts();
        match verdict {
            Verdict::Document(fitted) => fitted.map(Some),
            Verdict::Manifest(_) => Ok(None),
            Verdict::Several | Verdict::Trailer => Err(Fitter::trailer()),
        }
    }
}

fn ceiling(limits: &Limits) -> usize {
    limits.object.max(MAX_JSON)
}

fn record(settings: &Settings, start: &[u8]) -> Option<Recording> {
    let archive = settings.archive.as_ref().filter(|_| !settings.dry_run)?;
    let mut recording = Recording::new(archive, "submit", "stdin");
    recording.push(start);
    Some(recording)
}

/// All of the input, or what is left of JSON that is too large to hold.
fn read_bounded(
    settings: &Settings,
    source: Source,
    limits: &Limits,
) -> Result<(Vec<u8>, Option<Recording>)> {
    source.check_size()?;
    let mut held = Vec::new();
    let mut fitter: Option<Fitter> = None;
    let mut recording: Option<Recording> = None;
    source.read(|piece| {
        if let Some(recording) = &mut recording {
            recording.push(piece);
        }
        if let Some(fitter) = &mut fitter {
            return Ok(fitter.push(piece));
        }
        held.extend_from_slice(piece);
        if held.len() > ceiling(limits) && opens_document(&held) {
            let limits = Limits {
                object: ceiling(limits),
                ..limits.clone()
            };
            recording = record(settings, &held);
            let fitter = fitter.insert(Fitter::new(limits));
            return Ok(fitter.push(&std::mem::take(&mut held)));
        }
        if held.len() > MAX_YAML.max(ceiling(limits)) {
            let why = "the YAML is over 64 MiB, the most that is read; JSON may have 1 GiB";
            return Err(Error::new(Reason::RequestEntityTooLarge, why));
        }
        Ok(true)
    })?;
    if let Some(fitter) = &mut fitter {
        held = one_document(fitter)?.bytes;
    }
    Ok((held, recording))
}

/// The JSON that kubectl would make of one YAML document. `None` if there are several.
fn from_yaml(yaml: &[u8]) -> Result<Option<Vec<u8>>> {
    let invalid = |why: &str| Error::new(Reason::Invalid, format!("the input is {why}"));
    let text = str::from_utf8(yaml).map_err(|_| invalid("not UTF-8"))?;
    let options = serde_saphyr::options! {
        // kubectl reads YAML 1.1, in which a mode such as 0644 is octal.
        legacy_octal_numbers: true,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_events: MAX_JSON,
            max_nodes: MAX_JSON / 4,
            max_documents: MAX_JSON / 64,
        },
    };
    let documents: Vec<Value> = serde_saphyr::from_str_multiple_with_options(text, options)
        .map_err(|error| invalid(&format!("neither JSON nor YAML: {error}")))?;
    let documents = Vec::from_iter(documents.into_iter().filter(|it| !it.is_null()));
    if !documents.iter().all(|it| it.is_object() || it.is_array()) {
        return Err(invalid("neither an object nor a patch"));
    }
    match &documents[..] {
        [] => Err(invalid("empty")),
        [only] => Ok(Some(only.to_string().into_bytes())),
        _ => Ok(None),
    }
}
