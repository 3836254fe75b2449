//! Bounds the files of an output directory.
//!
//! A look at a file goes through these steps: [`classify`] says what it is, [`log`] observes a log,
//! [`decide`] turns those facts into a decision, and [`edit`] applies it.
//!
//! This file skips the look where `stat` alone shows that it would bring nothing new. That keeps a
//! sweep as fast as `find`, but it needs some memory for each large file: see [`state`].

mod classify;
mod cut;
mod decide;
mod document;
mod dropped;
mod edit;
mod expire;
mod followers;
mod free;
mod head;
mod history;
mod hole;
mod interrupted;
mod job;
mod journal;
mod log;
mod look;
mod lost;
mod offsets;
mod pins;
mod recovery;
mod resting;
mod room;
mod state;
mod structured;
mod table;
mod unpinned;

pub use expire::{expire, expire_if_old, may_expire};
pub use journal::settle_journal;
pub use look::{Looked, describe};
pub use lost::{LOST_LOGS, follow_lost_logs};
pub use table::FileStates;

pub use job::Output;
use state::{ChangeToken, FilePhase, FileState};

use super::scheduler::{Cost, Trigger};
use crate::bound::{ANNOTATION_LIMIT, Measure, Name};
use crate::config::Policy;
use crate::sys::{Entry, Stat};

/// At the start, a file of this size is checked for a rewrite that was killed under a lower limit.
const MAY_BE_MARKED: u64 = 32 << 10;

pub fn reconcile(cx: &Output, entry: Entry, stat: &Stat, policy: Policy) -> Looked {
    let name = || policy.name(entry.name.to_bytes());
    if stat.size <= policy.max_bytes as u64 {
        // Its writer may delete it, and then write much more.
        let (pins, settings) = (&cx.files.pins, cx.scope.settings);
        let trigger = cx.agenda.trigger;
        if trigger == Trigger::Event || (trigger == Trigger::Start && pins.wants_at_start(stat)) {
            pins.pin_small(settings, entry, stat, &policy);
        }
    }
    let may_be_marked = cx.agenda.trigger == Trigger::Start && stat.size >= MAY_BE_MARKED;
    if is_harmless(cx, stat.size, &policy, name)
        && !(may_be_marked && interrupted::is_marked(entry, stat) == Some(true))
    {
        if cx.agenda.trigger == Trigger::Event {
            // Its writer may have truncated it.
            cx.files.clear_excess(stat.id);
        }
        cx.reporter.left_alone(entry.path, "is within its limit");
        return Looked::Unchanged;
    }
    if cx.agenda.hand_off(entry.path, Cost::Cut) {
        return Looked::ToBeCut;
    }
    let Some(mut state) = cx.files.take(stat) else {
        return look::await_turn(cx, entry);
    };
    if let FilePhase::Settled(verdict) = &state.phase
        && verdict.is_of(stat, name(), &policy)
    {
        look::report(cx, entry, &verdict.outcomes);
        return Looked::Unchanged;
    }
    if can_wait(cx, entry, stat, &state) {
        return Looked::Unchanged;
    }
    if let Some(rest) = &state.resting
        && resting::still_holds(rest, cx, entry, stat)
    {
        let looked = if rest.is_to_be_cut {
            Looked::ToBeCut
        } else {
            Looked::Unchanged
        };
        cx.reporter
            .left_alone(entry.path, "is open, and has not changed");
        look::poll_for_close(cx, entry.path, &mut state);
        return looked;
    }
    look::examine(cx, entry, stat, policy, &mut state)
}

/// Call this after the walk of a sweep, and before its retries. `bytes_to_stay` is what the root
/// will hold once all its logs are cut.
pub fn end_walk(cx: &Output, bytes_to_stay: u64) {
    if let Some(budget) = cx.scope.settings.space_budget(cx.scope.spec) {
        let is_exceeded = cx
            .files
            .set_budget_left(budget.saturating_sub(bytes_to_stay));
        // The walk has judged the open logs by the last sweep's figure.
        if is_exceeded && cx.agenda.trigger == Trigger::Sweep {
            cx.agenda.sweep_soon();
        }
    }
    lost::sweep(cx);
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
fn can_wait(cx: &Output, entry: Entry, stat: &Stat, state: &FileState) -> bool {
    if cx.agenda.trigger != Trigger::Event {
        return false;
    }
    // Our own failed attempt causes events, which must not lead to another attempt.
    if matches!(state.phase, FilePhase::Failed(at) if at == ChangeToken::of(stat)) {
        return true;
    }
    // A log with a hole must not wait, because this event may be its close.
    if let Some(delay) = state.back_off_left()
        && !state.has_hole()
    {
        cx.agenda.later(entry.path, delay);
        return true;
    }
    false
}
