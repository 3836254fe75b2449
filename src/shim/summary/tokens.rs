//! Drops the lines of a log that are only a token: a script may log its steps, and then its result.
//!
//! A token is one word in base64, hexadecimal or the like. A path with a digit in it is such a word
//! too. To lose that from a summary does less harm than to show a secret.

use memchr::{memchr, memmem};

const SHORTEST_TOKEN: usize = 16;

#[derive(Clone, Copy, Default)]
pub struct TokenFilter {
    after_token: bool,
}

impl TokenFilter {
    /// Takes the next whole lines, and removes the tokens from them.
    pub fn apply(&mut self, lines: &mut Vec<u8>) {
        let (mut start, mut kept) = (0, 0);
        while start < lines.len() {
            let end = memchr(b'\n', &lines[start..]).map_or(lines.len(), |at| start + at + 1);
            let line = lines[start..end].trim_ascii();
            self.after_token = is_token(line) || (self.after_token && may_continue_base64(line));
            if !self.after_token {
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
    let has = |word: &str| memmem::find(line, word.as_bytes()).is_some();
    line.len() >= SHORTEST_TOKEN
        && is_word_with(line, b"+/=_.~-")
        && line.iter().any(u8::is_ascii_alphabetic)
        && (line.iter().any(u8::is_ascii_digit) || line.ends_with(b"="))
        && !has("Error")
        && !has("Exception")
}

/// The last line of a long token can be short.
fn may_continue_base64(line: &[u8]) -> bool {
    !line.is_empty() && line.len().is_multiple_of(4) && is_word_with(line, b"+/=")
}

/// Whether it has only letters, digits and these marks.
fn is_word_with(line: &[u8], marks: &[u8]) -> bool {
    let is_allowed = |byte: &u8| byte.is_ascii_alphanumeric() || marks.contains(byte);
    line.iter().all(is_allowed)
}
