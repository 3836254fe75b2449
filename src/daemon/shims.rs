//! Takes the reports of shims, and counts and logs them.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::Path;

use tokio::net::UdpSocket;

use crate::display;
use crate::error::{Error, Reason};
use crate::reconcile::Reconciler;
use crate::report::shims::{self, MAX_DATAGRAM, ShimReport};
use crate::report::{Action, ActionKind, Outcome, OutcomeKind};

/// So many programs that no rule names get a label of their own. Further ones count as `other`.
const MAX_UNNAMED: usize = 32;
const MAX_NAME: usize = 64;

/// `None` if the port is taken. The volume matters more than the counts, so the daemon goes on.
pub async fn listen(http: SocketAddr) -> Option<UdpSocket> {
    let address = shims::address(http);
    let warn = |error| tracing::warn!(%address, "shims will not be counted: {error}");
    UdpSocket::bind(address).await.map_err(warn).ok()
}

/// Serves for ever.
pub async fn serve(socket: Option<UdpSocket>, reconciler: &Reconciler) {
    let Some(socket) = socket else {
        return std::future::pending().await;
    };
    let mut labels = Labels::new(reconciler);
    let mut datagram = vec![0; MAX_DATAGRAM];
    loop {
        if let Ok(length) = socket.recv(&mut datagram).await
            && let Some(report) = ShimReport::decode(&datagram[..length])
        {
            count(reconciler, &labels.of(&report.program), &report);
            record(reconciler, &report);
            if let Some(result) = &report.clone {
                reconciler.shim_ended(result);
            }
        }
    }
}

struct Labels {
    known: BTreeSet<String>,
    room: usize,
}

impl Labels {
    fn new(reconciler: &Reconciler) -> Labels {
        let known = BTreeSet::from_iter(reconciler.settings.programs().map(str::to_owned));
        for program in &known {
            count(reconciler, program, &ShimReport::default());
        }
        let room = known.len() + MAX_UNNAMED;
        Labels { known, room }
    }

    fn of(&mut self, program: &str) -> String {
        let name = display::name(program);
        if self.known.len() < self.room && name.len() <= MAX_NAME {
            self.known.insert(name.clone());
        }
        match self.known.contains(&name) {
            true => name,
            false => "other".into(),
        }
    }
}

fn count(reconciler: &Reconciler, program: &str, report: &ShimReport) {
    let metrics = &reconciler.report.metrics;
    let [runs, cuts] = [&metrics.shim_runs, &metrics.shim_truncations];
    runs.with_label_values(&[program]).inc_by(report.ran.into());
    cuts.with_label_values(&[program])
        .inc_by(report.cuts.into());
    metrics.dropped_bytes.inc_by(report.dropped_bytes);
    metrics.archived_bytes.inc_by(report.archived_bytes);
    metrics.archive_gap_bytes.inc_by(report.gap_bytes);
}

fn record(reconciler: &Reconciler, report: &ShimReport) {
    let program = display::name(&report.program);
    let repository = report.clone.as_ref().and_then(|it| it.repository.as_ref());
    let record = |path: &Path, subject: &str, kind| {
        reconciler.report.record(Outcome {
            repository: repository.map(display::name),
            subject: subject.into(),
            ..Outcome::new(None, path.into(), kind)
        });
    };
    for repair in &report.repairs {
        let mut kinds = ActionKind::REPAIRS.into_iter();
        if let Some(kind) = kinds.find(|kind| kind.name() == repair.kind) {
            let why = format!("{}, by the {program} shim", display::name(&repair.reason));
            let action = Action::new(kind, repair.bytes, why);
            record(&repair.path, "", OutcomeKind::Done(action));
        }
    }
    for bypass in &report.bypassed {
        let why = display::name(bypass.message(&report.program));
        let finding = OutcomeKind::Finding(Error::new(Reason::ShimBypassed, why));
        record(Path::new(&bypass.program), &program, finding);
    }
    if report.gap_bytes > 0 {
        // The shim has settings of its own, so it may have an archive where the daemon has none.
        let archive = reconciler.settings.archive.as_ref();
        let path = archive.map_or(Path::new(&report.program), |archive| &archive.dir);
        let why = format!("output of {program} was dropped without reaching the archive");
        let finding = OutcomeKind::Finding(Error::new(Reason::ArchiveGap, why));
        record(path, &program, finding);
    }
}
