//! Data, in which Kubernetes objects are checked, and JSON documents, which are made to fit.

use std::time::{Duration, Instant};

use super::dropped::changed;
use super::job::{End, Job, LONG_READ, TICK};
use super::state::{ChangeToken, Outcomes};
use super::{classify, open};
use crate::bound::{
    ANNOTATION_LIMIT, Fitted, Fitter, Format, MAX_DOCUMENT, Name, Object, Verdict, YamlSizes,
};
use crate::display;
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::report::{Action, ActionKind, OutcomeKind};
use crate::sys::{File, OpenState, Time};

/// A writer that takes longer than this may never close its file.
const SLOW: Duration = Duration::from_secs(2);
const MANIFEST: &str = "a manifest";

pub fn data(job: &mut Job, file: File, format: Format) -> Result<End> {
    let is_read = format.may_hold_objects();
    if let Some(end) = await_whole(job, &file, is_read && job.stat.allocated > LONG_READ) {
        // The writer of a log may never close it, so the warning cannot wait for that.
        if !is_read && job.state.held_for().is_some_and(|held| held > SLOW) {
            for (subject, kind) in report_whole(job, format) {
                job.cx.reporter.record(job.entry.path, &subject, kind);
            }
        }
        return Ok(end);
    }
    let small = job
        .cx
        .scope
        .settings
        .max_manifest_object
        .min(ANNOTATION_LIMIT);
    let mut sizes = YamlSizes::listing_over(small);
    if is_read {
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
    // Fitting takes several times the limits in memory, so documents take turns.
    if let Some(end) = await_whole(job, &file, true) {
        return Ok(end);
    }
    // A huge file gets only as much reading as shows what it is.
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
            // Half of a small document is none of our business.
            let is_small = job.name != Name::Json && job.stat.size <= job.budget.limit as u64;
            if is_small { Vec::new() } else { refused(error) }
        }
        Verdict::Document(_) if !fitter.is_for_a_cluster() && !is_large => Vec::new(),
        Verdict::Document(_) if !fitter.is_for_a_cluster() => {
            classify::note(job, "JSON that is no Kubernetes object, status or result")
        }
        Verdict::Document(_) if is_huge => refused(Fitter::beyond_limit()),
        Verdict::Document(Ok(fitted)) if fitted.changed => return shorten(job, file, &fitted),
        // The budget leaves room for what a patch lacks. A whole object is held to the real limits.
        Verdict::Document(_) if fitter.is_resource() => {
            verdicts(job, fitter.large_objects(), &fitter.largest_parts())
        }
        Verdict::Document(Ok(_)) => Vec::new(),
        Verdict::Document(Err(error)) => refused(error),
    }))
}

/// `None` once the file can be read through: it is finished, and any write from now on would show.
fn await_whole(job: &mut Job, file: &File, is_long: bool) -> Option<End> {
    let is_over = job.stat.size > job.budget.limit as u64;
    // Readers are no hindrance to a file that stays as it is.
    let may_be_held = is_over && is_long || file.users_in(job.entry.dir) == OpenState::Writers;
    match may_be_held.then(|| job.users(file)) {
        Some(Err(end)) => return Some(end),
        Some(Ok(OpenState::Writers)) => {
            if is_over && job.state.held_for().is_some_and(|held| held > SLOW) {
                let why = "it is oversized, but is no log, and so waits until its writer closes it";
                job.cx
                    .reporter
                    .finding(job.entry.path, Error::new(Reason::Busy, why));
            }
            return Some(End::held(OpenState::Writers));
        }
        _ => {}
    }
    if !job.is_quiet {
        let age = Time::now().since(job.stat.changed);
        return Some(End::Again(TICK.saturating_sub(age)));
    }
    (is_long && job.is_handed_off()).then_some(End::HandedOff)
}

fn shorten(job: &mut Job, file: File, fitted: &Fitted) -> Result<End> {
    if let Some(end) = classify::spare(job) {
        return Ok(end);
    }
    job.refuse_links()?;
    match job.users(&file) {
        Ok(OpenState::Closed) => {}
        Ok(users) => {
            open::report_wait(job, users);
            return Ok(End::held(users));
        }
        Err(end) => return Ok(end),
    }
    let (start, size) = (Instant::now(), job.stat.size);
    let dropped = size.saturating_sub(fitted.bytes.len() as u64);
    let why = format!(
        "a JSON document of {} is over its limits",
        display::size(size)
    );
    let action = Action::new(ActionKind::Truncate, dropped, why);
    let plan = job.plan(action, "rewrite it", |dropper| {
        dropper.store_document(&file)?;
        let before = ChangeToken::of(&file.stat()?);
        let leased = job.lease(file)?;
        if before != ChangeToken::of(&job.stat)
            || (leased.stat.size, leased.stat.modified) != (before.size, before.modified)
        {
            return Err(changed());
        }
        dropper.replace(&leased, &fitted.bytes).map(|()| dropped)
    });
    let applied = plan.apply(job.cx)?;
    job.rest(start.elapsed());
    Ok(End::Done(applied))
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
