//! Prints a log: its segments, then what is still in the live file, with each gap marked.
//!
//! The live file is read a few MiB at a time, so a slow consumer never delays a cut. The price is
//! that the file can be cut or truncated between two parts, which the caller must check.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::cursor::{self, Cursor, Piece};
use super::identity::{FoundLog, Purpose};
use super::{Archive, Live, log, segment};

/// This much of the live file is read at once. It cannot be cut meanwhile.
const PART_BYTES: u64 = 4 << 20;
/// This much of one part's end is read again with the next, to see that the text has not moved.
const OVERLAP_BYTES: usize = 4096;

pub struct LogPrinter<W> {
    out: W,
    /// The offset in the log of the next byte to write.
    position: u64,
    /// Bytes before `position` that are missing, and not marked yet.
    unmarked: u64,
    is_mid_line: bool,
    /// The live text that ends at `position`.
    overlap: Vec<u8>,
    /// All the bytes that were marked as missing.
    pub missing: u64,
    /// The log ended early: see [`LogPrinter::interrupt`].
    pub is_interrupted: bool,
    /// The file was cut, and the archive has no record of that. The notice is the only mark.
    pub lacks_start: bool,
}

/// The next part of a log, read from its live file.
pub struct LivePart {
    /// The log's directory, if it has one.
    pub dir: Option<PathBuf>,
    /// The offset in the log of `text`.
    offset: u64,
    text: Vec<u8>,
    /// The offset in the log at which the file ends, or more.
    pub end: u64,
    /// The file has nothing behind `text`.
    pub is_last: bool,
    /// It has no log, and its text is not where the last part was read.
    pub has_moved: bool,
    /// See [`LogPrinter::lacks_start`].
    lacks_start: bool,
}

impl Archive {
    /// The directories of the logs that were ever at `path`, oldest first.
    pub fn logs_of(&self, path: &Path) -> io::Result<Vec<PathBuf>> {
        let path = cursor::path_text(path);
        // A kill can leave a log that never got any text.
        let is_wanted = |cursor: &Cursor| cursor.paths.contains(&path) && cursor.extent.end > 0;
        let mut logs = Vec::new();
        self.for_each_cursor(|dir, cursor| {
            if is_wanted(&cursor) {
                logs.push(dir);
            }
        })?;
        logs.sort_by_cached_key(|dir| log::started(dir.as_os_str()).map(str::to_owned));
        Ok(logs)
    }

    /// Writes all of a file's log that lies before its live text, and returns the offset in the
    /// file at which that goes on. `None` if any of it is missing.
    pub fn replay(&self, live: &Live, out: impl Write) -> io::Result<Option<u64>> {
        let Some(FoundLog { dir, cursor, .. }) = self.find(live, Purpose::Write)? else {
            return Ok(None);
        };
        if log::segments(&dir)?.first() != Some(&0) {
            return Ok(None);
        }
        let mut printer = LogPrinter::new(out);
        printer.segments(&dir, cursor.extent.end)?;
        let is_whole =
            printer.position == cursor.extent.end && printer.missing + printer.unmarked == 0;
        if !is_whole {
            return Ok(None);
        }
        Ok(Some(cursor.at))
    }

    /// Whether `dir` is named like the directory of a log.
    pub fn is_log(dir: &Path) -> bool {
        dir.file_name().and_then(log::started).is_some()
    }
}

impl<W: Write> LogPrinter<W> {
    pub fn new(out: W) -> LogPrinter<W> {
        LogPrinter {
            out,
            position: 0,
            unmarked: 0,
            is_mid_line: false,
            overlap: Vec::new(),
            missing: 0,
            is_interrupted: false,
            lacks_start: false,
        }
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// Reads the next part of a live file, which must not be cut meanwhile. It prints nothing.
    pub fn read_part(&self, archive: Option<&Archive>, live: &Live) -> io::Result<LivePart> {
        let found = match archive {
            Some(archive) => archive.find(live, Purpose::Read)?,
            None => None,
        };
        let (dir, mut cursor) = match found {
            Some(found) => (Some(found.dir), found.cursor),
            None => (None, Cursor::new(live)?),
        };
        let view = cursor.view(live);
        let overlap = self.position - self.overlap.len() as u64..self.position;
        let has_moved =
            dir.is_none() && cursor.at <= overlap.start && view.read(overlap)? != self.overlap;
        let mut text = Vec::new();
        let mut offset = self.position.max(cursor.extent.end);
        while cursor.at < view.size() && (text.len() as u64) < PART_BYTES {
            if cursor.skip_removed(&view)? {
                continue;
            }
            if cursor.extent.end < offset {
                let written = offset - cursor.extent.end;
                cursor.pass(cursor.stop(cursor.at + written) - cursor.at);
                continue;
            }
            match cursor.peek(&view, view.size(), PART_BYTES)? {
                Piece::Hole(length) if text.is_empty() => offset += length,
                Piece::Text(more) if !more.is_empty() => {
                    cursor.pass(more.len() as u64);
                    text.extend(more);
                }
                _ => break,
            }
        }
        Ok(LivePart {
            lacks_start: dir.is_none() && offset == 0 && live.looks_rewritten()?,
            dir,
            offset,
            has_moved,
            is_last: cursor.at >= view.size() || text.is_empty(),
            end: cursor.extent.end + view.size().saturating_sub(cursor.at),
            text,
        })
    }

    /// Writes what the archive has before the part's text, and then that.
    pub fn print_part(&mut self, part: &LivePart) -> io::Result<()> {
        if let Some(dir) = &part.dir
            && self.position < part.offset
        {
            self.segments(dir, part.offset)?;
        }
        self.skip_to(part.offset);
        self.lacks_start |= part.lacks_start;
        self.overlap = part.text[part.text.len().saturating_sub(OVERLAP_BYTES)..].into();
        // The archive may have come further since the part was read.
        let written = (self.position - part.offset).min(part.text.len() as u64);
        self.write_all(&part.text[written as usize..])
    }

    /// Writes all that the archive has of a log.
    pub fn stored(&mut self, dir: &Path) -> io::Result<()> {
        self.segments(dir, u64::MAX)?;
        self.skip_to(Cursor::load(dir)?.map_or(0, |cursor| cursor.log_end()));
        Ok(())
    }

    /// Writes the segments that start before `upto`.
    fn segments(&mut self, dir: &Path, upto: u64) -> io::Result<()> {
        let offsets = log::segments(dir)?;
        let first = offsets.partition_point(|&start| start <= self.position);
        for &start in offsets[first.saturating_sub(1)..].iter() {
            if start >= upto {
                break;
            }
            self.skip_to(start);
            match File::open(dir.join(segment::name(start))) {
                // It was trimmed just now.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                file => {
                    let file = file?;
                    segment::copy(&file, self.position - start, self)?;
                    self.skip_to(start + segment::Trailer::read(&file).map_or(0, |it| it.length));
                }
            }
        }
        Ok(())
    }

    fn skip_to(&mut self, offset: u64) {
        self.unmarked += offset.saturating_sub(self.position);
        self.position = self.position.max(offset);
    }

    /// Writes a line of tailbound's own.
    fn remark(&mut self, line: &str) -> io::Result<()> {
        if std::mem::take(&mut self.is_mid_line) {
            self.out.write_all(b"\n")?;
        }
        self.out.write_all(line.as_bytes())
    }

    fn mark_gap(&mut self) -> io::Result<()> {
        match std::mem::take(&mut self.unmarked) {
            0 => Ok(()),
            bytes => {
                self.missing += bytes;
                self.remark(&segment::gap_mark(bytes))
            }
        }
    }

    /// Ends a log whose file was truncated, or cut with no archive, while it was read.
    pub fn interrupt(&mut self) -> io::Result<()> {
        self.is_interrupted = true;
        self.mark_gap()?;
        self.remark("[output truncated: the file was cut or started anew while it was read]\n")
    }
}

impl<W: Write> Write for LogPrinter<W> {
    /// Writes the log's next bytes.
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        self.mark_gap()?;
        self.out.write_all(text)?;
        self.position += text.len() as u64;
        self.is_mid_line = text.last().map_or(self.is_mid_line, |&last| last != b'\n');
        Ok(text.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.mark_gap()?;
        self.out.flush()
    }
}
