//! Splits a line into words, leaves out numbers, ids, times and addresses, and hashes the rest.
//!
//! Every line of the input passes through here. A loop over bytes would mispredict a branch at
//! each end of each word, so 64 bytes at a time become bit masks, and words are read off those.

use super::keywords::{self, Keyword};
use super::mention::leading_word;

const BLOCK: usize = 64;
const ODD: u64 = 0x9e37_79b9_7f4a_7c15;

/// For each length, the bytes of a `u64` that a word of that length fills.
const FIRST_BYTES: [u64; BLOCK] = {
    let mut masks = [u64::MAX; BLOCK];
    let mut len = 0;
    while len < 8 {
        masks[len] = (1 << (8 * len)) - 1;
        len += 1;
    }
    masks
};

/// A word that is part of the line's kind.
#[derive(Clone, Copy)]
pub struct Word {
    pub start: usize,
    pub end: usize,
    pub hash: u64,
}

/// A word that may mean trouble.
#[derive(Clone, Copy)]
pub struct Hit {
    pub start: usize,
    pub end: usize,
    pub keyword: Keyword,
    /// Nothing but numbers, times and punctuation comes before it.
    pub first: bool,
}

/// The last line that was scanned. The buffers are used again.
#[derive(Clone, Default)]
pub struct Tokenizer {
    pub hits: Vec<Hit>,
    /// A hash of the words.
    pub shape: u64,
    /// Where each block starts, and a bit for each first digit of a word that starts with a letter.
    numbered: Vec<(usize, u64)>,
    padded: Vec<u8>,
}

#[inline]
pub fn mix(hash: u64, value: u64) -> u64 {
    let product = u128::from(hash ^ value ^ 0x243f_6a88_85a3_08d3) * u128::from(ODD);
    (product >> 64) as u64 ^ product as u64
}

pub fn hash_bytes(bytes: &[u8]) -> u64 {
    bytes.chunks(8).fold(0, |hash, chunk| {
        mix(hash, chunk.iter().fold(0, |n, &b| n << 8 | u64::from(b)))
    })
}

/// One bit for each of the first 64 bytes that passes `test`. The compiler vectorises this.
#[inline]
fn mask(block: &[u8; BLOCK + 8], test: impl Fn(u8) -> bool) -> u64 {
    let mut flags = [0; BLOCK];
    for (flag, &byte) in flags.iter_mut().zip(block) {
        *flag = u8::from(test(byte));
    }
    // The product gathers the lowest bit of each of eight bytes in its top byte.
    let chunks = flags.as_chunks::<8>().0.iter().enumerate();
    chunks.fold(0, |mask, (index, &chunk)| {
        mask | (u64::from_le_bytes(chunk).wrapping_mul(0x0102_0408_1020_4080) >> 56) << (8 * index)
    })
}

/// The positions of the bits that are set, lowest first.
#[inline]
fn bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (mask != 0).then(|| mask.trailing_zeros() as usize % BLOCK);
        mask &= mask.wrapping_sub(1);
        lowest
    })
}

/// The runs of `through` that end just below a bit of `from`.
#[inline]
fn spread_back(from: u64, mut through: u64) -> u64 {
    let mut reached = from >> 1;
    for step in [1, 2, 4, 8, 16, 32] {
        reached |= through & reached >> step;
        through &= through >> step;
    }
    reached
}

#[inline]
fn load(window: &[u8; BLOCK + 8], at: usize) -> u64 {
    let bytes = window[at % BLOCK..].first_chunk();
    bytes.map_or(0, |&bytes| u64::from_le_bytes(bytes))
}

/// `byte` in each of eight places.
const fn eight(byte: u8) -> u64 {
    u64::from_le_bytes([byte; 8])
}

impl Tokenizer {
    /// Reads `line`, and hands `each` the words that are part of its kind.
    /// Words of other scripts come after the rest.
    pub fn scan(&mut self, line: &[u8], mut each: impl FnMut(Word)) {
        self.hits.clear();
        self.numbered.clear();
        self.shape = 0;
        let mut padded = std::mem::take(&mut self.padded);
        padded.clear();
        padded.extend_from_slice(line);
        padded.extend_from_slice(&[0; BLOCK + 8]);
        let mut at = 0;
        while at < line.len() {
            at += self.block(&padded, at, &mut each);
        }
        // Whole blocks are checked many bytes at a time.
        let ascii = padded[..line.len().next_multiple_of(BLOCK)].is_ascii();
        self.padded = padded;
        if !ascii {
            for word in other_scripts(line) {
                self.shape = mix(self.shape, word.hash);
                each(word);
            }
        }
        // The two sides of a diff are not one kind.
        if let Some(&sign) = line.first().filter(|byte| byte.is_ascii_punctuation()) {
            self.shape ^= u64::from(sign);
        }
    }

    /// A hash of the stems of numbered names, `disk` in `disk3`. Some are ids by chance.
    pub fn stems(&self) -> u64 {
        let blocks = self.numbered.iter();
        let digits = blocks.flat_map(|&(at, mask)| bits(mask).map(move |bit| at + bit));
        digits.fold(0, |hash, digit| {
            let (before, after) = self.padded.split_at(digit);
            let len = before.iter().rev().take_while(|b| b.is_ascii_alphabetic());
            let (before, stem) = before.split_at(digit - len.count());
            let named = stem.len() >= 3
                && !before.ends_with(b"-")
                && stem[1..].iter().all(u8::is_ascii_lowercase)
                && !stem.iter().all(u8::is_ascii_hexdigit)
                && leading_word(after).0.iter().all(u8::is_ascii_digit);
            if named {
                mix(hash, hash_bytes(stem))
            } else {
                hash
            }
        })
    }

    /// Reads the words that end within a block, and says where the next block starts.
    #[inline]
    fn block(&mut self, text: &[u8], at: usize, each: &mut impl FnMut(Word)) -> usize {
        let Some(window) = text[at..].first_chunk::<{ BLOCK + 8 }>() else {
            return BLOCK;
        };
        let digits = mask(window, |byte| byte.wrapping_sub(b'0') < 10);
        let letters = mask(window, |byte| (byte | 0x20).wrapping_sub(b'a') < 26);
        let inside = digits | letters;
        let used = match inside.leading_ones() as usize {
            // A word that fills the block is an id.
            BLOCK => {
                return text[at..]
                    .iter()
                    .take_while(|b| b.is_ascii_alphanumeric())
                    .count();
            }
            unfinished => BLOCK - unfinished,
        };
        let starts = letters & !(inside << 1) & (u64::MAX >> (BLOCK - used));
        // Adding a word's first bit carries through its letters, and sets the bit after them.
        let ends = letters.wrapping_add(starts) & !letters;
        self.numbered.push((at, ends & digits));
        let four_digits = digits & digits >> 1 & digits >> 2 & digits >> 3 & !(inside >> 4);
        for start in bits(starts & four_digits >> 1).map(|bit| at + bit) {
            // klog's `E0301 10:`.
            if text[start + 5] == b' ' && text[start + 8] == b':' {
                self.hit(start, start + 1, Keyword::Letter, self.shape);
            }
        }
        let (mut starts, mut shape) = (starts & !spread_back(ends & digits, letters), self.shape);
        for end in bits(ends & !digits) {
            let start = starts.trailing_zeros() as usize % BLOCK;
            starts &= starts.wrapping_sub(1);
            let len = end - start;
            let within = FIRST_BYTES[len % BLOCK];
            let head = load(window, start) & within;
            let foot = load(window, start + len.saturating_sub(8)) & within;
            let mut word = Word {
                start: at + start,
                end: at + end,
                hash: head.wrapping_mul(ODD).wrapping_add(len as u64) ^ foot.rotate_left(29),
            };
            let lower = head | eight(0x20) & within;
            let keyword = keywords::lookup(lower, len);
            // Adding 0x19 sets the top bit of each letter from `g` on.
            let hex = lower.wrapping_add(eight(0x19)) & eight(0x80) == 0;
            let joined = text[(at + start).saturating_sub(1)] == b'-';
            let camel = (len > 6) & (head & 0x20 == 0);
            let rare = keyword.is_some() | hex | joined | camel | (len > 16);
            if !rare || self.look_closer(text, &mut word, keyword, shape) {
                shape = (shape.rotate_left(23) ^ word.hash).wrapping_mul(ODD);
                each(word);
            }
        }
        self.shape = shape;
        used
    }

    /// Notes what the word may mean, and says whether it is part of the line's kind.
    #[inline(never)]
    fn look_closer(
        &mut self,
        text: &[u8],
        word: &mut Word,
        keyword: Option<Keyword>,
        shape: u64,
    ) -> bool {
        let letters = &text[word.start..word.end];
        match keyword {
            Some(Keyword::Unit) => return false,
            None | Some(Keyword::Letter) if is_id(text, word.start, word.end) => return false,
            Some(keyword) => self.hit(word.start, word.end, keyword, shape),
            None => {
                if let Some(keyword) = keywords::camel_case(letters) {
                    self.hit(word.start, word.end, keyword, shape);
                }
            }
        }
        if letters.len() > 16 {
            word.hash = mix(word.hash, hash_bytes(&letters[8..letters.len() - 8]));
        }
        true
    }

    fn hit(&mut self, start: usize, end: usize, keyword: Keyword, shape_so_far: u64) {
        let first = shape_so_far == 0;
        self.hits.push(Hit {
            start,
            end,
            keyword,
            first,
        });
    }
}

/// The runs of characters beyond ASCII, apart from `µ` and the spinners and bars of U+2xxx.
fn other_scripts(line: &[u8]) -> impl Iterator<Item = Word> {
    let mut end = 0;
    let runs = line.chunk_by(|a, b| a.is_ascii() == b.is_ascii());
    runs.filter_map(move |run| {
        let start = end;
        end += run.len();
        let counts = !matches!(run, [0..=0x7f | 0xe2, ..] | [0xc2, 0xb5] | [0xce, 0xbc]);
        counts.then(|| Word {
            start,
            end,
            hash: hash_bytes(run),
        })
    })
}

/// Whether a word without digits is an id all the same, or a piece of one.
fn is_id(text: &[u8], start: usize, end: usize) -> bool {
    let (before, word) = (&text[..start], &text[start..end]);
    if word.len() > 1 && word.iter().all(u8::is_ascii_hexdigit) {
        let joins = |joint: u8, next: u8| matches!(joint, b':' | b'-') && next.is_ascii_hexdigit();
        return word.len() >= 6
            || joins(text[end], text[end + 1])
            || matches!(*before, [.., next, joint] if joins(joint, next));
    }
    if word.len() <= 2 {
        // A piece of a location such as `R07-M1-NC-I:J18`.
        let numbered = |text: &[u8]| leading_word(text).0.iter().any(u8::is_ascii_digit);
        return match (before, &text[end..]) {
            ([.., b'0'..=b'9', b'-'], _) => true,
            ([.., b'-'], [b'-' | b':', rest @ ..]) => numbered(rest),
            _ => false,
        };
    }
    // Kubernetes leaves vowels out of the suffixes that it generates.
    let consonant = |byte: &u8| {
        byte.is_ascii_lowercase() && !matches!(byte, b'a' | b'e' | b'i' | b'o' | b'u' | b'y')
    };
    before.ends_with(b"-") && word.len() >= 5 && word.iter().all(consonant)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shape(line: &str) -> u64 {
        let mut words = Tokenizer::default();
        words.scan(line.as_bytes(), |_| {});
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

    #[test]
    fn a_word_is_the_same_wherever_a_block_ends() {
        for indent in 0..200 {
            let line = " ".repeat(indent) + "connection 4f2a refused";
            assert_eq!(shape(&line), shape("connection refused"), "{indent}");
        }
    }
}
