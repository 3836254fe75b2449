//! Turns what shims report into log lines, actions and findings.
//!
//! A failed run is a log line and no finding: most are an application's own mistake, which Argo CD
//! shows already. The line has no output of the program, since that may hold secrets.

use std::path::Path;

use crate::config::Settings;
use crate::display;
use crate::error::{Error, Reason};
use crate::reconcile::Reconciler;
use crate::report::shims::{Run, RunOutcome, RunReport, ShimRepair, ShimReport};
use crate::report::{Action, ActionKind, Outcome, OutcomeKind};

/// Of a text of a report, once it is escaped. The ledger keeps up to a thousand findings.
const MAX_SHOWN: usize = 600;

/// Logs a run that is over, if it is known to have failed. A lost run has no `last_report`.
pub fn failed_run(settings: &Settings, run: &Run, last_report: Option<&RunReport>) {
    let is_argocds = settings
        .program_policy(run.program.as_ref())
        .steps
        .is_some();
    let (what, cure) = match run.outcome {
        RunOutcome::Running | RunOutcome::Succeeded | RunOutcome::Missed => return,
        RunOutcome::Unknown => return,
        RunOutcome::Failed => ("failed", None),
        RunOutcome::Stopped if is_argocds => (
            "was stopped by its caller",
            Some("if it timed out, make it faster or raise ARGOCD_EXEC_TIMEOUT"),
        ),
        RunOutcome::Stopped => ("was stopped by its caller", None),
        RunOutcome::Killed => (
            "was killed",
            Some("if it ran out of memory, raise the container's limit: see tailbound runs"),
        ),
        // git has no keeper, which would outlive a SIGKILL from the caller and report it.
        RunOutcome::Lost if is_argocds && run.program == "git" => (
            "was killed together with its shim",
            Some(
                "unless its container restarted, it timed out: raise ARGOCD_EXEC_TIMEOUT, \
                 and the application controller's --repo-server-timeout-seconds",
            ),
        ),
        RunOutcome::Lost => (
            "was killed together with its shim",
            Some("if its container restarted, see why with kubectl describe pod"),
        ),
    };
    tracing::warn!(
        program = run.program,
        application = run.subject.application,
        path = run.subject.path,
        repository = run.subject.repository,
        outcome = run.outcome.name(),
        seconds = run.seconds,
        peakBytes = run.peak_bytes,
        exitCode = last_report.and_then(|report| report.exit_code),
        signal = last_report.and_then(|report| report.signal),
        cure,
        "{} {what}",
        run.program
    );
}

/// Records the repairs, the bypassed shims and the archive's gap that a report tells of.
pub fn outcomes(reconciler: &Reconciler, report: &ShimReport) {
    let program = display::name(&report.program);
    let of_clone = report.clone.as_ref().and_then(|it| it.repository.as_ref());
    let of_run = report
        .run
        .as_ref()
        .and_then(|it| it.subject.repository.as_ref());
    let repository = of_clone.or(of_run).map(|url| shown(url));
    let record = |path: &Path, subject: &str, kind| {
        reconciler.report.record(Outcome {
            repository: repository.clone(),
            subject: subject.into(),
            ..Outcome::new(None, path.into(), kind)
        });
    };
    for repair in &report.repairs {
        if let Some(error) = &repair.error {
            // With the error as its subject, another error at the same path is logged too.
            let error = shown(error);
            record(&repair.path, &error, failure(&program, repair, &error));
        } else if let Some(action) = action(&program, repair) {
            record(&repair.path, "", OutcomeKind::Done(action));
        }
    }
    for bypass in &report.bypassed {
        let why = shown(&bypass.message(&report.program));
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

/// `None` for a kind of repair that this release does not know.
fn action(program: &str, repair: &ShimRepair) -> Option<Action> {
    let mut kinds = ActionKind::REPAIRS.into_iter();
    let kind = kinds.find(|kind| kind.name() == repair.kind)?;
    let why = format!("{}, by the {program} shim", shown(&repair.reason));
    Some(Action::new(kind, repair.bytes, why))
}

fn failure(program: &str, repair: &ShimRepair, error: &str) -> OutcomeKind {
    let reason = shown(&repair.reason);
    let why = format!("a repair by the {program} shim failed ({reason}): {error}");
    let cure = "see the message; the shim tries again when a later request needs the repair";
    OutcomeKind::Finding(Error::new(Reason::InternalError, why).with_cure(cure))
}

fn shown(text: &str) -> String {
    let escaped = display::name(text);
    escaped[..escaped.floor_char_boundary(MAX_SHOWN)].to_owned()
}
