//! One stream of the program on its way to our caller.
//!
//! The first failure closes our end of the pipe. Later output is lost, but the program learns of
//! the failure at its next write, as it would have without us.

use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};

use super::output::CallerStream;
use super::record::Recorder;
use crate::bound::Stream;
use crate::report::shims::ShimReport;
use crate::sys::pipe::{enlarge_pipe, pipe_backlog};

/// What a pipe holds until it is enlarged.
const DEFAULT_PIPE_BYTES: usize = 64 << 10;

pub struct Pipe<'a> {
    /// `None` once it has ended or failed.
    pub from: Option<PipeReader>,
    /// `None` if it passes unbounded.
    stream: Option<Stream>,
    pub recorder: Option<Recorder<'a>>,
    pub to: CallerStream<'a>,
    pub failure: Option<io::Error>,
}

impl<'a> Pipe<'a> {
    pub fn new(to: BorrowedFd<'a>, stream: Option<Stream>) -> Pipe<'a> {
        Pipe {
            from: None,
            stream,
            recorder: None,
            to: CallerStream(to),
            failure: None,
        }
    }

    /// Moves one piece through `buffer`, and returns its length.
    pub fn move_piece(&mut self, buffer: &mut [u8]) -> usize {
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
        if count == DEFAULT_PIPE_BYTES {
            enlarge_pipe(from.as_fd());
        }
        self.try_write(|stream, to| match stream {
            Some(stream) => stream.push(&buffer[..count], to),
            None => to.write_all(&buffer[..count]),
        });
        if let (Some(recorder), Some(stream)) = (&mut self.recorder, &self.stream) {
            recorder.push(&buffer[..count], stream);
        }
        count
    }

    /// How many bytes wait in the pipe.
    pub fn backlog(&self) -> usize {
        let from = self.from.as_ref();
        from.map_or(0, |from| pipe_backlog(from.as_fd()))
    }

    /// Ends the stream's text.
    pub fn flush(&mut self) {
        self.try_write(|stream, to| stream.map_or(Ok(()), |stream| stream.flush(to).map(drop)));
    }

    /// After a flush: completes the archive's copy, and adds what was cut to `report`.
    pub fn account(&mut self, report: &mut ShimReport) {
        let Some(stream) = &mut self.stream else {
            return;
        };
        if let Some(recorder) = &mut self.recorder {
            let stored = recorder.finish(stream);
            report.archived_bytes += stored.archived;
            report.gap_bytes += stored.gap;
        }
        if let Some(bytes) = stream.take_dropped() {
            report.cuts += 1;
            report.dropped_bytes += bytes;
        }
    }

    /// Gives the caller all that we hold, although the program may write more.
    pub fn release(&mut self) {
        self.try_write(|stream, to| stream.map_or(Ok(()), |stream| stream.release(to)));
    }

    /// Gives the caller what we hold, if that is short and no log.
    pub fn pass_answer(&mut self) {
        self.try_write(|stream, to| stream.map_or(Ok(()), |stream| stream.pass_answer(to)));
    }

    pub fn fail(&mut self, error: io::Error) {
        self.from = None;
        self.failure = Some(error);
    }

    /// Whether nothing more will be written, and nothing is to be said about it.
    pub fn is_done(&self) -> bool {
        self.from.is_none() && self.failure.is_none()
    }

    /// Does nothing after a failure.
    fn try_write(
        &mut self,
        write: impl FnOnce(Option<&mut Stream>, &mut CallerStream) -> io::Result<()>,
    ) {
        if self.failure.is_none()
            && let Err(error) = write(self.stream.as_mut(), &mut self.to)
        {
            self.fail(error);
        }
    }
}
