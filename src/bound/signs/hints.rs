//! Weak signs of a log, for a line that has no other. They count only if many lines have them.

use super::logs::is_verb;
use super::{has_letter, is_number, starts_with_any};
use crate::bound::name::is_among;

/// Words of a message, beside gerunds and past participles.
const WORDS: &str = "error errors warning failure fatal panic timeout invalid unknown retry \
    attempt not no can't couldn't already successful done found sent met ran got took line";
/// Requests, and what git prints after a commit.
const STARTS: &[&str] = &[
    "GET /",
    "POST /",
    "PUT /",
    "DELETE /",
    "HEAD /",
    "PATCH /",
    "create mode ",
    "delete mode ",
];
/// A counter goes up by so much at most from one line to the next.
const STRIDE: u64 = 100;
/// So many repeats of a character are a progress bar or padding.
const RUN: usize = 16;

/// `last` is the line before.
pub fn is_hint(line: &str, last: &str) -> bool {
    let words = Vec::from_iter(line.split_ascii_whitespace().take(24));
    line == last
        || counts_on(line, last)
        || is_mostly_a_run(line)
        || is_message(&words)
        || words.iter().enumerate().any(|(at, word)| is_telling(word, at == 0))
        || has_duration(&words)
        || starts_with_any(line, STARTS)
        // As `cp -v` and `mv -v` report.
        || line.contains("' -> '")
}

/// A sentence in any language, or words behind a label such as `worker 3:`.
fn is_message(words: &[&str]) -> bool {
    let is_word = |word: &str| word.len() > 1 && word.chars().all(char::is_alphabetic);
    let is_opening = |word: &&str| is_word(word) && !word.starts_with(char::is_lowercase);
    let is_label =
        |pair: &[&str]| pair[0].ends_with(':') && pair[1].starts_with(char::is_alphabetic);
    let is_shouted = |word: &&str| word.bytes().all(|byte| byte.is_ascii_uppercase());
    words
        .first()
        .is_some_and(|it| is_opening(it) && !is_shouted(it))
        && words.iter().filter(|word| is_word(word)).count() > 2
        || words.windows(2).take(3).any(is_label)
}

/// Whether it tells of work or of trouble.
fn is_telling(word: &str, is_first: bool) -> bool {
    // A capital further on is a name or a state, such as `Running`, unless it is a label.
    let word = match is_first || word.ends_with(':') {
        true => word.to_ascii_lowercase(),
        false => word.to_owned(),
    };
    let word = word.trim_matches(['(', ')', '[', ']', ':', ',', '.', '!']);
    let is_word = word.bytes().all(|byte| byte.is_ascii_lowercase());
    is_among(word, WORDS) || is_word && (is_verb(word) || word.len() > 5 && word.ends_with("ed"))
}

/// As in `took=12ms` and `(0.5 s)`. A bare `30s` is as often an age or a setting.
fn has_duration(words: &[&str]) -> bool {
    let values = words.iter().map(|word| {
        let value = word.rsplit(['=', '(']).next().unwrap_or_default();
        value.trim_end_matches([')', ']', ',', '.'])
    });
    let before = std::iter::once("").chain(values.clone());
    before.zip(values).any(|(before, word)| {
        let number = word.strip_suffix("ms").or(word.strip_suffix('s'));
        number.is_some_and(|number| {
            let number = if number.is_empty() { before } else { number };
            is_number(&number.replace('.', "")) && (number.contains('.') || word.ends_with("ms"))
        })
    })
}

/// Whether the line is the last one again with the next number, as with `seq` and `step 12: …`.
fn counts_on(line: &str, last: &str) -> bool {
    counter(line).zip(counter(last)).is_some_and(|(now, then)| {
        let (before, number, after) = now;
        // With other numbers behind it, a name such as `host12` or a first column starts a record.
        let is_step = before.ends_with([' ', '#', '[', '(']) && has_letter(before);
        before == then.0
            && (after == then.2 || is_step)
            && (1..=STRIDE).contains(&number.saturating_sub(then.1))
    })
}

/// The line's first number, between the text before and after it.
fn counter(line: &str) -> Option<(&str, u64, &str)> {
    let (before, rest) = line.split_at(line.find(|c: char| c.is_ascii_digit())?);
    let after = rest.trim_start_matches(|c: char| c.is_ascii_digit());
    let number = rest[..rest.len() - after.len()].parse().ok()?;
    Some((before, number, after))
}

fn is_mostly_a_run(line: &str) -> bool {
    let pairs = line.chars().zip(line.chars().skip(1));
    let repeats = pairs.filter(|(a, b)| a == b && *a != ' ').count();
    repeats >= RUN && repeats * 2 > line.chars().count()
}
