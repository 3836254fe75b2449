//! Reads a line: its template and how bad it is. Many lines recur, so this is memoised.

use std::borrow::Cow;

use super::severity::{Reading, judge};
use super::template::{fingerprint, hash, mix};

#[derive(Clone, Copy, Default)]
struct Memo {
    key: u64,
    fingerprint: u64,
    is_quiet: bool,
}

/// A direct-mapped cache of lines that were read.
#[derive(Clone)]
pub struct Reader([Memo; 1024]);

impl Default for Reader {
    fn default() -> Reader {
        Reader([Memo::default(); _])
    }
}

impl Reader {
    /// `line` has its newline.
    pub fn read(&mut self, line: &[u8]) -> Reading {
        let line = message(line);
        let key = key(line);
        let memo = &mut self.0[key as usize % self.0.len()];
        let mut reading = Reading::default();
        if memo.key != key || !memo.is_quiet {
            let line = uncoloured(line);
            memo.is_quiet = judge(&line, &mut reading);
            if memo.key != key {
                (memo.key, memo.fingerprint) = (key, fingerprint(&line));
            }
            if let Some(severity) = reading.severity {
                reading.kind = mix(origin(&line), severity as u64);
            }
        }
        reading.kind ^= memo.fingerprint;
        reading
    }
}

/// `line` without the RFC 3339 time that a CI runner or a container runtime puts before each.
#[inline(always)]
pub fn message(line: &[u8]) -> &[u8] {
    let dated = matches!(
        line,
        [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _, b'T', ..]
    );
    match dated.then(|| memchr::memchr(b' ', line)).flatten() {
        Some(space @ ..36) if line[space - 1] == b'Z' => {
            let rest = &line[space + 1..];
            let stream = rest.strip_prefix(b"stdout F ");
            stream.or(rest.strip_prefix(b"stderr F ")).unwrap_or(rest)
        }
        _ => line,
    }
}

/// `line` without colour codes that were made printable, such as `^[[31m`.
pub fn uncoloured(line: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memchr(b'^', line).is_none() {
        return Cow::Borrowed(line);
    }
    let mut plain = Vec::with_capacity(line.len());
    let mut rest = line;
    while let Some((&byte, after)) = rest.split_first() {
        rest = after;
        if let (b'^', Some(code)) = (byte, after.strip_prefix(b"[[")) {
            let parameters = code.iter().take_while(|b| matches!(b, b'0'..=b';'));
            let end = &code[parameters.count()..];
            rest = end.strip_prefix(b"m").unwrap_or(end);
        } else {
            plain.push(byte);
        }
    }
    Cow::Owned(plain)
}

/// A hash in which numbers of one length, decimal or hexadecimal, are the same.
///
/// Every byte of the input passes through here, so it takes eight at a time (SWAR).
fn key(line: &[u8]) -> u64 {
    const ONES: u64 = u64::MAX / 0xff;
    // A one in each byte of `word` that is in the range.
    let within = |word: u64, least: u8, most: u8| {
        let above = |byte: u8| (word & (0x7f * ONES)) + u64::from(0x7f - byte) * ONES;
        (above(least - 1) & !above(most) & !word) >> 7 & ONES
    };
    let (words, rest) = line.as_chunks();
    let last = match line.last_chunk() {
        Some(end) => u64::from_le_bytes(*end).unbounded_shr(64 - 8 * rest.len() as u32),
        None => (rest.iter()).rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    let mut key = 0;
    let mut in_number = 0;
    for word in words.iter().map(|it| u64::from_le_bytes(*it)).chain([last]) {
        let digits = within(word, b'0', b'9');
        let hex = (digits | within(word, b'a', b'f')) * 0xff;
        // The carry from a digit runs to the end of its number, and clears it.
        let numbers = hex & !hex.wrapping_add(digits | in_number & hex) | (digits * 0xff);
        in_number = numbers >> 63;
        key = mix(key, word | numbers);
    }
    key
}

/// The line number in `main.rs:12`, if the message is on the next line. Nothing else tells one
/// Rust panic from another, or one of klog's `err=<` from the next.
fn origin(line: &[u8]) -> u64 {
    if !matches!(line.trim_ascii_end(), [.., b':'] | [.., b'=', b'<']) {
        return 0;
    }
    let is_place = |at: &[u8]| matches!(at, [b'.', b'a'..=b'z', b'a'..=b'z', b':', b'0'..=b'9']);
    line.windows(5).position(is_place).map_or(0, |at| {
        let mut numbers = line[at + 4..].split(|byte| !byte.is_ascii_digit());
        numbers.next().map_or(0, hash)
    })
}
