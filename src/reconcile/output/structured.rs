//! Manifests, which are only checked, and JSON documents, which are made to fit.

use std::time::{Duration, Instant};

use super::{End, Job, TICK, raced};
use crate::bound::{
    ANNOTATION_LIMIT, Fitted, Fitter, Kind, MAX_DOCUMENT, Name, Object, Verdict, YamlSizes,
};
use crate::display;
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::reconcile::context::action;
use crate::reconcile::file_state::ChangeToken;
use crate::report::{ActionKind, OutcomeKind};
use crate::volume::{File, OpenState, Time};

/// A writer that takes longer than this may never close its file.
const SLOW: Duration = Duration::from_secs(2);

pub fn yaml(job: &mut Job, file: File) -> Result<End> {
    if let Some(end) = await_whole(job, &file) {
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

pub fn json(job: &mut Job, file: File, head: &[u8]) -> Result<End> {
    match await_whole(job, &file) {
        Some(End::Held(_))
            if job.name == Name::JsonLines
                && !job.is_put_off()
                && has_second_record(job, &file)? =>
        {
            job.is_json_lines = true;
            return job.text(file);
        }
        Some(end) => return Ok(end),
        None => {}
    }
    // A huge file gets only as much reading as could show it to be something else.
    let upto = if job.stat.size > MAX_DOCUMENT {
        super::LONG_READ
    } else {
        job.stat.size
    };
    let mut fitter = Fitter::new(job.cx.settings.limits());
    job.scan(&file, 0..upto, |piece| fitter.push(piece))?;
    if ChangeToken::of(&file.stat().context("look at it")?) != ChangeToken::of(&job.stat) {
        return Err(raced());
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
        Verdict::Several | Verdict::Trailer => match Kind::of_other(head) {
            Kind::Text => {
                job.is_json_lines = true;
                job.text(file)
            }
            Kind::Binary => Ok(job.binary()),
            Kind::Manifest | Kind::Json => yaml(job, file),
        },
    }
}

/// A first record that is longer than the head looks like a document.
fn has_second_record(job: &mut Job, file: &File) -> Result<bool> {
    let (start, mut fitter) = (Instant::now(), Fitter::new(job.cx.settings.limits()));
    job.scan(file, 0..job.stat.size.min(super::LONG_READ), |piece| {
        fitter.push(piece)
    })?;
    job.rest(start);
    Ok(matches!(fitter.finish(), Verdict::Several))
}

fn fits_anyway(job: &Job) -> bool {
    job.name != Name::Json && job.stat.size <= job.budget.limit as u64
}

/// `None` once the file can be read through: it is finished, and any write from now on would show.
fn await_whole(job: &mut Job, file: &File) -> Option<End> {
    if job.users(file) == OpenState::Writers {
        if job.stat.size > job.budget.limit as u64
            && job
                .state
                .held_since
                .is_some_and(|since| since.elapsed() > SLOW)
        {
            let why =
                "it is oversized, but is no plain text, and so waits until its writer closes it";
            job.cx
                .finding(job.entry.path, Error::new(Reason::Busy, why));
        }
        return Some(End::Held(OpenState::Writers));
    }
    if job.is_handed_off() {
        return Some(End::HandedOff);
    }
    if !job.is_quiet {
        std::thread::sleep(TICK.saturating_sub(Time::now().since(job.stat.changed)));
        job.is_quiet = true;
    }
    None
}

fn shorten(job: &mut Job, file: File, fitted: &Fitted) -> Result<End> {
    job.refuse_links()?;
    match job.users(&file) {
        OpenState::Closed => {}
        OpenState::Writers => return Ok(End::Held(OpenState::Writers)),
        users => return Ok(super::open::wait_for(job, users)),
    }
    let (start, dropped) = (
        Instant::now(),
        job.stat.size.saturating_sub(fitted.bytes.len() as u64),
    );
    let why = format!(
        "a JSON document of {} is over its limits",
        display::size(job.stat.size)
    );
    job.cx.act(
        job.entry.path,
        action(ActionKind::Truncate, dropped, why),
        || {
            let before = ChangeToken::of(&file.stat().context("look at it")?);
            let leased = job.lease(file)?;
            if before != ChangeToken::of(&job.stat)
                || (leased.stat.size, leased.stat.modified) != (before.size, before.modified)
            {
                return Err(raced());
            }
            leased
                .replace(&fitted.bytes)
                .map(|()| dropped)
                .context("rewrite it")
        },
    )?;
    job.rest(start);
    Ok(End::Done)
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
