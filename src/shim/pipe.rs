//! One stream of the program on its way to our caller.

use std::io::{self, PipeReader, Read, Write};
use std::os::fd::AsFd;

use super::output::Output;
use super::record::Recorder;
use crate::bound::Stream;
use crate::report::shims::ShimReport;
use crate::sys::pipe::{enlarge_pipe, pipe_backlog};

pub struct Pipe<'a> {
    /// `None` once it has ended or failed.
    pub from: Option<PipeReader>,
    /// `None` if it passes unbounded.
    pub stream: Option<Stream>,
    pub recorder: Option<Recorder<'a>>,
    pub to: Output<'a>,
    pub failure: Option<io::Error>,
}

impl Pipe<'_> {
    /// Moves one piece, and returns its length.
    pub fn read(&mut self, buffer: &mut [u8]) -> usize {
        let Some(from) = &mut self.from else { return 0 };
        let count = match from.read(buffer) {
            Ok(0) => {
                self.from = None;
                self.flush();
                return 0;
            }
            Ok(count) => count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return 0,
            Err(error) => {
                self.fail(error);
                return 0;
            }
        };
        // Only a pipe that was full is worth the memory of a larger one.
        if count == 64 << 10 {
            enlarge_pipe(from.as_fd());
        }
        self.attempt(|stream, to| match stream {
            Some(stream) => stream.push(&buffer[..count], to),
            None => to.write_all(&buffer[..count]),
        });
        if let (Some(recorder), Some(stream)) = (&mut self.recorder, &self.stream) {
            recorder.push(&buffer[..count], stream);
        }
        count
    }

    /// Reads what the pipe holds now, and no more.
    pub fn drain(&mut self, buffer: &mut [u8]) {
        let backlog = |from: &PipeReader| pipe_backlog(from.as_fd());
        let mut left = self.from.as_ref().map_or(0, backlog);
        while left > 0 && self.from.is_some() {
            left = left.saturating_sub(self.read(buffer));
        }
    }

    /// Ends the stream's text.
    pub fn flush(&mut self) {
        self.attempt(|stream, to| stream.map_or(Ok(()), |stream| stream.flush(to).map(drop)));
    }

    /// After a flush: completes the archive's copy, and adds what was cut to `report`.
    pub fn account(&mut self, report: &mut ShimReport) {
        let Some(stream) = &mut self.stream else {
            return;
        };
        if let Some(recorder) = &mut self.recorder {
            let tally = recorder.finish(stream);
            report.archived_bytes += tally.archived;
            report.gap_bytes += tally.gap;
        }
        if let Some(bytes) = stream.take_dropped() {
            report.cuts += 1;
            report.dropped_bytes += bytes;
        }
    }

    /// Gives the caller all that we hold, although the program may write more.
    pub fn release(&mut self) {
        self.commit();
        self.attempt(|stream, to| stream.map_or(Ok(()), |stream| stream.release(to)));
    }

    /// The attempt will not be taken back.
    pub fn commit(&mut self) {
        self.attempt(|_, to| to.commit());
    }

    /// Closes our end, so that the program's next write fails, as it would have without us.
    pub fn fail(&mut self, error: io::Error) {
        self.from = None;
        self.failure = Some(error);
    }

    /// Whether nothing more will be written, and nothing is to be said about it.
    pub fn is_done(&self) -> bool {
        self.from.is_none() && self.to.held.is_none() && self.failure.is_none()
    }

    fn attempt(&mut self, write: impl FnOnce(Option<&mut Stream>, &mut Output) -> io::Result<()>) {
        if self.failure.is_none()
            && let Err(error) = write(self.stream.as_mut(), &mut self.to)
        {
            self.fail(error);
        }
    }
}
