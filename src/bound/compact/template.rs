//! Reduces a line to its template: its words, without numbers, ids, times and addresses.
//!
//! Ids are recognised by their spelling alone, which is fast but rough. Every number is dropped, so
//! `exit status 1` and `exit status 137` have the same template.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;

/// The most terms of a line that are used. A longer line loses those in its middle.
pub const MOST_TERMS: usize = 64;

/// The hashes of words that are part of a date or a quantity.
static UNITS: LazyLock<FxHashSet<u64>> = LazyLock::new(|| {
    let units = "jan feb mar apr may jun jul aug sep oct nov dec mon tue wed thu fri sat sun am pm \
                 ns us ms s sec secs second seconds kb mb gb tb kib mib gib tib byte bytes";
    units.split(' ').map(|unit| hash(unit.as_bytes())).collect()
});

/// A hash that is equal for lines with the same template.
pub fn fingerprint(line: &[u8]) -> u64 {
    // A leading sign counts, so that the `+` and `-` lines of a diff stay apart.
    let sign = line.first().filter(|byte| byte.is_ascii_punctuation());
    let mut fingerprint = sign.map_or(0, |&sign| sign.into());
    words(line, |_, word| fingerprint = mix(fingerprint, word));
    fingerprint
}

/// A bit that is set in the term of a path, or of a name like `kube-system/dns`.
pub const COMPOUND: u32 = 1;

/// Fills `terms` with one hash for each word. Words that are joined, as in a path, are one term.
pub fn terms(line: &[u8], terms: &mut Vec<u32>) {
    terms.clear();
    words(line, |joined, word| match terms.last_mut() {
        Some(term) if joined => *term = mix(word, (*term).into()) as u32 | COMPOUND,
        _ => terms.push(word as u32 & !COMPOUND),
    });
    if terms.len() > MOST_TERMS {
        terms.drain(MOST_TERMS / 2..terms.len() - MOST_TERMS / 2);
    }
}

/// Adds a value to a hash.
pub const fn mix(hash: u64, value: u64) -> u64 {
    let product = (hash.rotate_left(23) ^ value ^ 0x243f_6a88) as u128 * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}

/// The FNV-1a hash of a word, the same for upper and lower case.
pub fn hash(word: &[u8]) -> u64 {
    word.iter().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte | 0x20)).wrapping_mul(0x100_0000_01b3)
    })
}

/// Calls `each` for every word of the template, with whether it is joined to the word before it,
/// and its hash.
fn words(line: &[u8], mut each: impl FnMut(bool, u64)) {
    let units = &*UNITS;
    let run = |at: usize, test: fn(&u8) -> bool| line[at..].iter().take_while(|b| test(b)).count();
    let mut at = 0;
    let mut joined = false;
    while let Some(&byte) = line.get(at) {
        let start = at;
        let word = if byte.is_ascii_alphanumeric() {
            at += run(at, u8::is_ascii_alphabetic);
            let letters = &line[start..at];
            let rest = &line[at..][..run(at, u8::is_ascii_alphanumeric)];
            at += rest.len();
            if is_id(&line[..start], letters, rest, &line[at..]) {
                None
            } else {
                Some(letters)
            }
        } else if byte.is_ascii() {
            at += 1;
            joined &= matches!(byte, b'-' | b'.' | b'/' | b'_' | b'@' | b'%' | b'~');
            None
        } else {
            // Non-ASCII text is a word, except for `µ` and the spinners and bars of U+2xxx.
            at += run(at, |byte| !byte.is_ascii());
            Some(&line[start..at]).filter(|run| !matches!(run, [0xe2, ..] | [0xc2, 0xb5]))
        };
        if let Some(word) = word.map(hash).filter(|word| !units.contains(word)) {
            each(joined, word);
            joined = true;
        }
    }
}

/// Whether a word is a number or an id. The word is `letters` and then `rest`, which starts at its
/// first digit. `before` and `after` are the parts of the line around it.
fn is_id(before: &[u8], letters: &[u8], rest: &[u8], after: &[u8]) -> bool {
    let is_hex = letters.iter().all(u8::is_ascii_hexdigit);
    let follows_dash = before.ends_with(b"-");
    if !rest.is_empty() {
        // A numbered name such as `disk3` is not an id: its stem `disk` is a word.
        let stem = letters.len() >= 3 && letters[1..].iter().all(u8::is_ascii_lowercase);
        return is_hex || follows_dash || !stem || !rest.iter().all(u8::is_ascii_digit);
    }
    // Hexadecimal letters: `deadbeef`, or a part of a UUID or a MAC address.
    if is_hex && letters.len() > 1 {
        return letters.len() >= 6
            || matches!(after, [b':' | b'-', next, ..] if next.is_ascii_hexdigit())
            || matches!(before, [.., last, b':' | b'-'] if last.is_ascii_hexdigit());
    }
    if !follows_dash {
        return false;
    }
    // A part of a location such as `R07-M1-NC-I:J18`.
    if letters.len() <= 2 {
        return letters[0].is_ascii_uppercase() || matches!(before, [.., b'0'..=b'9', _]);
    }
    // The random suffix of a Kubernetes name, which has no vowels.
    let is_consonant = |byte: &u8| byte.is_ascii_lowercase() && !b"aeiouy".contains(byte);
    letters.len() >= 5 && letters.iter().all(is_consonant)
}

#[cfg(test)]
mod tests {
    fn shape(line: &str) -> u64 {
        super::fingerprint(line.as_bytes())
    }

    #[test]
    fn numbers_ids_times_and_addresses_do_not_count() {
        for (one, other) in [
            ("node-7 ready in 1.5s", "node-250 ready in 900µs"),
            ("Mon Jan  9 1:02 AM up", "Tue Feb 10 11:59 PM up"),
            ("pod/web-7d9f8c-x2k4p", "pod/web-bcdfghjklm-qwrtz"),
            ("uid 0a1b-12cd-9f", "uid ffab-abcd-ee"),
            ("at deadbeef by fe80::1", "at 0x1f by 10.0.0.1:443"),
            ("slot R07-M1-N4-C:J18", "slot R12-M0-NF-I:J02"),
            ("ether 0a:bc:de:11", "ether ff:01:2d:aa"),
            ("⠋ read 900 KiB", "⠙ read 1.2 MiB"),
            ("节点12失败", "节点7失败"),
        ] {
            assert_eq!(shape(one), shape(other), "{one} | {other}");
        }
    }

    #[test]
    fn words_and_their_order_count() {
        for (one, other) in [
            ("disk full", "full disk"),
            ("bad request", "request"),
            ("kube-proxy up", "kube-state up"),
            ("+ replicas: 3", "- replicas: 2"),
            ("ResourceReadLockException", "ResourceFreeLockException"),
            ("节点12失败", "节点12成功"),
        ] {
            assert_ne!(shape(one), shape(other), "{one} | {other}");
        }
    }
}
