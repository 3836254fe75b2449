//! One batch of a directory's names, in the order of their inode numbers.
//!
//! Neighbours by number are neighbours in memory and on disk. So the sort costs less than it saves
//! in the `stat` of each name.

use std::ffi::CStr;
use std::io;
use std::ops::Range;

/// The fields of a `linux_dirent64`. The name ends in a NUL, and padding follows it.
const INODE: Range<usize> = 0..8;
const NEXT_OFFSET: Range<usize> = 8..16;
const LENGTH: Range<usize> = 16..18;
const NAME_START: usize = 19;

#[derive(Default)]
pub(super) struct Names {
    bytes: Vec<u8>,
    /// Each name's inode number, and its place in `bytes`. A place has one NUL, as its last byte.
    places: Vec<(u64, Range<u32>)>,
}

impl Names {
    pub fn only(name: &CStr) -> Names {
        let mut names = Names::default();
        names.push(0, name);
        names
    }

    /// Replaces the names with those that `getdents64` wrote, without `.` and `..`. Returns the
    /// directory's offset after the last record.
    pub fn refill(&mut self, mut records: &[u8]) -> io::Result<Option<i64>> {
        self.bytes.clear();
        self.places.clear();
        let mut offset = None;
        while !records.is_empty() {
            let length = u16::from_ne_bytes(field(records, LENGTH));
            let (record, rest) = records.split_at(length.into());
            let name = CStr::from_bytes_until_nul(&record[NAME_START..]);
            let name = name.map_err(io::Error::other)?;
            if !matches!(name.to_bytes(), b"." | b"..") {
                self.push(u64::from_ne_bytes(field(record, INODE)), name);
            }
            offset = Some(i64::from_ne_bytes(field(record, NEXT_OFFSET)));
            records = rest;
        }
        self.places.sort_unstable_by_key(|(inode, _)| *inode);
        Ok(offset)
    }

    fn push(&mut self, inode: u64, name: &CStr) {
        let start = self.bytes.len() as u32;
        self.bytes.extend_from_slice(name.to_bytes_with_nul());
        self.places.push((inode, start..self.bytes.len() as u32));
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&CStr> {
        let (_, place) = self.places.get(index)?;
        let name = &self.bytes[place.start as usize..place.end as usize];
        // SAFETY: `push` has copied these bytes from a `CStr`, with its NUL.
        Some(unsafe { CStr::from_bytes_with_nul_unchecked(name) })
    }
}

fn field<const N: usize>(record: &[u8], place: Range<usize>) -> [u8; N] {
    record[place].try_into().expect("a field of N bytes")
}
