//! Drops the lines of a log that are only a token: a script may log its steps, and then its result.
//!
//! A token is one word in base64, hexadecimal or the like. A path with a digit in it is such a word
//! too. To lose that from a summary does less harm than to show a secret.

use memchr::{memchr, memmem};

const SHORTEST_TOKEN: usize = 16;
/// A word with so many letters and digits in a row is a token, whatever else it has.
const LONG_RUN: usize = 32;
/// Tools wrap base64 at this width or more.
const WRAP_WIDTH: usize = 60;

#[derive(Clone, Copy, Default)]
pub struct TokenFilter {
    /// The length of the last line, if that was a token.
    last_token: Option<usize>,
}

impl TokenFilter {
    /// Takes the next whole lines, and removes the tokens from them.
    pub fn apply(&mut self, lines: &mut Vec<u8>) {
        let (mut start, mut kept) = (0, 0);
        while start < lines.len() {
            let end = memchr(b'\n', &lines[start..]).map_or(lines.len(), |at| start + at + 1);
            let line = lines[start..end].trim_ascii();
            let is_rest = self.last_token.is_some_and(|last| ends_base64(line, last));
            self.last_token = None;
            if is_rest || is_token(line) {
                self.last_token = Some(line.len());
            } else {
                if kept < start {
                    lines.copy_within(start..end, kept);
                }
                kept += end - start;
            }
            start = end;
        }
        lines.truncate(kept);
    }
}

fn is_token(line: &[u8]) -> bool {
    if line.len() < SHORTEST_TOKEN || !line.iter().all(u8::is_ascii_graphic) {
        return false;
    }
    let has = |word: &str| memmem::find(line, word.as_bytes()).is_some();
    if has("Error") || has("Exception") || !line.iter().any(u8::is_ascii_alphanumeric) {
        return false;
    }
    let mut runs = line.split(|byte| !byte.is_ascii_alphanumeric());
    let is_encoded = line.iter().any(u8::is_ascii_digit) || line.ends_with(b"=");
    is_word_with(line, b"")
        || is_word_with(line, b"+/=_.~-") && is_encoded
        || runs.any(|run| run.len() >= LONG_RUN)
}

/// The last line of a long token can be short. `last_length` is that of the line before.
fn ends_base64(line: &[u8], last_length: usize) -> bool {
    let is_wrapped = last_length >= WRAP_WIDTH || line.ends_with(b"=");
    is_wrapped && !line.is_empty() && is_word_with(line, b"+/=_-")
}

/// Whether it has only letters, digits and these marks.
fn is_word_with(line: &[u8], marks: &[u8]) -> bool {
    let is_allowed = |byte: &u8| byte.is_ascii_alphanumeric() || marks.contains(byte);
    line.iter().all(is_allowed)
}
