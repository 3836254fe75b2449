//! Runs the client of `submit` once, and finds out what the server said.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::process::{Command, Stdio};

use crate::bound::{Budget, Measure, Notice, TailBuffer};
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::{display, refusal};

/// Of the client's stdout, which is held to see whether it is a refusal, and of its stderr.
const MAX_REPLY: usize = 8 << 20;

/// Pipes the document to the client. Returns its stdout, or the refusal that it tells of.
pub fn offer(words: &[OsString], document: &[u8]) -> Result<Vec<u8>> {
    let (program, arguments) = words.split_first().expect("a required argument");
    let running = format!("run {}", display::name(program));
    let mut command = Command::new(program);
    command
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = crate::sys::tied_to_us(&mut command)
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

    let said = [&stderr, &stdout].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    let said = said.each_ref().map(|text| text.trim());
    if let Some(error) = said.into_iter().find_map(refusal::from_status) {
        return Err(error);
    }
    let is_echo = status.success() && is_echo(said[1], document);
    let mut complaints = said.into_iter().take(if is_echo { 1 } else { 2 });
    if let Some(text) = complaints.find(|text| refusal::is_stated(text)) {
        return Err(refusal::from_text(text));
    }
    if let Some(error) = refusal::from_code(said[1]).filter(|_| prints_code(arguments)) {
        return Err(error);
    }
    if status.success() {
        let _ = io::stderr().write_all(&stderr);
        return Ok(stdout);
    }
    Err(match said.into_iter().find(|text| !text.is_empty()) {
        Some(text) => refusal::from_text(text),
        None => Error::new(
            Reason::Unknown,
            format!("{} failed: {status}", display::name(program)),
        ),
    })
}

/// Whether a reply is only the document or one of its fields, as `kubectl -o jsonpath` prints it.
fn is_echo(reply: &str, document: &[u8]) -> bool {
    let quoted = serde_json::Value::from(reply).to_string();
    let start = &quoted[..quoted.len() - 1];
    let is_there = |end| memchr::memmem::find(document, [start, end].concat().as_bytes()).is_some();
    reply.as_bytes() == document.trim_ascii() || is_there("\"") || is_there("\\n\"")
}

/// Whether the client was asked for the response's code. A bare number can be any field otherwise.
fn prints_code(arguments: &[OsString]) -> bool {
    let mut arguments = arguments.iter().map(|word| word.to_string_lossy());
    arguments.any(|word| word.contains("%{http_code}") || word.contains("%{response_code}"))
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
