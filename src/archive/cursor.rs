//! The cursor: where in a live file its archive ends, and how to tell that the text is the same.
//!
//! Only a few samples of the file are hashed, so a check is cheap. The price is that new text which
//! matches at every sample passes for the old.

use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::log::Extent;
use super::{Live, segment};
use crate::display;
use crate::sys::Rewrite;

pub const NAME: &str = "cursor";
/// A cursor always has this size, so saving it needs no new space and no kill can split the write.
const SIZE: usize = 4096;
const VERSION: u32 = 1;
/// The length of a sample.
const SAMPLE: u64 = 4096;
/// A longer hole of the writer's own is a gap, so that a sparse terabyte takes no time.
const LONG_HOLE: u64 = 64 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cursor {
    version: u32,
    /// The file's first path, and its latest if that is another.
    pub paths: Vec<String>,
    /// The name of the log's directory. Format 1 does not have it.
    #[serde(default)]
    pub log: String,
    /// When the file was created, in nanoseconds.
    pub born: Option<i64>,
    pub extent: Extent,
    /// The offset in the file of the byte that belongs at `extent.end`.
    pub at: u64,
    /// The file's size when it was last seen.
    pub size: u64,
    pub stage: Stage,
    /// Samples: first of the file's start, then of text at or behind the cursor.
    checks: Vec<Check>,
    /// What the last rewrite took off the file's length. NULs come here if the writer returns to
    /// its old offset, and they are not its text.
    removed: Option<Range<u64>>,
}

/// What `at` means if the file has the marker of a rewrite.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// An offset in the file as it was before.
    Before,
    /// An offset in the file as it will be.
    After,
    /// An offset on the disk, behind all that the rewrite touched.
    Past,
}

/// A range of the file, and the 64-bit FNV-1a hash of its bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Check(u64, u64, u64);

pub enum Piece {
    Text(Vec<u8>),
    Hole(u64),
}

/// A path as a cursor holds it: printable, and short enough to fit.
pub fn path_text(path: &Path) -> String {
    let text = display::name(path);
    text[text.ceil_char_boundary(text.len().saturating_sub(800))..].to_owned()
}

impl Cursor {
    /// For a file of which nothing is stored.
    pub fn new(live: &Live) -> io::Result<Cursor> {
        let at = live.text_start()?;
        Ok(Cursor {
            version: VERSION,
            paths: Vec::new(),
            log: String::new(),
            born: live.born(),
            extent: Extent {
                end: at,
                ..Extent::default()
            },
            at,
            size: live.size(),
            stage: live.interrupted.map_or(Stage::Before, |_| Stage::After),
            checks: Vec::new(),
            removed: None,
        })
    }

    /// The cursor of the log in `dir`. `None` if it has none that this release can read.
    pub fn load(dir: &Path) -> io::Result<Option<Cursor>> {
        let mut cursor = Cursor::read(&dir.join(NAME))?;
        if cursor.is_none() {
            // A small log whose file is gone has its cursor in front of its only segment.
            cursor = Cursor::read(&dir.join(segment::name(0)))?;
        }
        if let Some(cursor) = &mut cursor {
            cursor.at += cursor.extent.catch_up(dir);
        }
        Ok(cursor)
    }

    /// The cursor that the file at `path` starts with, if any.
    pub fn read(path: &Path) -> io::Result<Option<Cursor>> {
        let mut frame = Vec::with_capacity(SIZE);
        match std::fs::File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file?.take(SIZE as u64).read_to_end(&mut frame)?,
        };
        let cursor = segment::payload(&frame).and_then(|json| serde_json::from_slice(json).ok());
        Ok(cursor.filter(|cursor: &Cursor| cursor.version == VERSION))
    }

    pub fn encode(&self) -> io::Result<Vec<u8>> {
        let mut json = serde_json::to_vec(self)?;
        json.resize(SIZE - 8, b' ');
        Ok(segment::skippable(&json))
    }

    /// The file in the offsets that this cursor counts in.
    pub fn view<'a>(&self, live: &Live<'a>) -> Live<'a> {
        match self.stage {
            Stage::Past => live.raw(),
            _ => *live,
        }
    }

    /// Finds its place in the file as it is now. False if the file holds another text by now.
    pub fn follow(&mut self, live: &Live) -> io::Result<bool> {
        if let Some(found) = live.interrupted
            && self.stage == Stage::Before
        {
            self.rewritten(found.rewrite())?;
            return Ok(true);
        }
        let view = self.view(live);
        if self.checks.len() > 1 && (view.notice()?.is_some() || view.is_freed_before(self.at)) {
            // The notice may have replaced the start since it was checked, or a writer the notice.
            self.checks.remove(0);
        }
        if self.at <= view.size() && self.holds(&view)? {
            return Ok(true);
        }
        // A notice proves nothing, because a new run can start with one. But only we make a hole
        // behind it: the text at the cursor was freed while the archive could not be written.
        let fresh = Cursor::new(live)?;
        if fresh.at <= self.at {
            return Ok(false);
        }
        self.pass(fresh.at - self.at);
        self.stage = fresh.stage;
        self.checks.clear();
        self.removed = None;
        Ok(true)
    }

    /// Whether the file holds exactly the samples that were noted. Unlike [`Cursor::follow`], this
    /// is proof enough for a file with another inode.
    pub fn matches_copy(&self, live: &Live) -> io::Result<bool> {
        if let Some(found) = live.interrupted
            && self.stage == Stage::Before
        {
            // The samples are of the text before the killed rewrite. Only its size is still known.
            return Ok(found.rewrite().old_size == self.size);
        }
        let has_proof = self.checks.iter().any(|check| check.1 > check.0);
        Ok(has_proof && self.at <= live.size() && self.holds(&self.view(live))?)
    }

    /// Whether the file still has the bytes that were noted.
    pub fn holds(&self, view: &Live) -> io::Result<bool> {
        for check in &self.checks {
            if *check != Check::of(check.0..check.1, |range| view.read(range))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Moves with a rewrite. What that drops and was not stored becomes a gap.
    pub fn rewritten(&mut self, rewrite: Rewrite) -> io::Result<()> {
        let kept = rewrite.old_size - rewrite.kept;
        self.extent.end += kept.saturating_sub(self.at);
        self.at = rewrite.len() - rewrite.kept + self.at.saturating_sub(kept).min(rewrite.kept);
        self.size = rewrite.len();
        self.stage = Stage::After;
        self.removed = Some(rewrite.len()..rewrite.old_size).filter(|range| !range.is_empty());
        let (end, mut ranges) = (rewrite.len(), Vec::new());
        if self.at < end {
            ranges.push(0..rewrite.head.len() as u64);
            ranges.push(self.at..end.min(self.at + SAMPLE));
            // A new run that was cut in the same way is most likely to differ at its end.
            if self.at + SAMPLE < end {
                ranges.push(end - SAMPLE..end);
            }
        } else {
            ranges.push(0..end);
        }
        self.check(ranges, |range| Ok(rewrite.read(range)))
    }

    /// Notes what the file holds now, at its start and at the cursor.
    pub fn sample(&mut self, view: &Live) -> io::Result<()> {
        let size = view.size();
        self.size = size;
        let start = match view.notice()? {
            // The marker that stands here will go.
            _ if self.stage == Stage::Past => 0,
            notice => notice.map_or(SAMPLE.min(size), |it| it.bytes().len() as u64),
        };
        self.check(vec![0..start, self.seam(size)], |range| view.read(range))
    }

    /// Notes a new start. The file is not read, as its writer may have truncated it by now.
    pub fn starts_with(&mut self, start: &[u8]) -> io::Result<()> {
        let check = Check::of(0..start.len() as u64, |_| Ok(start.into()))?;
        self.checks.splice(..self.checks.len().min(1), [check]);
        Ok(())
    }

    /// Notes the text at the cursor anew, after it has moved.
    pub fn sample_seam(&mut self, view: &Live) -> io::Result<()> {
        self.checks.truncate(1);
        let seam = Check::of(self.seam(view.size()), |range| view.read(range))?;
        self.checks.push(seam);
        Ok(())
    }

    /// The sample at the cursor. It lies behind it if it can: the text before is about to go.
    fn seam(&self, size: u64) -> Range<u64> {
        if self.at < size {
            self.at..size.min(self.at + SAMPLE)
        } else {
            size.saturating_sub(SAMPLE)..size
        }
    }

    /// Notes all that the file holds.
    pub fn sample_whole(&mut self, view: &Live) -> io::Result<()> {
        self.check(Vec::from_iter(Some(0..view.size())), |range| {
            view.read(range)
        })
    }

    fn check(
        &mut self,
        ranges: Vec<Range<u64>>,
        read: impl Fn(Range<u64>) -> io::Result<Vec<u8>>,
    ) -> io::Result<()> {
        let checks = ranges.into_iter().map(|range| Check::of(range, &read));
        self.checks = checks.collect::<io::Result<_>>()?;
        Ok(())
    }

    /// Steps over the NULs of a writer that returned to its old offset. Returns whether it did.
    pub fn skip_removed(&mut self, view: &Live) -> io::Result<bool> {
        let Some(range) = self.removed.clone().filter(|range| range.start == self.at) else {
            return Ok(false);
        };
        let start = view.read(range.start..range.end.min(range.start + SAMPLE))?;
        let is_empty = view.size() >= range.end
            && view.read(range.end - 1..range.end)? == [0]
            && start.iter().all(|&byte| byte == 0);
        if is_empty {
            self.at = range.end;
            self.removed = None;
        }
        Ok(is_empty)
    }

    /// What follows the cursor, up to the offset `upto`. It does not move the cursor.
    pub fn peek(&self, view: &Live, upto: u64, most: u64) -> io::Result<Piece> {
        if view.interrupted.is_none() {
            let data = view.file.data_from(self.at).unwrap_or(upto).min(upto);
            if data >= self.at + LONG_HOLE {
                return Ok(Piece::Hole(data - self.at));
            }
        }
        let end = self.stop(upto.min(self.at + most));
        view.read(self.at..end).map(Piece::Text)
    }

    /// `upto`, or the earlier place where [`Cursor::skip_removed`] may have something to skip.
    pub fn stop(&self, upto: u64) -> u64 {
        match &self.removed {
            Some(range) if range.start > self.at => range.start.min(upto),
            _ => upto,
        }
    }

    /// The offset in the log at which the file ended when it was last seen.
    pub fn log_end(&self) -> u64 {
        self.extent.end + self.size.saturating_sub(self.at)
    }

    /// Moves on without storing.
    pub fn pass(&mut self, bytes: u64) {
        self.at += bytes;
        self.extent.end += bytes;
    }
}

impl Check {
    fn of(
        range: Range<u64>,
        read: impl Fn(Range<u64>) -> io::Result<Vec<u8>>,
    ) -> io::Result<Check> {
        const PIECE: u64 = 128 << 10;
        let mut hash = 0xcbf2_9ce4_8422_2325_u64;
        for at in range.clone().step_by(PIECE as usize) {
            for byte in read(at..range.end.min(at + PIECE))? {
                hash = (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
            }
        }
        Ok(Check(range.start, range.end, hash))
    }
}
