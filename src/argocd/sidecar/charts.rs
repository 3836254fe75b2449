//! Removes a cached chart or OCI artifact that cannot be unpacked, so that it is downloaded again.
//!
//! A chart is a gzip file, which arrives whole by a rename. An artifact is a tar file, which is
//! written in place. A file that is neither, and never was, is left alone. Each is read through
//! once after each change.

use std::collections::HashMap;
use std::ffi::CString;
use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use flate2::read::GzDecoder;

use super::memory::is_gone;
use crate::Locked;
use crate::error::ErrorContext;
use crate::reconcile::removal::{self, IdleCriteria, Method};
use crate::reconcile::{Act, Agenda, Cost, Decision, Pass, TICK, Trigger};
use crate::report::{Action, ActionKind};
use crate::sys::{Dir, Entry, File, OpenState, Stat, Time};

/// Argo CD unpacks no more by default.
const MAX_UNPACKED: u64 = 1 << 30;
const TAR_BLOCK: u64 = 512;
/// A damaged file goes once it has been unchanged for so long.
const SETTLE_TIME: Duration = Duration::from_secs(1);
/// Further charts are not checked, so that memory has a ceiling.
const MAX_CHARTS: usize = 32_768;

#[derive(Default)]
pub struct Charts(Mutex<HashMap<CString, Chart>>);

/// A cached chart as it was when it was last read through.
#[derive(Clone, Copy)]
struct Chart {
    identity: (u64, Option<Time>),
    /// `None` if it had only just changed. A later write may then have got the same time.
    changed: Option<Time>,
    fault: Option<&'static str>,
    was_archive: bool,
}

impl Charts {
    pub fn forget_removed(&self, root: &Dir) {
        self.0.locked().retain(|name, _| !is_gone(root, name));
    }

    /// Returns whether it has gone.
    pub fn remove_if_damaged(&self, pass: &Pass, entry: Entry, stat: &Stat) -> bool {
        let (reporter, agenda) = (pass.reporter, pass.agenda);
        let charts = self.0.locked();
        let known = charts.get(entry.name).copied();
        if known.is_none() && charts.len() >= MAX_CHARTS {
            return false;
        }
        drop(charts);
        let known = known.filter(|it| it.identity == (stat.id.ino, stat.born));
        if known.is_some_and(|it| it.changed == Some(stat.changed) && it.fault.is_none()) {
            return false;
        }
        let decision = if agenda.can_hand_off(Cost::Long) {
            Decision::HandOff(Cost::Long)
        } else {
            let observed = self
                .observe(pass, entry, stat, known)
                .context("read the chart");
            let Some((fault, users)) = reporter.check(entry.path, observed) else {
                return false;
            };
            let ages = [SETTLE_TIME, pass.scope.settings.lock_stale_after];
            let [settled, stale] = ages.map(|age| stat.modified <= pass.scope.cutoff(age));
            decide(entry.path, stat, fault, users, settled, stale)
        };
        // A pass that someone waits for does not end before the file has settled.
        if decision == Decision::Retry(SETTLE_TIME)
            && agenda.trigger != Trigger::Handoff
            && agenda.retry(entry.path, SETTLE_TIME / 4, SETTLE_TIME * 2)
        {
            return false;
        }
        let Some(act) = decision.into_act(entry.path, reporter, agenda) else {
            return false;
        };
        removal::remove_one(pass, entry, stat, act.change, Method::InPlace, act.action)
    }

    /// What is wrong with it, and who has it open.
    fn observe(
        &self,
        pass: &Pass,
        entry: Entry,
        stat: &Stat,
        known: Option<Chart>,
    ) -> io::Result<(Option<&'static str>, OpenState)> {
        let file = entry.dir.pin(entry.name, stat)?.open_to_read()?;
        let mut fault = known.and_then(|it| it.fault);
        if known.is_none_or(|it| it.changed != Some(stat.changed)) {
            let mut changed = Some(stat.changed);
            if Time::now().since(stat.changed) < TICK {
                changed = None;
            }
            let read = || is_whole(pass.agenda, &file, stat.size);
            let is_whole = pass.root.reads.as_own(entry.path, read)?;
            let was_archive = known.is_some_and(|it| it.was_archive);
            fault = match is_whole {
                Some(false) => Some("a cached chart that is damaged or cut short"),
                None if stat.size == 0 => Some("a cached chart that is empty"),
                None if was_archive => Some("a cached chart that was overwritten"),
                Some(true) | None => None,
            };
            let chart = Chart {
                identity: (stat.id.ino, stat.born),
                changed,
                fault,
                was_archive: was_archive || is_whole.is_some(),
            };
            self.0.locked().insert(entry.name.into(), chart);
        }
        // A sound chart is spared the lease.
        if fault.is_none() {
            return Ok((None, OpenState::Closed));
        }
        Ok((fault, file.users_in(entry.dir)))
    }
}

/// `is_settled` and `is_stale` say that it is unchanged for [`SETTLE_TIME`] and for `LOCK_STALE_AFTER`.
fn decide(
    path: &Path,
    stat: &Stat,
    fault: Option<&'static str>,
    users: OpenState,
    is_settled: bool,
    is_stale: bool,
) -> Decision<IdleCriteria> {
    let Some(fault) = fault else {
        return Decision::skip("is a sound chart, or no chart");
    };
    // Argo CD does not close a chart that it has read, so readers do not count.
    match users {
        OpenState::Closed | OpenState::Readers if !is_settled => {
            return Decision::Retry(SETTLE_TIME);
        }
        OpenState::Writers => return Decision::Retry(SETTLE_TIME / 2),
        OpenState::Unknown(_) if !is_stale => return Decision::Retry(SETTLE_TIME * 2),
        _ => {}
    }
    let idle = IdleCriteria {
        is_damaged: true,
        ..IdleCriteria::since(stat.touched())
    };
    let action = Action::new(ActionKind::Eviction, stat.allocated, fault);
    Decision::Act(Act::new(path, action, idle))
}

/// `None` if it is no archive.
fn is_whole(agenda: &Agenda, file: &File, size: u64) -> io::Result<Option<bool>> {
    let head = file.read(0..TAR_BLOCK)?;
    if head.starts_with(b"\x1f\x8b") {
        return unpacks(agenda, file).map(Some);
    }
    if head.get(257..262) != Some(b"ustar") {
        return Ok(None);
    }
    // It ends in two empty blocks.
    let end = file.read(size.saturating_sub(2 * TAR_BLOCK)..size)?;
    let has_end = size.is_multiple_of(TAR_BLOCK) && end.iter().all(|&byte| byte == 0);
    Ok(Some(has_end))
}

fn unpacks(agenda: &Agenda, file: &File) -> io::Result<bool> {
    let mut unpacked = GzDecoder::new(file.reader()).take(MAX_UNPACKED);
    let mut buffer = vec![0; 32 << 10];
    while !agenda.is_cancelled() {
        match unpacked.read(&mut buffer) {
            Ok(0) => return Ok(true),
            Ok(_) => {}
            Err(error) if error.raw_os_error().is_some() => return Err(error),
            Err(_) => return Ok(false),
        }
    }
    Err(ErrorKind::Interrupted.into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::Type;

    #[test]
    fn a_damaged_chart_goes_once_no_download_can_be_under_way() {
        let unknown = OpenState::Unknown(nix::errno::Errno::EINVAL);
        for (fault, users, is_settled, is_stale, goes) in [
            (None, OpenState::Closed, true, true, false),
            (Some("cut"), OpenState::Closed, false, false, false),
            (Some("cut"), OpenState::Readers, true, false, true),
            (Some("cut"), OpenState::Writers, true, true, false),
            (Some("cut"), unknown, true, false, false),
            (Some("cut"), unknown, true, true, true),
        ] {
            let stat = Stat::example(Type::File);
            let decision = decide("a".as_ref(), &stat, fault, users, is_settled, is_stale);
            assert_eq!(
                matches!(decision, Decision::Act(_)),
                goes,
                "{fault:?} {users:?}"
            );
        }
    }
}
