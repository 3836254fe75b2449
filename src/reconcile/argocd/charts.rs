//! Removes a cached chart or OCI artifact that cannot be unpacked, so that it is downloaded again.
//!
//! A chart is a gzip file, which arrives whole by a rename. An artifact is a tar file, which is
//! written in place. A file that is neither, and never was, is left alone.

use std::io::{self, ErrorKind, Read};
use std::time::{Duration, Instant};

use flate2::read::GzDecoder;

use super::memory::Chart;
use crate::Locked;
use crate::config::Policy;
use crate::error::{ErrorContext, Result};
use crate::reconcile::context::Context;
use crate::reconcile::plan::{Applied, Plan};
use crate::reconcile::scheduler::{Cost, Trigger};
use crate::report::{Action, ActionKind};
use crate::sys::{Entry, File, OpenState, Stat, Type};

/// Argo CD unpacks no more by default.
const MAX_UNPACKED: u64 = 1 << 30;
const TAR_BLOCK: u64 = 512;
/// A damaged file goes once it has been unchanged for so long.
const SETTLE: Duration = Duration::from_secs(1);

pub fn is_chart(cx: &Context, stat: &Stat, policy: &Policy) -> bool {
    stat.kind == Type::File && policy.is_unit() && cx.root.spec.has_clones()
}

/// Returns whether it went.
pub fn reconcile(cx: &Context, entry: Entry, stat: &Stat) -> bool {
    let plan = cx.check(entry.path, inspect(cx, entry, stat)).flatten();
    plan.is_some_and(|plan| cx.check(entry.path, plan.apply(cx)) == Some(Applied::Done))
}

fn inspect<'a>(cx: &Context, entry: Entry<'a>, stat: &'a Stat) -> Result<Option<Plan<'a>>> {
    let known = cx.root.clones.charts.locked().get(entry.name).copied();
    let known = known.filter(|it| (it.stat.id, it.stat.born) == (stat.id, stat.born));
    let current = known.filter(|it| it.stat.changed == stat.changed && it.read_at.is_some());
    if current.is_some_and(|it| it.fault.is_none()) {
        return Ok(None);
    }
    if cx.hand_off(entry.path, Cost::Long) {
        cx.renew(entry.path);
        return Ok(None);
    }
    let file = entry
        .dir
        .pin(entry.name, stat)
        .and_then(|it| it.open_to_read());
    let file = file.context("read the chart")?;
    let fault = match current {
        Some(chart) => chart.fault,
        None => check(
            cx,
            entry,
            stat,
            &file,
            known.is_some_and(|it| it.was_archive),
        )?,
    };
    let Some(fault) = fault else { return Ok(None) };
    // Argo CD does not close a chart that it has read, so readers do not count.
    let age = match file.users_in(entry.dir) {
        OpenState::Closed | OpenState::Readers => Some(SETTLE),
        OpenState::Unknown(_) => Some(cx.settings.lock_stale_after),
        OpenState::Writers => None,
    };
    if age.is_none_or(|age| stat.modified > cx.cutoff(age)) {
        cx.left_alone(entry.path, "may be a download that has not ended");
        let is_awaited = cx.trigger != Trigger::Handoff && age == Some(SETTLE);
        if !(is_awaited && cx.retry(entry.path, SETTLE / 4, SETTLE * 2)) {
            cx.later(entry.path, SETTLE);
        }
        return Ok(None);
    }
    let action = Action::new(ActionKind::Eviction, stat.allocated, fault);
    Ok(Some(Plan::new(entry.path, action, move || {
        let now = entry.dir.stat(entry.name).context("look at it")?;
        if (now.id, now.changed) != (stat.id, stat.changed) {
            return Ok(None);
        }
        entry.dir.unlink(entry.name).context("remove it")?;
        Ok(Some(stat.allocated))
    })))
}

/// Reads it through, and remembers what is wrong with it.
fn check(
    cx: &Context,
    entry: Entry,
    stat: &Stat,
    file: &File,
    was_archive: bool,
) -> Result<Option<&'static str>> {
    let charts = &cx.root.clones.charts;
    let mut chart = Chart {
        stat: *stat,
        fault: None,
        was_archive,
        read_at: None,
    };
    charts.locked().insert(entry.name.into(), chart);
    let is_whole = is_whole(cx, file, stat.size).context("read the chart");
    let is_whole = is_whole.inspect_err(|_| _ = charts.locked().remove(entry.name))?;
    chart.was_archive |= is_whole.is_some();
    chart.fault = match is_whole {
        Some(false) => Some("a cached chart that is damaged or cut short"),
        None if stat.size == 0 => Some("a cached chart that is empty"),
        None if was_archive => Some("a cached chart that was overwritten"),
        Some(true) | None => None,
    };
    chart.read_at = Some(Instant::now());
    charts.locked().insert(entry.name.into(), chart);
    Ok(chart.fault)
}

/// `None` if it is no archive.
fn is_whole(cx: &Context, file: &File, size: u64) -> io::Result<Option<bool>> {
    let head = file.read(0..TAR_BLOCK)?;
    if head.starts_with(b"\x1f\x8b") {
        return unpacks(cx, file).map(Some);
    }
    if head.get(257..262) != Some(b"ustar") {
        return Ok(None);
    }
    // It ends in two empty blocks.
    let end = file.read(size.saturating_sub(2 * TAR_BLOCK)..size)?;
    Ok(Some(
        size.is_multiple_of(TAR_BLOCK) && end.iter().all(|&byte| byte == 0),
    ))
}

fn unpacks(cx: &Context, file: &File) -> io::Result<bool> {
    let mut unpacked = GzDecoder::new(file.reader()).take(MAX_UNPACKED);
    let mut buffer = vec![0; 32 << 10];
    while !cx.is_cancelled() {
        match unpacked.read(&mut buffer) {
            Ok(0) => return Ok(true),
            Ok(_) => {}
            Err(error) if error.raw_os_error().is_some() => return Err(error),
            Err(_) => return Ok(false),
        }
    }
    Err(ErrorKind::Interrupted.into())
}
