//! What a file on the volume is.

use std::io;

use super::job::{End, Job};
use crate::bound::{Classifier, Kind, Name, Notice};
use crate::display;
use crate::error::{Error, Reason};
use crate::report::OutcomeKind;
use crate::volume::File;

fn classify(job: &Job, file: &File) -> io::Result<(Kind, Classifier)> {
    let mut classifier = Classifier::new(job.name);
    let kind = classifier.read_file(file.stat()?.size, |range| file.read(range))?;
    Ok((kind, classifier))
}

pub fn kind(job: &Job, file: &File) -> io::Result<Kind> {
    classify(job, file).map(|(kind, _)| kind)
}

/// Whether a file that was taken for a log still is one. Until it is leased, a writer can make it
/// something else.
pub fn is_still_log(job: &Job, file: &File) -> io::Result<bool> {
    let now = file.stat()?;
    let is_same = (now.size, now.modified) == (job.stat.size, job.stat.modified);
    Ok(now.size >= job.stat.size
        && match kind(job, file)? {
            Kind::Text => true,
            Kind::Json => job.is_json_lines && is_same,
            Kind::Manifest | Kind::Binary => false,
        })
}

/// Whether it is a log on good evidence, and not only for lack of any sign of data. Only such a
/// file is removed whole.
pub fn is_surely_log(job: &Job, file: &File) -> io::Result<bool> {
    let (kind, classifier) = classify(job, file)?;
    let is_named = matches!(job.name, Name::Log | Name::LikelyLog | Name::ForcedLog);
    let was_cut = Notice::leading(&file.read(0..64)?).is_some();
    Ok(kind == Kind::Text && (is_named || was_cut || !classifier.is_guess()))
}

pub fn binary(job: &Job) -> End {
    let size = display::size(job.stat.size);
    let why = format!("it is binary, so its {size} are left whole");
    let finding = OutcomeKind::Finding(Error::new(Reason::Oversized, why));
    let is_over = job.stat.size > job.budget.limit as u64;
    End::Verdict(Vec::from_iter(is_over.then_some((String::new(), finding))))
}
