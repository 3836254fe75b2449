//! Bounds the files of an output directory.
//!
//! This file decides whether a file needs a look, and what follows from the look's end.

mod classify;
mod closed;
mod cut;
mod dropped;
mod expire;
mod followers;
mod free;
mod head;
mod header;
mod job;
mod journal;
mod look;
mod offsets;
mod open;
mod plan;
mod recovery;
pub mod state;
mod structured;
mod text;
mod tracked;

pub use expire::{expire, expire_if_old, may_expire};
pub use journal::settle_journal;
pub use look::{Looked, describe};
use state::{ChangeToken, FileState, FileStates, Phase};

use super::scheduler::{Cost, Trigger};
use super::{Agenda, Reporter, Scope};
use crate::archive::Archive;
use crate::bound::{ANNOTATION_LIMIT, Measure, Name};
use crate::config::Policy;
use crate::sys::{Dir, Entry, OpenState, Stat};

/// At the start, a file of this size is checked for a rewrite that was killed under a lower limit.
const MAY_BE_MARKED: u64 = 32 << 10;

/// What this duty needs of one pass over an output root.
pub struct Output<'a> {
    pub scope: Scope<'a>,
    pub reporter: &'a Reporter<'a>,
    pub agenda: &'a Agenda<'a>,
    pub files: &'a FileStates,
    pub archive: Option<&'a Archive>,
    pub root: &'a Dir,
}

/// Call this before the look at one path, whether or not the path still exists.
pub fn follow_lost_logs(_cx: &Output, _path: &std::path::Path) {}

/// Call this after the walk of a sweep, and before its retries.
pub fn end_walk(_cx: &Output, _bytes_to_stay: u64) {}

pub fn reconcile(cx: &Output, entry: Entry, stat: &Stat, policy: Policy) -> Looked {
    let name = || policy.name(entry.name.to_bytes());
    let may_be_marked = cx.agenda.trigger == Trigger::Start && stat.size >= MAY_BE_MARKED;
    if is_harmless(cx, stat.size, &policy, name)
        && !(may_be_marked && recovery::is_marked(entry, stat) == Some(true))
    {
        cx.reporter.left_alone(entry.path, "is within its limit");
        return Looked::Unchanged;
    }
    if cx.agenda.hand_off(entry.path, Cost::Cut) {
        return Looked::ToBeCut;
    }
    let Some(mut state) = cx.files.take(stat) else {
        return look::await_turn(cx, entry);
    };
    match &state.phase {
        Phase::Settled(verdict) if verdict.is_of(stat, name(), &policy) => {
            look::say(cx, entry, &verdict.outcomes);
            Looked::Unchanged
        }
        _ if can_wait(cx, entry, stat, &policy, &state) => Looked::Unchanged,
        _ => look::examine(cx, entry, stat, policy, &mut state),
    }
}

/// Whether a file of this size is within every limit, whatever it holds.
fn is_harmless(cx: &Output, size: u64, policy: &Policy, name: impl Fn() -> Name) -> bool {
    let (settings, limit) = (cx.scope.settings, policy.max_bytes);
    // A kill can leave a file cut, and so at least half of the limit long, but without its notice.
    let text = settings.measure.surely_within(limit) / 2 - 1;
    let json = limit.min(settings.max_object_bytes).min(ANNOTATION_LIMIT);
    size <= text as u64
        && (size <= Measure::Json.surely_within(json) as u64
            || matches!(name(), Name::Log | Name::ForcedLog))
}

/// Whether a look now would bring nothing new, or would come too soon.
fn can_wait(cx: &Output, entry: Entry, stat: &Stat, policy: &Policy, state: &FileState) -> bool {
    let token = ChangeToken::of(stat);
    let is_still_written = || {
        let file = entry.dir.pin(entry.name, stat);
        let file = file.and_then(|node| node.open_to_read());
        file.is_ok_and(|file| file.users() == OpenState::Writers)
    };
    match &state.phase {
        Phase::Held(held) if held.done_at == Some(token) && is_still_written() => return true,
        _ if cx.agenda.trigger != Trigger::Event => return false,
        // Our own attempt causes events, which must not lead to another.
        Phase::Failed(at) if *at == token => return true,
        _ => {}
    }
    // A writer that reopens for each line must not wait for a rewrite after each line.
    let may_rest = state.was_read() || stat.size < 2 * policy.max_bytes as u64;
    let rest = state.rest().filter(|_| may_rest);
    rest.map(|rest| cx.agenda.later(entry.path, rest)).is_some()
}
