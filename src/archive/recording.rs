//! Stores a stream as it passes.
//!
//! A thread does the writing, and the stream waits for it only for a limited time. So a stalled
//! archive never stalls a command, but a slow archive gets gaps.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, SigmaskHow};

use super::log::{self, Extent, Log};
use super::{Archive, Tally};
use crate::Locked;
use crate::config::ArchiveSettings;
use crate::error::{Error, Reason};

/// The longest that the stream is held up.
const MAX_WAIT: Duration = Duration::from_secs(2);
/// Each stored piece allows this much more waiting, so the stream is never slowed below 10 pieces a
/// second.
const WAIT_EARNED_PER_PIECE: Duration = Duration::from_millis(100);
/// Text waits this long for more to fill its piece. It is what a SIGKILL can cost.
const FILL_TIMEOUT: Duration = Duration::from_millis(200);

/// One stream of one command.
pub struct Recording(Arc<SharedBacklog>);

struct SharedBacklog {
    piece: usize,
    queue: Mutex<Backlog>,
    changed: Condvar,
}

#[derive(Default)]
struct Backlog {
    held: Vec<u8>,
    /// The offset in the log of the first byte in `held`.
    offset: u64,
    /// The length of the text that the thread is working on.
    storing: u64,
    /// How much longer the stream may be made to wait.
    wait_left: Duration,
    is_closed: bool,
    is_done: bool,
    tally: Tally,
}

impl Recording {
    /// `stream` is a plain word, such as `stderr`.
    pub fn new(settings: &ArchiveSettings, program: &str, stream: &str) -> Recording {
        let archive = Archive::new(settings);
        let program = program.rsplit('/').next().unwrap_or(program);
        let name = log::new_name(program, &format!(".{}.{stream}", std::process::id()));
        let shared = Arc::new(SharedBacklog {
            piece: archive.piece() as usize,
            queue: Mutex::new(Backlog {
                wait_left: MAX_WAIT,
                ..Backlog::default()
            }),
            changed: Condvar::new(),
        });
        let (theirs, dir) = (shared.clone(), settings.dir.join(name));
        if let Err(error) = spawn(move || theirs.store_all(&archive, dir)) {
            let mut queue = shared.queue.locked();
            queue.wait_left = Duration::ZERO;
            queue.tally.failed(&error);
        }
        Recording(shared)
    }

    pub fn push(&mut self, mut bytes: &[u8]) {
        let piece = self.0.piece;
        while !bytes.is_empty() {
            let mut queue = self.wait_until(|queue| queue.held.len() < piece);
            if queue.held.len() == piece {
                queue.lose_held();
            }
            let (part, rest) = bytes.split_at(bytes.len().min(piece - queue.held.len()));
            queue.held.extend_from_slice(part);
            let was_empty = queue.held.len() == part.len();
            if was_empty || queue.held.len() == piece {
                self.0.changed.notify_all();
            }
            bytes = rest;
        }
    }

    /// Stores the rest.
    pub fn finish(self) -> Tally {
        self.0.close();
        if let mut queue = self.0.queue.locked()
            && !queue.wait_left.is_zero()
        {
            // The archive is not stalled, and the end is the part that matters most.
            queue.wait_left = MAX_WAIT;
        }
        let mut queue = self.wait_until(|queue| queue.is_done);
        if queue.storing > 0 || !queue.held.is_empty() {
            queue.tally.gap += queue.storing;
            queue.lose_held();
        }
        std::mem::take(&mut queue.tally)
    }

    /// Waits for the thread, for at most `wait_left`.
    fn wait_until(&self, is_ready: impl Fn(&Backlog) -> bool) -> MutexGuard<'_, Backlog> {
        let queue = self.0.queue.locked();
        if is_ready(&queue) {
            return queue;
        }
        let (start, wait_left) = (Instant::now(), queue.wait_left);
        let mut queue = self.0.wait(queue, wait_left, is_ready);
        queue.wait_left = queue.wait_left.saturating_sub(start.elapsed());
        queue
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Backlog {
    fn lose_held(&mut self) {
        let gap = self.held.len() as u64;
        self.held.clear();
        self.offset += gap;
        let why = "the archive is slower than the stream";
        self.tally.add(Tally {
            archived: 0,
            gap,
            error: Some(Error::new(Reason::Timeout, why)),
        });
    }
}

impl SharedBacklog {
    fn close(&self) {
        self.queue.locked().is_closed = true;
        self.changed.notify_all();
    }

    fn wait<'a>(
        &self,
        queue: MutexGuard<'a, Backlog>,
        most: Duration,
        is_ready: impl Fn(&Backlog) -> bool,
    ) -> MutexGuard<'a, Backlog> {
        let waited = self
            .changed
            .wait_timeout_while(queue, most, |queue| !is_ready(queue));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    /// The thread's work.
    fn store_all(&self, archive: &Archive, dir: PathBuf) {
        archive.fit_limit_to_volume(None);
        let mut log = Log::new(archive, dir);
        let (mut extent, mut text) = (Extent::default(), Vec::new());
        loop {
            extent.end = self.take(&mut text);
            // A gap is marked at the start of the next segment, so one at the end needs one too.
            if !text.is_empty() || extent.end > extent.stored {
                log.append(&mut extent, &text);
            }
            let mut queue = self.queue.locked();
            queue.tally.add(std::mem::take(&mut log.tally));
            queue.storing = 0;
            queue.wait_left = MAX_WAIT.min(queue.wait_left + WAIT_EARNED_PER_PIECE);
            if text.is_empty() {
                break;
            }
        }
        // There may be no daemon to do it.
        let _ = archive.trim();
        self.queue.locked().is_done = true;
        self.changed.notify_all();
    }

    /// Puts the next piece in `text`, and returns its offset. It is empty at the stream's end.
    fn take(&self, text: &mut Vec<u8>) -> u64 {
        let has_begun = |queue: &Backlog| queue.is_closed || !queue.held.is_empty();
        let is_complete = |queue: &Backlog| queue.is_closed || queue.held.len() == self.piece;
        let queue = self.wait(self.queue.locked(), Duration::MAX, has_begun);
        let mut queue = self.wait(queue, FILL_TIMEOUT, is_complete);
        text.clear();
        std::mem::swap(text, &mut queue.held);
        queue.storing = text.len() as u64;
        queue.offset += queue.storing;
        self.changed.notify_all();
        queue.offset - queue.storing
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    // A thread inherits the mask. Signals are for the one that relays them to the command.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let started = std::thread::Builder::new()
        .name("archive".into())
        .spawn(work);
    mask.thread_set_mask()?;
    started.map(drop)
}
