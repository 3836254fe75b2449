//! `tailbound bound`: a bounded copy on stdout.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use super::input::{Seekable, Source};
use crate::bound::{Budget, Classifier, Kind, Notice, Stream, TailBuffer};
use crate::config::Settings;
use crate::error::{ErrorContext, Result};

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The input is a status document
    #[arg(long)]
    pub json: bool,
    /// Default: stdin
    file: Option<PathBuf>,
}

pub fn run(settings: &Settings, options: &Options) -> Result<ExitCode> {
    let source = Source::open(settings, options.file.as_deref())?;
    if options.json {
        super::print(source.document(settings)?.bytes)?;
    } else if let Some(kind) = copy(settings, source)? {
        let hint = match kind {
            Kind::Json => " (--json shortens a status document)",
            _ => "",
        };
        super::say(format!(
            "tailbound: the input is oversized, but was copied whole: it is {}{hint}",
            kind.describe()
        ));
    }
    Ok(ExitCode::SUCCESS)
}

/// Returns the kind of an input that was copied oversized.
fn copy(settings: &Settings, source: Source) -> Result<Option<Kind>> {
    let budget = settings.budget_under(&source.policy, source.notice);
    let compact = source.policy.compact;
    let mut stdout = io::stdout().lock();
    if let Some(seekable) = &source.seekable
        && seekable.interrupted.is_none()
        && seekable.size > budget.limit as u64
    {
        let kind = Classifier::new(source.name)
            .read_file(seekable.size, |range| seekable.file.read(range))
            .context("read the file")?;
        if kind != Kind::Text {
            source.read(|piece| stdout.write_all(piece).map(|()| true).context(WRITE))?;
            return stdout.flush().map(|()| Some(kind)).context(WRITE);
        }
        if let Some(text) = bound_log(seekable, budget, compact).context("read the file")? {
            return super::print(text).map(|()| None);
        }
    }
    let mut stream = Stream::new(source.name, budget, compact, 0);
    source.read(|piece| {
        stream
            .push(piece, &mut stdout)
            .map(|()| true)
            .context(WRITE)
    })?;
    let whole = stream.flush(&mut stdout).context(WRITE)?;
    stdout.flush().map(|()| whole).context(WRITE)
}

const WRITE: &str = "write to stdout";

/// A plain tail needs only the file's end read. `None` if a writer has truncated it meanwhile.
fn bound_log(
    Seekable { file, size, .. }: &Seekable,
    budget: Budget,
    compact: bool,
) -> io::Result<Option<Vec<u8>>> {
    let head = file.read(0..64)?;
    if compact && !Notice::leads_a_hole(&head) {
        let mut tail_buffer = TailBuffer::new(budget, true);
        file.scan(0..*size, |piece| {
            tail_buffer.push(piece);
            true
        })?;
        return Ok(Some(tail_buffer.finish()));
    }
    let end = file.read(size - budget.limit as u64..*size)?;
    Ok((end.len() == budget.limit)
        .then(|| [budget.notice.bytes(), budget.tail_of_file(&head, &end)].concat()))
}
