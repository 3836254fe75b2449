//! `tailbound bound`: prints a bounded copy of a file or of stdin.
//!
//! A file is judged as the daemon would judge it, and stdin as a stream. So the same bytes can be
//! cut on stdin and stay whole under a plain file name.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use super::input::{Seekable, Source};
use crate::bound::{Budget, FileJudge, Format, Kind, Name, Notice, Stream, TailBuffer};
use crate::config::Settings;
use crate::error::{ErrorContext, Result};

const READ: &str = "read the file";
const WRITE: &str = "write to stdout";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum TreatAsFlag {
    Log,
    Data,
}

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The input is a status document
    #[arg(long)]
    pub json: bool,
    /// What the input is, whatever its name and its content say
    #[arg(long, value_name = "KIND", conflicts_with = "json")]
    treat_as: Option<TreatAsFlag>,
    /// Default: stdin
    file: Option<PathBuf>,
}

pub fn run(settings: &Settings, options: &Options) -> Result<ExitCode> {
    let mut source = Source::open(settings, options.file.as_deref())?;
    if options.json {
        super::print(source.document(settings)?.bytes)?;
        return Ok(ExitCode::SUCCESS);
    }
    source.name = match options.treat_as {
        Some(TreatAsFlag::Log) => Name::ForcedLog,
        Some(TreatAsFlag::Data) => Name::ForcedData,
        None => source.name,
    };
    if let Some(kind) = copy(settings, source)?
        && options.treat_as.is_none()
    {
        super::say(format!("tailbound: {}", why_oversized(kind)));
    }
    Ok(ExitCode::SUCCESS)
}

fn why_oversized(kind: Kind) -> String {
    let hint = match kind {
        Kind::Data(Format::Manifests) => {
            return "the input is oversized, but the manifests at its end were copied whole".into();
        }
        Kind::Data(Format::Yaml | Format::Ruled) | Kind::Binary => "",
        Kind::Json => " (--json shortens a status document, and --treat-as log cuts a log)",
        _ => " (if it is a log, --treat-as log cuts it)",
    };
    let what = kind.describe();
    format!("the input is oversized, but was copied whole: it is {what}{hint}")
}

/// Returns the kind of an input that was copied oversized.
fn copy(settings: &Settings, source: Source) -> Result<Option<Kind>> {
    let budget = settings.budget_under(&source.policy, source.notice);
    let Some(seekable) = source
        .seekable
        .as_ref()
        .filter(|it| it.interrupted.is_none())
    else {
        return copy_stream(source.name, budget, source);
    };
    let read = |range| seekable.file.read(range);
    let kind = FileJudge::new(source.name, source.is_stream, seekable.size, read).kind();
    let has_hole = Notice::leads_a_hole(&seekable.file.start().context(READ)?);
    match kind.context(READ)? {
        // On stdin, the log before the manifests is bounded, as it would be in a pipe. So is one
        // with a hole, which would otherwise be copied as NULs.
        Kind::Data(Format::Manifests) if source.is_stdin || has_hole => {
            copy_stream(source.name, budget, source)
        }
        Kind::Text => {
            if seekable.size > budget.limit as u64
                && let Some(text) =
                    bound_log(seekable, budget, source.policy.compact).context(READ)?
            {
                super::print(text)?;
                return Ok(None);
            }
            copy_stream(Name::ForcedLog, budget, source)
        }
        kind => {
            let oversized = copy_stream(Name::ForcedData, budget, source)?;
            Ok(oversized.and(Some(kind)))
        }
    }
}

fn copy_stream(name: Name, budget: Budget, source: Source) -> Result<Option<Kind>> {
    let mut stream = Stream::new(name, budget, source.policy.compact, 0);
    let mut stdout = io::stdout().lock();
    source.read(|piece| {
        stream.push(piece, &mut stdout).context(WRITE)?;
        stdout.flush().context(WRITE)?;
        Ok(true)
    })?;
    let oversized = stream.flush(&mut stdout).context(WRITE)?;
    stdout.flush().context(WRITE)?;
    Ok(oversized)
}

/// Bounds a log in a file. For a plain tail, only its end is read. `None` if a writer has truncated
/// the file meanwhile.
fn bound_log(
    Seekable { file, size, .. }: &Seekable,
    budget: Budget,
    compact: bool,
) -> io::Result<Option<Vec<u8>>> {
    // A log whose size was set in advance ends in padding.
    let size = file.text_end(*size)?;
    let head = file.start()?;
    let limit = budget.limit as u64;
    if size <= limit || compact && !Notice::leads_a_hole(&head) {
        let mut tail_buffer = TailBuffer::new(budget, compact);
        file.scan(0..size, |piece| {
            tail_buffer.push(piece);
            true
        })?;
        return Ok(Some(tail_buffer.finish()));
    }
    let end = file.read(size - limit..size)?;
    if end.len() < budget.limit {
        return Ok(None);
    }
    Ok(Some(
        [budget.notice.bytes(), budget.tail_of_file(&head, &end)].concat(),
    ))
}
