//! The log on stderr.
//!
//! The daemon drops lines when their reader stalls, and counts them, so that its work goes on.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Layer, fmt};

use crate::config::{LogFormat, Settings};
use crate::supervisor::Supervisor;

/// How much may wait for a slow reader.
const MAX_BACKLOG: usize = 2 << 20;

static BACKLOG: AtomicUsize = AtomicUsize::new(0);
static DROPPED: AtomicU64 = AtomicU64::new(0);

pub fn start(settings: &Settings) {
    install(settings, BoxMakeWriter::new(io::stderr));
}

/// A thread writes the lines, so a reader that stalls costs lines instead of stopping the work.
pub fn start_detached(settings: &Settings, supervisor: &Supervisor) -> io::Result<()> {
    let (sender, lines) = channel::<Vec<u8>>();
    supervisor.spawn("log", move |_| {
        for line in lines {
            let _ = io::stderr().write_all(&line);
            BACKLOG.fetch_sub(line.len(), Relaxed);
        }
    })?;
    install(
        settings,
        BoxMakeWriter::new(move || LogQueue(sender.clone())),
    );
    Ok(())
}

fn install(settings: &Settings, writer: BoxMakeWriter) {
    let default = if io::stderr().is_terminal() {
        LogFormat::Text
    } else {
        LogFormat::Json
    };
    let lines = fmt::layer()
        .with_writer(writer)
        .with_target(false)
        .log_internal_errors(false);
    let lines = match settings.log_format.unwrap_or(default) {
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
        LogFormat::Text => lines.boxed(),
    };
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry()
            .with(lines)
            .with(settings.log.clone()),
    );
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    for warning in &settings.warnings {
        tracing::warn!("{warning}");
    }
}

/// Gives queued lines a moment to get out.
pub fn flush() {
    let start = Instant::now();
    while BACKLOG.load(Relaxed) > 0 && start.elapsed() < Duration::from_millis(500) {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// The number of lines that were dropped since the last call.
pub(super) fn take_dropped() -> u64 {
    DROPPED.swap(0, Relaxed)
}

struct LogQueue(Sender<Vec<u8>>);

impl Write for LogQueue {
    /// The formatter writes each line whole.
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if BACKLOG.load(Relaxed) > MAX_BACKLOG {
            DROPPED.fetch_add(1, Relaxed);
        } else {
            BACKLOG.fetch_add(line.len(), Relaxed);
            let _ = self.0.send(line.to_vec());
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
