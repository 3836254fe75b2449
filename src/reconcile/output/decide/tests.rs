//! The decisions about a log, as tables. Each row changes a few facts of one plain case.

use super::super::table::Excess;
use super::*;

const MIB: u64 = 1 << 20;
const BLOCK: u64 = 4096;

type Row = (
    &'static str,
    fn(&mut LogFacts, &mut HeadFacts),
    &'static str,
);

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// A log of 40 MiB under a limit of 1 MiB, just closed, and seen for an event.
fn closed() -> (LogFacts, HeadFacts) {
    let log = LogFacts {
        trigger: Trigger::Event,
        place: Place::AtItsPath,
        size: 40 * MIB,
        limit: MIB,
        text_fits: false,
        has_hole: false,
        users: OpenState::Closed,
        held_for: Duration::ZERO,
        quiet_for: Duration::ZERO,
        is_reopened: false,
        is_written: false,
        retained: None,
        room: Room {
            is_short: false,
            slack: 16 * MIB,
            excess: Excess::default(),
            own_excess: 0,
        },
        back_off: None,
        is_slow_to_rewrite: false,
        is_head_read: false,
        can_hand_off: true,
    };
    let head = HeadFacts {
        can_make_holes: true,
        can_collapse: false,
        is_archived: false,
        has_keep_for: false,
        was_freed: false,
        block: BLOCK,
        first_data: 0,
        gap: None,
        reader: None,
        ceiling: 64 * MIB,
    };
    (log, head)
}

/// The same log, which a writer has had open for a second.
fn open() -> (LogFacts, HeadFacts) {
    let (mut log, head) = closed();
    (log.users, log.is_written, log.held_for) = (OpenState::Writers, true, millis(1000));
    excess(&mut log, 39, 39, 1);
    (log, head)
}

/// Sets this log's excess and that of all `logs`, in MiB.
fn excess(log: &mut LogFacts, own: u64, all: u64, logs: u64) {
    log.size = (own + 1) * MIB;
    log.room.own_excess = own * MIB;
    log.room.excess = Excess {
        bytes: all * MIB,
        logs,
    };
}

fn reopened(log: &mut LogFacts, own: u64) {
    log.is_reopened = true;
    excess(log, own, own, 1);
}

fn keep_for(log: &mut LogFacts, from: u64) {
    let wait = millis(5000);
    log.retained = Some(RetainedRange { from, wait });
}

fn describe(decision: Decision<Edit>) -> String {
    match decision {
        Decision::Skip(Skip::Because(_)) => "skip".into(),
        Decision::Skip(Skip::Finding(error) | Skip::Note(error)) => error.reason.name().into(),
        Decision::Retry(delay) => format!("retry {delay:?}"),
        Decision::HandOff(_) => "hand off".into(),
        Decision::Act(act) => match act.change {
            Edit::FreeHead(plan) => {
                let verb = if plan.collapses { "collapse" } else { "hole" };
                let loss = if plan.loss.is_some() { ", loss" } else { "" };
                format!(
                    "{verb} {}..{} KiB{loss}",
                    plan.range.start >> 10,
                    plan.range.end >> 10
                )
            }
            edit => format!("{edit:?}"),
        },
    }
}

fn check(plain: fn() -> (LogFacts, HeadFacts), rows: &[Row]) {
    for (case, change, expected) in rows {
        let (mut log, mut head) = plain();
        change(&mut log, &mut head);
        head.first_data = head.first_data.max(kept_start(&log, BLOCK));
        let head = if log.needs_hole() { Some(&head) } else { None };
        assert_eq!(
            describe(decide(Path::new("a.log"), &log, head)),
            *expected,
            "{case}"
        );
    }
}

#[test]
#[rustfmt::skip]
fn a_closed_log_waits_for_a_quiet_moment() {
    check(closed, &[
        ("just closed", |_, _| {}, "retry 300ms"),
        ("a sweep", |log, _| log.trigger = Trigger::Sweep, "retry 300ms"),
        ("nearly quiet", |log, _| log.quiet_for = millis(200), "retry 100ms"),
        ("quiet", |log, _| log.quiet_for = millis(300), "Rewrite"),
        ("wait", |log, _| log.trigger = Trigger::Barrier, "Rewrite"),
        ("once", |log, _| log.trigger = Trigger::Start, "Rewrite"),
        ("short volume", |log, _| log.room.is_short = true, "Rewrite"),
        ("with a hole", |log, _| log.has_hole = true, "Rewrite"),
        ("moved, with a hole", |log, _| (log.has_hole, log.place) = (true, Place::Moved), "Rewrite"),
        ("reopened, within the slack", |log, _| reopened(log, 16), "retry 300ms"),
        ("reopened, beyond it", |log, _| reopened(log, 17), "Rewrite"),
        ("padded", |log, _| (log.text_fits, log.quiet_for) = (true, QUIET_TIME), "DropPadding"),
        ("slow", |log, _| (log.is_slow_to_rewrite, log.quiet_for) = (true, QUIET_TIME), "hand off"),
        ("slow, not quiet", |log, _| log.is_slow_to_rewrite = true, "retry 300ms"),
        ("being read", |log, _| (log.users, log.quiet_for) = (OpenState::Readers, QUIET_TIME), "skip"),
        ("young", |log, _| { keep_for(log, 0); log.trigger = Trigger::Barrier }, "retry 5s"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_hole_is_the_last_resort() {
    check(open, &[
        ("beyond the slack", |_, _| {}, "hole 1024..39928 KiB"),
        ("within it", |log, _| excess(log, 16, 16, 1), "skip"),
        ("within it, for wait", |log, _| { excess(log, 16, 16, 1); log.trigger = Trigger::Barrier }, "skip"),
        ("the largest of four", |log, _| excess(log, 9, 17, 4), "hole 1024..9208 KiB"),
        ("a small one of four", |log, _| excess(log, 3, 17, 4), "skip"),
        ("small, with a hole", |log, _| { excess(log, 3, 17, 4); log.has_hole = true }, "hole 1024..3064 KiB"),
        ("no slack", |log, _| { excess(log, 3, 3, 1); log.room.slack = 0 }, "hole 1024..3064 KiB"),
        ("too little to free", |log, _| { excess(log, 1, 1, 1); log.room.slack = 0 }, "skip"),
        ("short volume", |log, _| { excess(log, 1, 1, 1); log.room.is_short = true }, "hole 4..1016 KiB"),
        ("deleted", |log, _| { excess(log, 3, 3, 1); log.place = Place::Deleted }, "hole 1024..3064 KiB"),
        ("moved away", |log, _| log.place = Place::Moved, "skip"),
        ("just opened", |log, _| log.held_for = millis(5), "retry 20ms"),
        ("just reopened", |log, _| (log.held_for, log.is_reopened) = (millis(5), true), "retry 1ms"),
        ("just freed", |log, _| log.back_off = Some(millis(7)), "retry 7ms"),
        ("no holes there", |_, head| head.can_make_holes = false, "Unsupported"),
        ("a backlog to read", |log, _| log.is_head_read = true, "hand off"),
        ("a fast writer's", |log, head| (log.is_head_read, head.was_freed) = (true, true), "hole 1024..39928 KiB"),
        ("tail before a gap", |_, head| head.gap = Some(MIB..40 * MIB - 100), "skip"),
    ]);
}

#[test]
#[rustfmt::skip]
fn followers_keep_their_unread_text_and_their_offsets() {
    check(open, &[
        ("appenders", |_, head| head.can_collapse = true, "collapse 1024..39928 KiB"),
        ("appenders, archived", |_, head| (head.can_collapse, head.is_archived) = (true, true), "hole 1024..39928 KiB"),
        ("a reader", |_, head| (head.can_collapse, head.reader) = (true, Some(8 * MIB)), "hole 1024..8184 KiB"),
        ("a reader at the start", |_, head| head.reader = Some(0), "retry 1s"),
        ("a stalled reader", |_, head| (head.reader, head.ceiling) = (Some(0), MIB), "hole 1024..38904 KiB, loss"),
        ("half is young", |log, _| keep_for(log, 20 * MIB), "hole 1024..20472 KiB"),
        ("all is young", |log, _| keep_for(log, 0), "retry 5s"),
    ]);
}
