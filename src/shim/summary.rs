//! Keeps the compacted end of both streams in a file, for `exec --summary`.
//!
//! An out-of-memory kill takes every process of a container at once, so the file is rewritten while
//! the program runs. It is usually a mount, which cannot be replaced by a rename. So it is rewritten
//! in place, and a reader that comes just then may see old text behind the new.

mod stdout_log;
mod tokens;

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use memchr::memrchr;
use nix::time::ClockId;

use super::{STDERR, STDOUT};
use crate::bound::{Budget, Measure, Notice, TailBuffer};
use crate::config::Treatment;
use crate::sys::pipe::is_same_file;
use stdout_log::{Judgement, StdoutLog};
use tokens::TokenFilter;

/// The pause between two rewrites. It is longer if they would take over a twentieth of our time.
const MIN_PAUSE: Duration = Duration::from_millis(10);
const PAUSE_PER_REWRITE: u32 = 20;
/// An unfinished line waits for its end up to this length, so that the other stream cannot split it.
const MAX_UNFINISHED: usize = 16 << 10;

pub struct Summary {
    file: File,
    /// Both streams, in the order in which their lines came.
    text: TailBuffer,
    /// The same without stdout, for as long as stdout may turn out to be data.
    stderr_only: Option<TailBuffer>,
    stdout: StdoutLog,
    /// For stdout, unless the user says that it is a log.
    tokens: Option<TokenFilter>,
    /// The last line of each stream, if it has not ended.
    unfinished: [Vec<u8>; 2],
    has_news: bool,
    next_write: Instant,
    has_warned: bool,
}

impl Summary {
    /// Empties the file, or makes it. `stdout` is what the rules or the user say of that stream.
    pub fn create(path: &Path, limit: usize, stdout: Treatment) -> io::Result<Summary> {
        let mut options = File::options();
        // Without this flag, opening a FIFO would wait for a reader.
        options.custom_flags(nix::libc::O_NONBLOCK);
        let file = options
            .write(true)
            .create(true)
            .truncate(false)
            .open(path)?;
        if !file.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let own = file.as_fd();
        if is_same_file(own, io::stdout().as_fd()) || is_same_file(own, io::stderr().as_fd()) {
            return Err(io::Error::other("the command's output goes there too"));
        }
        file.set_len(0)?;
        // The kubelet counts plain bytes.
        let budget = Budget {
            limit,
            measure: Measure::Raw,
            notice: Notice::Text,
        };
        Ok(Summary {
            file,
            text: TailBuffer::new(budget, true),
            stderr_only: None,
            stdout: StdoutLog::new(stdout),
            tokens: match stdout {
                Treatment::Log => None,
                Treatment::Auto | Treatment::Pass => Some(TokenFilter::default()),
            },
            unfinished: Default::default(),
            has_news: false,
            next_write: Instant::now(),
            has_warned: false,
        })
    }

    /// Whether stdout may be data, and so must be told from stderr. Ask before the first piece.
    pub fn needs_streams_apart(&self) -> bool {
        self.stdout.judgement() != Judgement::Log
    }

    /// Takes the next piece of stdout or stderr.
    pub fn push(&mut self, stream: usize, piece: &[u8]) {
        if piece.is_empty() {
            return;
        }
        if stream != STDOUT {
            self.has_news = true;
            return self.add(stream, piece);
        }
        if self.stdout.judgement() == Judgement::Open && self.stderr_only.is_none() {
            self.stderr_only = Some(self.text.clone());
        }
        if self.stdout.judgement() == Judgement::Data {
            return;
        }
        self.has_news = true;
        let log = self.stdout.push(piece);
        self.add(STDOUT, &log);
        match self.stdout.judgement() {
            Judgement::Open => {}
            Judgement::Log => self.stderr_only = None,
            Judgement::Data => {
                self.unfinished[STDOUT].clear();
                if let Some(stderr_only) = self.stderr_only.take() {
                    self.text = stderr_only;
                }
            }
        }
    }

    /// Adds the lines that `piece` completes.
    fn add(&mut self, stream: usize, piece: &[u8]) {
        let unfinished = &mut self.unfinished[stream];
        let mut end = memrchr(b'\n', piece).map_or(0, |at| at + 1);
        if end == 0 && unfinished.len() + piece.len() > MAX_UNFINISHED {
            end = piece.len();
        }
        if end > 0 {
            unfinished.extend_from_slice(&piece[..end]);
            match (stream, &mut self.tokens, &mut self.stderr_only) {
                (STDOUT, Some(tokens), _) => tokens.apply(unfinished),
                (STDERR, _, Some(stderr_only)) => stderr_only.push(unfinished),
                _ => {}
            }
            self.text.push(unfinished);
            unfinished.clear();
        }
        unfinished.extend_from_slice(&piece[end..]);
    }

    /// When the file should next be written. `None` while it is current.
    pub fn due(&self) -> Option<Instant> {
        if !self.has_news {
            return None;
        }
        Some(self.next_write)
    }

    /// Makes the file current.
    pub fn write(&mut self) {
        if !std::mem::take(&mut self.has_news) {
            return;
        }
        let start = processor_time();
        let text = self.current_text();
        // The text goes first, so that a kill between the two calls never leaves an empty file.
        let written = self.file.write_all_at(&text, 0);
        if let Err(error) = written.and_then(|()| self.file.set_len(text.len() as u64))
            && !std::mem::replace(&mut self.has_warned, true)
        {
            super::warn(&format!("cannot write the summary: {error}"));
        }
        let cost = processor_time().saturating_sub(start);
        self.next_write = Instant::now() + MIN_PAUSE.max(cost * PAUSE_PER_REWRITE);
    }

    /// The summary, if both streams ended here.
    fn current_text(&self) -> Vec<u8> {
        let [of_stdout, of_stderr] = &self.unfinished;
        let mut text = match &self.stderr_only {
            Some(stderr_only) if self.stdout.looks_like_data() => stderr_only.clone(),
            _ => {
                let mut text = self.text.clone();
                let mut end = [of_stdout, self.stdout.held_log()].concat();
                if let Some(mut tokens) = self.tokens {
                    tokens.apply(&mut end);
                }
                text.push(&end);
                if !of_stderr.is_empty() && end.last().is_some_and(|&last| last != b'\n') {
                    text.push(b"\n");
                }
                text
            }
        };
        text.push(of_stderr);
        text.finish()
    }
}

/// On the clock, a rewrite in a throttled container seems so slow that the next would come too late.
fn processor_time() -> Duration {
    let now = ClockId::CLOCK_THREAD_CPUTIME_ID.now();
    now.map(Duration::from).unwrap_or_default()
}
