//! `tailbound cat`: all of a log that is still known.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use crate::archive::{Archive, Live, Look, Reader};
use crate::config::{PREFIX, Settings};
use crate::display;
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::sys::{InodeLock, Interrupted, PathFd, Type};

/// How long a daemon gets to finish with the file. It needs less, unless it is frozen.
const PATIENCE: Duration = Duration::from_secs(60);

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
    let mut reader = Reader::new(io::stdout().lock());
    let copied = match PathFd::at(path) {
        Ok(node) if node.stat.kind == Type::File => copy_file(&node, archive.as_ref(), &mut reader)
            .map(|own| earlier.retain(|log| Some(log) != own.as_ref())),
        Ok(node) if node.stat.is_dir() && Archive::is_log(&resolve(path)) => reader.stored(path),
        Ok(_) => {
            let why = format!("{label} is neither a file nor one log's directory in an archive");
            return Err(Error::new(Reason::BadRequest, why));
        }
        Err(error) => match earlier.pop() {
            Some(log) if error.kind() == io::ErrorKind::NotFound => reader.stored(&log),
            _ => return Err(Error::io(format!("open {label}"), &error)),
        },
    };
    match copied.and_then(|()| reader.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(ExitCode::SUCCESS),
        copied => copied.context(format!("print {label}"))?,
    }
    if reader.missing > 0 {
        let hint = match settings.archive {
            None => format!(" ({PREFIX}ARCHIVE_DIR is not set)"),
            Some(_) => String::new(),
        };
        let missing = display::size(reader.missing);
        super::say(format!("tailbound: {missing} are missing{hint}"));
    }
    if let Some(last) = earlier.last() {
        super::say(format!(
            "tailbound: earlier files of this name in the archive: {}; the last is {}",
            earlier.len(),
            display::name(last)
        ));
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
    reader: &mut Reader<impl Write>,
) -> io::Result<Option<PathBuf>> {
    let mut seen = look(node, archive, reader)?;
    let end = seen.end;
    loop {
        reader.live(&seen)?;
        if seen.is_last || reader.position() >= end {
            return Ok(seen.dir);
        }
        let next = look(node, archive, reader)?;
        let is_another = seen.dir.is_some() && next.dir != seen.dir;
        if is_another || next.has_moved || next.end < reader.position() {
            return reader.interrupt().map(|()| seen.dir);
        }
        seen = next;
    }
}

/// The file is open and locked only for this moment, so that a slow pager holds no cut off.
fn look(node: &PathFd, archive: Option<&Archive>, reader: &Reader<impl Write>) -> io::Result<Look> {
    let start = Instant::now();
    let pause = || {
        std::thread::sleep(Duration::from_millis(1));
        match start.elapsed() < PATIENCE {
            true => Ok(()),
            false => Err(io::Error::from(nix::errno::Errno::EBUSY)),
        }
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
    reader.look(archive, &Live::new(&file, interrupted.as_ref())?)
}
