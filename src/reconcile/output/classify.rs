//! What a file on the volume is, and whether its place or its name spares it.

use std::io;
use std::time::{Duration, Instant};

use super::job::{End, Job};
use super::state::ChangeToken;
use crate::bound::{Classifier, Kind, Name, Notice, is_temporary};
use crate::display;
use crate::error::{Error, Reason};
use crate::git::{self, Claim};
use crate::report::OutcomeKind;
use crate::sys::{File, Time};

/// A file under a temporary name gets so long to be renamed, since its real name, a rule or git may
/// say that it is data.
const TIME_TO_RENAME: Duration = Duration::from_secs(2);
/// Where a doubt leads further into a file than this, the next look has to wait.
const LONG_DOUBT: u64 = 512 << 10;

fn classify(job: &Job, file: &File) -> io::Result<(Kind, Classifier)> {
    let mut classifier = Classifier::new(job.name);
    let kind = classifier.read_file(file.stat()?.size, |range| file.read(range))?;
    Ok((kind, classifier))
}

pub fn kind(job: &mut Job, file: &File) -> io::Result<Kind> {
    let start = Instant::now();
    let (kind, classifier) = classify(job, file)?;
    if kind != Kind::Text && classifier.bytes_read() > LONG_DOUBT {
        job.rest(start.elapsed());
    }
    Ok(kind)
}

/// Whether data that is still being written was read too lately. Another look is then asked for.
pub fn is_resting(job: &Job) -> bool {
    let state = &job.state;
    state.log.is_none() && state.held_for().is_some() && state.rest().is_some() && job.is_put_off()
}

/// Whether a file that was taken for a log still is one. Until it is leased, a writer can make it
/// something else.
pub fn is_still_log(job: &Job, file: &File) -> io::Result<bool> {
    let now = file.stat()?;
    let is_same = job.is_quiet && ChangeToken::of(&now) == ChangeToken::of(&job.stat);
    Ok(is_same || now.size >= job.stat.size && classify(job, file)?.0 == Kind::Text)
}

/// Whether it is a log on good evidence, and not only for lack of any sign of data. Only such a
/// file is removed whole.
pub fn is_surely_log(job: &Job, file: &File) -> io::Result<bool> {
    // A name counts for less here than for a cut, which only large files meet: `log-level` is no
    // log, and `render.log` may hold a manifest.
    let mut classifier = Classifier::new(match job.name {
        Name::Log => Name::LikelyLog,
        Name::LikelyLog | Name::JsonLog => Name::Other,
        name => name,
    });
    let kind = classifier.read_file(file.stat()?.size, |range| file.read(range))?;
    let is_named = matches!(job.name, Name::Log | Name::ForcedLog);
    let was_cut = Notice::leading(&file.read(0..64)?).is_some();
    Ok(kind == Kind::Text
        && (is_named || was_cut || !classifier.is_guess())
        && git_claim(job).is_none())
}

/// A rule can overrule that a file is tracked, but not that it is one of git's own.
pub fn git_claim(job: &Job) -> Option<Claim> {
    let path = job.cx.scope.spec.absolute(job.entry.path);
    // A log that is being freed was asked about before, and an index can take long to read.
    if job.name == Name::ForcedLog || job.state.log.as_ref().is_some_and(|log| log.freed) {
        git::is_in_git_dir(&path).then_some(Claim::GitDir)
    } else {
        git::claim(&path)
    }
}

/// How the look ends if the file is not to be cut now, whatever it holds.
pub fn spare(job: &mut Job) -> Option<End> {
    let born = job.stat.born.filter(|&born| born <= Time::now());
    let youth = born.and_then(|born| TIME_TO_RENAME.checked_sub(Time::now().since(born)));
    let is_named_for_now = || is_temporary(job.entry.name.to_bytes());
    if let Some(youth) = youth.filter(|_| job.name != Name::ForcedLog && is_named_for_now()) {
        return Some(End::Again(youth));
    }
    git_claim(job).map(|claim| left_to_git(job, claim))
}

fn left_to_git(job: &mut Job, claim: Claim) -> End {
    // These can end while the file stays as it is, so the verdict must not be remembered.
    job.is_quiet &= matches!(claim, Claim::GitDir | Claim::Tracked);
    let note = left_whole(job, claim.describe()).map(|error| error.with_cure(NO_CURE));
    End::Verdict(Vec::from_iter(
        note.map(|it| (String::new(), OutcomeKind::Note(it))),
    ))
}

/// For what is surely no log, where the usual cure's rule would destroy it.
pub const NO_CURE: &str = "nothing if its size is expected; tailbound cannot make it smaller";

/// `None` unless it is oversized. `what` completes "it is …".
pub fn left_whole(job: &Job, what: &str) -> Option<Error> {
    let size = display::size(job.stat.size);
    let why = format!("it is {what}, so its {size} are left whole");
    (job.stat.size > job.budget.limit as u64).then(|| Error::new(Reason::Oversized, why))
}

pub fn binary(job: &mut Job) -> End {
    let Some(error) = left_whole(job, Kind::Binary.describe()) else {
        return End::Verdict(Vec::new());
    };
    match git_claim(job) {
        Some(claim) => left_to_git(job, claim),
        None => End::Verdict(vec![(String::new(), OutcomeKind::Finding(error))]),
    }
}
