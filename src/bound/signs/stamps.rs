//! Finds the time or the level that a logger stamps on a line.
//!
//! These are the strongest signs of a log. Formats are matched by their rough shape and not by a
//! list, so an unknown logger is found too. A row of a table that has a time can pass for one.

use super::data::yaml_entry;
use super::table::gaps;
use super::{has_letter, is_number, starts_with_any};
use crate::bound::name::is_among;

pub const LEVELS: &str = "TRACE DEBUG INFO NOTICE WARN WARNING ERROR FATAL CRITICAL SEVERE PANIC \
    DBG INF WRN ERR DEBU ERRO FATA";
/// The words that a date may have. `T` stands before the time, and the other letters are the levels
/// of klog.
const DATE_WORDS: &str = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec \
    Mon Tue Wed Thu Fri Sat Sun T I W E F M";

pub fn is_stamped(line: &str) -> bool {
    // A time in a later column may be a table's. A tag, a dash or a level makes it a log's.
    let is_event = |message: &str| {
        let is_entry = line
            .strip_prefix("- ")
            .is_some_and(|item| yaml_entry(item).is_some());
        line.starts_with('[')
            || line.starts_with("- ") && !is_entry
            || message
                .split(' ')
                .take(8)
                .any(|word| is_among(word, LEVELS))
    };
    behind_leading_time(line).is_some()
        || behind_uptime(line).is_some()
        || has_level(line)
        || has_later_level_key(line)
        || behind_later_time(line).is_some_and(is_event)
}

/// The message behind a time in one of the first 16 space-separated columns.
pub fn behind_later_time(line: &str) -> Option<&str> {
    let mut rest = line;
    for column in 0..16 {
        let (word, behind) = rest.split_once(' ')?;
        rest = behind.trim_start();
        // What follows is a value, a string or a cell.
        if word.contains(['"', '\'', '\t', ',', '{']) && !line.starts_with('[') {
            return None;
        }
        // In the first columns, a whole number is more often an id than a time.
        let may_be_whole = column >= 3 || line.starts_with("- ");
        if split_at_clock(word, 36).is_some()
            || is_dotted_time(word)
            || is_unix_time(word, may_be_whole)
        {
            return if has_words(rest) { Some(rest) } else { None };
        }
    }
    None
}

/// Whether the text behind a time has two words or more, and is not all in capitals as `AM PDT` is.
pub fn has_words(text: &str) -> bool {
    let is_word = |word: &&str| word.len() > 1 && word.contains(char::is_alphabetic);
    text.split(' ').filter(is_word).nth(1).is_some() && text.contains(char::is_lowercase)
}

/// As in `2026-01-01-10.00.00`.
fn is_dotted_time(word: &str) -> bool {
    let lengths = word.split(|c: char| !c.is_ascii_digit()).map(str::len);
    lengths.take(6).eq([4, 2, 2, 2, 2, 2])
}

/// Seconds since 1970, with a fraction unless they `may_be_whole`.
fn is_unix_time(word: &str, may_be_whole: bool) -> bool {
    let (seconds, fraction) = word.split_once('.').unwrap_or((word, ""));
    seconds.len() == 10
        && seconds.starts_with('1')
        && is_number(seconds)
        && (is_number(fraction) || fraction.is_empty() && may_be_whole)
}

/// Splits a line at the first `hh:mm:ss` in its first `within` bytes. The hour stays with the date.
pub fn split_at_clock(line: &str, within: usize) -> Option<(&str, &str)> {
    let bytes = line.as_bytes();
    let is_digits = |range: std::ops::Range<usize>| {
        bytes
            .get(range)
            .is_some_and(|digits| digits.iter().all(u8::is_ascii_digit))
    };
    let colon = memchr::memchr_iter(b':', &bytes[..bytes.len().min(within)]).find(|&at| {
        at > 0
            && is_digits(at - 1..at)
            && is_digits(at + 1..at + 3)
            && bytes.get(at + 3) == Some(&b':')
            && is_digits(at + 4..at + 6)
    })?;
    Some((&line[..colon], &line[colon + 6..]))
}

/// The message of a line that begins with a time. A row of a table can begin with a time too, but
/// there a delimiter or only numbers follow it.
pub fn behind_leading_time(line: &str) -> Option<&str> {
    let (date, rest) = split_at_clock(line, 36)?;
    let mut words = date.split(|c: char| !c.is_alphabetic());
    if date.contains([',', ';', '\t', '"', '\''])
        || date.starts_with(['-', '|'])
        || !words.all(|word| word.is_empty() || is_among(word, DATE_WORDS))
    {
        return None;
    }
    let rest = match rest.as_bytes() {
        [b',', _, _, b'0'..=b'9', b' ' | b']' | b':' | b'|', ..] => &rest[4..],
        _ => rest.trim_start_matches(|c: char| c.is_ascii_digit() || ".:+-Z".contains(c)),
    };
    let has_message = match rest.as_bytes().first()? {
        // Windows writes `04:30:30, Info   CBS …`.
        b',' => rest.starts_with(", ") && rest.split(' ').nth(1).is_some_and(is_level),
        b';' => false,
        b'\t' => match rest[1..].split_once('\t') {
            Some((first, _)) => is_level(first),
            None => rest.contains(' '),
        },
        _ => has_letter(rest) && padded_cells(rest) < 3,
    };
    if has_message { Some(rest) } else { None }
}

/// How many cells of a table, padded with spaces, follow a time. None do if a level comes early,
/// because loggers pad their columns too.
pub fn padded_cells(text: &str) -> usize {
    let text = text.trim_start_matches(" AM").trim_start_matches(" PM");
    if !text.starts_with("  ") || text.contains('|') {
        return 0;
    }
    let words = text.split(|c: char| !c.is_alphabetic());
    let mut first_words = words.filter(|word| !word.is_empty()).take(3);
    // Android's levels are single letters.
    if first_words.any(|word| is_level(word) || is_among(word, "V D I W E")) {
        return 0;
    }
    gaps(text) + 1
}

pub fn is_level(word: &str) -> bool {
    is_among(&word.to_ascii_uppercase(), LEVELS)
}

/// The message of a line that begins with the seconds since a start, as the kernel's `[  1.5]`
/// or Java's `[0.045s]`.
pub fn behind_uptime(line: &str) -> Option<&str> {
    let (seconds, message) = line.strip_prefix('[')?.split_once(']')?;
    let seconds = seconds.trim().trim_end_matches('s');
    let is_time = seconds.contains('.') && seconds.parse::<f64>().is_ok() && has_letter(message);
    if is_time { Some(message) } else { None }
}

/// The keys of logfmt come in any order, as in `user=ann event="a b c" level=info`.
fn has_later_level_key(line: &str) -> bool {
    let Some((before, rest)) = line.split_once(" level=") else {
        return false;
    };
    let first_word = before.split(' ').next().unwrap_or_default();
    let value = rest.split(' ').next().unwrap_or_default();
    first_word.contains('=') && is_level(value.trim_matches(['"', '\'']))
}

/// Whether one of the first six words is a level or a key of logfmt, with a message behind it.
fn has_level(line: &str) -> bool {
    let mut words = line.split_ascii_whitespace().take(6).peekable();
    let mut is_first = true;
    while let Some(word) = words.next() {
        let has_more = words.peek().is_some();
        let inner = word.trim_start_matches(['[', '(', '<']);
        let rest = inner.trim_start_matches(|c: char| c.is_ascii_alphabetic());
        let level = &inner[..inner.len() - rest.len()];
        let is_stamp = is_among(level, LEVELS) || word.starts_with('[') && is_level(level);
        let stands_alone = rest.is_empty() || rest.starts_with([':', '[', ']', ')', '>', '|']);
        // Python writes `INFO:root:message`.
        let is_python = is_first && is_stamp && rest.matches(':').count() > 1;
        let is_logfmt = starts_with_any(word, &["level=", "lvl=", "msg=", "ts=", "time="]);
        if is_python || has_more && (is_stamp && stands_alone || is_logfmt) {
            return true;
        }
        // What follows is a value or a string in source code.
        if word.ends_with('=') || word.contains(['"', '\'']) && !word.contains('=') {
            return false;
        }
        is_first = false;
    }
    false
}
