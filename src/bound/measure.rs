//! Counts what a piece of text costs against a limit.
//!
//! The JSON measure follows Go's encoder without running it. Where Go's versions differ it takes
//! the higher cost, so text may be cut a little shorter than needed.

/// How text is counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// One for each byte.
    Raw,
    /// As Go's `encoding/json` writes it between quotes, which is what etcd stores.
    Json,
}

/// The most that one byte can cost: `\u003c`, or `\ufffd` for an invalid byte.
pub const WORST_COST: usize = 6;

/// Backspace and form feed cost two from Go 1.22 on and six before. Counting six is safe for both.
const fn ascii_cost(byte: u8) -> usize {
    match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 2,
        0..=0x1f | b'<' | b'>' | b'&' => WORST_COST,
        _ => 1,
    }
}

/// Costs of the bytes of valid UTF-8, apart from U+2028 and U+2029.
const COSTS: [u8; 256] = {
    let mut costs = [1; 256];
    let mut byte = 0;
    while byte < 128 {
        costs[byte] = ascii_cost(byte as u8) as u8;
        byte += 1;
    }
    costs
};

impl Measure {
    /// The cost of `text`. It is never less than the length.
    pub fn cost(self, text: &[u8]) -> usize {
        match self {
            Measure::Raw => text.len(),
            Measure::Json => text
                .utf8_chunks()
                .map(|chunk| valid_cost(chunk.valid()) + chunk.invalid().len() * WORST_COST)
                .sum(),
        }
    }

    /// The longest text that is within `limit` whatever it holds.
    pub fn surely_within(self, limit: usize) -> usize {
        match self {
            Measure::Raw => limit,
            Measure::Json => limit / WORST_COST,
        }
    }

    /// Where the longest suffix that costs at most `room` starts. No character is split.
    pub fn suffix_within(self, text: &[u8], room: usize) -> usize {
        let mut start = next_boundary(text, text.len().saturating_sub(room));
        let mut excess = self.cost(&text[start..]).saturating_sub(room);
        while excess > 0 {
            let step = self.surely_within(excess).max(1);
            let next = next_boundary(text, start + step);
            excess = excess.saturating_sub(self.cost(&text[start..next]));
            start = next;
        }
        start
    }

    /// Where the longest prefix that costs at most `room` ends. No character is split.
    pub fn prefix_within(self, text: &[u8], mut room: usize) -> usize {
        let mut end = 0;
        while end < text.len() {
            let step = self.surely_within(room).saturating_sub(3).max(1);
            let next = next_boundary(text, (end + step).min(text.len()));
            match room.checked_sub(self.cost(&text[end..next])) {
                Some(left) => (end, room) = (next, left),
                None => break,
            }
        }
        end
    }
}

fn valid_cost(text: &str) -> usize {
    let bytes = text.as_bytes();
    let separators = memchr::memchr_iter(0xe2, bytes)
        .filter(|&at| matches!(bytes[at + 1..], [0x80, 0xa8 | 0xa9, ..]))
        .count();
    let plain: usize = bytes
        .iter()
        .map(|&b| usize::from(COSTS[usize::from(b)]))
        .sum();
    plain + separators * 3
}

/// `at`, or the end of the valid character that `at` lies inside.
fn next_boundary(text: &[u8], at: usize) -> usize {
    for lead in at.saturating_sub(3)..at {
        let bytes = &text[lead..text.len().min(lead + 4)];
        let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        if let Some(character) = valid.chars().next()
            && lead + character.len_utf8() > at
        {
            return lead + character.len_utf8();
        }
    }
    at
}

/// How many bytes at the end of `text` begin a character that is not complete yet.
pub fn unfinished(text: &[u8]) -> usize {
    (1..=text.len().min(3))
        .find(|&n| {
            std::str::from_utf8(&text[text.len() - n..])
                .is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
        })
        .unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_costs_follow_go() {
        for (text, cost) in [
            (&b"plain"[..], 5),
            (b"<>&", 18),
            (b"\"\\\n\r\t", 10),
            (b"\x1b[0m", 9),
            (b"\x7f", 1),
            (b"\xff\xc3", 12),
            ("é€😀".as_bytes(), 9),
            ("\u{2028}\u{2029}\u{2027}".as_bytes(), 15),
        ] {
            assert_eq!(Measure::Json.cost(text), cost, "{text:?}");
        }
    }

    #[test]
    fn prefixes_and_suffixes_keep_characters_whole() {
        let text = "a€<b".as_bytes();
        assert_eq!(Measure::Raw.suffix_within(text, 4), 4);
        assert_eq!(Measure::Raw.prefix_within(text, 3), 1);
        assert_eq!(Measure::Json.suffix_within(text, 6), 5);
        assert_eq!(Measure::Json.suffix_within(text, 10), 1);
        assert_eq!(Measure::Json.prefix_within(text, 9), 4);
        assert_eq!(unfinished(&text[..3]), 2);
        assert_eq!(unfinished(b"a\xff"), 0);
    }
}
