//! Gives the YAML parser its input one character at a time, and stops it at a limit.
//!
//! The parser holds each value whole and has no limit of its own. So the input between two of its
//! events is counted here, although that counts comments and indentation too.

use std::cell::Cell;
use std::io::Read;

use serde_saphyr::granit_parser::ErrorKind;

use super::{invalid, too_large};
use crate::error::{Error, ErrorContext, Result};

const MAX_INPUT: usize = 64 << 20;
/// The most input between two events, together with all that the converter holds.
const MAX_VALUE: usize = 32 << 20;
/// The parser holds each `%TAG` line in many times its size.
const MAX_TAG_DIRECTIVES: usize = 1000;
const CHUNK: u64 = 16 << 10;

/// What the reader of characters shares with the converter.
#[derive(Default)]
pub struct Meter {
    /// What counts against [`MAX_VALUE`]. The converter resets it at each event.
    pub value_bytes: Cell<usize>,
    /// Why the input was stopped. The parser's own error would lose the reason.
    pub error: Cell<Option<Error>>,
    tag_directives: Cell<usize>,
}

pub fn chars(mut input: impl Read, meter: &Meter) -> impl Iterator<Item = Result<char, ErrorKind>> {
    let mut input_bytes = 0;
    let mut chunk = Vec::new().into_iter();
    std::iter::from_fn(move || {
        if chunk.len() == 0 {
            match read_chunk(&mut input, &mut input_bytes, meter) {
                Ok(text) => chunk = Vec::from_iter(text.chars()).into_iter(),
                Err(error) => {
                    meter.error.set(Some(error));
                    return Some(Err(ErrorKind::UnexpectedEof));
                }
            }
        }
        chunk.next().map(Ok)
    })
}

/// The next text. It is empty at the end of the input.
fn read_chunk(input: &mut impl Read, input_bytes: &mut usize, meter: &Meter) -> Result<String> {
    let mut bytes = Vec::new();
    let mut read = |count: u64, bytes: &mut Vec<u8>| {
        let read = input.by_ref().take(count).read_to_end(bytes);
        read.context("read the document")
    };
    read(CHUNK, &mut bytes)?;
    // The chunk may end inside a character.
    while str::from_utf8(&bytes).is_err_and(|error| error.error_len().is_none())
        && read(1, &mut bytes)? == 1
    {}
    *input_bytes += bytes.len();
    meter.value_bytes.update(|count| count + bytes.len());
    if *input_bytes > MAX_INPUT {
        return Err(too_large("it has more than 64 MiB"));
    }
    if meter.value_bytes.get() > MAX_VALUE {
        return Err(too_large("one value has more than 32 MiB"));
    }
    let is_line_start = |at: &usize| bytes[..*at].ends_with(b"\n") || bytes[..*at].ends_with(b"\r");
    let directives = memchr::memmem::find_iter(&bytes, "%TAG").filter(is_line_start);
    let directives = directives.count();
    meter.tag_directives.update(|count| count + directives);
    if meter.tag_directives.get() > MAX_TAG_DIRECTIVES {
        return Err(too_large("it has more than 1,000 `%TAG` lines"));
    }
    String::from_utf8(bytes).map_err(|_| invalid("not UTF-8"))
}
