//! Reads a log back: its segments, then what is still in the live file, with each gap marked.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::cursor::{self, Cursor, Piece};
use super::{Archive, Live, log, retention, segment};

/// So much of the live file is read in one look, during which it cannot be cut.
const LOOK: u64 = 4 << 20;
/// So much of one look's end is read again at the next.
const SEAM: usize = 4096;

pub struct Reader<W> {
    out: W,
    /// The offset in the log of the next byte to write.
    position: u64,
    /// Bytes before `position` that are missing, and not marked yet.
    unmarked: u64,
    is_mid_line: bool,
    /// The live text that ends at `position`.
    seam: Vec<u8>,
    /// All the bytes that were marked as missing.
    pub missing: u64,
}

/// What a live file adds to its log, as one look found it.
pub struct Look {
    /// The log's directory, if it has one.
    pub dir: Option<PathBuf>,
    /// The offset in the log of `text`.
    offset: u64,
    text: Vec<u8>,
    /// The offset in the log at which the file ends, or more.
    pub end: u64,
    /// The file has nothing behind `text`.
    pub is_last: bool,
    /// It has no log, and its text is not where the last look found it.
    pub has_moved: bool,
}

impl Archive {
    /// The directories of the logs that were ever at `path`, oldest first.
    pub fn logs_of(&self, path: &Path) -> io::Result<Vec<PathBuf>> {
        let path = cursor::path_text(path);
        let mut logs = Vec::new();
        for entry in retention::entries(&self.settings.dir)? {
            let entry = entry?;
            if let Some(started) = log::started(&entry.file_name())
                && let Ok(Some(cursor)) = Cursor::load(&entry.path())
                && cursor.paths.contains(&path)
                // A kill can leave one that never got any text.
                && cursor.extent.end > 0
            {
                logs.push((started.to_owned(), entry.path()));
            }
        }
        logs.sort();
        Ok(logs.into_iter().map(|(_, dir)| dir).collect())
    }

    /// Writes all of a file's log that lies before its live text, and returns the offset in the
    /// file at which that goes on. `None` if any of it is missing.
    pub fn replay(&self, live: &Live, out: impl Write) -> io::Result<Option<u64>> {
        let Some((dir, cursor)) = self.find(live)? else {
            return Ok(None);
        };
        if log::segments(&dir)?.first() != Some(&0) {
            return Ok(None);
        }
        let mut reader = Reader::new(out);
        reader.segments(&dir, cursor.extent.end)?;
        let is_whole =
            reader.position == cursor.extent.end && reader.missing + reader.unmarked == 0;
        Ok(is_whole.then_some(cursor.at))
    }

    /// Whether `dir` is named like the directory of a log.
    pub fn is_log(dir: &Path) -> bool {
        dir.file_name().and_then(log::started).is_some()
    }
}

impl<W: Write> Reader<W> {
    pub fn new(out: W) -> Reader<W> {
        Reader {
            out,
            position: 0,
            unmarked: 0,
            is_mid_line: false,
            seam: Vec::new(),
            missing: 0,
        }
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// Reads the next part of a live file, which must not be cut meanwhile. It writes nothing, so
    /// that a slow consumer never holds a cut off.
    pub fn look(&self, archive: Option<&Archive>, live: &Live) -> io::Result<Look> {
        let (dir, mut cursor) = match archive.map(|it| it.find(live)).transpose()?.flatten() {
            Some((dir, cursor)) => (Some(dir), cursor),
            None => (None, Cursor::new(live)?),
        };
        let view = cursor.view(live);
        let seam = self.position - self.seam.len() as u64..self.position;
        let has_moved = dir.is_none() && cursor.at <= seam.start && view.read(seam)? != self.seam;
        let mut text = Vec::new();
        let mut offset = self.position.max(cursor.extent.end);
        while cursor.at < view.size() && (text.len() as u64) < LOOK {
            if cursor.skip_removed(&view)? {
                continue;
            }
            if cursor.extent.end < offset {
                let written = offset - cursor.extent.end;
                cursor.pass(cursor.stop(cursor.at + written) - cursor.at);
                continue;
            }
            match cursor.peek(&view, view.size(), LOOK)? {
                Piece::Hole(length) if text.is_empty() => offset += length,
                Piece::Text(more) if !more.is_empty() => {
                    cursor.pass(more.len() as u64);
                    text.extend(more);
                }
                _ => break,
            }
        }
        Ok(Look {
            dir,
            offset,
            has_moved,
            is_last: cursor.at >= view.size() || text.is_empty(),
            end: cursor.extent.end + view.size().saturating_sub(cursor.at),
            text,
        })
    }

    /// Writes what the archive has before the look's text, and then that.
    pub fn live(&mut self, look: &Look) -> io::Result<()> {
        if let Some(dir) = look.dir.as_ref().filter(|_| self.position < look.offset) {
            self.segments(dir, look.offset)?;
        }
        self.skip_to(look.offset);
        self.seam = look.text[look.text.len().saturating_sub(SEAM)..].into();
        // The archive may have come further since the look.
        let written = (self.position - look.offset).min(look.text.len() as u64);
        self.write_all(&look.text[written as usize..])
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
        self.mark_gap()?;
        self.remark("[output truncated: the file was cut or started anew while it was read]\n")
    }
}

impl<W: Write> Write for Reader<W> {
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
