//! Splits a line into words, leaves out numbers, ids, times and addresses, and hashes the rest.
//!
//! Every line of the input passes through here. A loop over bytes would mispredict a branch at
//! each end of each word, so 64 bytes at a time become bit masks, and words are read off those.

use super::cues::{self, Cue};

const BLOCK: usize = 64;

/// A word that is part of the line's kind.
#[derive(Clone, Copy)]
pub struct Word {
    pub start: u32,
    pub end: u32,
    pub hash: u64,
}

/// A word that may mean trouble.
#[derive(Clone, Copy)]
pub struct Hit {
    pub start: usize,
    pub end: usize,
    pub cue: Cue,
    /// Nothing but numbers, times and punctuation comes before it.
    pub first: bool,
}

/// The last line that was scanned. The buffers are used again.
#[derive(Default)]
pub struct Words {
    pub words: Vec<Word>,
    pub hits: Vec<Hit>,
    /// A hash of the words.
    pub shape: u64,
    /// A hash of the stems of numbered names, `disk` in `disk3`. Some are ids by chance.
    pub stems: u64,
    padded: Vec<u8>,
}

#[inline]
pub fn mix(hash: u64, value: u64) -> u64 {
    let product = u128::from(hash ^ value ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}

fn hash_bytes(bytes: &[u8]) -> u64 {
    bytes.chunks(8).fold(0, |hash, chunk| {
        mix(hash, chunk.iter().fold(0, |n, &b| n << 8 | u64::from(b)))
    })
}

/// One bit for each byte of `block` that passes `test`. The compiler vectorises this.
#[inline]
fn mask(block: &[u8; BLOCK], test: impl Fn(u8) -> bool) -> u64 {
    let mut flags = [0; BLOCK];
    for (flag, &byte) in flags.iter_mut().zip(block) {
        *flag = u8::from(test(byte));
    }
    let eights = flags.as_chunks::<8>().0.iter().enumerate();
    eights.fold(0, |mask, (index, &eight)| {
        mask | (u64::from_le_bytes(eight).wrapping_mul(0x0102_0408_1020_4080) >> 56) << (8 * index)
    })
}

#[inline]
fn load(bytes: &[u8], at: usize) -> u64 {
    bytes[at..]
        .first_chunk()
        .map_or(0, |&b| u64::from_le_bytes(b))
}

impl Words {
    pub fn scan(&mut self, line: &[u8]) {
        self.words.clear();
        self.hits.clear();
        self.stems = 0;
        let mut padded = std::mem::take(&mut self.padded);
        padded.clear();
        padded.extend_from_slice(line);
        padded.extend_from_slice(&[0; BLOCK + 8]);
        let mut at = 0;
        while at < line.len() {
            at += self.block(&padded, at);
        }
        self.padded = padded;
        if !line.is_ascii() {
            self.other_scripts(line);
        }
        // The two sides of a diff are not one kind.
        let sign = line.first().filter(|byte| byte.is_ascii_punctuation());
        let sign = sign.map_or(0, |&byte| u64::from(byte));
        self.shape = self.words.iter().fold(sign, |hash, word| {
            (hash.rotate_left(23) ^ word.hash).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        });
    }

    /// Reads the words that end within a block, and says where the next block starts.
    #[inline]
    fn block(&mut self, text: &[u8], at: usize) -> usize {
        let Some(block) = text[at..].first_chunk() else {
            return BLOCK;
        };
        let digits = mask(block, |byte| byte.wrapping_sub(b'0') < 10);
        let letters = mask(block, |byte| (byte | 0x20).wrapping_sub(b'a') < 26);
        let beyond_hex = mask(block, |byte| (byte | 0x20).wrapping_sub(b'g') < 20);
        let inside = digits | letters;
        let used = match inside.leading_ones() as usize {
            BLOCK => BLOCK,
            unfinished => BLOCK - unfinished,
        };
        let mut starts = letters & !(inside << 1) & (u64::MAX >> (BLOCK - used));
        while starts != 0 {
            let offset = starts.trailing_zeros() as usize;
            starts &= starts - 1;
            let len = (inside >> offset).trailing_ones() as usize;
            let bits = (u64::MAX >> (BLOCK - len)) << offset;
            let (start, end) = (at + offset, at + offset + len);
            if digits & bits != 0 {
                if beyond_hex & bits != 0 || len == 5 {
                    self.numbered(text, start, end, (digits & bits) >> offset);
                }
            } else if !is_id(text, start, end, beyond_hex & bits == 0) {
                self.word(text, start, end);
            }
        }
        used
    }

    #[inline]
    fn word(&mut self, text: &[u8], start: usize, end: usize) {
        const LOWER: u64 = 0x2020_2020_2020_2020;
        let len = end - start;
        let within = u64::MAX >> (64 - 8 * len.min(8));
        let head = load(text, start) & within;
        let foot = load(text, start + len.saturating_sub(8)) & within;
        let mut cue = cues::lookup(head | LOWER & within, len);
        let capital = head & 0x20 == 0;
        if capital & (len > 6) & cue.is_none() {
            cue = cues::camel_case(&text[start..end]);
        }
        match cue {
            Some(Cue::Unit) => return,
            Some(cue) => self.hit(start, end, cue),
            None => {}
        }
        let mut hash = mix(head, foot.rotate_left(29).wrapping_add(len as u64));
        if len > 16 {
            hash = mix(hash, hash_bytes(&text[start + 8..end - 8]));
        }
        let (start, end) = (start as u32, end as u32);
        self.words.push(Word { start, end, hash });
    }

    /// A word that starts with a letter and has `digits` in it.
    fn numbered(&mut self, text: &[u8], start: usize, end: usize, digits: u64) {
        let stem = digits.trailing_zeros() as usize;
        if stem + digits.count_ones() as usize != end - start {
            return;
        }
        if digits == 0b11110 && text[end] == b' ' && text[end + 3] == b':' {
            self.hit(start, start + 1, Cue::Letter);
        } else if stem >= 3 && !text[..start].ends_with(b"-") {
            let stem = &text[start..start + stem];
            if stem[1..].iter().all(u8::is_ascii_lowercase)
                && !stem.iter().all(u8::is_ascii_hexdigit)
            {
                self.stems = mix(self.stems, hash_bytes(stem));
            }
        }
    }

    fn hit(&mut self, start: usize, end: usize, cue: Cue) {
        let first = self.words.is_empty();
        self.hits.push(Hit {
            start,
            end,
            cue,
            first,
        });
    }

    /// Adds the runs of other characters, apart from `µ` and the spinners and bars of U+2xxx.
    fn other_scripts(&mut self, line: &[u8]) {
        let mut start = 0;
        for run in line.chunk_by(|a, b| a.is_ascii() == b.is_ascii()) {
            let end = start + run.len() as u32;
            if !matches!(run, [0..=0x7f | 0xe2, ..] | [0xc2, 0xb5] | [0xce, 0xbc]) {
                let hash = hash_bytes(run);
                self.words.push(Word { start, end, hash });
            }
            start = end;
        }
        self.words.sort_by_key(|word| word.start);
    }
}

/// Whether a word without digits is an id all the same, or a piece of one.
#[inline]
fn is_id(text: &[u8], start: usize, end: usize, hex: bool) -> bool {
    let len = end - start;
    if hex && len > 1 {
        let joins = |joint: u8, next: u8| matches!(joint, b':' | b'-') && next.is_ascii_hexdigit();
        return len >= 6
            || joins(text[end], text[end + 1])
            || matches!(text[..start], [.., next, joint] if joins(joint, next));
    }
    // Kubernetes leaves vowels out of the suffixes that it generates.
    let consonant = |byte: &u8| byte.is_ascii_lowercase() && !b"aeiouy".contains(byte);
    text[..start].ends_with(b"-") && len >= 5 && text[start..end].iter().all(consonant)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shape(line: &str) -> u64 {
        let mut words = Words::default();
        words.scan(line.as_bytes());
        words.shape
    }

    #[test]
    fn numbers_ids_times_and_addresses_do_not_count() {
        for (one, other) in [
            ("node-7 ready in 1.5s", "node-250 ready in 900µs"),
            ("Mon Jan  9 1:02 AM up", "Tue Feb 10 11:59 PM up"),
            ("pod/web-7d9f8c-x2k4p", "pod/web-bcdfghjklm-qwrtz"),
            ("uid 0a1b-12cd-9f", "uid ffab-abcd-ee"),
            ("at deadbeef by fe80::1", "at 0x1f by 10.0.0.1:443"),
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

    #[test]
    fn a_word_is_the_same_wherever_a_block_ends() {
        for indent in 0..200 {
            let line = " ".repeat(indent) + "connection 4f2a refused";
            assert_eq!(shape(&line), shape("connection refused"), "{indent}");
        }
    }
}
