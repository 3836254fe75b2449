//! `tailbound submit`: hands a document to a client, smaller each time that it is refused for size.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

use super::input::{Source, one_document};
use crate::bound::{Budget, Fitted, Fitter, Limits, Measure, Notice, TailBuffer};
use crate::config::Settings;
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::{display, refusal};

/// Each attempt is half the size of the last, so the final one is 1/128 of the first.
const ATTEMPTS: usize = 8;
/// Of the client's stdout, which is held to see whether it is a refusal, and of its stderr.
const MAX_REPLY: usize = 8 << 20;

pub fn run(settings: &Settings, path: &Path, words: &[OsString]) -> Result<ExitCode> {
    let mut document = Source::open(settings, Some(path))?.document(settings)?;
    if settings.dry_run {
        return super::print(document.bytes).map(|()| ExitCode::SUCCESS);
    }
    for _ in 1..ATTEMPTS {
        match attempt(words, &document.bytes) {
            Err(error) if error.reason == Reason::RequestEntityTooLarge => {
                document = shrink(settings, &document).ok_or(error)?
            }
            result => return result,
        }
    }
    attempt(words, &document.bytes)
}

/// Halves what may be shortened.
fn shrink(settings: &Settings, document: &Fitted) -> Option<Fitted> {
    let mut fitter = Fitter::new(Limits {
        object: document.least.midpoint(document.encoded),
        ..settings.limits()
    });
    fitter.push(&document.bytes);
    one_document(fitter)
        .ok()
        .filter(|smaller| smaller.bytes != document.bytes)
}

fn attempt(words: &[OsString], document: &[u8]) -> Result<ExitCode> {
    let (program, arguments) = words.split_first().expect("a required argument");
    let running = format!("run {}", display::name(program));
    let mut command = Command::new(program);
    command
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = crate::volume::tied_to_us(&mut command)
        .spawn()
        .context(&running)?;
    let (Some(mut stdin), Some(stdout), Some(stderr)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        unreachable!("all three are piped");
    };
    let (stdout, stderr) = std::thread::scope(|scope| {
        // A client may refuse before it has read all; what it says about that is what counts.
        scope.spawn(move || stdin.write_all(document));
        let stderr = scope.spawn(|| tail(stderr));
        (
            hold(stdout),
            stderr
                .join()
                .unwrap_or_else(|_| Err(io::ErrorKind::Other.into())),
        )
    });
    let status = child.wait().context(&running)?;
    let (stdout, stderr) = (stdout.context(&running)?, stderr.context(&running)?);

    // curl exits with 0 for a refusal unless told otherwise.
    if let Some(error) = refusal::from_status(&stdout).or_else(|| refusal::from_status(&stderr)) {
        return Err(error);
    }
    if status.success() {
        let _ = io::stderr().write_all(&stderr);
        return super::print(stdout).map(|()| ExitCode::SUCCESS);
    }
    let said = if stderr.trim_ascii().is_empty() {
        stdout
    } else {
        stderr
    };
    match refusal::from_text(&String::from_utf8_lossy(&said)) {
        silent if silent.message.is_empty() => Err(Error::new(
            silent.reason,
            format!("{} failed: {status}", display::name(program)),
        )),
        error => Err(error),
    }
}

/// All of `from`, unless it is too long for a refusal. Then it goes to stdout as it comes.
fn hold(mut from: impl Read) -> io::Result<Vec<u8>> {
    let mut held = Vec::new();
    if from
        .by_ref()
        .take(MAX_REPLY as u64)
        .read_to_end(&mut held)?
        == MAX_REPLY
    {
        io::copy(
            &mut io::Cursor::new(std::mem::take(&mut held)).chain(from),
            &mut io::stdout(),
        )?;
    }
    Ok(held)
}

fn tail(mut from: impl Read) -> io::Result<Vec<u8>> {
    let mut tail_buffer = TailBuffer::new(
        Budget {
            limit: MAX_REPLY,
            measure: Measure::Raw,
            notice: Notice::Text,
        },
        false,
    );
    let mut buffer = [0; 16 << 10];
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok(tail_buffer.finish()),
            count => tail_buffer.push(&buffer[..count]),
        }
    }
}
