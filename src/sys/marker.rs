//! The marker: the record of a rewrite under way, kept in the file's first 19 bytes.
//!
//! A full volume has no room for a journal, but a file that is being cut can spare the bytes where
//! its notice will go. The price is that a direct reader sees the marker after a kill.
//!
//! During a rewrite the file holds: the marker, the part of the body that is in place, a gap of
//! dead bytes, the rest of the body, and whatever a writer appended after a kill. The marker does
//! not say where the gap is. We find it by the checksum: only the right place gives the right body.
//!
//! This is a stored format, described in `docs/formats.md`. Later releases must read it.

use std::io;
use std::ops::Range;

use super::File;
use crate::bound::Notice;

pub const LENGTH: usize = 19;
/// No UTF-8 text starts with this byte. The second byte is the version.
const MAGIC: [u8; 2] = [0xf7, 1];
/// The greatest limit, and as much again that was appended.
const MAX_BODY: u64 = 512 << 20;
const SIX_BYTES: u64 = (1 << 48) - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// The body is moving across the gap.
    Moving = 0,
    /// The body is being copied from the journal.
    Filling = 1,
    /// The body is in place. The gap starts with a NUL, if it has not been cut off yet.
    Cutting = 2,
}

/// What replaces the marker in the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Head {
    Notice(Notice),
    /// The start of the journal.
    Journal,
}

const HEADS: [Head; 3] = [
    Head::Notice(Notice::Text),
    Head::Notice(Notice::JsonLines),
    Head::Journal,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Marker {
    pub phase: Phase,
    pub head: Head,
    pub length: u64,
    pub gap: u64,
    checksum: u64,
}

impl Marker {
    /// For a file of `size` bytes that is to become `head` and `body`.
    pub fn new(phase: Phase, head: Head, body: &[u8], size: u64) -> io::Result<Marker> {
        let marker = Marker {
            phase,
            head,
            length: body.len() as u64,
            gap: 0,
            checksum: sum_of(body) & SIX_BYTES,
        };
        match size.checked_sub(marker.end()) {
            Some(gap @ 1..=SIX_BYTES) if marker.length <= MAX_BODY => Ok(Marker { gap, ..marker }),
            _ => Err(nix::errno::Errno::EFBIG.into()),
        }
    }

    /// Where the body starts.
    pub fn start(&self) -> u64 {
        match self.head {
            Head::Notice(notice) => notice.bytes().len() as u64,
            Head::Journal => LENGTH as u64,
        }
    }

    /// Where the body ends once it is in place.
    pub fn end(&self) -> u64 {
        self.start() + self.length
    }

    pub fn in_phase(self, phase: Phase) -> Marker {
        Marker { phase, ..self }
    }

    pub fn encode(&self) -> Vec<u8> {
        let head = HEADS
            .iter()
            .position(|head| *head == self.head)
            .expect("a listed head") as u8;
        let numbers = [self.length, self.gap, self.checksum].map(u64::to_le_bytes);
        [
            &MAGIC[..],
            &[head << 4 | self.phase as u8],
            &numbers[0][..4],
            &numbers[1][..6],
            &numbers[2][..6],
        ]
        .concat()
    }

    pub fn decode(bytes: &[u8]) -> Option<Marker> {
        let bytes = bytes.get(..LENGTH)?.strip_prefix(&MAGIC)?;
        Some(Marker {
            phase: *[Phase::Moving, Phase::Filling, Phase::Cutting]
                .get(usize::from(bytes[0] & 15))?,
            head: *HEADS.get(usize::from(bytes[0] >> 4))?,
            length: word(&bytes[1..5]),
            gap: word(&bytes[5..11]),
            checksum: word(&bytes[11..]),
        })
    }

    pub fn is_of(&self, body: &[u8]) -> bool {
        body.len() as u64 == self.length && sum_of(body) & SIX_BYTES == self.checksum
    }

    /// The body, given the bytes at its new place and at its old one: some start of the first,
    /// followed by the rest of the second.
    pub fn splice(&self, moved: &[u8], mut old: Vec<u8>) -> Option<Vec<u8>> {
        if moved.len() != old.len() || old.len() as u64 != self.length {
            return None;
        }
        let mut sum = sum_of(&old);
        for (at, &byte) in moved.iter().enumerate() {
            if sum & SIX_BYTES == self.checksum {
                break;
            }
            sum = sum.wrapping_sub(term(&old, at / 8));
            old[at] = byte;
            sum = sum.wrapping_add(term(&old, at / 8));
        }
        if sum & SIX_BYTES != self.checksum {
            return None;
        }
        Some(old)
    }
}

fn sum_of(body: &[u8]) -> u64 {
    (0..body.len().div_ceil(8))
        .map(|index| term(body, index))
        .fold(0, u64::wrapping_add)
}

#[inline(always)]
fn word(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(whole) => u64::from_le_bytes(*whole),
        None => bytes
            .iter()
            .rev()
            .fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

/// The checksum is a sum over eight-byte words, so that one word can be exchanged in it.
#[inline(always)]
fn term(body: &[u8], index: usize) -> u64 {
    let keyed = word(&body[index * 8..]) ^ (index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mixed = (keyed ^ keyed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
    let mixed = (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
    mixed ^ mixed >> 32
}

/// What a file holds whose rewrite was cut short: `head`, `body`, then the file from `appended` on.
pub struct Interrupted {
    pub(super) marker: Marker,
    pub head: Vec<u8>,
    pub body: Vec<u8>,
    pub appended: u64,
}

/// What a rewrite makes of a file.
#[derive(Clone, Copy)]
pub struct Rewrite<'a> {
    pub head: &'a [u8],
    pub body: &'a [u8],
    pub old_size: u64,
    /// This many bytes at the end of the file stay as they are.
    pub kept: u64,
}

impl<'a> Rewrite<'a> {
    pub(super) fn new(marker: Marker, head: &'a [u8], body: &'a [u8]) -> Rewrite<'a> {
        Rewrite {
            head,
            body,
            old_size: marker.end() + marker.gap,
            kept: match marker.head {
                Head::Notice(_) => marker.length,
                Head::Journal => 0,
            },
        }
    }

    pub fn len(&self) -> u64 {
        (self.head.len() + self.body.len()) as u64
    }

    /// As much of `range` as the new content has.
    pub fn read(&self, range: Range<u64>) -> Vec<u8> {
        let part = |bytes: &'a [u8], before: usize| {
            let within = |at: u64| (at as usize).saturating_sub(before).min(bytes.len());
            &bytes[within(range.start)..within(range.end)]
        };
        [part(self.head, 0), part(self.body, self.head.len())].concat()
    }
}

impl Interrupted {
    pub fn rewrite(&self) -> Rewrite<'_> {
        Rewrite::new(self.marker, &self.head, &self.body)
    }

    /// Whether dead bytes still lie between the body and what was appended.
    pub fn has_gap(&self) -> bool {
        self.appended > self.marker.end()
    }

    /// Whether these first bytes of a file are a marker. [`Interrupted::read`] checks the rest.
    pub fn is_marked(start: &[u8]) -> bool {
        Marker::decode(start).is_some()
    }

    /// `None` unless the file has a marker whose checksum matches. `read_journal` is called only if
    /// the rewrite has a journal, and returns up to the given number of its bytes.
    pub(super) fn assemble(
        file: &File,
        read_journal: impl FnOnce(u64) -> io::Result<Vec<u8>>,
    ) -> io::Result<Option<Interrupted>> {
        let stat = file.stat()?;
        let marker = Marker::decode(&file.read(0..LENGTH as u64)?);
        let Some(marker) =
            marker.filter(|marker| marker.end() <= stat.size && marker.length <= MAX_BODY)
        else {
            return Ok(None);
        };
        let (start, end, gap) = (marker.start(), marker.end(), marker.gap);
        let mut head = match marker.head {
            Head::Notice(notice) => notice.bytes().to_vec(),
            Head::Journal => read_journal(end)?,
        };
        let is_cut = marker.phase == Phase::Cutting
            && (stat.size < end + gap || file.read(end..end + 1)? != [0]);
        let appended = if is_cut { end } else { end + gap };
        if (head.len() as u64) < start || appended > stat.size {
            return Ok(None);
        }
        let from_journal = head.split_off(start as usize);
        let body = match marker.phase {
            Phase::Moving => {
                marker.splice(&file.read(start..end)?, file.read(start + gap..end + gap)?)
            }
            Phase::Filling => Some(from_journal).filter(|body| marker.is_of(body)),
            Phase::Cutting => Some(file.read(start..end)?).filter(|body| marker.is_of(body)),
        };
        Ok(body.map(|body| Interrupted {
            marker,
            head,
            body,
            appended,
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_body_is_found_wherever_the_move_stopped() {
        let body: Vec<u8> = (0..100u8).map(|byte| b'a' + byte % 7 + byte / 50).collect();
        for gap in [1, 7, 8, 99, 100, 250] {
            let marker =
                Marker::new(Phase::Moving, HEADS[0], &body, (LENGTH + gap + 100) as u64).unwrap();
            assert_eq!(Marker::decode(&marker.encode()), Some(marker));
            for done in 0..=body.len() {
                let mut file = [vec![b'#'; gap], body.clone()].concat();
                file[..done].copy_from_slice(&body[..done]);
                assert_eq!(
                    marker.splice(&file[..100], file[gap..].to_vec()),
                    Some(body.clone())
                );
            }
            assert_eq!(marker.splice(&[b'x'; 100], vec![b'y'; 100]), None);
        }
    }
}
