//! Decides whether a file is a log: by its name, by the user's word, or by proof.
//!
//! Nobody asked to have this one file bounded, so a guess is not enough. The price is that a log
//! with a plain name and without times or levels stays whole. The table is in `docs/bounding.md`.

mod proof;

use std::io;
use std::ops::Range;

use super::lines::LineSplitter;
use super::manifests::{LOOKAHEAD, TrailingManifests, end_of_last_log_lines};
use super::{Classifier, Format, HEAD, Kind, Name, Notice};

/// Proof is looked for in 8 samples of 16 KiB, spread evenly over the file.
const SAMPLES: u64 = 8;
const SAMPLE_SIZE: u64 = 16 << 10;
/// How much of a file's end is checked for binary content.
const END_SIZE: u64 = 4096;

/// A file to be judged. `read` returns a range of its bytes, or fewer if it has shrunk.
pub struct FileJudge<R> {
    name: Name,
    /// Its name or `INCLUDE` says that it holds a program's output.
    is_stream: bool,
    size: u64,
    read: R,
    bytes_read: u64,
}

impl<R: FnMut(Range<u64>) -> io::Result<Vec<u8>>> FileJudge<R> {
    pub fn new(name: Name, is_stream: bool, size: u64, read: R) -> Self {
        FileJudge {
            name,
            is_stream,
            size,
            read,
            bytes_read: 0,
        }
    }

    pub fn kind(&mut self) -> io::Result<Kind> {
        // Content may spare a file: what would pass whole as a stream is not cut as a file.
        let (kind, head) = self.kind_as_stream(self.name)?;
        if kind != Kind::Text || self.name == Name::ForcedLog {
            return Ok(kind);
        }
        let was_cut = Notice::leading(&head).is_some();
        if !was_cut && self.ends_in_binary(&head)? {
            return Ok(Kind::Binary);
        }
        if self.name == Name::Log {
            return Ok(Kind::Text);
        }
        if self.ends_in_manifests()? {
            return Ok(Kind::Data(Format::Manifests));
        }
        if was_cut || self.is_stream || self.has_proof()? {
            return Ok(Kind::Text);
        }
        Ok(Kind::Data(Format::Unproven))
    }

    /// Whether the file may be removed whole. That needs more than a cut does, because it also
    /// meets small files, and leaves nothing.
    pub fn is_removable_log(&mut self) -> io::Result<bool> {
        if self.kind()? != Kind::Text {
            return Ok(false);
        }
        match self.name {
            Name::ForcedLog => Ok(true),
            // `render.log` may hold a manifest.
            Name::Log => Ok(self.kind_as_stream(Name::LikelyLog)?.0 == Kind::Text),
            name => {
                let mut classifier = Classifier::new(name);
                self.feed(&mut classifier)?;
                Ok(!classifier.is_guess())
            }
        }
    }

    pub fn bytes_read(&self) -> u64 {
        self.bytes_read
    }

    fn read(&mut self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let bytes = (self.read)(range.start..range.end.min(self.size))?;
        self.bytes_read += bytes.len() as u64;
        Ok(bytes)
    }

    /// Returns the file's first bytes too.
    fn kind_as_stream(&mut self, name: Name) -> io::Result<(Kind, Vec<u8>)> {
        let mut classifier = Classifier::new(name);
        let kind = self.feed(&mut classifier)?;
        Ok((kind, classifier.into_head()))
    }

    /// Reads as much as the classifier needs.
    fn feed(&mut self, classifier: &mut Classifier) -> io::Result<Kind> {
        let mut offset = 0;
        while offset < self.size {
            let piece = self.read(offset..offset + classifier.wanted().min(HEAD) as u64)?;
            offset += piece.len() as u64;
            if piece.is_empty() || !classifier.push(&piece) {
                break;
            }
        }
        Ok(classifier.finish())
    }

    /// An archive behind a script ends in NULs, and so does a file whose size was set in advance.
    fn ends_in_binary(&mut self, head: &[u8]) -> io::Result<bool> {
        // logrotate's copytruncate leaves a hole at the start of a log.
        let starts_with_hole = !head.is_empty() && head.iter().all(|&byte| byte == 0);
        if self.name == Name::Log && !starts_with_hole {
            return Ok(false);
        }
        let end = self.read(self.size.saturating_sub(END_SIZE)..self.size)?;
        let mut text_start = 0;
        if starts_with_hole {
            text_start = end.iter().position(|&byte| byte != 0).unwrap_or(0);
        }
        Ok(memchr::memchr_iter(0, &end[text_start..]).count() >= 4)
    }

    /// Goes back from the end to the last log lines, by at most [`LOOKAHEAD`], and reads on from
    /// there.
    fn ends_in_manifests(&mut self) -> io::Result<bool> {
        let mut manifests = TrailingManifests::inside_an_object();
        let mut offset = self.size;
        while offset > 0 && self.size - offset < LOOKAHEAD as u64 {
            let start = offset.saturating_sub(SAMPLE_SIZE);
            let log_end = end_of_last_log_lines(&self.read(start..offset)?);
            offset = start + log_end.unwrap_or(0) as u64;
            if log_end.is_some() || offset == 0 {
                manifests = TrailingManifests::default();
                break;
            }
        }
        for start in (offset..self.size).step_by(HEAD) {
            manifests.push(&self.read(start..start + HEAD as u64)?);
        }
        Ok(manifests.finish() > 0)
    }

    /// Whether most lines prove that they are a log's.
    fn has_proof(&mut self) -> io::Result<bool> {
        let (mut lines, mut proven) = (0, 0);
        let mut count = |line: &str, offset: u64| {
            if offset > 0 && !line.trim().is_empty() {
                lines += 1;
                proven += usize::from(proof::proves_log(line));
            }
        };
        for sample in self.samples() {
            // A sample may begin inside a line, so its line at offset 0 is not counted.
            let mut splitter = LineSplitter::default();
            if sample.start == 0 {
                splitter.push(b"\n", &mut count);
            }
            splitter.push(&self.read(sample.clone())?, &mut count);
            if sample.end == self.size {
                splitter.end_line(&mut count);
            }
        }
        Ok(proven * 2 > lines)
    }

    fn samples(&self) -> Vec<Range<u64>> {
        if self.size <= SAMPLES * SAMPLE_SIZE {
            return std::iter::once(0..self.size).collect();
        }
        let starts = (0..SAMPLES).map(|index| (self.size - SAMPLE_SIZE) * index / (SAMPLES - 1));
        starts.map(|start| start..start + SAMPLE_SIZE).collect()
    }
}
