//! The strict test of one line, which lets a file be cut although its name says nothing.
//!
//! It accepts only what data almost never has: a time or a level at the very start, and words
//! behind it. About half of all real logs fail it, and need a name or a rule.

use crate::bound::name::is_among;
use crate::bound::signs::record::{LEVEL_KEYS, MESSAGES, TIMES};
use crate::bound::signs::stamps::{self, LEVELS};
use crate::bound::signs::{delimited, is_number, record, starts_with_any};

/// How logfmt begins a line.
const STAMP_KEYS: &[&str] = &["time=", "ts=", "t=", "timestamp=", "level=", "lvl="];

pub fn proves_log(line: &str) -> bool {
    let line = line.trim();
    if line.starts_with('{') {
        return is_log_record(line);
    }
    if starts_with_any(line, STAMP_KEYS) {
        return (line.contains(" msg=") || line.contains(" message=")) && !has_delimiter(line);
    }
    if let Some(message) = behind_level(line) {
        return is_words(message, 1);
    }
    behind_time(line)
        .is_some_and(|message| is_words(message, 2) && stamps::padded_cells(message) < 2)
}

/// Whether a record has a time, a level and a message.
fn is_log_record(line: &str) -> bool {
    let members = record::members(line);
    let has = |keys: &str, is_valid: fn(&str) -> bool| {
        members
            .iter()
            .any(|(key, value)| is_among(key, keys) && is_valid(value))
    };
    has(TIMES, |_| true)
        && has(LEVEL_KEYS, is_level_value)
        && has(MESSAGES, |it| it.starts_with('"'))
}

/// A level's name or first letter, or its number in Bunyan and pino. A finding's `"high"` is none.
fn is_level_value(value: &str) -> bool {
    let word = value.trim_start_matches('"').split(['"', ',', '}']).next();
    let word = word.unwrap_or_default().trim().to_ascii_uppercase();
    is_among(&word, LEVELS) || is_among(&word, "INFORMATION D I W E F 10 20 30 40 50 60")
}

/// The rest of a line that begins like `INFO`, `[warn]`, `error:` or Android's `D/Tag( 12):`.
fn behind_level(line: &str) -> Option<&str> {
    if let [b'V' | b'D' | b'I' | b'W' | b'E', b'/', ..] = line.as_bytes() {
        return line.split_once("): ").map(|(_, message)| message);
    }
    let inner = line.trim_start_matches('[');
    let rest = inner.trim_start_matches(|c: char| c.is_ascii_alphabetic());
    let word = &inner[..inner.len() - rest.len()];
    // Without a mark around it, `Error` is as often the first word of a sentence.
    let is_level = is_among(word, LEVELS) && rest.starts_with([' ', '['])
        || is_among(&word.to_ascii_uppercase(), LEVELS) && rest.starts_with([':', ']']);
    if is_level { Some(rest) } else { None }
}

fn behind_time(line: &str) -> Option<&str> {
    if let Some(message) = stamps::behind_leading_time(line).or_else(|| stamps::behind_uptime(line))
    {
        return Some(message);
    }
    // A time of digits alone may be an id, so a level must follow it: `081109 203615 148 INFO`.
    let (first, _) = line.split_once(' ')?;
    if first.len() < 6 || !is_number(&first.replace('.', "")) {
        return None;
    }
    behind_level(line.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.' || c == ' '))
}

/// Whether a text reads as a message of at least `least` words, and not as the values of a row.
fn is_words(text: &str, least: usize) -> bool {
    let tokens = || text.split_ascii_whitespace().take(24);
    let is_plain_word = |token: &str| {
        let word = token.trim_matches(|c: char| c.is_ascii_punctuation());
        word.len() > 2
            && word.chars().all(char::is_alphabetic)
            && !word.chars().all(char::is_uppercase)
    };
    let is_measurement = |token: &&str| token.contains('.') && token.parse::<f64>().is_ok();
    let words = tokens()
        .filter(|it| it.contains(char::is_alphabetic))
        .count();
    tokens().any(is_plain_word)
        && words >= least
        && words > 2 * tokens().filter(is_measurement).count()
        && !has_delimiter(text)
}

/// Whether a tab, a bar, a comma or a semicolon separates the text into cells.
fn has_delimiter(text: &str) -> bool {
    let separates_cells = |part: &str| {
        let mut marks = part.match_indices([',', ';']);
        marks.any(|(at, _)| {
            at + 1 < text.len() && delimited::separates_cells(&part[..at], &part[at + 1..])
        })
    };
    let mut outside_quotes = text.split('"').step_by(2);
    outside_quotes.any(|part| part.contains(['\t', '|']) || separates_cells(part))
}
