//! Decides and applies several removals together, so that two scans of `/proc` serve them all.
//!
//! A batch is small enough that a tree which must be renamed back is not out of sight for long.

use std::path::Path;

use super::change::{Method, Removal, Removing};
use super::check::{self, Depth};
use super::criteria::KeepReason;
use super::holders::ProcessScan;
use super::loans::Loans;
use super::parents;
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::reconcile::apply::{Act, Applied, apply_all};
use crate::reconcile::pass::Pass;
use crate::reconcile::scheduler::Trigger;
use crate::sys::{Stat, is_own};

const MAX_UNITS: usize = 1024;
const MAX_ENTRIES: usize = 16_384;

type Results = Vec<(Act<Removal>, Applied)>;

#[derive(Default)]
pub struct Batch {
    acts: Vec<Act<Removal>>,
    entries: usize,
    /// What it would free.
    pub bytes: u64,
    loans: Option<Loans>,
}

impl Batch {
    pub fn push(&mut self, act: Act<Removal>) {
        let extent = act.change.extent;
        // A sealed tree may be of any size. Long paths fill a batch too, which bounds its memory.
        self.entries += extent.bytes.map_or(MAX_ENTRIES, |_| extent.entries);
        self.entries += act.path.as_os_str().len() / 32;
        self.bytes += act.action.bytes;
        self.acts.push(act);
    }

    pub fn is_empty(&self) -> bool {
        self.acts.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.acts.len() >= MAX_UNITS || self.entries >= MAX_ENTRIES
    }

    /// Removes those that no one holds, and returns each with what became of it.
    pub fn remove(&mut self, pass: &Pass) -> Results {
        let (mut acts, mut results) = (std::mem::take(&mut self.acts), Results::new());
        (self.entries, self.bytes) = (0, 0);
        while !acts.is_empty() {
            let before = results.len();
            let borrowed = self.round(pass, acts, &mut results);
            acts = Vec::new();
            // A borrower that has gone in this round no longer keeps its lender.
            let has_removed = results[before..].iter().any(|it| it.1 == Applied::Done);
            for (act, reason) in borrowed {
                if has_removed {
                    self.loans = None;
                    acts.push(act);
                } else {
                    report(pass, &act.path, &act.change.seen, reason);
                    results.push((act, Applied::Outdated));
                }
            }
        }
        let mut emptied = parents::emptied_by(pass, &results);
        while let Some(acts) = emptied.next_level(pass) {
            let mut removed = Results::new();
            self.round(pass, acts, &mut removed);
            emptied.add(&removed);
        }
        results
    }

    /// Returns those that a repository borrows. All others are added to `results`.
    fn round(
        &mut self,
        pass: &Pass,
        acts: Vec<Act<Removal>>,
        results: &mut Results,
    ) -> Vec<(Act<Removal>, KeepReason)> {
        let loans = self.scan_loans(pass, &acts);
        let holders = ProcessScan::scan(self.loans.as_ref());
        let Some(holders) = pass.reporter.check(Path::new(""), holders) else {
            results.extend(acts.into_iter().map(|act| (act, Applied::Failed)));
            return Vec::new();
        };
        let (mut ready, mut borrowed) = (Vec::new(), Vec::new());
        for act in acts {
            let checked = match &loans {
                Err(error) if act.change.extent.may_lend => Err(KeepReason::Fault(error.clone())),
                _ => check_by_old_name(pass, &act.change, &holders),
            };
            match checked {
                Ok(()) => ready.push(act),
                Err(reason @ KeepReason::Borrowed(_)) => borrowed.push((act, reason)),
                Err(reason) => {
                    // Whoever stands in a directory that was just emptied is no news.
                    if act.change.method != Method::EmptyDir {
                        report(pass, &act.path, &act.change.seen, reason);
                    }
                    results.push((act, Applied::Outdated));
                }
            }
        }
        if let Some(process) = holders.unguarded_from.get() {
            let why = format!(
                "{process} cannot be inspected, so only age, flock and leases guard its work"
            );
            let note = Error::new(Reason::ProcessesHidden, why);
            pass.reporter.note(Path::new(""), note);
        }
        drop(holders);
        let mut removing = Removing::new(pass, self.loans.as_ref());
        let applied = apply_all(&ready, &mut removing, pass.reporter);
        results.extend(ready.into_iter().zip(applied));
        borrowed
    }

    fn scan_loans(&mut self, pass: &Pass, acts: &[Act<Removal>]) -> Result<()> {
        self.loans.take_if(|loans| !loans.is_fresh());
        let may_lend = |it: &Removal| it.extent.may_lend && it.method != Method::FinishTrash;
        if self.loans.is_none() && acts.iter().any(|act| may_lend(&act.change)) {
            let loans = Loans::scan(pass);
            self.loans = Some(loans.context("see which repositories borrow from others")?);
        }
        Ok(())
    }
}

/// The whole check, while the tree still has its name.
fn check_by_old_name(
    pass: &Pass,
    removal: &Removal,
    holders: &ProcessScan,
) -> Result<(), KeepReason> {
    // The renames of an attempt are events, which must not lead to another attempt.
    if pass.agenda.trigger == Trigger::Sweep && pass.root.was_put_back(removal.seen.id) {
        return Err(KeepReason::Recent);
    }
    if !matches!(removal.method, Method::InPlace | Method::FinishTrash) {
        check::parents(pass, &removal.path)?;
    }
    check::at(pass, &removal.path, |entry| {
        if removal.method == Method::EmptyDir {
            return check::directory(pass, entry, holders);
        }
        check::tree(pass, entry, &removal.idle, Depth::Holders(holders))?;
        check::tree(pass, entry, &removal.idle, Depth::Leases(holders))?;
        Ok(())
    })
}

/// Says why a tree stays.
pub fn report(pass: &Pass, path: &Path, stat: &Stat, reason: KeepReason) {
    let is_trash = path.file_name().is_some_and(is_own);
    let is_repaired = !is_trash && pass.scope.policy(path, stat.is_dir()).repair;
    pass.reporter.skipped(path, reason.into_skip(is_repaired));
}
