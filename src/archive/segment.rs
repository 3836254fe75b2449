//! One segment: zstd frames, then a trailer in a skippable frame.
//!
//! zstd's own tools skip the trailer, so `zstdcat` reads an archive. We decode each segment twice,
//! first only to check it, so that damage shows as a gap and never as wrong text.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::os::unix::fs::FileExt;

pub const TRAILER: usize = 24;
/// One of the sixteen numbers that begin a skippable frame.
const SKIPPABLE: u32 = 0x184d_2a5b;
const VERSION: u32 = 1;

pub fn name(offset: u64) -> String {
    format!("{offset:016}.zst")
}

/// The offset in the name of a segment.
pub fn offset(name: &OsStr) -> Option<u64> {
    let digits = name.to_str()?.strip_suffix(".zst")?;
    if digits.len() < 16 {
        return None;
    }
    digits.parse().ok()
}

/// The line that stands for missing bytes. More may be missing if the archive missed a cut.
pub fn gap_mark(bytes: u64) -> String {
    format!("[output truncated: at least {bytes} bytes are not in the archive]\n")
}

pub fn skippable(payload: &[u8]) -> Vec<u8> {
    let length = payload.len() as u32;
    [&SKIPPABLE.to_le_bytes(), &length.to_le_bytes(), payload].concat()
}

/// The payload of a frame that [`skippable`] made.
pub fn payload(frame: &[u8]) -> Option<&[u8]> {
    let (length, rest) = frame
        .strip_prefix(&SKIPPABLE.to_le_bytes())?
        .split_first_chunk()?;
    rest.get(..u32::from_le_bytes(*length) as usize)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Trailer {
    /// The length of the gap mark that the text begins with, if any.
    pub mark: u32,
    /// The bytes of the log that follow it.
    pub length: u64,
}

impl Trailer {
    pub fn encode(self) -> Vec<u8> {
        let fields: [&[u8]; 3] = [
            &VERSION.to_le_bytes(),
            &self.mark.to_le_bytes(),
            &self.length.to_le_bytes(),
        ];
        skippable(&fields.concat())
    }

    fn decode(frame: &[u8]) -> Option<Trailer> {
        let (mark, length) = payload(frame)?
            .strip_prefix(&VERSION.to_le_bytes())?
            .split_first_chunk()?;
        Some(Trailer {
            mark: u32::from_le_bytes(*mark),
            length: u64::from_le_bytes(length.try_into().ok()?),
        })
    }

    pub fn read(segment: &File) -> io::Result<Trailer> {
        let mut frame = [0; TRAILER];
        let at = segment.metadata()?.len().saturating_sub(TRAILER as u64);
        segment.read_exact_at(&mut frame, at)?;
        Trailer::decode(&frame).ok_or_else(|| io::ErrorKind::InvalidData.into())
    }
}

/// Writes a segment's part of the log from `from` on, or nothing if the segment is damaged.
pub fn copy(mut segment: &File, from: u64, out: &mut dyn Write) -> io::Result<()> {
    let Some(trailer) = Trailer::read(segment).ok().filter(|it| from < it.length) else {
        return Ok(());
    };
    // A frame's checksum comes behind its text, so the text is decoded once just to check it.
    let length = io::copy(&mut zstd::Decoder::new(segment)?, &mut io::sink());
    if length.ok() != trailer.length.checked_add(trailer.mark.into()) {
        return Ok(());
    }
    segment.rewind()?;
    let mut text = BufReader::with_capacity(128 << 10, zstd::Decoder::new(segment)?);
    let mut before = text.by_ref().take(u64::from(trailer.mark) + from);
    io::copy(&mut before, &mut io::sink())?;
    io::copy(&mut text, out).map(drop)
}
