//! Makes a whole document fit, in one pass and in a few times as much memory as its budget.
//!
//! Whether a string is a log is decided by its start alone, because the string may be too long to
//! hold. Only logs are shortened. If the rest does not fit, the document is refused.

use super::largest::Largest;
use super::lexer::{Fault, Lexer, MAX_DEPTH, Token};
use super::outline::{FieldPath, FieldRole, Outline};
use super::parts::{Fitted, Hypothesis, LEAST_FIELD, Limits, MAX_PADDING, Parts};
use super::survey::Survey;
use crate::bound::{ANNOTATION_LIMIT, HEAD, Object, kind};
use crate::error::{Error, Reason, Result};

/// The largest input that is read.
pub const MAX_DOCUMENT: u64 = 1 << 30;

/// What the input turned out to be.
#[derive(Debug)]
pub enum Verdict {
    /// One document: its fitted form, or why it has none.
    Document(Result<Fitted>),
    /// Several Kubernetes objects. The large ones are listed.
    Manifest(Vec<Object>),
    /// Several values, as in JSON Lines.
    Several,
    /// One value, and behind it something that is not JSON.
    Trailer,
}

/// Takes JSON in pieces, and gives a [`Verdict`] at the end.
pub struct Fitter {
    lexer: Lexer,
    fault: Option<Fault>,
    seen: u64,
    observers: Observers,
}

/// Everything that observes the tokens.
struct Observers {
    outline: Outline,
    survey: Survey,
    largest: Largest,
    parts: Parts,
    /// How many top-level values have begun.
    values: u64,
    /// While a string value is being read, its cost so far.
    string: Option<usize>,
    /// The start of that string, until it is known whether it is a log.
    head: Option<Vec<u8>>,
}

impl Fitter {
    pub fn new(limits: Limits) -> Fitter {
        Fitter::with_caps(limits, &[])
    }

    /// `caps` are the limits, in bytes, that single fields have of their own.
    pub fn with_caps(limits: Limits, caps: &[(FieldPath, usize)]) -> Fitter {
        let observers = Observers {
            outline: Outline::new(limits.fields.clone()),
            survey: Survey::listing_over(limits.object.min(ANNOTATION_LIMIT)),
            largest: Largest::default(),
            parts: Parts::new(limits, caps.to_vec()),
            values: 0,
            string: None,
            head: None,
        };
        Fitter {
            lexer: Lexer::default(),
            fault: None,
            seen: 0,
            observers,
        }
    }

    /// Takes the next piece, and says whether more could change the verdict.
    pub fn push(&mut self, piece: &[u8]) -> bool {
        if self.wants_more() {
            self.seen += piece.len() as u64;
            self.fault = self
                .lexer
                .push(piece, &mut |token, raw| self.observers.take(token, raw))
                .err();
        }
        self.wants_more()
    }

    fn wants_more(&self) -> bool {
        self.fault.is_none()
            && self.seen <= MAX_DOCUMENT
            && (self.observers.values < 2 || self.is_manifest())
    }

    fn is_manifest(&self) -> bool {
        let survey = &self.observers.survey;
        survey.is_list || (survey.is_resource && self.has_trailer())
    }

    fn has_trailer(&self) -> bool {
        self.observers.values > 1 || (self.lexer.values() > 0 && self.fault.is_some())
    }

    pub fn finish(&mut self) -> Verdict {
        if self.wants_more() {
            self.fault = self
                .lexer
                .finish(&mut |token, raw| self.observers.take(token, raw))
                .err();
        }
        if self.is_manifest() {
            return Verdict::Manifest(self.observers.survey.large.clone());
        }
        if self.has_trailer() {
            return if self.observers.values > 1 {
                Verdict::Several
            } else {
                Verdict::Trailer
            };
        }
        let invalid = |message: String| Err(Error::new(Reason::Invalid, message));
        Verdict::Document(match self.fault {
            Some(Fault::Malformed(at)) => invalid(format!("the JSON is malformed at byte {at}")),
            Some(Fault::Incomplete) => {
                invalid(format!("the JSON is incomplete after {} bytes", self.seen))
            }
            Some(Fault::TooDeep) => {
                invalid(format!("the JSON nests deeper than {MAX_DEPTH} levels"))
            }
            None if self.seen > MAX_DOCUMENT => Err(Fitter::beyond_limit()),
            None => self.observers.assemble(),
        })
    }

    /// Whether it is a Kubernetes object, a patch of a status, or the result of a command.
    pub fn is_for_a_cluster(&self) -> bool {
        self.observers.survey.is_object || self.observers.outline.is_status_or_result()
    }

    /// Whether it is an object with metadata, which a cluster could be given as it is.
    pub fn is_resource(&self) -> bool {
        self.observers.survey.is_resource
    }

    /// The Kubernetes objects that have ended so far, if they are large.
    pub fn large_objects(&self) -> &[Object] {
        &self.observers.survey.large
    }

    /// The end of an error message that names what cannot be shortened. Call it after `finish`.
    pub fn largest_parts(&self) -> String {
        self.observers.largest.describe()
    }

    /// The refusal of [`Verdict::Several`] or [`Verdict::Trailer`] where one document is needed.
    pub fn trailer() -> Error {
        Error::new(
            Reason::Invalid,
            "the JSON is malformed: more follows its first value",
        )
    }

    /// The refusal of an input over [`MAX_DOCUMENT`].
    pub fn beyond_limit() -> Error {
        Error::new(
            Reason::RequestEntityTooLarge,
            "the JSON is over 1 GiB, the most that is read",
        )
    }
}

impl Observers {
    fn take(&mut self, token: Token, raw: &[u8]) {
        let mut buffer = [0; 4];
        let text = match token {
            Token::Escape(c) => c.encode_utf8(&mut buffer).as_bytes(),
            _ => raw,
        };
        let begins_value = matches!(token, Token::Open | Token::Scalar | Token::StringStart);
        self.values += u64::from(begins_value && self.outline.frames.is_empty());
        let cost = self.survey.take(token, text, &self.outline);
        if self.survey.is_object {
            self.parts.rule_out(Hypothesis::Other);
        }
        if let (Some(total), Token::Text | Token::Escape(_)) = (&mut self.string, token) {
            *total += cost;
            self.outline.take(token, text);
            self.extend_head(text);
            self.parts.push_text(token, raw, cost);
            return;
        }
        self.end_string();
        let in_array = self.outline.frames.last().is_some_and(|it| it.is_array);
        match token {
            Token::Open => self.largest.open(),
            Token::Close => self.parts.close(&self.outline),
            _ => {}
        }
        self.parts.push_fixed(token, raw, cost);
        self.outline.take(token, text);
        match token {
            Token::StringStart => self.begin_string(),
            Token::Scalar => {
                self.largest.value(cost, &self.outline);
                return;
            }
            _ => {}
        }
        self.largest.count(cost);
        if token == Token::Close {
            self.largest.close(in_array, &self.outline);
        }
    }

    fn begin_string(&mut self) {
        self.string = Some(0);
        if self.parts.begin_string(&self.outline) {
            self.head = Some(Vec::new());
        }
    }

    fn extend_head(&mut self, text: &[u8]) {
        if let Some(head) = &mut self.head {
            head.extend_from_slice(&text[..text.len().min(HEAD - head.len())]);
            if head.len() == HEAD {
                self.classify_string();
            }
        }
    }

    fn classify_string(&mut self) {
        let Some(head) = self.head.take() else {
            return;
        };
        let is_log = match self.outline.role() {
            FieldRole::Log => true,
            // The document cannot fit, so this only affects the wording of the error. That is not
            // worth classifying every short string.
            role if !self.parts.may_fit() && head.len() < HEAD => role == FieldRole::Output,
            FieldRole::Output => kind::is_output_a_log(&head),
            FieldRole::Other => kind::is_field_a_log(self.outline.key(), &head),
        };
        self.parts.judge_string(is_log);
    }

    fn end_string(&mut self) {
        if let Some(cost) = self.string.take() {
            self.classify_string();
            let is_flexible = self.parts.end_string()[self.hypothesis() as usize];
            let least = if is_flexible { LEAST_FIELD } else { cost };
            self.largest.value(cost.min(least), &self.outline);
        }
    }

    fn hypothesis(&self) -> Hypothesis {
        if self.survey.is_object {
            Hypothesis::Object
        } else {
            Hypothesis::Other
        }
    }

    fn assemble(&mut self) -> Result<Fitted> {
        let size = self.survey.encoded;
        if let Some(fitted) = self.parts.assemble(self.hypothesis(), size) {
            return Ok(fitted);
        }
        let what = match self.survey.large.last() {
            Some(object) if self.survey.is_object => object.to_string(),
            _ => "the document".into(),
        };
        let why = if self.parts.is_padded() {
            format!(": its white space and escapes are over {MAX_PADDING} times that")
        } else {
            self.largest.describe()
        };
        let limit = self.parts.limits.object;
        Err(Error::new(
            Reason::RequestEntityTooLarge,
            format!("{what} is {size} bytes encoded and cannot fit {limit}{why}"),
        ))
    }
}
