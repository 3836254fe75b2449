//! Manifests, which are only checked, and JSON documents, which are made to fit.

use std::time::{Duration, Instant};

use super::dropped::changed;
use super::job::{End, Job, LONG_READ, TICK};
use super::state::ChangeToken;
use super::{classify, open, text};
use crate::bound::{
    ANNOTATION_LIMIT, Fitted, Fitter, HEAD, Kind, MAX_DOCUMENT, Name, Object, Verdict, YamlSizes,
};
use crate::display;
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::report::{Action, ActionKind, OutcomeKind};
use crate::volume::{File, OpenState, Time};

/// A writer that takes longer than this may never close its file.
const SLOW: Duration = Duration::from_secs(2);

pub fn yaml(job: &mut Job, file: File) -> Result<End> {
    if let Some(end) = await_whole(job, &file, job.stat.allocated > LONG_READ) {
        return Ok(end);
    }
    let mut sizes =
        YamlSizes::listing_over(job.cx.settings.max_manifest_object.min(ANNOTATION_LIMIT));
    job.scan(&file, 0..job.stat.size, |piece| {
        sizes.push(piece);
        true
    })?;
    Ok(manifest(job, sizes.finish()))
}

pub fn json(job: &mut Job, file: File) -> Result<End> {
    // Fitting takes several times the limits in memory, so documents take turns.
    match await_whole(job, &file, true) {
        Some(End::Held { .. })
            if matches!(job.name, Name::JsonLines | Name::JsonLog)
                && !job.is_put_off()
                && has_second_record(job, &file)? =>
        {
            job.is_json_lines = true;
            return text::reconcile(job, file);
        }
        Some(end) => return Ok(end),
        None => {}
    }
    // A huge file gets only as much reading as could show it to be something else.
    let upto = if job.stat.size > MAX_DOCUMENT {
        LONG_READ
    } else {
        job.stat.size
    };
    let mut fitter = Fitter::new(job.cx.settings.limits_under(&job.policy));
    job.scan(&file, 0..upto, |piece| fitter.push(piece))?;
    if ChangeToken::of(&file.stat().context("look at it")?) != ChangeToken::of(&job.stat) {
        return Ok(End::Again(TICK));
    }
    let refused = |error| End::Verdict(vec![(String::new(), OutcomeKind::Finding(error))]);
    match fitter.finish() {
        Verdict::Document(_) if upto < job.stat.size => Ok(refused(Fitter::beyond_limit())),
        Verdict::Document(Ok(fitted)) if fitted.changed => shorten(job, file, &fitted),
        Verdict::Document(Ok(fitted)) => Ok(End::Verdict(
            fitted
                .object
                .iter()
                .filter_map(too_large_to_apply)
                .collect(),
        )),
        // Half of a small document is none of our business.
        Verdict::Document(Err(error)) if error.reason == Reason::Invalid && fits_anyway(job) => {
            Ok(End::Verdict(Vec::new()))
        }
        Verdict::Document(Err(error)) => Ok(refused(error)),
        Verdict::Manifest(objects) => Ok(manifest(job, objects)),
        Verdict::Trailer if job.name == Name::Json => Ok(refused(Fitter::trailer())),
        Verdict::Several | Verdict::Trailer => {
            match Kind::of_other(&file.read(0..HEAD as u64).context("read it")?) {
                Kind::Text => {
                    job.is_json_lines = true;
                    text::reconcile(job, file)
                }
                Kind::Binary => Ok(classify::binary(job)),
                Kind::Manifest | Kind::Json => yaml(job, file),
            }
        }
    }
}

/// A first record that is longer than the head looks like a document.
fn has_second_record(job: &mut Job, file: &File) -> Result<bool> {
    let (start, mut fitter) = (
        Instant::now(),
        Fitter::new(job.cx.settings.limits_under(&job.policy)),
    );
    job.scan(file, 0..job.stat.size.min(LONG_READ), |piece| {
        fitter.push(piece)
    })?;
    job.rest(start.elapsed());
    Ok(matches!(fitter.finish(), Verdict::Several))
}

fn fits_anyway(job: &Job) -> bool {
    job.name != Name::Json && job.stat.size <= job.budget.limit as u64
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
                (job.cx).finding(job.entry.path, Error::new(Reason::Busy, why));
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

fn manifest(job: &Job, objects: Vec<Object>) -> End {
    let mut outcomes: Vec<(String, OutcomeKind)> = Vec::new();
    for object in objects {
        outcomes.extend(
            match object.excess(job.cx.settings.max_manifest_object as u64) {
                Some((size, limit)) => {
                    let why =
                        format!("{object} is about {size} bytes, and the limit for it is {limit}");
                    Some((
                        object.to_string(),
                        OutcomeKind::Finding(Error::new(Reason::RequestEntityTooLarge, why)),
                    ))
                }
                None => too_large_to_apply(&object),
            },
        );
    }
    if job.stat.size > job.budget.limit as u64 {
        let why = format!(
            "it is a manifest, so its {} are left whole",
            display::size(job.stat.size)
        );
        outcomes.push((
            String::new(),
            OutcomeKind::Note(Error::new(Reason::Oversized, why)),
        ));
    }
    End::Verdict(outcomes)
}

fn too_large_to_apply(object: &Object) -> Option<(String, OutcomeKind)> {
    let why = format!(
        "{object} is about {} bytes, too large for client-side apply's annotation",
        object.encoded
    );
    let note = OutcomeKind::Note(Error::new(Reason::AnnotationTooLarge, why));
    (object.encoded > ANNOTATION_LIMIT as u64).then(|| (object.to_string(), note))
}
