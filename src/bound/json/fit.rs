//! Makes a whole document fit, in one pass and in memory near the budget.
//!
//! Strings that may be shortened share what the rest leaves, like water in a vessel: those below
//! the level stay whole, and the others are cut to it. More input can only lower the level, so
//! whatever is far above it can be dropped at once.
//!
//! Which strings may be shortened depends on whether the document is a Kubernetes object, and its
//! last key can settle that. Until then both readings are followed.

use super::field::{self, Field};
use super::lexer::{Fault, Lexer, MAX_DEPTH, Token};
use super::survey::Survey;
use crate::bound::{ANNOTATION_LIMIT, Object};
use crate::error::{Error, Reason, Result};

/// The largest input that is read.
pub const MAX_DOCUMENT: u64 = 1 << 30;
/// The notice and one character. Nothing is cut to less.
const LEAST_FIELD: usize = 26;
/// Indentation and escapes may make a document this many times its budget.
const MAX_PADDING: usize = 8;

#[derive(Clone, Debug)]
pub struct Limits {
    pub object: usize,
    pub field: usize,
    pub compact: bool,
    /// More names of fields that hold output.
    pub fields: std::sync::Arc<[String]>,
}

#[derive(Debug)]
pub struct Fitted {
    pub bytes: Vec<u8>,
    /// Its size as Go encodes it.
    pub encoded: usize,
    /// The smallest budget that it could be made to fit.
    pub least: usize,
    pub changed: bool,
    /// Set if it is a large Kubernetes object that could be applied.
    pub object: Option<Object>,
}

#[derive(Debug)]
pub enum Verdict {
    Document(Result<Fitted>),
    /// Several Kubernetes objects, of which these are large.
    Manifest(Vec<Object>),
    /// Several values, as in JSON Lines.
    Several,
    /// One value, and behind it something that is not JSON.
    Trailer,
}

/// One answer to the question of which strings may be shortened.
struct Reading {
    /// The cost of all that may not.
    fixed: usize,
    /// How many may.
    count: usize,
    /// The level is at most this.
    level: usize,
    possible: bool,
}

const AS_OBJECT: usize = 0;
const AS_OTHER: usize = 1;

struct Slot {
    /// Its place in the skeleton.
    at: usize,
    /// Under which readings it may be shortened.
    flexible: [bool; 2],
    field: Field,
}

pub struct Fitter {
    lexer: Lexer,
    fault: Option<Fault>,
    seen: u64,
    parts: Parts,
}

/// The document, taken apart.
struct Parts {
    limits: Limits,
    survey: Survey,
    readings: [Reading; 2],
    /// All but the insides of the slots' strings.
    skeleton: Vec<u8>,
    slots: Vec<Slot>,
    open: Option<Slot>,
    /// How many slots there were when each open object or array began.
    marks: Vec<usize>,
    /// The cost of the slots that came since the last trimming.
    untrimmed: usize,
    spaces: usize,
    values: u64,
    padded: bool,
}

impl Fitter {
    pub fn new(limits: Limits) -> Fitter {
        let reading = || Reading {
            fixed: 0,
            count: 0,
            level: limits.field.min(limits.object),
            possible: true,
        };
        let parts = Parts {
            limits: limits.clone(),
            survey: Survey::listing_over(limits.object.min(ANNOTATION_LIMIT)),
            readings: [reading(), reading()],
            skeleton: Vec::new(),
            slots: Vec::new(),
            open: None,
            marks: Vec::new(),
            untrimmed: 0,
            spaces: 0,
            values: 0,
            padded: false,
        };
        Fitter {
            lexer: Lexer::default(),
            fault: None,
            seen: 0,
            parts,
        }
    }

    /// Takes the next piece, and says whether more could change the verdict.
    pub fn push(&mut self, piece: &[u8]) -> bool {
        if self.wants_more() {
            self.seen += piece.len() as u64;
            self.fault = self
                .lexer
                .push(piece, &mut |token, raw| self.parts.take(token, raw))
                .err();
        }
        self.wants_more()
    }

    fn wants_more(&self) -> bool {
        self.fault.is_none()
            && self.seen <= MAX_DOCUMENT
            && (self.parts.values < 2 || self.is_manifest())
    }

    fn is_manifest(&self) -> bool {
        let survey = &self.parts.survey;
        survey.is_list || (survey.is_resource && self.has_trailer())
    }

    fn has_trailer(&self) -> bool {
        self.parts.values > 1 || (self.lexer.values() > 0 && self.fault.is_some())
    }

    pub fn finish(mut self) -> Verdict {
        if self.wants_more() {
            self.fault = self
                .lexer
                .finish(&mut |token, raw| self.parts.take(token, raw))
                .err();
        }
        if self.is_manifest() {
            return Verdict::Manifest(self.parts.survey.large);
        }
        if self.has_trailer() {
            return if self.parts.values > 1 {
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
            None => self.parts.assemble(),
        })
    }

    /// The refusal of [`Verdict::Several`] or [`Verdict::Trailer`] where a document is due.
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

impl Parts {
    fn take(&mut self, token: Token, raw: &[u8]) {
        if self.marks.is_empty()
            && matches!(token, Token::Open | Token::Scalar | Token::StringStart)
        {
            self.values += 1;
        }
        match token {
            Token::Open => self.marks.push(self.slots.len()),
            Token::Close => self.close(),
            Token::Space => self.spaces += raw.len(),
            _ => {}
        }
        let cost = self.survey.take(token, raw);
        if self.readings.iter().all(|reading| !reading.possible) {
            return;
        }
        match (self.open.take(), token) {
            (Some(mut slot), Token::Text | Token::Escape(_)) => {
                slot.field.push(
                    token,
                    raw,
                    cost,
                    self.worth_holding(slot.flexible),
                    self.limits.compact,
                );
                self.open = Some(slot);
                return;
            }
            (Some(slot), _) => self.add(slot),
            (None, _) => {}
        }
        self.skeleton.extend_from_slice(raw);
        self.readings
            .iter_mut()
            .for_each(|reading| reading.fixed += cost);
        self.rule_out();
        let flexible = [self.survey.in_status(), self.survey.in_output()];
        if token == Token::StringStart && flexible.contains(&true) {
            self.open = Some(Slot {
                at: self.skeleton.len(),
                flexible,
                field: Field::new(),
            });
        }
    }

    fn add(&mut self, mut slot: Slot) {
        slot.field = slot.field.ended();
        let short = slot.field.full_cost <= LEAST_FIELD;
        for (reading, flexible) in self.readings.iter_mut().zip(slot.flexible) {
            if flexible && !short {
                reading.count += 1;
            } else {
                reading.fixed += slot.field.full_cost;
            }
        }
        if short {
            return slot.field.write(&mut self.skeleton);
        }
        self.untrimmed += slot.field.cost;
        self.slots.push(slot);
        if self.untrimmed > self.limits.object {
            self.trim();
        }
    }

    /// A Kubernetes object inside other JSON is a manifest, so nothing in it may be shortened.
    fn close(&mut self) {
        let first = self.marks.pop().unwrap_or(0);
        if !self.survey.in_embedded() {
            return;
        }
        let reading = &mut self.readings[AS_OTHER];
        for slot in self.slots[first..]
            .iter_mut()
            .filter(|slot| slot.flexible[AS_OTHER])
        {
            slot.flexible[AS_OTHER] = false;
            reading.count -= 1;
            reading.fixed += slot.field.full_cost;
            reading.possible &= slot.field.is_whole();
        }
    }

    fn rule_out(&mut self) {
        self.padded |= self.skeleton.len() > (self.limits.object * MAX_PADDING).max(1 << 20);
        self.readings[AS_OTHER].possible &= !self.survey.in_object();
        for reading in &mut self.readings {
            reading.possible &=
                !self.padded && reading.fixed + reading.count * LEAST_FIELD <= self.limits.object;
        }
    }

    /// The most of a string that any possible reading could keep. A field may get up to twice the
    /// level, from what the fields before it lost by starting on a line.
    fn worth_holding(&self, flexible: [bool; 2]) -> usize {
        let Limits { object, field, .. } = self.limits;
        let most = |(reading, flexible): (&Reading, bool)| match (reading.possible, flexible) {
            (false, _) => 0,
            (true, false) => object,
            (true, true) => (2 * reading.level).min(field).min(object),
        };
        self.readings
            .iter()
            .zip(flexible)
            .map(most)
            .fold(LEAST_FIELD, usize::max)
    }

    fn trim(&mut self) {
        self.untrimmed = 0;
        self.rule_out();
        for which in [AS_OBJECT, AS_OTHER] {
            self.readings[which].level = self.level(which, self.limits.object);
        }
        for index in 0..self.slots.len() {
            let limit = self.worth_holding(self.slots[index].flexible);
            self.slots[index].field.shorten(limit, self.limits.compact);
        }
    }

    /// The highest level at which the document costs no more than `budget`.
    fn level(&self, which: usize, budget: usize) -> usize {
        let mut costs: Vec<usize> = self
            .slots
            .iter()
            .filter(|slot| slot.flexible[which])
            .map(|slot| slot.field.cost)
            .collect();
        costs.sort_unstable();
        let mut room = budget.saturating_sub(self.readings[which].fixed);
        for (index, cost) in costs.iter().enumerate() {
            let share = room / (costs.len() - index);
            if *cost > share {
                return share.clamp(LEAST_FIELD, self.limits.field);
            }
            room -= cost;
        }
        self.limits.field
    }

    fn assemble(mut self) -> Result<Fitted> {
        let Limits {
            object,
            field: most,
            compact,
            ..
        } = self.limits;
        let which = if self.survey.is_object {
            AS_OBJECT
        } else {
            AS_OTHER
        };
        let Reading {
            fixed,
            count,
            possible,
            ..
        } = self.readings[which];
        if !possible {
            return Err(self.cannot_fit());
        }
        // White space costs nothing, but where there is little of it the file can fit as well.
        let spare = if self.survey.encoded > object as u64 {
            self.spaces.min(object / 50)
        } else {
            0
        };
        let budget = (object - spare).max(fixed + count * LEAST_FIELD);
        let level = self.level(which, budget);

        let mut fields: Vec<&mut Field> = self
            .slots
            .iter_mut()
            .filter(|slot| slot.flexible[which])
            .map(|slot| &mut slot.field)
            .collect();
        fields.sort_by_key(|field| field.cost);
        let mut left = budget
            - fixed
            - fields
                .iter()
                .map(|field| field.cost.min(level))
                .sum::<usize>();
        for field in fields {
            let allowance = field.cost.min(level) + left;
            field.shorten(allowance.min(most), compact);
            left = allowance - field.cost;
        }

        let (mut bytes, mut from) = (Vec::new(), 0);
        for slot in &self.slots {
            bytes.extend_from_slice(&self.skeleton[from..slot.at]);
            slot.field.write(&mut bytes);
            from = slot.at;
        }
        bytes.extend_from_slice(&self.skeleton[from..]);
        let changed = self.slots.iter().any(|slot| !slot.field.is_whole());
        // The API server also limits a request as it is sent, to twice what etcd takes.
        let (bytes, changed) = if bytes.len() > 2 * object {
            (minify(&bytes), true)
        } else {
            (bytes, changed)
        };
        let object = self.survey.large.pop().filter(|_| self.survey.is_resource);
        Ok(Fitted {
            bytes,
            encoded: budget - left,
            least: fixed + count * LEAST_FIELD,
            changed,
            object,
        })
    }

    fn cannot_fit(&self) -> Error {
        let (size, limit) = (self.survey.encoded, self.limits.object);
        let what = self.survey.large.last().filter(|_| self.survey.is_object);
        let what = what.map_or("the document".into(), Object::to_string);
        let why = match (self.padded, self.survey.is_object) {
            (true, _) => format!("its white space and escapes are over {MAX_PADDING} times that"),
            (_, true) => "only strings under status may be shortened".into(),
            (_, false) => {
                "only stdout, stderr, usefulErrorMessage, message and error may be shortened".into()
            }
        };
        Error::new(
            Reason::RequestEntityTooLarge,
            format!("{what} is {size} bytes encoded and cannot fit {limit}: {why}"),
        )
    }
}

/// The same value without white space and needless escapes.
fn minify(json: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    let mut sink = |token, raw: &[u8]| match token {
        Token::Space => {}
        Token::Escape(c) => field::encode(c.encode_utf8(&mut [0; 4]).as_bytes(), &mut out),
        _ => out.extend_from_slice(raw),
    };
    let mut lexer = Lexer::default();
    lexer
        .push(json, &mut sink)
        .and_then(|()| lexer.finish(&mut sink))
        .expect("JSON that was checked");
    out
}
