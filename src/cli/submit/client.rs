//! Runs the client of `submit` once, and finds out what the server said.
//!
//! The exit code is not trusted, because plain curl exits with 0 after a refusal. So the client's
//! output is held and searched, and the user sees it only once the client has ended.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::process::{Command, Stdio};

use crate::bound::{Budget, Measure, Notice, TailBuffer};
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::{display, refusal};

/// The most that is held of the client's stdout, and of its stderr.
const MAX_REPLY: usize = 8 << 20;

/// Pipes the document to the client. Returns its stdout, or the refusal that it reports.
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
        // A client may refuse before it has read everything. So a failed write is no error here.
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

    let (stdout_text, stderr_text) = (
        String::from_utf8_lossy(&stdout),
        String::from_utf8_lossy(&stderr),
    );
    let (reply, complaint) = (stdout_text.trim(), stderr_text.trim());
    if let Some(error) = refusal::from_status(complaint).or_else(|| refusal::from_status(reply)) {
        return Err(error);
    }
    if refusal::is_stated(complaint) {
        return Err(refusal::from_text(complaint));
    }
    // The document may quote an earlier refusal, and a successful client may print it back.
    if refusal::is_stated(reply) && !(status.success() && is_echo(reply, document)) {
        return Err(refusal::from_text(reply));
    }
    if prints_code(arguments)
        && let Some(error) = refusal::from_code(reply)
    {
        return Err(error);
    }
    if status.success() {
        let _ = io::stderr().write_all(&stderr);
        return Ok(stdout);
    }
    if let Some(text) = [complaint, reply].into_iter().find(|text| !text.is_empty()) {
        return Err(refusal::from_text(text));
    }
    let message = format!("{} failed: {status}", display::name(program));
    Err(Error::new(Reason::Unknown, message))
}

/// Whether a reply is only the document or one of its fields, as `kubectl -o jsonpath` prints it.
fn is_echo(reply: &str, document: &[u8]) -> bool {
    let quoted = serde_json::Value::from(reply).to_string();
    // Without the closing quote, because the field may end in a newline that was trimmed.
    let start = &quoted[..quoted.len() - 1];
    let is_there = |end| memchr::memmem::find(document, [start, end].concat().as_bytes()).is_some();
    reply.as_bytes() == document.trim_ascii() || is_there("\"") || is_there("\\n\"")
}

/// Whether curl was asked to print the HTTP status code. If not, a bare number may be any field.
fn prints_code(arguments: &[OsString]) -> bool {
    let mut arguments = arguments.iter().map(|word| word.to_string_lossy());
    arguments.any(|word| word.contains("%{http_code}") || word.contains("%{response_code}"))
}

/// Reads all of `from`. If it is too long to be a refusal, it is passed on to stdout instead.
fn hold(mut from: impl Read) -> io::Result<Vec<u8>> {
    let mut held = Vec::new();
    from.by_ref()
        .take(MAX_REPLY as u64)
        .read_to_end(&mut held)?;
    if held.len() < MAX_REPLY {
        return Ok(held);
    }
    io::copy(&mut io::Cursor::new(held).chain(from), &mut io::stdout())?;
    Ok(Vec::new())
}

/// Reads all of `from`, and returns its end.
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
