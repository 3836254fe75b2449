//! The level that a line declares, in a field or where loggers put it.

use super::keywords::Keyword;
use super::mention::Mention;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Error,
    Warning,
    Info,
}

/// The first level declared. A field beats a word that is quoted, or a mere `trace:`.
pub fn declared<'a>(mentions: impl Iterator<Item = Mention<'a>>) -> Option<Level> {
    let mut doubtful = None;
    for mention in mentions {
        if mention.keyword == Keyword::LevelKey {
            if let Some(level) = field(&mention) {
                return Some(level);
            }
        } else if doubtful.is_none() {
            doubtful = positional(&mention);
            let casual = mention.keyword == Keyword::Info && !mention.shouted();
            if doubtful.is_some() && !casual && !mention.before.contains(&b'"') {
                break;
            }
        }
    }
    doubtful
}

/// `level=error`, `"severity":"WARNING"` or `"level":50`.
fn field(key: &Mention) -> Option<Level> {
    let value = key.value()?;
    let len = value.iter().take_while(|b| b.is_ascii_alphanumeric());
    let value = &value[..len.count()];
    if let Some(number) = super::mention::number(value) {
        return numbered(key, number);
    }
    let is = |names: &[&str]| {
        names.iter().any(|name| {
            let start = value.get(..name.len());
            start.is_some_and(|start| start.eq_ignore_ascii_case(name.as_bytes()))
        })
    };
    if is(&["inf", "deb", "dbg", "dbug", "trace", "notice", "verb"]) {
        Some(Level::Info)
    } else if is(&["warn", "wrn"]) {
        Some(Level::Warning)
    } else {
        let errors = [
            "er", "fatal", "crit", "panic", "dpanic", "severe", "alert", "emerg",
        ];
        is(&errors).then_some(Level::Error)
    }
}

/// The scales hardly overlap: syslog's, bunyan's and pino's, Python's, and Monolog's.
fn numbered(key: &Mention, number: u32) -> Option<Level> {
    if !key.is_key() {
        return None;
    }
    match (key.is("levelno"), number) {
        (true, 40 | 50) | (false, 3 | 50 | 60 | 400 | 500 | 550 | 600) => Some(Level::Error),
        (true, 30) | (false, 4 | 40 | 300) => Some(Level::Warning),
        (_, 10 | 20 | 30 | 100 | 200 | 250) => Some(Level::Info),
        _ => None,
    }
}

/// A level's name that stands apart from the sentence.
pub fn positional(mention: &Mention) -> Option<Level> {
    let level = match mention.keyword {
        Keyword::Error | Keyword::Severe => Level::Error,
        Keyword::Warning => Level::Warning,
        Keyword::Info => Level::Info,
        Keyword::Letter => return letter(mention),
        _ => return None,
    };
    let apart = match (mention.before, mention.after) {
        // `[error]`, `[core:error]`, `<warn>`, and columns.
        ([.., b'[' | b':' | b'<'], [b']' | b'>', ..])
        | ([.., b'\t' | b'|'], [b'\t' | b'|', ..]) => true,
        ([.., b'[' | b' '], [b' ', b' ' | b']', ..]) => true,
        // syslog's `daemon.err`, and PHP's `production.ERROR:`.
        (before @ [.., b'.'], [b' ' | b':', ..]) => {
            let facilities = ["daemon.", "kern.", "user.", "auth.", "authpriv.", "cron."];
            mention.shouted() || facilities.iter().any(|f| before.ends_with(f.as_bytes()))
        }
        _ if mention.shouted() => !mention.joined_by(b"_/"),
        _ if mention.in_name() => false,
        (_, [b':', b':', ..]) => false,
        // `error:`, and compilers' `error[E0308]:` and `: error TS2304`.
        (_, [b':', ..] | [b'[', b'A'..=b'Z', ..]) => true,
        ([.., b':', b' '], [b' ', b'A'..=b'Z', b'A'..=b'Z' | b'0'..=b'9', ..]) => true,
        (before, _) => mention.keyword != Keyword::Severe && (mention.first || before == b"npm "),
    };
    // `"error":"…"` and `error=…` name a field, which a line of any level may have.
    let field = matches!(mention.after, [b'=', ..] | [b'"', b':', ..]);
    (apart && !field && !mention.denied()).then_some(level)
}

fn letter(mention: &Mention) -> Option<Level> {
    let level = match mention.word {
        b"E" | b"F" => Level::Error,
        b"W" => Level::Warning,
        b"I" | b"D" | b"V" => Level::Info,
        _ => return None,
    };
    let declares = match (mention.before, mention.after) {
        // klog, whose letter the scanner has told from other numbered words.
        (_, [b'0'..=b'9', ..]) => true,
        ([.., b'['], [b']' | b' ', ..]) => mention.first,
        (before, _) if before.ends_with(b"\"s\":\"") => true,
        // apt, Ruby, pytest and logcat's brief form.
        ([], [b':' | b',' | b' ', b' ', ..] | [b'/', ..]) => true,
        // After a time or a thread's number, as in logcat.
        ([.., b'0'..=b'9' | b'Z', b' '], [b' ' | b'/' | b'!', ..]) => mention.first,
        _ => false,
    };
    declares.then_some(level)
}
