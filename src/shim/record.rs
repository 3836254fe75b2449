//! Gives the archive all of a stream that is cut, and nothing of any other.
//!
//! Until a stream is cut, its input is kept in memory a second time. That spares the archive the
//! many runs whose output the caller gets whole.

use crate::archive::{Recording, Tally};
use crate::bound::Stream;
use crate::config::ArchiveSettings;

pub struct Recorder<'a> {
    settings: &'a ArchiveSettings,
    program: &'a str,
    /// `stdout` or `stderr`.
    stream: &'static str,
    /// The input, until the stream is cut. It is no longer than what the stream itself holds.
    early: Vec<u8>,
    recording: Option<Recording>,
}

impl<'a> Recorder<'a> {
    pub fn new(settings: &'a ArchiveSettings, program: &'a str, stream: &'static str) -> Self {
        Recorder {
            settings,
            program,
            stream,
            early: Vec::new(),
            recording: None,
        }
    }

    /// `stream` has just taken `piece`, or been flushed.
    pub fn push(&mut self, piece: &[u8], stream: &Stream) {
        if stream.passes_whole() {
            self.early = Vec::new();
        } else if stream.dropped().is_none() {
            self.early.extend_from_slice(piece);
        } else {
            let start = || Recording::new(self.settings, self.program, self.stream);
            let recording = self.recording.get_or_insert_with(start);
            recording.push(&std::mem::take(&mut self.early));
            recording.push(piece);
        }
    }

    /// `stream` has been flushed. What it takes afterwards is a text of its own.
    pub fn finish(&mut self, stream: &Stream) -> Tally {
        self.push(&[], stream);
        self.early.clear();
        self.recording
            .take()
            .map(Recording::finish)
            .unwrap_or_default()
    }
}
