//! `tailbound cat`: prints all of a log that is still known.
//!
//! It prints what it has even if parts are missing, and marks each gap. So a script must check the
//! exit code, which is 1 after a gap.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use crate::archive::{Archive, Live, LivePart, LogPrinter};
use crate::config::{PREFIX, Settings};
use crate::display;
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::sys::{InodeLock, Interrupted, PathFd, Type};

/// How long a daemon gets to finish with the file. It needs less, unless it is frozen.
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);

pub fn run(settings: &Settings, path: &Path) -> Result<ExitCode> {
    let mut archive = settings.archive.as_ref().map(Archive::new);
    let label = display::name(path);
    let logs = archive.as_ref().map(|it| it.logs_of(&resolve(path)));
    let mut earlier = match logs.transpose().context("read the archive") {
        Ok(logs) => logs.unwrap_or_default(),
        // The live part is still worth having, and what is missing gets its mark.
        Err(error) => {
            super::say(format!("tailbound: {}", error.message));
            archive = None;
            Vec::new()
        }
    };
    let mut printer = LogPrinter::new(io::stdout().lock());
    let copied = match PathFd::at(path) {
        Ok(node) if node.stat.kind == Type::File => {
            copy_file(&node, archive.as_ref(), &mut printer)
                .map(|own| earlier.retain(|log| Some(log) != own.as_ref()))
        }
        Ok(node) if node.stat.is_dir() && Archive::is_log(&resolve(path)) => printer.stored(path),
        Ok(_) => {
            let why = format!("{label} is neither a file nor one log's directory in an archive");
            return Err(Error::new(Reason::BadRequest, why));
        }
        Err(error) => match earlier.pop() {
            Some(log) if error.kind() == io::ErrorKind::NotFound => printer.stored(&log),
            _ => return Err(Error::io(format!("open {label}"), &error)),
        },
    };
    match copied.and_then(|()| printer.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(ExitCode::SUCCESS),
        copied => copied.context(format!("print {label}"))?,
    }
    if printer.missing > 0 {
        let hint = match settings.archive {
            None => format!(" ({PREFIX}ARCHIVE_DIR is not set)"),
            Some(_) => String::new(),
        };
        let missing = display::size(printer.missing);
        super::say(format!("tailbound: {missing} are missing{hint}"));
    }
    // Without an archive, the user expects no more than the file.
    let lacks_start = printer.lacks_start && settings.archive.is_some();
    if lacks_start {
        super::say(format!(
            "tailbound: the start of {label} was cut off, and is not in the archive"
        ));
    }
    if let Some(last) = earlier.last() {
        super::say(format!(
            "tailbound: earlier files of this name in the archive: {}; the last is {}",
            earlier.len(),
            display::name(last)
        ));
    }
    if printer.missing > 0 || printer.is_interrupted || lacks_start {
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}

/// `path` as the kernel spells it, as far as it still exists.
fn resolve(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let resolved = |above: &Path| {
        let mut whole = above.canonicalize().ok()?;
        whole.extend(path.strip_prefix(above).ok()?);
        Some(whole)
    };
    let found = path.ancestors().find_map(resolved);
    found.unwrap_or(path)
}

/// Copies the log up to where the file ended at the start. Returns the log's directory.
fn copy_file(
    node: &PathFd,
    archive: Option<&Archive>,
    printer: &mut LogPrinter<impl Write>,
) -> io::Result<Option<PathBuf>> {
    let mut part = read_part(node, archive, printer)?;
    let end = part.end;
    loop {
        printer.print_part(&part)?;
        if part.is_last || printer.position() >= end {
            return Ok(part.dir);
        }
        let next = read_part(node, archive, printer)?;
        let is_another = part.dir.is_some() && next.dir != part.dir;
        if is_another || next.has_moved || next.end < printer.position() {
            return printer.interrupt().map(|()| part.dir);
        }
        part = next;
    }
}

/// The file is open and locked only for this moment, so that a slow pager delays no cut.
fn read_part(
    node: &PathFd,
    archive: Option<&Archive>,
    printer: &LogPrinter<impl Write>,
) -> io::Result<LivePart> {
    let start = Instant::now();
    let pause = || {
        std::thread::sleep(Duration::from_millis(1));
        if start.elapsed() >= LOCK_TIMEOUT {
            return Err(io::Error::from(nix::errno::Errno::EBUSY));
        }
        Ok(())
    };
    let file = loop {
        match node.open_to_read() {
            // It is being rewritten.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => pause()?,
            file => break file?,
        }
    };
    let path = file.path()?;
    let dir = path
        .parent()
        .and_then(|dir| PathFd::at(dir).ok()?.open_dir().ok());
    let lock = dir
        .as_ref()
        .and_then(|dir| InodeLock::to_read(dir, node.stat.id).ok());
    while lock.as_ref().is_some_and(InodeLock::is_contested) {
        pause()?;
    }
    let interrupted = Interrupted::read(&file, dir.as_ref())?;
    printer.read_part(archive, &Live::new(&file, interrupted.as_ref())?)
}
