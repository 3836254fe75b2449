//! Follows a log that has lost its name. One that was deleted while it is written stays bounded.
//! One that was moved away with a hole is rewritten once it is closed.
//!
//! We reach such a log through its [pin](super::pins), or through `/proc` if its writer is visible.
//! No watch may cover it any more, so it is polled for as long as it is open.

use std::ffi::CString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::job::{Job, Output, Place, unless_raced};
use super::pins::{Pin, PinRank, has_log_name};
use super::{classify, hole, log, look};
use crate::bound::{Kind, Notice};
use crate::config::Settings;
use crate::error::{ErrorContext, Result};
use crate::reconcile::{Cost, Root, Trigger};
use crate::sys::{
    Entry, Holders, InodeLock, OpenState, PathFd, Process, Stat, Time, Type, without_deleted,
};

/// A look at this path checks every pin of its root. All deletions and moves share it, so that
/// `rm -r` cannot fill the queue.
pub const LOST_LOGS: &str = ".tailbound-lost";
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// We get no lease on another user's log. It counts as closed once it is unchanged for this long.
const FOREIGN_WRITER_TIMEOUT: Duration = Duration::from_secs(5);

impl Root {
    /// Pins a log that has just been created in a watched directory. Its writer may delete it at
    /// once, so this cannot wait for the look at the file.
    pub fn pin_new_log(&self, settings: &Settings, path: &Path) {
        let policy = settings.policy(&self.spec, path, false);
        if has_log_name(path, &policy)
            && !settings.is_excluded(&self.spec, path)
            && let Some(open) = self.current()
        {
            let pinned = open.dir.reach(path, |entry| {
                let stat = entry.dir.stat(entry.name)?;
                if stat.kind == Type::File {
                    self.files.pins.pin_small(settings, entry, &stat, &policy);
                }
                io::Result::Ok(())
            });
            if !matches!(pinned, Ok(Ok(()))) {
                // It is gone already, so only `/proc` can lead to it.
                self.files.unpinned.note_miss();
            }
        }
    }
}

/// Call this before the look at one path, whether or not the path still exists.
pub fn follow_lost_logs(cx: &Output, path: &Path) {
    if path == LOST_LOGS {
        cx.files.unpinned.note_lost_name();
        return follow_all(cx, cx.files.pins.list(None));
    }
    let pins = cx.files.pins.list(Some(path));
    // An event for a log that is gone: it may have been deleted before we could pin it.
    if pins.is_empty()
        && has_log_name(path, &cx.scope.policy(path, false))
        && !cx.scope.is_excluded(path)
        && cx
            .root
            .stat_below(path)
            .is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
    {
        cx.files.unpinned.note_look(path);
        cx.agenda.sweep_soon();
    }
    follow_all(cx, pins);
}

/// A sweep's part of the work.
pub fn sweep(cx: &Output) {
    // A barrier must be quick, so it scans `/proc` only if a new log could not be pinned.
    let has_missed = cx.files.unpinned.take_miss();
    if (has_missed || cx.agenda.trigger != Trigger::Barrier)
        && let Ok(holders) = Holders::scan()
    {
        for (id, process, fd) in holders.deleted() {
            if id.dev == cx.root.id.dev
                && !cx.files.pins.contains(id)
                && let Some(path) = former_path(cx, process, fd)
                && let Ok(node) = PathFd::at(&process.descriptor_path(fd))
                && node.stat.id == id
            {
                cx.files
                    .pins
                    .insert(cx.scope.settings, &path, Arc::new(node), PinRank::Lost);
            }
        }
    }
    let is_pinned = |path: &Path| !cx.files.pins.list(Some(path)).is_empty();
    if let Some(finding) = cx.files.unpinned.finding(is_pinned) {
        cx.reporter.finding(Path::new(""), finding);
    }
    follow_all(cx, cx.files.pins.list(None));
}

/// The path that a deleted file had, if that was the path of a log in this root.
fn former_path(cx: &Output, process: Process, fd: u32) -> Option<PathBuf> {
    let theirs = without_deleted(std::fs::read_link(process.descriptor_path(fd)).ok()?);
    let is_root =
        |dir: &&Path| Stat::of_path(&process.view(dir)).is_ok_and(|it| it.id == cx.root.id);
    let path = theirs
        .strip_prefix(theirs.ancestors().skip(1).find(is_root)?)
        .ok()?;
    if cx.is_skipped(path) || !has_log_name(path, &cx.scope.policy(path, false)) {
        return None;
    }
    Some(path.into())
}

fn follow_all(cx: &Output, pins: Vec<Pin>) {
    for pin in pins {
        let id = pin.node.stat.id;
        if cx.root.stat_below(&pin.path).is_ok_and(|now| now.id == id) {
            continue;
        }
        let place = cx
            .reporter
            .check(&pin.path, unfinished_place(cx, &pin).context("read it"));
        cx.files.pins.resolve_lost(&pin, place.flatten().is_some());
        let Some(place) = place.flatten() else {
            cx.files.clear_excess(id);
            continue;
        };
        if !cx.agenda.hand_off(&pin.path, Cost::Cut) {
            cx.agenda.later(&pin.path, POLL_INTERVAL);
            cx.reporter.check(&pin.path, bound(cx, &pin, place));
        }
    }
}

/// What has become of a file that is not at its path. `None` if it needs nothing more from us.
fn unfinished_place(cx: &Output, pin: &Pin) -> io::Result<Option<Place>> {
    let stat = pin.node.restat()?;
    let is_deleted = stat.links == 0;
    if !is_deleted && cx.files.is_taken(stat.id) {
        // A look that began before the move may be about to make a hole.
        return Ok(Some(Place::Moved));
    }
    if !is_deleted && pin.rank < PinRank::HasHole {
        return Ok(None);
    }
    let Some(file) = unless_raced(pin.node.open_to_read())? else {
        // It is being rewritten just now.
        return Ok(Some(Place::Moved));
    };
    if is_deleted {
        let is_written = match file.writers_in(cx.root) {
            OpenState::Writers => true,
            OpenState::Unknown(_) => Time::now().since(stat.modified) < FOREIGN_WRITER_TIMEOUT,
            OpenState::Closed | OpenState::Readers => false,
        };
        if is_written {
            return Ok(Some(Place::Deleted));
        }
    } else if Notice::leads_a_hole(&file.start()?) {
        return Ok(Some(Place::Moved));
    }
    Ok(None)
}

fn bound(cx: &Output, pin: &Pin, place: Place) -> Result<()> {
    let name = pin.path.file_name().unwrap_or_default().as_bytes();
    let name = CString::new(name).unwrap_or_default();
    let entry = Entry {
        dir: cx.root,
        name: &name,
        path: &pin.path,
    };
    let policy = cx.scope.policy(&pin.path, false);
    let stat = pin.node.restat().context("look at it")?;
    if stat.size <= policy.max_bytes as u64 {
        return Ok(());
    }
    let lock = InodeLock::to_change(cx.root, stat.id).context("claim it")?;
    let (Some(_lock), Some(mut state)) = (lock, cx.files.take(&stat)) else {
        look::await_turn(cx, entry);
        return Ok(());
    };
    let opened = Job::open_pinned(cx, entry, pin.node.clone(), policy, &mut state)?;
    let Some((mut job, file)) = opened else {
        return Ok(());
    };
    job.place = place;
    let end = if classify::kind(&mut job, &file).context("read it")? == Kind::Text {
        log::reconcile(&mut job, file)?
    } else if hole::is_due(&job, &file).context("read it")? {
        hole::close(&mut job, file)?
    } else {
        return Ok(());
    };
    look::conclude(job, end).map(drop)
}
