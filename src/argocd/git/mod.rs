//! The `git` shim: tidies a clone before a command writes to it, and mends it if the command fails.
//!
//! Argo CD runs `checkout`, `submodule` and `clean` while it holds a repository's lock alone. It
//! also runs `fetch` under a shared lock, to compare two revisions, while other requests render
//! and call `rev-parse`, `ls-files` or `show`. So a repair for a `fetch` never touches the working
//! tree, and replaces `HEAD`, the index and the objects only by a rename.

mod basics;
mod clone;
mod command;
mod memo;
mod objects;
mod owners;
mod rebuild;
mod refs;
mod repository;
mod submodules;
mod tidy;

use std::io;
use std::time::Duration;

use crate::config::Settings;
use crate::git;
use crate::report::shims::ShimReport;
use crate::shim::steps::{After, Attempt, Before, Call, Steps};
use clone::GitClone;
use command::{Command, Verb};
use memo::Memo;
use objects::Checker;
use tidy::Reach;

pub struct Healer<'a> {
    clone: GitClone<'a>,
    /// [`Memo::mends`] when the command started.
    mends_before: u64,
    /// How the rebuild of this run ended. There is at most one.
    rebuilt: Option<io::Result<()>>,
}

impl<'a> Healer<'a> {
    /// `None` for most commands that only read, and outside a clone.
    pub fn new(settings: &'a Settings, call: &Call) -> Option<Healer<'a>> {
        let command = Command::parse(&call.arguments)?;
        Some(Healer {
            clone: GitClone::find(settings, &call.program, command)?,
            mends_before: 0,
            rebuilt: None,
        })
    }

    fn prepare(&mut self) -> io::Result<()> {
        let clone = &self.clone;
        let reach = match clone.command.verb {
            Verb::Fetch => Reach::GitFiles,
            Verb::Checkout => Reach::Directories,
            Verb::Inspect => return Ok(()),
            _ => Reach::GitNames,
        };
        let tidied = tidy::tidy(clone, reach);
        match clone.command.verb {
            Verb::Fetch => {
                Memo::note_fetch(clone);
                // Only a fetch is sure to have the repository's credentials.
                if Memo::read(clone).damaged && clone.is_ours() && owners::await_quiet(clone) {
                    basics::mend(clone)?;
                    self.rebuilt = Some(rebuild::rebuild(clone));
                }
            }
            Verb::Checkout
                if clone.repository().has_garbled_index()
                    && clone.is_ours()
                    && owners::await_quiet(clone) =>
            {
                basics::mend_index(clone)?;
            }
            // git would take a submodule whose checkout was cut short for up to date.
            Verb::SubmoduleUpdate
                if tidied.has_unfinished_submodule
                    && clone.is_ours()
                    && owners::await_quiet(clone) =>
            {
                submodules::finish(clone)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Checks the clone from its cheapest part to its dearest, and mends what is wrong with it.
    fn mend(&mut self) -> io::Result<()> {
        let clone = &self.clone;
        let repository = clone.repository();
        // A git that fails everywhere, as with a bad system configuration, proves nothing.
        if !repository.git_works()? {
            return Ok(());
        }
        basics::mend(clone)?;
        objects::remove_empty(&repository)?;
        let lost_refs = refs::mend(&repository)?;
        basics::mend_index(clone)?;

        let is_checkout = clone.command.verb == Verb::Checkout;
        let checked_out = clone.command.revision.as_deref().filter(|_| is_checkout);
        let is_absent = checked_out.map_or(Ok(false), |revision| repository.lacks(revision))?;
        let checker = Checker::new(clone);
        let is_damaged = match is_absent {
            // That is how Argo CD learns that a pull request's commit needs a fetch of its own.
            true if !lost_refs => return Ok(()),
            true => true,
            false => Memo::read(clone).damaged || checker.finds_damage(&repository)?,
        };
        if is_damaged && self.rebuilt.is_none() {
            self.rebuilt = Some(rebuild::rebuild(clone));
        }
        submodules::mend(clone, &checker)?;
        match checked_out {
            Some(revision) if clone.command.is_forced && !clone.is_mended() => {
                basics::mend_hooks(clone, revision)
            }
            _ => Ok(()),
        }
    }

    /// Whether the clone has changed so that the command may now succeed.
    fn recover(&mut self, attempt: &Attempt) -> bool {
        let Some(_lock) = self.clone.await_lock() else {
            return false;
        };
        let is_quiet = owners::await_quiet(&self.clone);
        self.clone.forget_mended();
        tidy::tidy(&self.clone, Reach::Everything);
        if is_quiet && attempt.can_retry {
            // A check that cannot be finished has found nothing, and the caller gets git's error.
            let _ = self.mend();
        }
        if self.clone.is_mended() {
            let _ = Memo::update(&self.clone, |memo| memo.mends += 1);
            return true;
        }
        // Another shim may have mended it while this command ran.
        Memo::read(&self.clone).mends != self.mends_before
    }

    /// Argo CD skips its own `clean` at times, which would leave the files of a checkout that was
    /// cut short to be rendered.
    fn clean_if_needed(&self) {
        let clone = &self.clone;
        if clone.command.is_forced && Memo::read(clone).unclean {
            let cleaned = clone.repository().succeeds(&["clean", "-ffdxq"]);
            if cleaned.is_ok_and(|cleaned| cleaned) {
                let _ = Memo::update(clone, |memo| memo.unclean = false);
            }
        }
    }

    /// git's own words stay out of it: they may quote credentials.
    fn report_end(&self, attempt: &Attempt, report: &mut ShimReport) {
        let clone = &self.clone;
        let failure = (!attempt.status.success()).then(|| {
            let ended = format!("git {} failed ({})", clone.command.name, attempt.status);
            match &self.rebuilt {
                Some(Err(error)) => format!("{ended}; the clone is damaged, and {error}"),
                _ => ended,
            }
        });
        // A request has not got through while one of its commands is still to come.
        let is_last = match clone.command.verb {
            Verb::Checkout => !clone.path.join(".gitmodules").exists(),
            Verb::SubmoduleUpdate | Verb::Clean => true,
            _ => false,
        };
        if failure.is_some() || is_last {
            let origin = git::origin(&clone.dir);
            report.ended_in_clone(&clone.path, origin.as_deref(), failure.as_deref());
        }
    }
}

impl Steps for Healer<'_> {
    fn before(&mut self, _: &Call, report: &mut ShimReport) -> Before {
        // Whoever has the lock is at work on the clone already.
        if let Some(_lock) = self.clone.lock(Duration::ZERO) {
            let _ = self.prepare();
        }
        self.mends_before = Memo::read(&self.clone).mends;
        self.clone.report_repairs(report);
        match self.clone.command.verb {
            Verb::Other => Before::Exec,
            _ => Before::RunRetryable,
        }
    }

    fn after(&mut self, _: &Call, attempt: &Attempt, report: &mut ShimReport) -> After {
        // A timeout or a kill says nothing of the clone, and its caller is waiting for the end.
        let has_failed = repository::succeeded(attempt.status).is_ok_and(|success| !success)
            && crate::sys::stop_signal().is_none();
        let is_mended = has_failed && self.clone.is_ours() && self.recover(attempt);
        if attempt.status.success() && self.clone.command.verb == Verb::Checkout {
            self.clean_if_needed();
        }
        self.clone.report_repairs(report);
        if is_mended && attempt.can_retry {
            return After::Retry;
        }
        self.report_end(attempt, report);
        After::Finish
    }
}
