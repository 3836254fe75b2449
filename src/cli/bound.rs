//! `tailbound bound`: a bounded copy on stdout.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use super::input::{Seekable, Source};
use crate::bound::{Budget, HEAD, Kind, Name, Notice, Stream, TailBuffer};
use crate::config::Settings;
use crate::error::{ErrorContext, Result};

pub fn run(settings: &Settings, path: Option<&Path>, json: bool) -> Result<ExitCode> {
    let source = Source::open(path)?;
    if json {
        return super::print(source.document(settings.limits())?.bytes).map(|()| ExitCode::SUCCESS);
    }
    let (name, budget) = (source.name, settings.budget(source.name.notice()));
    if let Some(seekable) = source
        .seekable
        .as_ref()
        .filter(|seekable| seekable.interrupted.is_none())
        && let Some(text) =
            bound_text(seekable, name, budget, settings.compact).context("read the file")?
    {
        return super::print(text).map(|()| ExitCode::SUCCESS);
    }
    let (mut stream, mut stdout) = (
        Stream::new(name, budget, settings.compact, 0),
        io::stdout().lock(),
    );
    source.read(|piece| {
        stream
            .push(piece, &mut stdout)
            .map(|()| true)
            .context("write to stdout")
    })?;
    let whole = stream
        .flush(&mut stdout)
        .and_then(|whole| stdout.flush().map(|()| whole))
        .context("write to stdout")?;
    if let Some(kind) = whole {
        let what = match kind {
            Kind::Json => "JSON (--json shortens a status document)",
            Kind::Binary => "binary",
            Kind::Manifest | Kind::Text => "a manifest",
        };
        super::say(format!(
            "tailbound: the input is oversized, but was copied whole: it is {what}"
        ));
    }
    Ok(ExitCode::SUCCESS)
}

/// Oversized text needs only its end read. `None` for anything else.
fn bound_text(
    Seekable { file, size, .. }: &Seekable,
    name: Name,
    budget: Budget,
    compact: bool,
) -> io::Result<Option<Vec<u8>>> {
    let (head, limit) = (file.read(0..HEAD as u64)?, budget.limit as u64);
    if *size <= limit || Kind::of(name, &head) != Kind::Text {
        return Ok(None);
    }
    if compact && !Notice::leads_a_hole(&head) {
        let mut tail_buffer = TailBuffer::new(budget, true);
        file.scan(0..*size, |piece| {
            tail_buffer.push(piece);
            true
        })?;
        return Ok(Some(tail_buffer.finish()));
    }
    let end = file.read(size - limit..*size)?;
    // A writer has truncated it meanwhile.
    if (end.len() as u64) < limit {
        return Ok(None);
    }
    Ok(Some(
        [budget.notice.bytes(), budget.tail_of_file(&head, &end)].concat(),
    ))
}
