//! What a shim tells the daemon: UDP datagrams of JSON, to the port of `LISTEN` on loopback.
//!
//! UDP never waits, so a missing or stalled daemon costs a shim nothing but its report. Shims and
//! daemon may be of different releases: unknown keys are ignored, and missing ones have defaults.

mod run;
mod runs;

use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use run::{RunOutcome, RunReport, Subject};
pub use runs::{Run, Runs};

use super::outcome::ActionKind;

/// No report is longer. Loopback carries it in one packet.
pub const MAX_DATAGRAM: usize = 32 << 10;
/// Of a program's name.
const MAX_NAME: usize = 100;
/// Of a reason, a message or a URL.
const MAX_TEXT: usize = 512;
const MAX_PATH: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ShimReport {
    /// The program's bare name.
    pub program: String,
    /// True in exactly one report of each run: the one at its end, or before a plain `exec`.
    pub ran: bool,
    /// `None` if the program takes the place of the shim, which then cannot see its end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<RunReport>,
    /// How many of its streams were cut.
    pub cuts: u8,
    pub dropped_bytes: u64,
    pub archived_bytes: u64,
    /// Dropped bytes that the archive could not take.
    pub gap_bytes: u64,
    pub repairs: Vec<ShimRepair>,
    pub clone: Option<CloneResult>,
    /// Programs that this one would run without their shim.
    pub bypassed: Vec<Bypass>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ShimRepair {
    /// The name of an [`ActionKind`].
    pub kind: String,
    pub path: PathBuf,
    pub reason: String,
    pub bytes: u64,
    /// Why the repair failed, if it did.
    pub error: Option<String>,
}

/// How a command in a clone ended.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CloneResult {
    pub path: PathBuf,
    /// The URL of its origin, without credentials.
    pub repository: Option<String>,
    /// The message of a failure, or `None` for a success.
    pub failure: Option<String>,
    /// What the shim knows of the cause of a failure.
    pub cause: FailureCause,
    /// The command was a checkout or a submodule update, so no render shares the clone.
    pub in_checkout: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FailureCause {
    /// The caller stopped git, as Argo CD does at `ARGOCD_EXEC_TIMEOUT`.
    Timeout,
    /// The clone's volume is out of blocks or inodes.
    VolumeFull,
    /// The clone is at fault, and could not be replaced.
    Damage,
    /// Nothing points to the clone: an outage, a wrong password or an unknown revision.
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Bypass {
    pub program: String,
    /// What `PATH` gives in place of the shim.
    pub found: String,
}

impl Bypass {
    pub fn message(&self, caller: &str) -> String {
        let Bypass { program, found } = self;
        format!("{caller} runs {program} without its shim: PATH gives {found} first")
    }
}

impl ShimReport {
    /// The report of one run.
    pub fn of_run(program: &str) -> ShimReport {
        ShimReport {
            program: program.into(),
            ran: true,
            ..ShimReport::default()
        }
    }

    /// A report that counts no run.
    pub fn of_more(program: &str) -> ShimReport {
        ShimReport {
            ran: false,
            ..ShimReport::of_run(program)
        }
    }

    /// Adds a repair. `reason` reaches the daemon's log, so it must hold no credentials.
    pub fn repaired(&mut self, kind: ActionKind, path: &Path, reason: &str, bytes: u64) {
        self.repairs.push(ShimRepair {
            kind: kind.name().into(),
            path: path.into(),
            reason: reason.into(),
            bytes,
            error: None,
        });
    }

    /// Adds a repair that failed. `reason` and `error` must hold no credentials.
    pub fn repair_failed(
        &mut self,
        kind: ActionKind,
        path: &Path,
        reason: &str,
        error: impl std::fmt::Display,
    ) {
        // Failures come first, because the last repairs are left out of a report that is too long.
        let repair = ShimRepair {
            kind: kind.name().into(),
            path: path.into(),
            reason: reason.into(),
            bytes: 0,
            error: Some(error.to_string()),
        };
        self.repairs.insert(0, repair);
    }

    /// Like [`ShimReport::ended_in_clone`], for a failure whose cause is known.
    pub fn failed_in_clone(
        &mut self,
        path: &Path,
        repository: Option<&str>,
        failure: &str,
        cause: FailureCause,
    ) {
        self.ended_in_clone(path, repository, Some(failure));
        if let Some(result) = &mut self.clone {
            result.cause = cause;
        }
    }

    /// Says how the command ended in the clone at `path`. A later call replaces an earlier one.
    /// The caller removes credentials from `repository` and from `failure`.
    pub fn ended_in_clone(&mut self, path: &Path, repository: Option<&str>, failure: Option<&str>) {
        self.clone = Some(CloneResult {
            path: path.into(),
            repository: repository.map(Into::into),
            failure: failure.map(Into::into),
            cause: FailureCause::Other,
            in_checkout: false,
        });
    }

    /// Any process in the pod may have sent the datagram, so each text is cut to its limit.
    pub fn decode(datagram: &[u8]) -> Option<ShimReport> {
        let mut report: ShimReport = serde_json::from_slice(datagram).ok()?;
        report.shorten_texts();
        Some(report)
    }

    fn shorten_texts(&mut self) {
        shorten(&mut self.program, MAX_NAME);
        for bypass in &mut self.bypassed {
            shorten(&mut bypass.program, MAX_NAME);
            shorten(&mut bypass.found, MAX_TEXT / 2);
        }
        let mut texts = Vec::new();
        for repair in &mut self.repairs {
            shorten(&mut repair.kind, MAX_NAME);
            repair.path = lossy(&repair.path);
            texts.push(&mut repair.reason);
            texts.extend(&mut repair.error);
        }
        if let Some(clone) = &mut self.clone {
            clone.path = lossy(&clone.path);
            texts.extend(&mut clone.repository);
            texts.extend(&mut clone.failure);
        }
        if let Some(run) = &mut self.run {
            texts.extend(run.subject.texts_mut());
        }
        for text in texts {
            shorten(text, MAX_TEXT);
        }
    }

    /// Leaves out the last repairs if they do not all fit.
    fn encode(mut self) -> Vec<u8> {
        self.shorten_texts();
        loop {
            let datagram = serde_json::to_vec(&self).unwrap_or_default();
            if datagram.len() <= MAX_DATAGRAM || self.repairs.is_empty() {
                return datagram;
            }
            self.repairs.truncate(self.repairs.len() * 3 / 4);
        }
    }
}

/// The socket that a run sends its reports from.
///
/// It stays open while the run lasts. The kernel frees its port however the run dies, and that is
/// how the daemon sees a death in another container: see [`is_sender_alive`].
pub struct Sender {
    socket: Option<UdpSocket>,
    daemon: SocketAddr,
}

impl Sender {
    /// Port 0 names no daemon, so nothing is sent there.
    pub fn new(listen: SocketAddr) -> Sender {
        let daemon = address(listen);
        let mut socket = None;
        if daemon.port() != 0
            && let Ok(bound) = UdpSocket::bind((daemon.ip(), 0))
            && bound.set_nonblocking(true).is_ok()
        {
            socket = Some(bound);
        }
        Sender { socket, daemon }
    }

    /// Sends it without waiting.
    pub fn send(&self, report: ShimReport) {
        if let Some(socket) = &self.socket {
            let _ = socket.send_to(&report.encode(), self.daemon);
        }
    }
}

/// Whether the port that a report came from is still taken. Only a free port proves a death.
pub fn is_sender_alive(sender: SocketAddr) -> bool {
    UdpSocket::bind(sender).is_err()
}

/// Where the daemon that serves HTTP at `listen` takes reports. It is always a loopback address,
/// so that nothing outside the pod can send or read one.
pub fn address(listen: SocketAddr) -> SocketAddr {
    if listen.ip().is_loopback() {
        listen
    } else {
        SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), listen.port())
    }
}

/// Cuts `text` to at most `most` bytes, and frees the rest.
fn shorten(text: &mut String, most: usize) {
    text.truncate(text.floor_char_boundary(most));
    text.shrink_to_fit();
}

/// JSON cannot carry a name that is not UTF-8.
fn lossy(path: &Path) -> PathBuf {
    let mut text = path.to_string_lossy().into_owned();
    shorten(&mut text, MAX_PATH);
    text.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_of_any_size_fits_one_datagram() {
        let mut report = ShimReport::of_run("git");
        let long = "é\u{1}".repeat(5000);
        for _ in 0..1000 {
            report.repaired(ActionKind::Git, Path::new("/a/index.lock"), &long, 1);
        }
        report.ended_in_clone(Path::new("/a"), Some(&long), Some(&long));
        let datagram = report.clone().encode();
        let decoded = ShimReport::decode(&datagram).unwrap();
        assert!(datagram.len() <= MAX_DATAGRAM && !decoded.repairs.is_empty());
        let failure = decoded.clone.unwrap().failure.unwrap();
        assert!(long.starts_with(&failure) && failure.len() > 500);
    }

    #[test]
    fn a_report_of_another_release_is_read() {
        let report = ShimReport::decode(br#"{"program":"kapp","ran":true,"later":[1]}"#);
        assert_eq!(report, Some(ShimReport::of_run("kapp")));
    }

    #[test]
    fn reports_stay_on_loopback() {
        for (listen, expected) in [
            ("0.0.0.0:1", "127.0.0.1:1"),
            ("[::]:2", "127.0.0.1:2"),
            ("192.0.2.1:3", "127.0.0.1:3"),
            ("[::1]:4", "[::1]:4"),
        ] {
            assert_eq!(address(listen.parse().unwrap()).to_string(), expected);
        }
    }
}
