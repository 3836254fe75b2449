//! A document taken apart into the strings that may be shortened, and the rest.
//!
//! Those strings share what the rest leaves, by max-min fairness: the ones below a common level
//! stay whole, and the others are cut to it. More input can only lower the level, so whatever is
//! far above it can be dropped at once.
//!
//! Which strings may be shortened depends on whether the document is a Kubernetes object, and its
//! last key can settle that. Until then both readings are followed.

use std::sync::Arc;

use super::field::{self, Field};
use super::lexer::{Lexer, Token};
use super::outline::{FieldPath, Outline, Role};

/// The notice and one character. Nothing is cut to less.
pub const LEAST_FIELD: usize = 26;
/// Indentation and escapes may make a document this many times its budget.
pub const MAX_PADDING: usize = 8;
/// Output fields give way down to this size before any other log does.
const OUTPUT_FLOOR: usize = 4096;

#[derive(Clone, Debug)]
pub struct Limits {
    pub object: usize,
    pub field: usize,
    pub compact: bool,
    /// More names of fields that hold output.
    pub fields: Arc<[String]>,
}

#[derive(Debug)]
pub struct Fitted {
    pub bytes: Vec<u8>,
    /// Its size as Go encodes it.
    pub encoded: usize,
    /// The smallest budget that it could be made to fit.
    pub least: usize,
    pub changed: bool,
}

/// One answer to the question of which strings may be shortened.
#[derive(Clone, Copy)]
pub enum Reading {
    /// Logs under `status`.
    Object,
    /// Logs in output fields.
    Other,
}

/// The document under one reading.
#[derive(Clone, Copy)]
struct Account {
    /// The cost of all that may not be shortened.
    fixed: usize,
    /// How many strings may.
    count: usize,
    /// The level is at most this.
    level: usize,
    may_fit: bool,
}

impl Account {
    fn least(self) -> usize {
        self.fixed + self.count * LEAST_FIELD
    }
}

struct Slot {
    /// Its place in the skeleton.
    at: usize,
    /// Under which readings it may be shortened.
    flexible: [bool; 2],
    is_output: bool,
    /// Until it is known to be a log or data, all of it is held.
    is_judged: bool,
    /// Empty unless some field has a cap.
    path: FieldPath,
    field: Field,
}

impl Slot {
    /// What it may cost at a level. Up to `most` the level raises other logs, and above it output.
    fn allowance(&self, level: usize, most: usize) -> usize {
        if self.is_output {
            (level.min(OUTPUT_FLOOR) + level.saturating_sub(most)).min(most)
        } else {
            level.min(most)
        }
    }
}

pub struct Parts {
    pub limits: Limits,
    caps: Vec<(FieldPath, usize)>,
    accounts: [Account; 2],
    /// All but the insides of the slots' strings.
    skeleton: Vec<u8>,
    slots: Vec<Slot>,
    open: Option<Slot>,
    /// How many slots there were when each open object or array began.
    marks: Vec<usize>,
    /// The cost of the slots that came since the last trimming.
    untrimmed: usize,
    spaces: usize,
}

impl Parts {
    pub fn new(mut limits: Limits, caps: Vec<(FieldPath, usize)>) -> Parts {
        limits.field = limits.field.min(limits.object);
        let account = Account {
            fixed: 0,
            count: 0,
            level: 2 * limits.field,
            may_fit: true,
        };
        Parts {
            limits,
            caps,
            accounts: [account; 2],
            skeleton: Vec::new(),
            slots: Vec::new(),
            open: None,
            marks: Vec::new(),
            untrimmed: 0,
            spaces: 0,
        }
    }

    pub fn may_fit(&self) -> bool {
        self.accounts.iter().any(|account| account.may_fit)
    }

    pub fn is_padded(&self) -> bool {
        self.skeleton.len() > (self.limits.object * MAX_PADDING).max(1 << 20)
    }

    pub fn rule_out(&mut self, reading: Reading) {
        self.accounts[reading as usize].may_fit = false;
    }

    /// Takes a token that stays as it is.
    pub fn push_fixed(&mut self, token: Token, raw: &[u8], cost: usize) {
        match token {
            Token::Open => self.marks.push(self.slots.len()),
            Token::Space => self.spaces += raw.len(),
            _ => {}
        }
        if self.may_fit() {
            self.skeleton.extend_from_slice(raw);
        }
        let is_padded = self.is_padded();
        for account in &mut self.accounts {
            account.fixed += cost;
            account.may_fit &= !is_padded && account.least() <= self.limits.object;
        }
    }

    /// Says whether the string stands where it could be shortened, if it is a log.
    pub fn begin_string(&mut self, outline: &Outline) -> bool {
        let is_output = outline.role() != Role::Other;
        let flexible = [outline.in_status(), is_output];
        self.open = flexible.contains(&true).then(|| Slot {
            at: self.skeleton.len(),
            flexible,
            is_output,
            is_judged: false,
            path: match self.caps[..] {
                [] => FieldPath::default(),
                _ => outline.path(),
            },
            field: Field::new(),
        });
        self.open.is_some()
    }

    /// Takes part of the inside of a string.
    pub fn push_text(&mut self, token: Token, raw: &[u8], cost: usize) {
        let limit = self.open.as_ref().map(|slot| self.worth_holding(slot));
        let compact = self.limits.compact && self.may_fit();
        match self.open.as_mut().zip(limit) {
            Some((slot, limit)) => slot.field.push(token, raw, cost, limit, compact),
            None => self.push_fixed(token, raw, cost),
        }
    }

    pub fn judge_string(&mut self, is_log: bool) {
        if let Some(slot) = &mut self.open {
            slot.is_judged = true;
            slot.flexible = slot.flexible.map(|flexible| flexible && is_log);
        }
    }

    /// Returns the readings under which the string may be shortened.
    pub fn end_string(&mut self) -> [bool; 2] {
        let Some(mut slot) = self.open.take() else {
            return [false; 2];
        };
        if !self.may_fit() {
            return slot.flexible;
        }
        slot.field = slot.field.ended();
        let flexible = slot
            .flexible
            .map(|it| it && slot.field.full_cost > LEAST_FIELD);
        for (account, is_flexible) in self.accounts.iter_mut().zip(flexible) {
            if is_flexible {
                account.count += 1;
            } else {
                account.fixed += slot.field.full_cost;
            }
        }
        if flexible.contains(&true) {
            self.untrimmed += slot.field.cost;
            self.slots.push(slot);
        } else {
            slot.field.write(&mut self.skeleton);
        }
        if self.untrimmed > self.limits.object {
            self.trim();
        }
        flexible
    }

    /// The innermost open value ends. Only now may it show that its strings are no output.
    pub fn close(&mut self, outline: &Outline) {
        let first = self.marks.pop().unwrap_or(0);
        let slots = &mut self.slots[first..];
        if let Some(path) = outline.patched_path().filter(|_| !self.caps.is_empty()) {
            for slot in &mut *slots {
                slot.path = path.join(&slot.path);
            }
        }
        if !outline.holds_only_data() {
            return;
        }
        for slot in slots {
            for (account, flexible) in self.accounts.iter_mut().zip(&mut slot.flexible) {
                if std::mem::take(flexible) {
                    account.count -= 1;
                    account.fixed += slot.field.full_cost;
                    account.may_fit &= slot.field.is_whole();
                }
            }
        }
    }

    /// The most of a string that any reading could keep. A field may get up to twice its
    /// allowance, from what the fields before it lost by starting on a line.
    fn worth_holding(&self, slot: &Slot) -> usize {
        if !slot.is_judged {
            return usize::MAX;
        }
        let Limits { object, field, .. } = self.limits;
        let most = |(account, flexible): (&Account, bool)| match (account.may_fit, flexible) {
            (false, _) => 0,
            (true, false) => object,
            (true, true) => (2 * slot.allowance(account.level, field)).min(field),
        };
        let readings = self.accounts.iter().zip(slot.flexible);
        readings.map(most).fold(LEAST_FIELD, usize::max)
    }

    fn trim(&mut self) {
        self.untrimmed = 0;
        for reading in [Reading::Object, Reading::Other] {
            self.accounts[reading as usize].level = self.level(reading, self.limits.object);
        }
        for index in 0..self.slots.len() {
            let limit = self.worth_holding(&self.slots[index]);
            self.slots[index].field.shorten(limit, self.limits.compact);
        }
    }

    /// What the document costs at a level.
    fn cost(&self, reading: Reading, level: usize) -> usize {
        let flexible = self.slots.iter().filter(|it| it.flexible[reading as usize]);
        let kept = flexible.map(|it| it.field.cost.min(it.allowance(level, self.limits.field)));
        self.accounts[reading as usize].fixed + kept.sum::<usize>()
    }

    /// The highest level at which the document costs no more than `budget`, by bisection.
    fn level(&self, reading: Reading, budget: usize) -> usize {
        let (mut low, mut high) = (LEAST_FIELD, 2 * self.limits.field);
        while low < high {
            let middle = (low + high).div_ceil(2);
            if self.cost(reading, middle) <= budget {
                low = middle;
            } else {
                high = middle - 1;
            }
        }
        low
    }

    /// `size` is the cost of the input. `None` if it cannot fit.
    pub fn assemble(&mut self, reading: Reading, size: u64) -> Option<Fitted> {
        let account = self.accounts[reading as usize];
        if !account.may_fit {
            return None;
        }
        // White space costs nothing, but where there is little of it the file can fit as well.
        let limit = self.limits.object;
        let spare = if size > limit as u64 {
            self.spaces.min(limit / 50)
        } else {
            0
        };
        self.apply_caps(reading);
        let encoded = self.share_out(reading, (limit - spare).max(account.least()));

        let (mut bytes, mut from) = (Vec::new(), 0);
        let mut changed = false;
        for slot in std::mem::take(&mut self.slots) {
            bytes.extend_from_slice(&self.skeleton[from..slot.at]);
            slot.field.write(&mut bytes);
            changed |= !slot.field.is_whole();
            from = slot.at;
        }
        bytes.extend_from_slice(&self.skeleton[from..]);
        // The API server also limits a request as it is sent, to twice what etcd takes.
        if bytes.len() > 2 * limit {
            (bytes, changed) = (minify(&bytes), true);
        }
        Some(Fitted {
            bytes,
            encoded,
            least: account.least(),
            changed,
        })
    }

    fn apply_caps(&mut self, reading: Reading) {
        for (path, cap) in self.caps.iter().filter(|(_, cap)| *cap >= LEAST_FIELD) {
            for slot in &mut self.slots {
                if slot.flexible[reading as usize] && slot.path == *path {
                    slot.field.cap(*cap, self.limits.compact);
                }
            }
        }
    }

    /// Shortens the strings so that the document fits `budget`, and returns its cost.
    fn share_out(&mut self, reading: Reading, budget: usize) -> usize {
        let level = self.level(reading, budget);
        let mut left = budget - self.cost(reading, level);
        let Limits { field, compact, .. } = self.limits;
        let mut slots = Vec::from_iter(self.slots.iter_mut());
        slots.retain(|slot| slot.flexible[reading as usize]);
        slots.sort_by_key(|slot| (slot.is_output, slot.field.cost));
        for slot in slots {
            let allowance = slot.field.cost.min(slot.allowance(level, field)) + left;
            slot.field.shorten(allowance.min(field), compact);
            left = allowance - slot.field.cost;
        }
        budget - left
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
