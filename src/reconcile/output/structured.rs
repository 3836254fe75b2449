//! Looks into an output file that is no log: checks the Kubernetes objects in data, and makes a
//! JSON document fit.
//!
//! Both need the whole file read, so both wait until its writer has closed it.

use super::job::{End, Job, LONG_READ, TICK};
use super::state::{ChangeToken, Outcomes};
use super::{classify, document};
use crate::bound::{
    ANNOTATION_LIMIT, Fitter, Format, MAX_DOCUMENT, Name, Object, Verdict, YamlSizes,
};
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::report::OutcomeKind;
use crate::sys::File;

const MANIFEST: &str = "a manifest";

pub fn data(job: &mut Job, file: File, format: Format) -> Result<End> {
    let may_hold_objects = format.may_hold_objects();
    if let Some(end) = document::await_data(
        job,
        &file,
        may_hold_objects && job.stat.allocated > LONG_READ,
    ) {
        // The writer of a log may never close it, so the warning cannot wait for that.
        let held_for = job.state.held_for().unwrap_or_default();
        if held_for > document::SLOW_WRITER_TIME {
            for (subject, kind) in report_whole(job, format) {
                job.cx.reporter.record(job.entry.path, &subject, kind);
            }
        }
        return Ok(end);
    }
    let settings = job.cx.scope.settings;
    let small = settings.max_manifest_object.min(ANNOTATION_LIMIT);
    let mut sizes = YamlSizes::listing_over(small);
    if may_hold_objects {
        job.scan(&file, 0..job.stat.size, |piece| {
            sizes.push(piece);
            true
        })?;
    }
    let is_manifest = sizes.has_objects();
    let mut outcomes = verdicts(job, &sizes.finish(), "");
    if is_manifest {
        outcomes.extend(classify::note(job, MANIFEST));
    } else {
        outcomes.extend(report_whole(job, format));
    }
    Ok(End::Verdict(outcomes))
}

pub fn json(job: &mut Job, file: File) -> Result<End> {
    if let Some(end) = document::await_document(job, &file) {
        return Ok(end);
    }
    // Of a huge file, read only enough to see what it is.
    let is_huge = job.stat.size > MAX_DOCUMENT;
    let upto = if is_huge { LONG_READ } else { job.stat.size };
    let limits = job.cx.scope.settings.limits_under(&job.policy);
    let is_large = job.stat.size > limits.object as u64;
    let mut fitter = Fitter::new(limits);
    job.scan(&file, 0..upto, |piece| fitter.push(piece))?;
    if ChangeToken::of(&file.stat().context("look at it")?) != ChangeToken::of(&job.stat) {
        return Ok(End::Again(TICK));
    }
    let refused = |error| vec![(String::new(), OutcomeKind::Finding(error))];
    Ok(End::Verdict(match fitter.finish() {
        Verdict::Manifest(objects) => {
            [verdicts(job, &objects, ""), classify::note(job, MANIFEST)].concat()
        }
        Verdict::Trailer if job.name == Name::Json => refused(Fitter::trailer()),
        Verdict::Several | Verdict::Trailer => return data(job, file, Format::Json),
        Verdict::Document(Err(error)) if error.reason == Reason::Invalid && !is_huge => {
            // A small broken document harms no limit, so it is not reported.
            let is_small = job.name != Name::Json && job.stat.size <= job.budget.limit as u64;
            if is_small { Vec::new() } else { refused(error) }
        }
        Verdict::Document(_) if !fitter.is_for_a_cluster() && !is_large => Vec::new(),
        Verdict::Document(_) if !fitter.is_for_a_cluster() => {
            classify::note(job, "JSON that is no Kubernetes object, status or result")
        }
        Verdict::Document(_) if is_huge => refused(Fitter::beyond_limit()),
        Verdict::Document(Ok(fitted)) if fitted.changed => {
            return document::shorten(job, file, fitted.bytes);
        }
        // The budget leaves room for what a patch lacks. A whole object is held to the real limits.
        Verdict::Document(_) if fitter.is_resource() => {
            verdicts(job, fitter.large_objects(), &fitter.largest_parts())
        }
        Verdict::Document(Ok(_)) => Vec::new(),
        Verdict::Document(Err(error)) => refused(error),
    }))
}

/// What an API server would say to each object. `detail` ends the message of a refusal.
fn verdicts(job: &Job, objects: &[Object], detail: &str) -> Outcomes {
    let limit = job.cx.scope.settings.max_manifest_object as u64;
    let verdict = |object: &Object| {
        let kind = match object.refusal(limit) {
            Some(error) => OutcomeKind::Finding(Error::new(error.reason, error.message + detail)),
            None => OutcomeKind::Note(object.apply_refusal(limit)?),
        };
        Some((object.to_string(), kind))
    };
    objects.iter().filter_map(verdict).collect()
}

/// Says that an oversized file stays whole. Only one that may be a log is offered a rule.
fn report_whole(job: &Job, format: Format) -> Outcomes {
    let is_surely_data =
        matches!(job.name, Name::Yaml | Name::ForcedData) || format == Format::Manifests;
    if is_surely_data {
        return classify::note(job, format.describe());
    }
    if job.stat.size > job.budget.limit as u64
        && let Some(claim) = classify::git_claim(job)
    {
        return classify::note(job, claim.describe());
    }
    classify::warning(job, format.describe())
}
