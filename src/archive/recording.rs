//! Stores a stream as it passes. A thread does the writing, so a stalled archive stalls no command.

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, SigmaskHow};

use super::log::{self, Extent, Log};
use super::{Archive, Tally};
use crate::config::ArchiveSettings;
use crate::error::{Error, Reason};

/// The longest that the stream is held up.
const PATIENCE: Duration = Duration::from_secs(2);
/// Each piece earns this much of it back, so the stream is never slowed below 10 pieces a second.
const PATIENCE_PER_PIECE: Duration = Duration::from_millis(100);

/// One stream of one command.
pub struct Recording {
    /// Until the thread takes it. A short stream that is discarded never needs one.
    archive: Option<Archive>,
    dir: PathBuf,
    piece: usize,
    held: Vec<u8>,
    /// Of the first byte in `held`.
    offset: u64,
    thread: Option<(Sender<Task>, Receiver<Tally>)>,
    /// The length of the text that the thread is working on.
    pending: Option<u64>,
    patience: Duration,
    tally: Tally,
}

enum Task {
    Store { offset: u64, text: Vec<u8> },
    Finish { length: u64 },
    Remove,
}

impl Recording {
    /// `stream` is a plain word, such as `stderr`.
    pub fn new(settings: &ArchiveSettings, program: &str, stream: &str) -> Recording {
        let archive = Archive::new(settings);
        let program = program.rsplit('/').next().unwrap_or(program);
        let name = log::new_name(program, &format!(".{}.{stream}", std::process::id()));
        Recording {
            dir: settings.dir.join(name),
            piece: archive.piece() as usize,
            archive: Some(archive),
            held: Vec::new(),
            offset: 0,
            thread: None,
            pending: None,
            patience: PATIENCE,
            tally: Tally::default(),
        }
    }

    pub fn push(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let (part, rest) = bytes.split_at(bytes.len().min(self.piece - self.held.len()));
            self.held.extend_from_slice(part);
            bytes = rest;
            if self.held.len() == self.piece {
                self.flush();
            }
        }
    }

    /// Stores the rest.
    pub fn finish(mut self) -> Tally {
        self.flush();
        if !self.is_idle() {
            self.lose(self.pending.unwrap_or(0));
        } else if self.offset > 0
            && self.send(
                Task::Finish {
                    length: self.offset,
                },
                0,
            )
        {
            self.is_idle();
        }
        self.tally
    }

    /// Takes back what was stored: none of the stream was dropped after all.
    pub fn discard(mut self) {
        if self.thread.is_some() && self.send(Task::Remove, 0) {
            self.is_idle();
        }
    }

    fn flush(&mut self) {
        let text = std::mem::take(&mut self.held);
        let (offset, length) = (self.offset, text.len() as u64);
        self.offset += length;
        if length > 0 && !self.send(Task::Store { offset, text }, length) {
            self.lose(length);
        }
    }

    fn send(&mut self, task: Task, length: u64) -> bool {
        if let Some(archive) = self.archive.take() {
            self.thread = start(archive, self.dir.clone());
        }
        let is_idle = self.is_idle();
        let thread = self.thread.as_ref().filter(|_| is_idle);
        let is_sent = thread.is_some_and(|(tasks, _)| tasks.send(task).is_ok());
        if is_sent {
            self.pending = Some(length);
            self.patience = PATIENCE.min(self.patience + PATIENCE_PER_PIECE);
        }
        is_sent
    }

    /// Waits for the thread to finish its task, for as long as patience lasts.
    fn is_idle(&mut self) -> bool {
        if let Some((_, tallies)) = self.thread.as_ref().filter(|_| self.pending.is_some()) {
            let start = Instant::now();
            if let Ok(tally) = tallies.recv_timeout(self.patience) {
                self.tally.add(tally);
                self.pending = None;
            }
            self.patience = self.patience.saturating_sub(start.elapsed());
        }
        self.pending.is_none()
    }

    fn lose(&mut self, gap: u64) {
        let why = "the archive is slower than the stream";
        self.tally.add(Tally {
            archived: 0,
            gap,
            error: Some(Error::new(Reason::Timeout, why)),
        });
    }
}

fn start(archive: Archive, dir: PathBuf) -> Option<(Sender<Task>, Receiver<Tally>)> {
    let (send_task, tasks) = channel();
    let (send_tally, tallies) = channel();
    let work = move || {
        let mut log = Log::new(&archive, dir);
        let mut extent = Extent::default();
        for task in tasks {
            match task {
                Task::Store { offset, text } => {
                    extent.end = offset;
                    log.append(&mut extent, &text);
                }
                Task::Finish { length } => {
                    extent.end = length;
                    if extent.end > extent.stored {
                        // A gap is marked at the start of the next segment, so it needs one.
                        log.append(&mut extent, b"");
                    }
                    // There may be no daemon to do it.
                    let _ = archive.trim();
                }
                Task::Remove => _ = std::fs::remove_dir_all(&log.dir),
            }
            let _ = send_tally.send(std::mem::take(&mut log.tally));
        }
    };
    let thread = std::thread::Builder::new().name("archive".into());
    // A thread inherits the mask. Signals are for the one that relays them to the command.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK).ok()?;
    let started = thread.spawn(work);
    let _ = mask.thread_set_mask();
    started.ok().map(|_| (send_task, tallies))
}
