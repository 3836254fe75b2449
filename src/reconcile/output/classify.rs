//! Says what a file on the volume is, and whether git or a temporary name spares it.
//!
//! [`FileJudge`] weighs the name and the content. This module adds what only the volume knows. In
//! doubt a file stays whole, and a warning gives the rule that would have it cut.

mod rule;

use std::io;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::job::{End, Job};
use super::state::{ChangeToken, Outcomes};
use crate::bound::{FileJudge, HEAD, Kind, Name, is_stream_name, is_temporary};
use crate::display;
use crate::error::{Error, Reason};
use crate::git::{self, Claim};
use crate::report::OutcomeKind;
use crate::sys::{File, Time};

/// How long a file with a temporary name is left alone. Under its real name it may be data.
const TIME_TO_RENAME: Duration = Duration::from_secs(2);

type ReadRange<'a> = Box<dyn FnMut(Range<u64>) -> io::Result<Vec<u8>> + 'a>;

fn judge<'a>(job: &Job, file: &'a File) -> io::Result<FileJudge<ReadRange<'a>>> {
    let is_stream = job.policy.matches_include || is_stream_name(job.entry.name.to_bytes());
    let size = file.stat()?.size;
    let read: ReadRange = Box::new(|range| file.read(range));
    Ok(FileJudge::new(job.name, is_stream, size, read))
}

pub fn kind(job: &mut Job, file: &File) -> io::Result<Kind> {
    let start = Instant::now();
    let mut judge = judge(job, file)?;
    let kind = judge.kind()?;
    // Data that is still being written must not be read this far after each write.
    if kind != Kind::Text && judge.bytes_read() > HEAD as u64 {
        job.state.back_off(start.elapsed());
    }
    Ok(kind)
}

/// Whether a file that was taken for a log still is one. Until it is leased, a writer can make it
/// something else.
pub fn is_still_log(job: &Job, file: &File) -> io::Result<bool> {
    let now = file.stat()?;
    let is_same = job.is_stable && ChangeToken::of(&now) == ChangeToken::of(&job.stat);
    Ok(is_same || now.size >= job.stat.size && judge(job, file)?.kind()? == Kind::Text)
}

/// Whether the file is so surely a log that it may be removed whole.
pub fn is_surely_log(job: &Job, file: &File) -> io::Result<bool> {
    Ok(judge(job, file)?.is_removable_log()? && git_claim(job).is_none())
}

/// Why the file must be left to git. A rule can overrule that it is tracked, but not that it is in
/// git's own directory.
pub fn git_claim(job: &Job) -> Option<Claim> {
    let path = job.cx.scope.spec.absolute(job.entry.path);
    // A log that is being freed was asked about before, and an index can take long to read.
    let was_freed = job.state.log.as_ref().is_some_and(|log| log.was_freed);
    if (job.name == Name::ForcedLog || was_freed) && !git::is_in_git_dir(&path) {
        return None;
    }
    git::claim(&path)
}

/// Ends the job if the file must not be cut now, whatever it holds: it may be about to get another
/// name, or it is git's.
pub fn spare(job: &mut Job) -> Option<End> {
    if let Some(wait) = time_to_rename(job) {
        return Some(End::Again(wait));
    }
    let claim = git_claim(job)?;
    Some(left_to_git(job, claim))
}

/// How much longer a new file with a temporary name may take to get its real name.
fn time_to_rename(job: &Job) -> Option<Duration> {
    let (born, now) = (job.stat.born?, Time::now());
    if born > now || job.name == Name::ForcedLog || !is_temporary(job.entry.name.to_bytes()) {
        return None;
    }
    TIME_TO_RENAME.checked_sub(now.since(born))
}

fn left_to_git(job: &mut Job, claim: Claim) -> End {
    // The other claims can end while the file stays as it is, so they must not be remembered.
    job.is_stable &= matches!(claim, Claim::GitDir | Claim::Tracked);
    End::Verdict(note(job, claim.describe()))
}

/// The note for an oversized file that is surely no log. It offers no rule, because a cut would
/// destroy the file. `what` completes "it is …".
pub fn note(job: &Job, what: &str) -> Outcomes {
    let Some(error) = left_whole(job, what) else {
        return Vec::new();
    };
    let cure = "nothing if its size is expected; tailbound cannot make it smaller";
    vec![(String::new(), OutcomeKind::Note(error.with_cure(cure)))]
}

/// The warning for an oversized file that may be a log after all. `what` completes "it is …".
pub fn warning(job: &Job, what: &str) -> Outcomes {
    let Some(error) = left_whole(job, what) else {
        return Vec::new();
    };
    vec![(String::new(), OutcomeKind::Warning(with_rule(job, error)))]
}

pub fn binary(job: &mut Job) -> End {
    let Some(error) = left_whole(job, Kind::Binary.describe()) else {
        return End::Verdict(Vec::new());
    };
    if let Some(claim) = git_claim(job) {
        return left_to_git(job, claim);
    }
    let finding = OutcomeKind::Finding(with_rule(job, error));
    End::Verdict(vec![(String::new(), finding)])
}

/// `None` if the file is within its limit.
fn left_whole(job: &Job, what: &str) -> Option<Error> {
    if job.stat.size <= job.budget.limit as u64 {
        return None;
    }
    let size = display::size(job.stat.size);
    let why = format!("it is {what}, so its {size} are left whole");
    Some(Error::new(Reason::Oversized, why))
}

fn with_rule(job: &Job, error: Error) -> Error {
    error.with_cure(rule::cure(
        job.entry.path,
        &job.policy,
        job.cx.scope.settings,
    ))
}
