//! The part of the removal check that asks which process or repository holds an entry.
//!
//! Where processes are out of sight by design, as in a usual pod, the answer is "no one". Any other
//! failure is an error.

use std::cell::Cell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use super::criteria::KeepReason;
use super::loans::Loans;
use crate::display;
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::sys::{Entry, Process, Stat, Time, Users};

/// Start times come in clock ticks. Any process is hidden for a moment while it changes its user.
const START_TOLERANCE: Duration = Duration::from_secs(1);
const SEE_PROCESSES: &str = "see what other processes hold";

/// One scan of the processes, which serves a whole batch.
pub struct ProcessScan<'a> {
    users: Users,
    loans: Option<&'a Loans>,
    /// A process that cannot be inspected, and is too old to keep a tree.
    pub unguarded_from: Cell<Option<Process>>,
}

/// What a process that cannot be inspected means for a directory of its user.
#[derive(Debug, PartialEq, Eq)]
enum Suspicion {
    None,
    /// It is no older than the directory, so it may have been started to work there.
    Keeps,
    /// It may stand anywhere. But it would keep every tree for good, so it is only noted.
    Noted,
}

fn suspicion(started: Time, born: Option<Time>, now: Time) -> Suspicion {
    if now.since(started) < START_TOLERANCE {
        Suspicion::None
    } else if born.is_none_or(|born| started.plus(START_TOLERANCE) >= born) {
        Suspicion::Keeps
    } else {
        Suspicion::Noted
    }
}

impl<'a> ProcessScan<'a> {
    pub fn scan(loans: Option<&'a Loans>) -> Result<ProcessScan<'a>> {
        Ok(ProcessScan {
            users: Users::scan().context(SEE_PROCESSES)?,
            loans,
            unguarded_from: Cell::new(None),
        })
    }

    /// Checks the entry at `path`, which lies in the tree at `top`.
    pub fn check(&self, top: &Path, path: &Path, stat: &Stat) -> Result<(), KeepReason> {
        if let Some(process) = self.users.of(stat.id) {
            let why = format!("is in use by {process}");
            return Err(KeepReason::held(Reason::Busy, path, &why));
        }
        if !stat.is_dir() {
            return Ok(());
        }
        if let Some(borrower) = self.loans.and_then(|it| it.borrower(stat.id, top)) {
            let [path, borrower] = [path, borrower].map(display::name);
            let why = format!("it is old, but stays: a repository in {borrower} borrows {path}");
            return Err(KeepReason::Borrowed(Error::new(Reason::Busy, why)));
        }
        if path.as_os_str() != top.as_os_str() {
            return Ok(());
        }
        for hidden in self.users.hidden.iter().filter(|it| it.uid == stat.uid) {
            match suspicion(hidden.started, stat.born, Time::now()) {
                Suspicion::None => {}
                Suspicion::Noted => self.unguarded_from.set(Some(hidden.process)),
                Suspicion::Keeps => {
                    let process = hidden.process;
                    let why = format!("may be in use by {process}, which cannot be inspected");
                    return Err(KeepReason::held(Reason::ProcessesHidden, path, &why));
                }
            }
        }
        Ok(())
    }
}

/// For a directory that cannot be entered: no visible process may hold a path with its name.
pub fn check_by_name(dir: Entry) -> Result<(), KeepReason> {
    let name = OsStr::from_bytes(dir.name.to_bytes());
    let failed = |error| KeepReason::Fault(Error::io(SEE_PROCESSES, &error));
    for process in Process::others().map_err(failed)? {
        if process.holds_below(name).map_err(failed)? {
            let why = format!("is in use by {process}");
            return Err(KeepReason::held(Reason::Busy, dir.path, &why));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hidden_process_keeps_only_what_is_no_newer_than_itself() {
        let at = |seconds| Time(0).plus(Duration::from_secs(seconds));
        for (started, born, expected) in [
            (100, Some(50), Suspicion::None),
            (60, Some(50), Suspicion::Keeps),
            (49, Some(50), Suspicion::Keeps),
            (10, None, Suspicion::Keeps),
            (10, Some(50), Suspicion::Noted),
        ] {
            assert_eq!(suspicion(at(started), born.map(at), at(100)), expected);
        }
    }
}
