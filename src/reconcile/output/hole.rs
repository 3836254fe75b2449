//! Closes the hole of a log that has become data since, such as one that now ends in manifests.
//!
//! No text behind the hole is dropped, because any of it may be data. So the file can stay
//! oversized, and all of that text must fit in memory.

use std::io;
use std::time::Duration;

use super::edit::{self, Edit};
use super::job::{End, Job};
use super::{classify, document};
use crate::archive::Live;
use crate::bound::{Name, Notice};
use crate::display;
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::reconcile::{Act, Applied, Cost};
use crate::report::{Action, ActionKind};
use crate::sys::{File, OpenState, Time};

/// The default `OPEN_SLACK`, and 8 MiB of data. To finish after a kill takes twice this in memory.
const MAX_KEPT: u64 = 24 << 20;
/// The hole ends inside a line. The rest of that line goes too, unless it is longer than this.
const MAX_PARTIAL_LINE: u64 = 4096;

/// Whether a file that is no log has our hole, and no writer.
pub fn is_due(job: &Job, file: &File) -> io::Result<bool> {
    let size = job.stat.size;
    Ok(job.name != Name::ForcedData
        && Notice::leads_a_hole(&file.start()?)
        && file.stored(0..size) < size
        && file.writers_in(job.entry.dir) != OpenState::Writers)
}

pub fn close(job: &mut Job, file: File) -> Result<End> {
    let (cx, path) = (job.cx, job.entry.path);
    if let Some(end) = classify::spare(job) {
        return Ok(end);
    }
    job.refuse_links()?;
    let Some(start) = kept_from(job, &file).context("read it")? else {
        let most = display::size(MAX_KEPT);
        let why = format!(
            "it has NULs in place of its head, and what follows them is no log, and is over {most} \
             or has holes of its own"
        );
        let cure = "have the job write its data to another file than its log";
        job.finding(Error::new(Reason::Sparse, why).with_cure(cure));
        return Ok(End::Waiting);
    };
    let age = Time::now().since(job.stat.modified.min(job.stat.changed));
    if let Some(wait) = cx
        .scope
        .settings
        .keep_for
        .and_then(|keep_for| keep_for.checked_sub(age))
    {
        cx.agenda.later(path, wait);
        return Ok(End::Waiting);
    }
    if let Some(end) = document::await_closed(job, &file) {
        return Ok(end);
    }
    if job.can_hand_off() && cx.agenda.hand_off(path, Cost::Long) {
        return Ok(End::HandedOff);
    }
    let why = "it has a hole, and is no log any more";
    let action = Action::new(ActionKind::Truncate, file.stored(0..start), why);
    let act = Act::new(path, action, Edit::CloseHole(start));
    Ok(match edit::apply(job, file, &act) {
        // Its data has yet to be checked.
        Applied::Done => End::Again(Duration::ZERO),
        applied => End::Acted(applied),
    })
}

/// The first whole line behind the hole. `None` if too much follows, or if more comes before it
/// than the start that a hole leaves.
fn kept_from(job: &Job, file: &File) -> io::Result<Option<u64>> {
    let start = Live::new(file, None)?.text_start()?;
    let most_before = job.budget.limit as u64 + 3 * job.stat.block;
    if file.stored(0..start) > most_before || job.stat.size.saturating_sub(start) > MAX_KEPT {
        return Ok(None);
    }
    let newline = memchr::memchr(b'\n', &file.read(start..start + MAX_PARTIAL_LINE)?);
    Ok(Some(start + newline.map_or(0, |at| at as u64 + 1)))
}
