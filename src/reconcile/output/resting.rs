//! Skips the look at an open log for which nothing has changed since a look left it as it is.
//!
//! A look takes about 45 system calls, and this check about 8. The price is that a barrier does not
//! wait a moment for the writer of such a log to close it.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::decide::LogFacts;
use super::job::{Job, Output, Place};
use super::room::Room;
use super::state::ChangeToken;
use crate::sys::{Entry, OpenState, Stat};

/// All that the decision to leave an open log depended on.
pub struct RestingLog {
    token: ChangeToken,
    /// Its path gives it its limit, and its pin must know where it is.
    path_hash: u64,
    has_hole: bool,
    room: Room,
    /// It has excess that a later cut will free.
    pub is_to_be_cut: bool,
}

impl RestingLog {
    /// For a log that was left as it is. `None` if it may need work without any sign of that.
    pub fn of(job: &Job, log: &LogFacts, is_to_be_cut: bool) -> Option<RestingLog> {
        // A writer that maps its log fills the padding without a change to the file's times.
        let shows_writes = job.is_stable && log.size == job.stat.size;
        if !shows_writes || log.users != OpenState::Writers || log.place != Place::AtItsPath {
            return None;
        }
        Some(RestingLog {
            token: ChangeToken::of(&job.stat),
            path_hash: FxBuildHasher.hash_one(job.entry.path),
            has_hole: log.has_hole,
            room: log.room,
            is_to_be_cut,
        })
    }

    /// Whether a look would decide the same again.
    pub fn still_rests(&self, cx: &Output, entry: Entry, stat: &Stat) -> bool {
        if self.token != ChangeToken::of(stat)
            || self.path_hash != FxBuildHasher.hash_one(entry.path)
        {
            return false;
        }
        let node = entry.dir.pin(entry.name, stat);
        let file = node.and_then(|node| node.open_to_read());
        if !file.is_ok_and(|file| file.writers_in(entry.dir) == OpenState::Writers) {
            return false;
        }
        let room = Room::observe(cx, stat.id, self.room.own_excess, true);
        room.is_short == self.room.is_short
            && room.needs_cut(self.has_hole) == self.room.needs_cut(self.has_hole)
    }
}
