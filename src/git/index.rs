//! Reads the paths in git's index, as `gitformat-index(5)` describes it: versions 2 to 4, with
//! SHA-1 or SHA-256, whole or split.
//!
//! It reads the index from its start for each question and checks no checksum. That takes time in
//! a large repository, but no memory.

use std::io::{self, BufRead, Read, Seek};

/// The times, inode, mode, owner and size with which each entry begins.
const STAT_DATA: usize = 40;
/// An entry's flags hold the length of its path, or this for a longer one.
const LONG_PATH: usize = 0xfff;
const MAX_PATH: u64 = 1 << 16;
const HAS_MORE_FLAGS: u16 = 0x4000;

#[derive(Debug, PartialEq, Eq)]
pub enum IndexLookup {
    Listed,
    Absent,
    /// It is not here, but the file of this name holds the rest of the index.
    Shared(String),
}

/// Looks for a path, given from the top of the working tree. Memory does not grow with the index.
pub fn find(index: &mut (impl BufRead + Seek), path: &[u8]) -> io::Result<IndexLookup> {
    // The index does not say which hash it uses. With the wrong one its entries make no sense.
    find_with::<20>(index, path).or_else(|_| {
        index.rewind()?;
        find_with::<32>(index, path)
    })
}

/// Gives `take` the path, mode and size of each entry of a whole index with SHA-1.
pub fn each(index: &mut impl BufRead, mut take: impl FnMut(&[u8], u32, u32)) -> io::Result<()> {
    let (version, mut name) = (read_version(index)?, Vec::new());
    for _ in 0..u32::from_be_bytes(read(index)?) {
        let stat = read_entry::<20>(index, version, &mut name)?;
        let field = |number: usize| u32::from_be_bytes(stat.as_chunks().0[number]);
        take(&name, field(6), field(9));
    }
    Ok(())
}

fn read_version(index: &mut impl BufRead) -> io::Result<u32> {
    require(read(index)? == *b"DIRC")?;
    let version = u32::from_be_bytes(read(index)?);
    require((2..=4).contains(&version))?;
    Ok(version)
}

fn find_with<const HASH: usize>(index: &mut impl BufRead, path: &[u8]) -> io::Result<IndexLookup> {
    let version = read_version(index)?;
    let mut name = Vec::new();
    for _ in 0..u32::from_be_bytes(read(index)?) {
        read_entry::<HASH>(index, version, &mut name)?;
        if name == path {
            return Ok(IndexLookup::Listed);
        }
    }
    // Extensions follow, each with a name and a size, and then a checksum.
    loop {
        let mut next = Vec::new();
        index.take(HASH as u64 + 8).read_to_end(&mut next)?;
        if next.len() == HASH {
            return Ok(IndexLookup::Absent);
        }
        require(next.len() == HASH + 8)?;
        if next.starts_with(b"link") {
            let hex: String = next[8..].iter().map(|it| format!("{it:02x}")).collect();
            return Ok(IndexLookup::Shared(format!("sharedindex.{hex}")));
        }
        require(next[..4].iter().all(u8::is_ascii_alphabetic))?;
        let size = u32::from_be_bytes([next[4], next[5], next[6], next[7]]);
        // Only a table of offsets, never shorter than a hash, can stand before the link.
        if !next.starts_with(b"IEOT") || (size as usize) < HASH {
            return Ok(IndexLookup::Absent);
        }
        let rest = u64::from(size) - HASH as u64;
        io::copy(&mut index.take(rest), &mut io::sink())?;
    }
}

/// Reads one entry. `name` holds the previous entry's path, and is replaced by this one's.
fn read_entry<const HASH: usize>(
    index: &mut impl BufRead,
    version: u32,
    name: &mut Vec<u8>,
) -> io::Result<[u8; STAT_DATA]> {
    let stat = read(index)?;
    read::<HASH>(index)?;
    let flags = u16::from_be_bytes(read(index)?);
    let mut length = STAT_DATA + HASH + 2;
    if flags & HAS_MORE_FLAGS != 0 {
        length += read::<2>(index)?.len();
    }
    // Version 4 gives only what differs from the path before.
    let dropped = if version == 4 {
        varint(index)?
    } else {
        name.len()
    };
    require(dropped <= name.len())?;
    name.truncate(name.len() - dropped);
    index.take(MAX_PATH).read_until(0, name)?;
    require(name.pop() == Some(0) && name.len() as u64 <= MAX_PATH)?;
    require(name.len().min(LONG_PATH) == usize::from(flags) & LONG_PATH)?;
    if version < 4 {
        let padding = 7 - (length + name.len()) % 8;
        index.read_exact(&mut [0; 7][..padding])?;
    }
    Ok(stat)
}

/// Reads a number of variable length, in the encoding of the offsets in git's packs.
fn varint(index: &mut impl Read) -> io::Result<usize> {
    let mut number = 0;
    loop {
        let [byte] = read(index)?;
        number = number << 7 | usize::from(byte & 0x7f);
        require(number as u64 <= MAX_PATH)?;
        if byte < 0x80 {
            return Ok(number);
        }
        number += 1;
    }
}

fn read<const N: usize>(index: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    index.read_exact(&mut bytes).map(|()| bytes)
}

fn require(holds: bool) -> io::Result<()> {
    if !holds {
        return Err(io::ErrorKind::InvalidData.into());
    }
    Ok(())
}
