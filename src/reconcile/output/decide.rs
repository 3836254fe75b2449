//! Decides what to do about an oversized log. Nothing here does I/O.
//!
//! Both ways to cut a log can disturb other programs. A rewrite makes a non-blocking `open` fail
//! for a moment, and a hole reads as NULs. So a rewrite waits for a quiet moment, and a hole waits
//! until `OPEN_SLACK` is used up. The price is that a log stays over its limit for longer.

#[cfg(test)]
mod tests;

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use nix::errno::Errno;

use super::edit::Edit;
use super::followers::{self, RetainedRange};
use super::free::HeadPlan;
use super::job::{LONG_READ, Place};
use super::room::Room;
use crate::display;
use crate::error::{Error, Reason};
use crate::reconcile::{Act, Cost, Decision, Skip, Trigger, WRITE_DELAY};
use crate::report::{Action, ActionKind};
use crate::sys::OpenState;

/// A closed file is rewritten once it has not changed for this long. The job's next command has
/// opened it by then.
pub const QUIET_TIME: Duration = Duration::from_millis(300);
/// A reader that holds an oversized file for this long is a finding.
const READER_FINDING_TIME: Duration = Duration::from_secs(2);
/// A reader's progress causes no event. So while the writer is idle, we poll.
const READER_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// What one look found out about an oversized log.
#[derive(Clone, Debug)]
pub struct LogFacts {
    pub trigger: Trigger,
    pub place: Place,
    /// Where its text ends. Padding may follow.
    pub size: u64,
    pub limit: u64,
    /// Only its padding makes it oversized.
    pub text_fits: bool,
    pub has_hole: bool,
    /// Readers are looked for only once a rewrite is due. Until then they count as `Closed`.
    pub users: OpenState,
    /// For how long `users` have had it open.
    pub held_for: Duration,
    /// For how long it has had no writer and no change.
    pub quiet_for: Duration,
    /// It has grown since it was first seen closed.
    pub is_reopened: bool,
    /// A writer has it open, or it grows though no lease shows one.
    pub is_written: bool,
    /// The text that `KEEP_FOR` protects.
    pub retained: Option<RetainedRange>,
    pub room: Room,
    /// What is left of the pause after our last work on it.
    pub back_off: Option<Duration>,
    /// To rewrite it takes long.
    pub is_slow_to_rewrite: bool,
    /// What is freed must be read first, for the archive or for compaction.
    pub is_head_read: bool,
    pub can_hand_off: bool,
}

/// What more must be known to make a hole. It costs a scan of `/proc`.
#[derive(Clone, Debug)]
pub struct HeadFacts {
    pub can_make_holes: bool,
    /// `APPEND_WRITERS` is set, no visible writer contradicts it, and the filesystem can collapse.
    pub can_collapse: bool,
    pub is_archived: bool,
    pub has_keep_for: bool,
    pub was_freed: bool,
    pub block: u64,
    /// The first text behind [`kept_start`] that has not been freed yet.
    pub first_data: u64,
    /// NULs left by a writer that came back to its old offset.
    pub gap: Option<Range<u64>>,
    /// The offset of the slowest visible reader.
    pub reader: Option<u64>,
    /// The most that is kept for followers.
    pub ceiling: u64,
}

impl LogFacts {
    /// How much longer a log that has no writer must wait for its rewrite.
    pub fn rewrite_delay(&self) -> Duration {
        let never_rests = self.is_reopened && self.room.needs_cut(self.has_hole);
        if self.has_hole || never_rests {
            return Duration::ZERO;
        }
        quiet_time_left(self.trigger, self.room.is_short, self.quiet_for)
    }

    /// Whether it cannot be rewritten, and yet must not stay as large as it is.
    pub fn needs_hole(&self) -> bool {
        let cannot_be_rewritten = self.is_written || self.is_retained_and_closed();
        match self.place {
            Place::AtItsPath => cannot_be_rewritten && self.room.needs_cut(self.has_hole),
            Place::Deleted => self.is_written,
            Place::Moved => false,
        }
    }

    /// A rewrite would move text that a shipper has yet to read.
    fn is_retained_and_closed(&self) -> bool {
        self.users == OpenState::Closed && self.retained.is_some()
    }
}

/// How much longer a closed file must stay unchanged before it is rewritten.
pub fn quiet_time_left(trigger: Trigger, is_short: bool, quiet_for: Duration) -> Duration {
    if trigger.is_patient() || is_short {
        return Duration::ZERO;
    }
    QUIET_TIME.saturating_sub(quiet_for)
}

/// The start of an open log that is not freed. A writer may truncate its file and write it anew at
/// the moment that we make the hole. New text up to this length is then safe.
pub fn kept_start(log: &LogFacts, block: u64) -> u64 {
    if log.room.is_short {
        return block;
    }
    log.limit.next_multiple_of(block)
}

/// `head` is needed if and only if [`LogFacts::needs_hole`].
pub fn decide(path: &Path, log: &LogFacts, head: Option<&HeadFacts>) -> Decision<Edit> {
    if let Some(head) = head {
        return free_head(path, log, head);
    }
    if log.users != OpenState::Closed {
        return Decision::skip("is open, and is rewritten once it is closed");
    }
    if let Some(retained) = log.retained {
        return Decision::Retry(retained.wait);
    }
    if !log.rewrite_delay().is_zero() {
        return Decision::Retry(log.rewrite_delay());
    }
    if log.text_fits {
        let action = Action::new(ActionKind::Truncate, 0, "its padding is over the limit");
        return Decision::Act(Act::new(path, action, Edit::DropPadding));
    }
    if log.is_slow_to_rewrite && log.can_hand_off {
        return Decision::HandOff(Cost::Long);
    }
    let [size, limit] = [log.size, log.limit].map(display::size);
    let why = format!("{size} of text is over the limit of {limit}");
    let dropped = log.size.saturating_sub(log.limit);
    let action = Action::new(ActionKind::Truncate, dropped, why);
    Decision::Act(Act::new(path, action, Edit::Rewrite))
}

fn free_head(path: &Path, log: &LogFacts, head: &HeadFacts) -> Decision<Edit> {
    if !head.can_make_holes {
        let why = "it is oversized and in use, and its filesystem cannot free a part of a file";
        return Decision::Skip(Skip::Finding(Error::new(Reason::Unsupported, why)));
    }
    // Two more blocks stay. They take the notice after a collapse, and give a later rewrite room
    // to start on a full volume.
    let spare_end = log.size.saturating_sub(log.limit + 2 * head.block);
    let (end, wait, loss) = spare_followers(log, head, spare_end / head.block * head.block);
    let range = head.first_data.min(end)..end;
    let length = range.end - range.start;
    // The tail reaches back over a gap until enough has been written behind the gap.
    let is_in_gap = head.gap.as_ref().is_some_and(|gap| end < gap.end);
    if length < (log.limit / 4).max(head.block) || is_in_gap {
        return match wait.or(log.retained.map(|retained| retained.wait)) {
            Some(wait) => Decision::Retry(wait),
            None => Decision::skip("is open, and has too little to free"),
        };
    }
    if let Some(delay) = hole_delay(log) {
        return Decision::Retry(delay);
    }
    // Only an old backlog may wait behind other long work. A fast writer would fill the volume.
    if log.is_head_read && !head.was_freed && length > LONG_READ && log.can_hand_off {
        return Decision::HandOff(Cost::Long);
    }
    // A collapse moves every offset. A follower would read lines twice, and the archive would lose
    // its place.
    let needs_offsets = head.reader.is_some() || head.has_keep_for || head.is_archived;
    let plan = HeadPlan {
        range,
        size: log.size,
        gap: head.gap.clone(),
        collapses: head.can_collapse && !needs_offsets && head.gap.is_none(),
        loss,
    };
    let action = Action::new(ActionKind::Free, length, "it is oversized, and still open");
    Decision::Act(Act::new(path, action, Edit::FreeHead(plan)))
}

/// Moves the end of a hole back to before the text that a follower has yet to read. Returns the new
/// end, how long to wait for the follower, and a finding if unread text must go all the same.
fn spare_followers(
    log: &LogFacts,
    head: &HeadFacts,
    end: u64,
) -> (u64, Option<Duration>, Option<Error>) {
    let retained = log.retained.map(|retained| (retained.from, retained.wait));
    let reader = head.reader.map(|offset| (offset, READER_POLL_INTERVAL));
    let slowest = reader.into_iter().chain(retained).min();
    let Some((unread, wait)) = slowest.filter(|(unread, _)| *unread < end + followers::MARGIN)
    else {
        return (end, None, None);
    };
    let spared = unread.saturating_sub(followers::MARGIN);
    let end = spared.max(end.saturating_sub(head.ceiling)) / head.block * head.block;
    if end <= unread {
        return (end, Some(wait), None);
    }
    let loss = if reader == slowest {
        followers::reader_overrun(head.ceiling)
    } else {
        followers::keep_for_overrun(head.ceiling)
    };
    (end, Some(wait), Some(loss))
}

/// How long a hole that is needed must still wait.
fn hole_delay(log: &LogFacts) -> Option<Duration> {
    if log.trigger.is_patient() {
        return None;
    }
    // Its writer may be about to close it, and a rewrite is better than a first hole.
    let is_just_opened = log.users == OpenState::Writers && log.held_for < WRITE_DELAY;
    if is_just_opened && !log.has_hole && !log.room.is_short {
        if log.is_reopened {
            // Try to catch it between two lines.
            return Some(Duration::from_millis(1));
        }
        if log.trigger == Trigger::Event {
            return Some(WRITE_DELAY - log.held_for);
        }
    }
    log.back_off
}

/// The finding, if any, for a log that stays as these facts say.
pub fn log_finding(log: &LogFacts) -> Option<Error> {
    let sparse = |why: &str| {
        let why = format!("it has NULs in place of its head, and cannot be rewritten while {why}");
        Some(Error::new(Reason::Sparse, why))
    };
    if log.has_hole && log.is_retained_and_closed() {
        return sparse("its output is younger than KEEP_FOR");
    }
    let finding = blocked_finding(log.users, log.trigger, log.held_for)?;
    if log.has_hole && log.users == OpenState::Readers {
        return sparse("a reader keeps it open");
    }
    Some(finding)
}

/// The finding, if any, for a file that `users` keep from being rewritten. A writer is none.
pub fn blocked_finding(users: OpenState, trigger: Trigger, held_for: Duration) -> Option<Error> {
    match users {
        OpenState::Unknown(errno) => {
            let errno = match errno {
                Errno::EINVAL => Errno::EOPNOTSUPP,
                errno => errno,
            };
            let verb = "bound it, for lack of a lease that shows it closed";
            Some(Error::io(verb, &errno.into()))
        }
        OpenState::Readers if trigger.is_patient() || held_for > READER_FINDING_TIME => {
            let why = "it is oversized, and a reader keeps it open";
            Some(Error::new(Reason::Busy, why))
        }
        _ => None,
    }
}
