//! A word that may mean trouble, with the text on both sides of it.

use super::keywords::Keyword;
use super::tokenizer::Hit;

#[derive(Clone, Copy)]
pub struct Mention<'a> {
    pub before: &'a [u8],
    pub word: &'a [u8],
    pub after: &'a [u8],
    pub keyword: Keyword,
    pub first: bool,
}

/// The value of a run of digits that is short enough for a code or a level.
pub fn number(digits: &[u8]) -> Option<u32> {
    let valid = (1..=3).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit);
    valid.then(|| digits.iter().fold(0, |n, d| n * 10 + u32::from(d - b'0')))
}

/// Whether `word` is one of `list`, in either case.
#[inline]
pub fn among(word: &[u8], list: &[&str]) -> bool {
    list.iter()
        .any(|known| word.eq_ignore_ascii_case(known.as_bytes()))
}

/// The letters and digits that `text` starts with, and the rest.
pub fn leading_word(text: &[u8]) -> (&[u8], &[u8]) {
    let len = text.iter().take_while(|b| b.is_ascii_alphanumeric());
    text.split_at(len.count())
}

/// The text before the word that ends one space before the end of `text`, and that word.
pub fn trailing_word(text: &[u8]) -> (&[u8], &[u8]) {
    let Some(text) = text.strip_suffix(b" ") else {
        return (text, b"");
    };
    let len = text.iter().rev().take_while(|b| b.is_ascii_alphanumeric());
    text.split_at(text.len() - len.count())
}

/// Unlike `contains`, this compiles to a few comparisons.
fn any_of<const N: usize>(bytes: &[u8; N], byte: u8) -> bool {
    bytes
        .iter()
        .fold(false, |found, &known| found | (known == byte))
}

fn skip<'a, const N: usize>(text: &'a [u8], bytes: &[u8; N]) -> &'a [u8] {
    &text[text.iter().take_while(|&&byte| any_of(bytes, byte)).count()..]
}

impl<'a> Mention<'a> {
    pub fn new(line: &'a [u8], hit: &Hit) -> Mention<'a> {
        Mention {
            before: &line[..hit.start],
            word: &line[hit.start..hit.end],
            after: &line[hit.end..],
            keyword: hit.keyword,
            first: hit.first,
        }
    }

    pub fn is(&self, word: &str) -> bool {
        self.word.eq_ignore_ascii_case(word.as_bytes())
    }

    pub fn shouted(&self) -> bool {
        self.word.iter().all(u8::is_ascii_uppercase)
    }

    pub fn previous(&self) -> &'a [u8] {
        trailing_word(self.before).1
    }

    pub fn next(&self) -> &'a [u8] {
        self.after
            .strip_prefix(b" ")
            .map_or(b"", |rest| leading_word(rest).0)
    }

    /// Whether one of `joints` ties the word to another.
    pub fn joined_by(&self, joints: &[u8]) -> bool {
        let joins = |joint, next: &u8| joints.contains(joint) && next.is_ascii_alphanumeric();
        matches!(self.before, [.., next, joint] if joins(joint, next))
            || matches!(self.after, [joint, next, ..] if joins(joint, next))
    }

    /// Part of a path, a flag or another name: `error.log`, `--fail`, `ignore_errors`.
    pub fn in_name(&self) -> bool {
        // A capital after a full stop starts a sentence whose space was forgotten.
        let sentence = self.word[0].is_ascii_uppercase() && self.after.starts_with(b" ");
        self.joined_by(if sentence { b"_-/" } else { b"_-/." })
            || self.before.ends_with(b" --")
            || self.before.ends_with(b"/")
    }

    /// The quoted key of a JSON member.
    pub fn is_key(&self) -> bool {
        matches!(skip(self.after, b"\\"), [b'"', b':', ..])
    }

    /// What follows `:` or `=`, with its opening quote.
    fn assigned(&self) -> Option<&'a [u8]> {
        let after = self.after.strip_prefix(b"(s)").unwrap_or(self.after);
        match skip(after, b"\\\"' ") {
            [b':' | b'=', rest @ ..] => Some(skip(rest, b" \t")),
            _ => None,
        }
    }

    /// What follows `:` or `=`, without its opening quote.
    pub fn value(&self) -> Option<&'a [u8]> {
        self.assigned().map(|value| skip(value, b"\\\"'"))
    }

    /// Whether the line says that there was none of this: `0 errors`, `failed=0`, `err=<nil>`.
    pub fn denied(&self) -> bool {
        self.none_before() || self.none_after()
    }

    fn none_before(&self) -> bool {
        let counted = self.keyword == Keyword::Failures || self.after.starts_with(b"(s)");
        let (mut rest, mut word) = trailing_word(self.before);
        if word.is_empty() {
            return false;
        }
        let between = ["tests", "test", "checks", "any", "new", "fatal", "critical"];
        if among(word, &between) || counted && word.iter().all(u8::is_ascii_lowercase) {
            let further = trailing_word(rest);
            if among(further.1, &["0", "no", "zero", "without"]) {
                (rest, word) = further;
            }
        }
        if word != b"0" {
            return among(word, &["no", "zero", "without", "not", "never", "none"]);
        }
        // In "worker 0 failed", "10.0.0.0 refused" and "pid 0 ERROR" the zero counts nothing.
        let alone = matches!(
            rest,
            [] | [.., b' ' | b'\t' | b'(' | b'[' | b'"' | b',' | b'=']
        );
        let subject = trailing_word(rest).1;
        let tallies = ["with", "and", "passed", "succeeded", "ok", "found", "total"];
        let listed = subject.is_empty() || among(subject, &tallies);
        alone && (counted || listed && !(self.shouted() && self.after.len() > 2))
    }

    fn none_after(&self) -> bool {
        let bare = || {
            self.after
                .strip_prefix(b" ")
                .filter(|_| self.keyword == Keyword::Failures)
        };
        let Some(value) = self.assigned().or_else(bare) else {
            return false;
        };
        let empty = ["\"\"", "''", "[]", "{}", "<nil>", "\\\"\\\""];
        if empty.iter().any(|e| value.starts_with(e.as_bytes())) {
            return true;
        }
        let (word, rest) = leading_word(skip(value, b"\\\"'"));
        among(word, &["0", "null", "nil", "none", "false"])
            && match rest {
                // "error: 0/3 nodes are available" and "Error: none of them match" are errors.
                [b' ', more @ ..] if self.after[0] != b'=' && self.keyword != Keyword::Failures => {
                    let (next, then) = leading_word(more);
                    next.is_empty() || matches!(then, [b':' | b'=', ..])
                }
                [b'.' | b'/' | b':' | b'-', next, ..] => !next.is_ascii_alphanumeric(),
                _ => true,
            }
    }
}
