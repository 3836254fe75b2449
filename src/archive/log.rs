//! One log's directory: its name, and how text is added to it.
//!
//! A segment is written whole and then renamed, so a kill cannot tear it. To keep files few, a
//! small segment is copied with the new text behind it, which writes some bytes more than once.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use zstd::bulk::Compressor;

use super::segment::{self, TRAILER, Trailer};
use super::{Archive, Tally};
use crate::Locked;

/// On logs this comes within 5% of gzip's default. Level 1 saves a tenth of the time, and does not.
const LEVEL: i32 = 3;
/// A segment is written under this name, and then renamed.
pub const UNFINISHED: &str = "unfinished";
/// A smaller segment is copied with the new text behind it, so that files are few.
const SMALL_SEGMENT: u64 = 64 << 10;
/// A segment is as old as its first text, so it is extended only for this long.
const EXTENSION_TIME: Duration = Duration::from_secs(60);
/// What a file or a directory is taken to cost at least.
pub const BLOCK: u64 = 4096;

/// How far a log has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    /// Where the newest segment starts.
    pub last: u64,
    /// Where it ends.
    pub stored: u64,
    /// Where the next text belongs. What lies between `stored` and this is a gap.
    pub end: u64,
}

pub struct Log<'a> {
    archive: &'a Archive,
    pub dir: PathBuf,
    pub tally: Tally,
}

/// A name for a log that begins now. Those of one source sort by time.
pub fn new_name(source: &str, suffix: &str) -> String {
    let source = source.trim_start_matches('/');
    let label = source[source.ceil_char_boundary(source.len().saturating_sub(180))..]
        .replace(|c: char| !c.is_alphanumeric() && !".-".contains(c), "_");
    let time = humantime::format_rfc3339_nanos(SystemTime::now()).to_string();
    // A shell's `*` passes over a name that starts with a dot, and a dash makes it an option.
    let label = label.trim_start_matches(['.', '-']);
    format!("{label}@{}{suffix}", time.replace(['-', ':'], ""))
}

/// The time in a name that [`new_name`] made. `None` for any other name.
pub fn started(name: &OsStr) -> Option<&str> {
    let time = name.to_str()?.rsplit_once('@')?.1.get(..26)?;
    let shape = time.replace(|c: char| c.is_ascii_digit(), "0");
    if shape != "00000000T000000.000000000Z" {
        return None;
    }
    Some(time)
}

/// The offsets of the segments in `dir`, in order.
pub fn segments(dir: &Path) -> io::Result<Vec<u64>> {
    let mut offsets = Vec::new();
    match fs::read_dir(dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        entries => {
            for entry in entries? {
                offsets.extend(segment::offset(&entry?.file_name()));
            }
        }
    }
    offsets.sort_unstable();
    Ok(offsets)
}

impl Extent {
    /// Includes a segment that was written just before a kill. Returns how much text it added.
    pub fn catch_up(&mut self, dir: &Path) -> u64 {
        let before = self.end;
        for start in [self.last, self.end] {
            if let Ok(file) = File::open(dir.join(segment::name(start)))
                && let Ok(trailer) = Trailer::read(&file)
                && start + trailer.length > self.end
            {
                self.last = start;
                self.stored = start + trailer.length;
                self.end = self.stored;
            }
        }
        self.end - before
    }
}

impl<'a> Log<'a> {
    pub fn new(archive: &'a Archive, dir: PathBuf) -> Log<'a> {
        Log {
            archive,
            dir,
            tally: Tally::default(),
        }
    }

    /// Adds `text`, or else a gap of its length. Returns whether it was stored.
    pub fn append(&mut self, extent: &mut Extent, text: &[u8]) -> bool {
        let written = self.write(*extent, text);
        extent.end += text.len() as u64;
        match &written {
            Ok(start) => {
                extent.last = *start;
                extent.stored = extent.end;
                self.tally.archived += text.len() as u64;
            }
            Err(error) => {
                let _ = fs::remove_file(self.dir.join(UNFINISHED));
                self.tally.gap += text.len() as u64;
                self.tally.failed(error);
            }
        }
        written.is_ok()
    }

    /// Returns the offset of the segment that took `text`.
    fn write(&self, extent: Extent, text: &[u8]) -> io::Result<u64> {
        let unfinished = self.dir.join(UNFINISHED);
        let _ = fs::remove_file(&unfinished);
        let mut file = self.open(UNFINISHED, OpenOptions::new().create_new(true))?;
        let (mut start, mut trailer, mut first_written) = (extent.end, Trailer::default(), None);
        let mut added = BLOCK;
        if extent.end > extent.stored {
            let newline = if extent.stored > 0 { "\n" } else { "" };
            let mark = newline.to_owned() + &segment::gap_mark(extent.end - extent.stored);
            file.write_all(&self.compress(mark.as_bytes())?)?;
            trailer.mark = mark.len() as u32;
        } else if let Some(last) = self.extendable(extent) {
            file.write_all(&last.frames)?;
            start = extent.last;
            trailer = last.trailer;
            first_written = Some(last.written);
            added = 0;
        }
        trailer.length += text.len() as u64;
        let mut frames = self.compress(text)?;
        frames.extend(trailer.encode());
        file.write_all(&frames)?;
        if let Some(time) = first_written {
            file.set_modified(time)?;
        }
        fs::rename(unfinished, self.dir.join(segment::name(start)))?;
        self.archive.grew(added + frames.len() as u64);
        Ok(start)
    }

    /// Puts a skippable frame in front of the first segment, if that is small.
    pub fn prepend(&self, frame: &[u8]) -> io::Result<()> {
        let path = self.dir.join(segment::name(0));
        let metadata = fs::metadata(&path)?;
        if metadata.len() >= SMALL_SEGMENT {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let mut file = self.open(UNFINISHED, OpenOptions::new().create(true).truncate(true))?;
        file.write_all(&[frame, &fs::read(&path)?].concat())?;
        file.set_modified(metadata.modified()?)?;
        fs::rename(self.dir.join(UNFINISHED), path)
    }

    /// The newest segment, if it is small and recent.
    fn extendable(&self, extent: Extent) -> Option<Extendable> {
        let mut file = File::open(self.dir.join(segment::name(extent.last))).ok()?;
        let metadata = file.metadata().ok()?;
        let written = metadata.modified().ok()?;
        let max_age = self.archive.settings.max_age;
        let extension_time = max_age.map_or(EXTENSION_TIME, |age| EXTENSION_TIME.min(age / 10));
        let trailer = Trailer::read(&file).ok()?;
        if metadata.len() >= SMALL_SEGMENT.min(self.archive.step())
            || written.elapsed().unwrap_or_default() >= extension_time
            || extent.last + trailer.length != extent.end
        {
            return None;
        }
        let mut frames = Vec::new();
        file.read_to_end(&mut frames).ok()?;
        frames.truncate(frames.len().checked_sub(TRAILER)?);
        Some(Extendable {
            frames,
            trailer,
            written,
        })
    }

    fn compress(&self, text: &[u8]) -> io::Result<Vec<u8>> {
        let idle = self.archive.compressor.locked().take();
        let mut compressor = idle.map_or_else(|| Compressor::new(LEVEL), Ok)?;
        compressor.include_checksum(true)?;
        let frame = compressor.compress(text)?;
        *self.archive.compressor.locked() = Some(compressor);
        Ok(frame)
    }

    /// Opens a file of this log to write. Only its owner can read it, and that owner has read the
    /// source. The directory is made here each time, as another process may trim it away.
    pub fn open(&self, name: &str, options: &mut OpenOptions) -> io::Result<File> {
        let options = options
            .write(true)
            .mode(0o600)
            .custom_flags(nix::libc::O_NOFOLLOW);
        match options.open(self.dir.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                DirBuilder::new()
                    .recursive(true)
                    .mode(0o700)
                    .create(&self.dir)?;
                let file = options.open(self.dir.join(name))?;
                self.archive.grew(2 * BLOCK);
                Ok(file)
            }
            opened => opened,
        }
    }
}

struct Extendable {
    frames: Vec<u8>,
    trailer: Trailer,
    written: SystemTime,
}
