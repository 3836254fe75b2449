//! Splits a document into the strings that may be shortened and the rest, and shortens them.
//!
//! A *cost* is a size in bytes, as Go encodes JSON. The strings share the room that the rest
//! leaves. They have one common size limit, the *level*: shorter strings stay whole, and longer
//! ones are cut to it (max-min fairness). More input can only lower the level, so text far beyond
//! it can be dropped while the document is still being read.
//!
//! Which strings may be shortened depends on whether the document is a Kubernetes object, and that
//! may show only at its last key. To read it only once, we keep the costs for both cases.

use std::sync::Arc;

use super::field::{self, Field};
use super::lexer::{Lexer, Token};
use super::outline::{FieldPath, FieldRole, Outline};

/// The cost of the truncation notice and one character. No string is cut to less.
pub const LEAST_FIELD: usize = 26;
/// Indentation and escapes may make a document this many times its budget.
pub const MAX_PADDING: usize = 8;
/// Fields with a command's output are cut down to this size before any other log is cut.
const OUTPUT_FLOOR: usize = 4096;

#[derive(Clone, Debug)]
pub struct Limits {
    /// The most that the whole document may cost.
    pub object: usize,
    /// The most that one log in it may cost.
    pub field: usize,
    pub compact: bool,
    /// More names of fields that hold output.
    pub fields: Arc<[String]>,
}

/// A document that fits its limits.
#[derive(Debug)]
pub struct Fitted {
    pub bytes: Vec<u8>,
    /// Its size as Go encodes it.
    pub encoded: usize,
    /// The smallest budget that it could be made to fit.
    pub least: usize,
    /// Whether `bytes` differs from the input.
    pub changed: bool,
}

/// What sort of document it may be. It is the index into `accounts` and `flexible`.
#[derive(Clone, Copy)]
pub enum Hypothesis {
    /// A Kubernetes object. Logs under its `status` may be shortened.
    Object,
    /// Anything else. Logs in output fields may be shortened.
    Other,
}

/// The costs of the document under one hypothesis.
#[derive(Clone, Copy)]
struct Account {
    /// The cost of all that may not be shortened.
    fixed: usize,
    /// How many strings may be shortened.
    count: usize,
    /// The level is at most this.
    level: usize,
    /// False once it is certain that the document cannot fit under this hypothesis.
    may_fit: bool,
}

impl Account {
    /// The cost if every string is cut as far as it can be.
    fn least(self) -> usize {
        self.fixed + self.count * LEAST_FIELD
    }
}

/// A string that may be shortened.
struct StringSlot {
    /// The offset in the skeleton where it belongs.
    at: usize,
    /// Under which hypotheses it may be shortened.
    flexible: [bool; 2],
    is_output: bool,
    /// Whether we know yet if it is a log or data. Until then, all of it is held.
    is_judged: bool,
    /// Where it is in the document. Only `caps` needs this, so it is empty if there are none.
    path: FieldPath,
    field: Field,
}

impl StringSlot {
    /// What it may cost at a level, where `most` is the limit for one field.
    ///
    /// Levels go up to twice `most`. As the level rises to `most`, an output field gets at most
    /// `OUTPUT_FLOOR`, and any other log gets the level. Above `most`, only output fields get more.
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
    /// Limits for single fields, by path.
    caps: Vec<(FieldPath, usize)>,
    accounts: [Account; 2],
    /// The document without the text of the slots.
    skeleton: Vec<u8>,
    slots: Vec<StringSlot>,
    /// The string that is being read, if it may become a slot.
    open: Option<StringSlot>,
    /// How many slots there were when each open object or array began.
    first_slots: Vec<usize>,
    /// The cost of the slots that were added since the last `trim`.
    untrimmed: usize,
    /// How many bytes of white space the document has.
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
            first_slots: Vec::new(),
            untrimmed: 0,
            spaces: 0,
        }
    }

    pub fn may_fit(&self) -> bool {
        self.accounts.iter().any(|account| account.may_fit)
    }

    /// Whether white space and escapes make the document too large to hold in memory.
    pub fn is_padded(&self) -> bool {
        self.skeleton.len() > (self.limits.object * MAX_PADDING).max(1 << 20)
    }

    pub fn rule_out(&mut self, hypothesis: Hypothesis) {
        self.accounts[hypothesis as usize].may_fit = false;
    }

    /// Takes a token that stays as it is.
    pub fn push_fixed(&mut self, token: Token, raw: &[u8], cost: usize) {
        match token {
            Token::Open => self.first_slots.push(self.slots.len()),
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

    /// Starts a string. Returns whether it is in a place where a log may be shortened.
    pub fn begin_string(&mut self, outline: &Outline) -> bool {
        let is_output = outline.role() != FieldRole::Other;
        let flexible = [outline.in_status(), is_output];
        if !flexible.contains(&true) {
            self.open = None;
            return false;
        }
        self.open = Some(StringSlot {
            at: self.skeleton.len(),
            flexible,
            is_output,
            is_judged: false,
            path: if self.caps.is_empty() {
                FieldPath::default()
            } else {
                outline.path()
            },
            field: Field::new(),
        });
        true
    }

    /// Takes a piece of a string's text.
    pub fn push_text(&mut self, token: Token, raw: &[u8], cost: usize) {
        let limit = self.open.as_ref().map(|slot| self.worth_holding(slot));
        let compact = self.limits.compact && self.may_fit();
        match self.open.as_mut().zip(limit) {
            Some((slot, limit)) => slot.field.push(token, raw, cost, limit, compact),
            None => self.push_fixed(token, raw, cost),
        }
    }

    /// Records whether the current string is a log. Only a log may be shortened.
    pub fn judge_string(&mut self, is_log: bool) {
        if let Some(slot) = &mut self.open {
            slot.is_judged = true;
            slot.flexible = slot.flexible.map(|flexible| flexible && is_log);
        }
    }

    /// Ends a string. Returns the hypotheses under which the string may be shortened.
    pub fn end_string(&mut self) -> [bool; 2] {
        let Some(mut slot) = self.open.take() else {
            return [false; 2];
        };
        if !self.may_fit() {
            return slot.flexible;
        }
        slot.field = slot.field.finish();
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

    /// Ends the innermost object or array. If it has turned out to be data, such as an embedded
    /// Kubernetes object, its strings must stay whole after all.
    pub fn close(&mut self, outline: &Outline) {
        let first = self.first_slots.pop().unwrap_or(0);
        let slots = &mut self.slots[first..];
        if !self.caps.is_empty()
            && let Some(path) = outline.patched_path()
        {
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

    /// How much of a string to hold in memory: the most that any hypothesis could keep. For a log
    /// that is twice its allowance. Fields are cut at the start of a line, which leaves some room
    /// unused, and `share_out` gives that room to later fields.
    fn worth_holding(&self, slot: &StringSlot) -> usize {
        if !slot.is_judged {
            return usize::MAX;
        }
        let Limits { object, field, .. } = self.limits;
        let mut most = LEAST_FIELD;
        for (account, is_flexible) in self.accounts.iter().zip(slot.flexible) {
            if !account.may_fit {
                continue;
            }
            if is_flexible {
                most = most.max((2 * slot.allowance(account.level, field)).min(field));
            } else {
                most = most.max(object);
            }
        }
        most
    }

    /// Lowers the levels to what the input so far allows, and frees what is far above them.
    fn trim(&mut self) {
        self.untrimmed = 0;
        for hypothesis in [Hypothesis::Object, Hypothesis::Other] {
            self.accounts[hypothesis as usize].level = self.level(hypothesis, self.limits.object);
        }
        for index in 0..self.slots.len() {
            let limit = self.worth_holding(&self.slots[index]);
            self.slots[index].field.shorten(limit, self.limits.compact);
        }
    }

    /// What the document costs at a level.
    fn cost(&self, hypothesis: Hypothesis, level: usize) -> usize {
        let flexible = self
            .slots
            .iter()
            .filter(|it| it.flexible[hypothesis as usize]);
        let kept = flexible.map(|it| it.field.cost.min(it.allowance(level, self.limits.field)));
        self.accounts[hypothesis as usize].fixed + kept.sum::<usize>()
    }

    /// The highest level at which the document costs no more than `budget`, by bisection.
    fn level(&self, hypothesis: Hypothesis, budget: usize) -> usize {
        let (mut low, mut high) = (LEAST_FIELD, 2 * self.limits.field);
        while low < high {
            let middle = (low + high).div_ceil(2);
            if self.cost(hypothesis, middle) <= budget {
                low = middle;
            } else {
                high = middle - 1;
            }
        }
        low
    }

    /// Puts the document together again. `size` is the cost of the input. `None` if it cannot fit.
    pub fn assemble(&mut self, hypothesis: Hypothesis, size: u64) -> Option<Fitted> {
        let account = self.accounts[hypothesis as usize];
        if !account.may_fit {
            return None;
        }
        // White space has no cost. Still, leave up to 2% for it, so that a document with little
        // white space also fits the limit as a file.
        let limit = self.limits.object;
        let spare = if size > limit as u64 {
            self.spaces.min(limit / 50)
        } else {
            0
        };
        self.apply_caps(hypothesis);
        let encoded = self.share_out(hypothesis, (limit - spare).max(account.least()));

        let (mut bytes, mut from) = (Vec::new(), 0);
        let mut changed = false;
        for slot in std::mem::take(&mut self.slots) {
            bytes.extend_from_slice(&self.skeleton[from..slot.at]);
            slot.field.write(&mut bytes);
            changed |= !slot.field.is_whole();
            from = slot.at;
        }
        bytes.extend_from_slice(&self.skeleton[from..]);
        // The API server also limits the raw size of a request, to twice what etcd takes.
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

    /// Cuts the fields that have a limit of their own.
    fn apply_caps(&mut self, hypothesis: Hypothesis) {
        for (path, cap) in self.caps.iter().filter(|(_, cap)| *cap >= LEAST_FIELD) {
            for slot in &mut self.slots {
                if slot.flexible[hypothesis as usize] && slot.path == *path {
                    slot.field.cap(*cap, self.limits.compact);
                }
            }
        }
    }

    /// Shortens the strings so that the document fits `budget`, and returns its cost.
    fn share_out(&mut self, hypothesis: Hypothesis, budget: usize) -> usize {
        let level = self.level(hypothesis, budget);
        let mut left = budget - self.cost(hypothesis, level);
        let Limits { field, compact, .. } = self.limits;
        let mut slots = Vec::from_iter(self.slots.iter_mut());
        slots.retain(|slot| slot.flexible[hypothesis as usize]);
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
