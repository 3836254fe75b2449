//! Writes everything that compaction adds to a text, and reads it back.
//!
//! Marks are plain lines in the text itself. So a second cut needs no other state to continue the
//! counts, but the wording of a mark cannot change unless the old one can still be read.

use std::borrow::Cow;

use crate::bound::{Budget, Measure, Notice};

/// The most that is kept of one line outside the word-for-word tail.
pub const LONGEST_LINE: usize = 16 << 10;

const CUT: &str = " [tailbound: cut] ";
const JSON_OPEN: &str = "{\"message\":\"";
const JSON_CLOSE: &str = "\"}";

/// An amount of text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    pub lines: u64,
    pub bytes: u64,
}

impl Amount {
    pub fn of_lines(text: &[u8]) -> Amount {
        Amount {
            lines: super::lines(text).count() as u64,
            bytes: text.len() as u64,
        }
    }

    /// Saturates, because a mark in the input can state any number.
    pub fn plus(self, other: Amount) -> Amount {
        Amount {
            lines: self.lines.saturating_add(other.lines),
            bytes: self.bytes.saturating_add(other.bytes),
        }
    }

    pub fn minus(self, other: Amount) -> Amount {
        Amount {
            lines: self.lines.saturating_sub(other.lines),
            bytes: self.bytes.saturating_sub(other.bytes),
        }
    }
}

/// A line of tailbound's own. No mark contains a word that a search for errors would find.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Summary {
        dropped: Amount,
        /// The input had lost an unknown amount already.
        at_least: bool,
        /// A digest follows.
        digest: bool,
    },
    /// The line above stands for this many, itself included.
    Times(u64),
    /// The same, in a digest that needs the room for errors.
    TerseTimes(u64),
    DigestEnd,
}

impl Mark {
    pub fn line(self, notice: Notice) -> Vec<u8> {
        let text = match self {
            Mark::Summary {
                dropped: Amount { lines, bytes },
                at_least,
                digest,
            } => format!(
                "[tailbound: {}{lines} lines and {bytes} bytes dropped{}]",
                if at_least { "at least " } else { "" },
                if digest { "; digest follows" } else { "" },
            ),
            Mark::Times(count) => format!("[tailbound: {count} times]"),
            Mark::TerseTimes(count) => format!("[{count}x]"),
            Mark::DigestEnd => "[tailbound: end of digest]".to_owned(),
        };
        match notice {
            Notice::Text => text + "\n",
            Notice::JsonLines => format!("{JSON_OPEN}{text}{JSON_CLOSE}\n"),
        }
        .into_bytes()
    }

    /// Reads a mark, as text or as JSON. Any program may print `[3x]`, so that is a mark only
    /// `in_digest`.
    #[inline]
    pub fn parse(line: &[u8], in_digest: bool) -> Option<Mark> {
        // This runs for every line, and the first byte rules out nearly all of them.
        if !matches!(line, [b'[' | b'{', ..]) {
            return None;
        }
        Mark::parse_whole(line, in_digest)
    }

    fn parse_whole(line: &[u8], in_digest: bool) -> Option<Mark> {
        let text = line.strip_suffix(b"\n")?;
        let text = match text.strip_prefix(JSON_OPEN.as_bytes()) {
            Some(rest) => rest.strip_suffix(JSON_CLOSE.as_bytes())?,
            None => text,
        };
        let text = text.strip_prefix(b"[")?.strip_suffix(b"]")?;
        let Some(text) = text.strip_prefix(b"tailbound: ") else {
            if !in_digest {
                return None;
            }
            let count = text.strip_suffix(b"x")?;
            return Some(Mark::TerseTimes(str::from_utf8(count).ok()?.parse().ok()?));
        };
        let text = str::from_utf8(text).ok()?;
        if text == "end of digest" {
            return Some(Mark::DigestEnd);
        }
        if let Some(count) = text.strip_suffix(" times") {
            return Some(Mark::Times(count.parse().ok()?));
        }
        let amounts = text.trim_start_matches("at least ");
        let (lines, rest) = amounts.split_once(" lines and ")?;
        let (bytes, rest) = rest.split_once(" bytes dropped")?;
        Some(Mark::Summary {
            dropped: Amount {
                lines: lines.parse().ok()?,
                bytes: bytes.parse().ok()?,
            },
            at_least: amounts.len() < text.len(),
            digest: !rest.is_empty(),
        })
    }
}

/// Computes the cost of a count mark without writing it. It holds the cost for one digit.
#[derive(Clone, Copy)]
pub struct CountCost(usize);

impl CountCost {
    pub fn new(mark: fn(u64) -> Mark, budget: Budget) -> CountCost {
        CountCost(budget.measure.cost(&mark(0).line(budget.notice)))
    }

    #[inline(always)]
    pub fn of(self, count: u64) -> usize {
        match count {
            0 | 1 => 0,
            _ => self.0 + count.ilog10() as usize,
        }
    }
}

/// Removes the middle of a line that is longer than `width`. The end stays, because the cause of
/// an error is often there.
///
/// In JSON Lines what is left becomes the `message` of a new object, so that it stays valid.
pub fn clip(line: &[u8], width: usize, notice: Notice) -> Cow<'_, [u8]> {
    if line.len() <= width {
        return Cow::Borrowed(line);
    }
    let earlier = clipped_message(line, width);
    let text = earlier.as_deref().unwrap_or(line).trim_ascii_end();
    // Escapes make the JSON form grow, so it may take more than one try.
    let mut keep = width.min(text.len()).saturating_sub(CUT.len() + 1);
    loop {
        let head = &text[..Measure::Raw.prefix_within(text, keep * 2 / 3)];
        let end = &text[Measure::Raw.suffix_within(text, keep / 3)..];
        let mut clipped = [head, CUT.as_bytes(), end].concat();
        if notice == Notice::JsonLines {
            let message = String::from_utf8_lossy(&clipped);
            clipped = serde_json::json!({ "message": message }).to_string().into();
        }
        clipped.push(b'\n');
        if clipped.len() <= width || keep == 0 {
            return Cow::Owned(clipped);
        }
        keep = (keep * width / clipped.len()).saturating_sub(8);
    }
}

/// The message of a JSON line that was clipped before, which must not be escaped twice.
fn clipped_message(line: &[u8], width: usize) -> Option<Vec<u8>> {
    if line.len() > LONGEST_LINE.max(width) {
        return None;
    }
    if !line.starts_with(JSON_OPEN.as_bytes()) {
        return None;
    }
    let quoted = line[JSON_OPEN.len() - 1..].strip_suffix(b"}\n")?;
    let message: String = serde_json::from_slice(quoted).ok()?;
    if !message.contains(CUT) {
        return None;
    }
    Some(message.into_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_are_read_back() {
        let summary = |flag| Mark::Summary {
            dropped: Amount { lines: 7, bytes: 9 },
            at_least: flag,
            digest: !flag,
        };
        let counts = [Mark::Times(250), Mark::TerseTimes(3), Mark::DigestEnd];
        for mark in counts.into_iter().chain([summary(true), summary(false)]) {
            for notice in [Notice::Text, Notice::JsonLines] {
                assert_eq!(Mark::parse(&mark.line(notice), true), Some(mark));
            }
        }
        assert_eq!(Mark::parse(b"[3x]\n", false), None);
        assert_eq!(Mark::parse(b"[tailbound: many times]\n", true), None);
    }

    #[test]
    fn a_line_clipped_twice_has_both_ends_and_one_mark() {
        let line = format!("{{\"msg\":\"start {} end\"}}\n", "é".repeat(900));
        for notice in [Notice::Text, Notice::JsonLines] {
            let once = clip(line.as_bytes(), 600, notice);
            let twice = String::from_utf8(clip(&once, 200, notice).into_owned()).unwrap();
            assert!(twice.len() <= 200 && twice.contains("start é") && twice.contains("é end"));
            assert_eq!(twice.matches(CUT).count(), 1);
            assert!(!twice.contains("\\\\"), "{twice}");
        }
    }
}
