//! Finds the kind and the severity of a line.
//!
//! Most lines repeat an earlier one with other numbers, so results are cached under a fast hash
//! that ignores numbers. Only harmless lines skip the search for cues, because in the others a
//! number can matter: `0 errors` is not `3 errors`.

use std::borrow::Cow;

use super::severity::{Analysis, assess};
use super::template::{fingerprint, hash, mix};

#[derive(Clone, Copy, Default)]
struct KnownLine {
    key: u64,
    fingerprint: u64,
    /// The line is harmless, whatever its numbers are.
    is_always_harmless: bool,
}

/// A direct-mapped cache of the lines that were analyzed.
#[derive(Clone)]
pub struct Analyzer([KnownLine; 1024]);

impl Default for Analyzer {
    fn default() -> Analyzer {
        Analyzer([KnownLine::default(); _])
    }
}

impl Analyzer {
    /// `line` has its newline.
    pub fn analyze(&mut self, line: &[u8]) -> Analysis {
        let line = message(line);
        let key = key(line);
        let cached = &mut self.0[key as usize % self.0.len()];
        let mut analysis = Analysis::default();
        if cached.key != key || !cached.is_always_harmless {
            let line = uncoloured(line);
            cached.is_always_harmless = assess(&line, &mut analysis);
            if cached.key != key {
                (cached.key, cached.fingerprint) = (key, fingerprint(&line));
            }
            if let Some(severity) = analysis.severity {
                analysis.kind = mix(source_line(&line), severity as u64);
            }
        }
        analysis.kind ^= cached.fingerprint;
        analysis
    }
}

/// `line` without the RFC 3339 time that a CI runner or a container runtime puts before each.
#[inline(always)]
pub fn message(line: &[u8]) -> &[u8] {
    let dated = matches!(
        line,
        [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _, b'T', ..]
    );
    if !dated {
        return line;
    }
    match memchr::memchr(b' ', line) {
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

/// A hash of the line in which all numbers of the same length are equal, decimal or hexadecimal.
///
/// Every byte of the input passes through here, so it works on eight bytes at a time, in one
/// `u64` (a technique known as SWAR).
fn key(line: &[u8]) -> u64 {
    const ONES: u64 = u64::MAX / 0xff;
    // Gives 1 in each byte of `word` that is in the range, and 0 in the others.
    let within = |word: u64, least: u8, most: u8| {
        let above = |byte: u8| (word & (0x7f * ONES)) + u64::from(0x7f - byte) * ONES;
        (above(least - 1) & !above(most) & !word) >> 7 & ONES
    };
    let (words, rest) = line.as_chunks();
    // The bytes after the last whole word, as one more word.
    let last = match line.last_chunk() {
        Some(end) => u64::from_le_bytes(*end).unbounded_shr(64 - 8 * rest.len() as u32),
        None => rest
            .iter()
            .rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    let mut key = 0;
    let mut in_number = 0;
    for word in words.iter().map(|it| u64::from_le_bytes(*it)).chain([last]) {
        let digits = within(word, b'0', b'9');
        let hex = (digits | within(word, b'a', b'f')) * 0xff;
        // `hex` has 0xff in each hexadecimal digit. Adding 1 at a decimal digit carries through the
        // rest of that number and clears it. So `numbers` has 0xff from there to its end.
        let numbers = hex & !hex.wrapping_add(digits | in_number & hex) | (digits * 0xff);
        in_number = numbers >> 63;
        key = mix(key, word | numbers);
    }
    key
}

/// A hash of the line number in `main.rs:12`, if the message follows on the next line. Only that
/// number tells one Rust panic from another, or one of klog's `err=<` lines from the next.
fn source_line(line: &[u8]) -> u64 {
    if !matches!(line.trim_ascii_end(), [.., b':'] | [.., b'=', b'<']) {
        return 0;
    }
    let is_place = |at: &[u8]| matches!(at, [b'.', b'a'..=b'z', b'a'..=b'z', b':', b'0'..=b'9']);
    line.windows(5).position(is_place).map_or(0, |at| {
        let mut numbers = line[at + 4..].split(|byte| !byte.is_ascii_digit());
        numbers.next().map_or(0, hash)
    })
}
