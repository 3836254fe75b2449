//! Weak signs of a log, for a line that has no other sign.
//!
//! They let the output of `seq` or `cp -v` be bounded as a stream. Data has them too, so they count
//! only if a third of the lines have one, and they never get a file with a plain name cut.

use super::logs::is_verb;
use super::{has_letter, starts_with_any};
use crate::bound::name::is_among;

/// Words of a message. Those that end in "ing" or "ed" count too.
const WORDS: &str = "error errors warning failure fatal panic timeout invalid unknown retry \
    attempt not no can't couldn't already successful done found sent met ran got took line";
/// A prompt, requests, and what git prints after a commit.
const STARTS: &[&str] = &[
    "$ ",
    "GET /",
    "POST /",
    "PUT /",
    "create mode ",
    "delete mode ",
];
/// The most that a counter goes up from one line to the next.
const MAX_COUNTER_STEP: u64 = 100;
/// This many repeats of a character are a progress bar or padding.
const LEAST_REPEATS: usize = 16;

/// `last` is the line before.
pub fn is_hint(line: &str, last: &str) -> bool {
    let mut words = line.split_ascii_whitespace().take(24).enumerate();
    line == last
        || counts_up(line, last)
        || label(line).is_some_and(|it| Some(it) == label(last))
        || has_duration(line)
        || is_mostly_one_character(line)
        || words.any(|(at, word)| is_progress_word(word, at == 0))
        || starts_with_any(line, STARTS)
        // As `cp -v` and `mv -v` report.
        || line.contains("' -> '")
}

/// What stands before the first `: `.
fn label(line: &str) -> Option<&str> {
    line.split_once(": ").map(|(label, _)| label)
}

/// Whether the line ends in a time that something took, such as `0.06s`, `(12 ms)` or `1.5 sec`.
fn has_duration(line: &str) -> bool {
    let line = line.trim_end_matches([')', ']', '.']);
    let amount = line.trim_end_matches(char::is_alphabetic);
    is_among(&line[amount.len()..], "ms s sec secs seconds")
        && amount.trim_end().ends_with(|c: char| c.is_ascii_digit())
}

/// Whether a word reports progress or trouble.
fn is_progress_word(word: &str, is_first: bool) -> bool {
    // A capital further on is a name or a state, such as `Running`, unless it is a label.
    let word = if is_first || word.ends_with(':') {
        word.to_ascii_lowercase()
    } else {
        word.to_owned()
    };
    let word = word.trim_matches(['(', ')', '[', ']', ':', ',', '.', '!']);
    let is_word = word.bytes().all(|byte| byte.is_ascii_lowercase());
    is_among(word, WORDS) || is_word && (is_verb(word) || word.len() > 5 && word.ends_with("ed"))
}

/// Whether the line is the last one again with the next number, as with `seq` and `step 12: …`.
fn counts_up(line: &str, last: &str) -> bool {
    counter(line).zip(counter(last)).is_some_and(|(now, then)| {
        let (before, number, after) = now;
        // If the rest of the line changes too, `host12` or a first column begins a row of data.
        let is_step = before.ends_with([' ', '#', '[', '(']) && has_letter(before);
        // Bare numbers with gaps between them are a sorted list of ids.
        let most = if has_letter(line) || line.contains('%') {
            MAX_COUNTER_STEP
        } else {
            1
        };
        before == then.0
            && (after == then.2 || is_step)
            && (1..=most).contains(&number.saturating_sub(then.1))
    })
}

/// The line's first number, between the text before and after it.
fn counter(line: &str) -> Option<(&str, u64, &str)> {
    let (before, rest) = line.split_at(line.find(|c: char| c.is_ascii_digit())?);
    let after = rest.trim_start_matches(|c: char| c.is_ascii_digit());
    let number = rest[..rest.len() - after.len()].parse().ok()?;
    Some((before, number, after))
}

fn is_mostly_one_character(line: &str) -> bool {
    let pairs = line.chars().zip(line.chars().skip(1));
    let repeats = pairs.filter(|(a, b)| a == b && *a != ' ').count();
    repeats >= LEAST_REPEATS && repeats * 2 > line.chars().count()
}
