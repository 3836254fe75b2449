//! Oversized text that no one has open.

use std::time::Instant;

use super::{End, Job, raced};
use crate::bound::{Keeper, Kind, Notice};
use crate::error::{Context, Reason, Result};
use crate::report::Deed;
use crate::show;
use crate::tend::pass::action;
use crate::volume::{File, Leased};

/// So much of what was scanned without the lease is compared with the file under it.
const SEAM: u64 = 4096;

pub fn bound(job: &mut Job, file: File) -> Result<End> {
    let compact = job.pass.settings.compact
        && !job.pass.settings.dry_run
        && !Notice::leads_a_hole(&job.head(&file)?);
    if compact && job.is_handed_off() {
        return Ok(End::HandedOff);
    }
    let scanned = if compact {
        Some(scan(job, &file)?)
    } else {
        None
    };
    let (start, limit) = (Instant::now(), job.budget.limit as u64);
    let why = format!(
        "{} of text is over the limit of {}",
        show::size(job.stat.size),
        show::size(limit)
    );
    job.pass.act(
        job.place.path,
        action(Deed::Truncate, job.stat.size.saturating_sub(limit), why),
        || {
            let leased = job.lease(file)?;
            // Until now, a writer could have made it something else.
            let is_same =
                (leased.stat.size, leased.stat.modified) == (job.stat.size, job.stat.modified);
            match Kind::of(job.name, &job.head(&leased.file)?) {
                Kind::Text if leased.stat.size >= job.stat.size => rewrite(job, &leased, scanned),
                Kind::Json if job.is_json_lines && is_same => rewrite(job, &leased, scanned),
                _ => Err(raced()),
            }
        },
    )?;
    job.rest(start);
    Ok(End::Done)
}

/// Returns the bytes that were dropped.
fn rewrite(job: &Job, leased: &Leased, scanned: Option<Scanned>) -> Result<u64> {
    let (file, size, budget) = (&leased.file, leased.stat.size, job.budget);
    let end = file
        .read(size.saturating_sub(budget.limit as u64)..size)
        .to("read it")?;
    if end.len() as u64 == size && budget.fits(&end) {
        return Err(raced());
    }
    if let Some(compacted) = scanned
        .map(|scanned| scanned.finish(file, size, budget.limit as u64))
        .transpose()?
        .flatten()
    {
        match leased.replace(&compacted).to("rewrite it") {
            // The journal found no place. The plain tail needs none.
            Err(error)
                if matches!(
                    error.reason,
                    Reason::InsufficientStorage | Reason::Forbidden
                ) => {}
            result => return result.map(|()| size.saturating_sub(compacted.len() as u64)),
        }
    }
    let head = file.read(0..64).to("read it")?;
    let tail = budget.tail_of_file(&head, &end);
    leased.keep_tail(budget.notice, tail).to("rewrite it")?;
    // What was freed while the file was open has been counted.
    let held = if Notice::leads_a_hole(&head) {
        leased.stat.allocated.min(size)
    } else {
        size
    };
    Ok(held.saturating_sub(tail.len() as u64))
}

/// A compaction that has read all but the end.
struct Scanned {
    keeper: Keeper,
    upto: u64,
    seam: Vec<u8>,
}

/// Holds no lease, so a writer is free to come back meanwhile.
fn scan(job: &Job, file: &File) -> Result<Scanned> {
    let upto = job.stat.size.saturating_sub(job.budget.limit as u64);
    let seam = file.read(upto.saturating_sub(SEAM)..upto).to("read it")?;
    let mut keeper = Keeper::new(job.budget, true);
    job.scan(file, 0..upto, |piece| {
        keeper.push(piece);
        true
    })?;
    Ok(Scanned { keeper, upto, seam })
}

impl Scanned {
    /// `None` if so much was appended meanwhile that reading it would hold the writer up.
    fn finish(mut self, file: &File, size: u64, limit: u64) -> Result<Option<Vec<u8>>> {
        if file
            .read(self.upto.saturating_sub(SEAM)..self.upto)
            .to("read it")?
            != self.seam
        {
            return Err(raced());
        }
        if size - self.upto > limit + super::LONG_READ {
            return Ok(None);
        }
        let rest = file.scan(self.upto..size, |piece| {
            self.keeper.push(piece);
            true
        });
        rest.map(|_| Some(self.keeper.finish())).to("read it")
    }
}
