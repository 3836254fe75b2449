//! Oversized text that no one has open.

use std::time::Instant;

use super::{End, Job, raced};
use crate::bound::{Kind, Notice, TailBuffer};
use crate::display;
use crate::error::{ErrorContext, Reason, Result};
use crate::reconcile::context::action;
use crate::report::ActionKind;
use crate::volume::{File, Leased};

/// So much of what was scanned without the lease is compared with the file under it.
const SEAM: u64 = 4096;

pub fn bound(job: &mut Job, file: File) -> Result<End> {
    let compact = job.cx.settings.compact
        && !job.cx.settings.dry_run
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
        display::size(job.stat.size),
        display::size(limit)
    );
    job.cx.act(
        job.entry.path,
        action(
            ActionKind::Truncate,
            job.stat.size.saturating_sub(limit),
            why,
        ),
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
        .context("read it")?;
    if end.len() as u64 == size && budget.fits(&end) {
        return Err(raced());
    }
    if let Some(compacted) = scanned
        .map(|scanned| scanned.finish(file, size, budget.limit as u64))
        .transpose()?
        .flatten()
    {
        match leased.replace(&compacted).context("rewrite it") {
            // The journal found no place. The plain tail needs none.
            Err(error)
                if matches!(
                    error.reason,
                    Reason::InsufficientStorage | Reason::Forbidden
                ) => {}
            result => return result.map(|()| size.saturating_sub(compacted.len() as u64)),
        }
    }
    let head = file.read(0..64).context("read it")?;
    let tail = budget.tail_of_file(&head, &end);
    leased
        .keep_tail(budget.notice, tail)
        .context("rewrite it")?;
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
    tail_buffer: TailBuffer,
    upto: u64,
    seam: Vec<u8>,
}

/// Holds no lease, so a writer is free to come back meanwhile.
fn scan(job: &Job, file: &File) -> Result<Scanned> {
    let upto = job.stat.size.saturating_sub(job.budget.limit as u64);
    let seam = file
        .read(upto.saturating_sub(SEAM)..upto)
        .context("read it")?;
    let mut tail_buffer = TailBuffer::new(job.budget, true);
    job.scan(file, 0..upto, |piece| {
        tail_buffer.push(piece);
        true
    })?;
    Ok(Scanned {
        tail_buffer,
        upto,
        seam,
    })
}

impl Scanned {
    /// `None` if so much was appended meanwhile that reading it would hold the writer up.
    fn finish(mut self, file: &File, size: u64, limit: u64) -> Result<Option<Vec<u8>>> {
        if file
            .read(self.upto.saturating_sub(SEAM)..self.upto)
            .context("read it")?
            != self.seam
        {
            return Err(raced());
        }
        if size - self.upto > limit + super::LONG_READ {
            return Ok(None);
        }
        let rest = file.scan(self.upto..size, |piece| {
            self.tail_buffer.push(piece);
            true
        });
        rest.map(|_| Some(self.tail_buffer.finish()))
            .context("read it")
    }
}
