//! Skips the look at an open log for which nothing has changed since a look left it as it is.
//!
//! A look takes about 45 system calls, and this check about 9. The price is that a barrier does not
//! wait a moment for the writer of such a log to close it.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::decide::LogFacts;
use super::job::{Job, Output, Place};
use super::room::Room;
use super::state::{ChangeToken, RestingLog};
use crate::sys::{Entry, OpenState, Stat};

/// For a log that was left as it is. `None` if it may come to need work without any sign of that.
pub fn remember(job: &Job, log: &LogFacts, is_to_be_cut: bool) -> Option<RestingLog> {
    // A writer that maps its log fills the padding without a change to the file's times.
    let shows_writes = job.is_stable && log.size == job.stat.size;
    if !shows_writes || log.users != OpenState::Writers || log.place != Place::AtItsPath {
        return None;
    }
    Some(RestingLog {
        token: ChangeToken::of(&job.stat),
        path_hash: FxBuildHasher.hash_one(job.entry.path),
        has_hole: log.has_hole,
        excess: log.room.own_excess,
        is_volume_short: log.room.is_short,
        needs_cut: log.room.needs_cut(log.has_hole),
        is_to_be_cut,
    })
}

/// Whether a look would decide the same again.
pub fn still_holds(rest: &RestingLog, cx: &Output, entry: Entry, stat: &Stat) -> bool {
    if rest.token != ChangeToken::of(stat) || rest.path_hash != FxBuildHasher.hash_one(entry.path) {
        return false;
    }
    let node = entry.dir.pin(entry.name, stat);
    let file = node.and_then(|node| node.open_to_read());
    if !file.is_ok_and(|file| file.writers_in(entry.dir) == OpenState::Writers) {
        return false;
    }
    let room = Room::observe(cx, stat.id, rest.excess, true);
    room.is_short == rest.is_volume_short && room.needs_cut(rest.has_hole) == rest.needs_cut
}
