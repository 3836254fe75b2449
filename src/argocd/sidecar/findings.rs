//! What a person is told about the repo-server's clones, and the cure.
//!
//! Only a shim knows why git failed. A cure that could make things worse is never given on a guess:
//! an eviction is advised only for damage.

use std::path::Path;
use std::time::Duration;

use super::health::OpenClone;
use super::memory::{CloneFailure, Clones};
use crate::Locked;
use crate::error::{Error, Reason};
use crate::reconcile::{Pass, ProcVisibility};
use crate::report::shims::FailureCause;
use crate::sys::{Space, Time};

/// A shim's report arrives within this time.
const REPORT_DELAY: Duration = Duration::from_secs(1);

pub fn report_clone(pass: &Pass, path: &Path, clone: &OpenClone) {
    if let Some(failure) = clone.lasting_failure() {
        let is_full = Space::of(pass.dir).is_ok_and(|space| space.is_full());
        pass.reporter.finding(path, finding(failure, is_full));
    }
}

fn finding(failure: &CloneFailure, is_volume_full: bool) -> Error {
    let cause = if is_volume_full {
        FailureCause::VolumeFull
    } else {
        failure.cause
    };
    let (reason, what, cure) = match cause {
        FailureCause::Timeout => (
            Reason::Timeout,
            "git keeps being stopped at its timeout in this clone",
            "raise ARGOCD_EXEC_TIMEOUT on the repo-server, or fetch less with a shallow clone",
        ),
        FailureCause::VolumeFull => (
            Reason::InsufficientStorage,
            "git keeps failing in this clone, because its volume is full",
            "make the volume larger, or keep room with TAILBOUND_MIN_FREE or a budget",
        ),
        FailureCause::Damage => (
            Reason::BrokenRepository,
            "git keeps failing in this clone, which is damaged",
            "tailbound evict has it cloned again",
        ),
        FailureCause::Other => (
            Reason::BrokenRepository,
            "git keeps failing in this clone",
            "check that its remote answers, its credentials work and the revision exists",
        ),
    };
    Error::new(reason, format!("{what}: {}", failure.message)).with_cure(cure)
}

/// A sweep ends.
pub fn report_root(pass: &Pass, clones: &Clones) {
    let (settings, root) = (pass.scope.settings, Path::new(""));
    let states = clones.states.locked();
    let sealed = states.values().filter(|it| it.sealed_at > Time(0));
    let unmeasured = sealed.filter(|it| it.allocated.is_none()).count();
    drop(states);
    if unmeasured > 0 {
        let why = format!("the size of {unmeasured} sealed clones is not known, and not counted");
        pass.reporter
            .note(root, Error::new(Reason::SizeUnknown, why));
    }
    if clones.has_shims() {
        return;
    }
    let git_ran = clones.first_git_run();
    if settings.shims && git_ran.is_some_and(|time| Time::now().since(time) >= REPORT_DELAY) {
        let why = "clones are in use and no shim has run, so the shims are bypassed";
        let cure = "put the shims' directory first on the repo-server's PATH, and give it the \
                    sidecar's TAILBOUND_LISTEN; if the sidecar is meant to run alone, set \
                    TAILBOUND_SHIMS=false";
        let error = Error::new(Reason::ShimBypassed, why).with_cure(cure);
        pass.reporter.finding(root, error);
    }
    if settings.open_clones {
        return;
    }
    // The version of Argo CD cannot be seen from here.
    let visibility = ProcVisibility::now();
    if visibility != ProcVisibility::Shared {
        let why = format!(
            "tailbound cannot reopen a sealed clone that is a process's working directory: {}",
            visibility.describe()
        );
        let cure = "nothing from Argo CD 2.10.1 on; only if an older one fails with \"unable to \
                    make loader\", install the shims, or else set shareProcessNamespace";
        let note = Error::new(Reason::ProcessesHidden, why).with_cure(cure);
        pass.reporter.note(root, note);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cause_has_its_own_cure_and_only_damage_advises_an_eviction() {
        for (cause, is_full, reason, words) in [
            (
                FailureCause::Timeout,
                false,
                Reason::Timeout,
                "ARGOCD_EXEC_TIMEOUT",
            ),
            (
                FailureCause::VolumeFull,
                false,
                Reason::InsufficientStorage,
                "larger",
            ),
            (
                FailureCause::Other,
                true,
                Reason::InsufficientStorage,
                "larger",
            ),
            (
                FailureCause::Other,
                false,
                Reason::BrokenRepository,
                "credentials",
            ),
            (
                FailureCause::Damage,
                false,
                Reason::BrokenRepository,
                "evict",
            ),
        ] {
            let failure = CloneFailure {
                count: 3,
                at: Time(0),
                message: String::new(),
                cause,
                in_checkout: false,
            };
            let error = finding(&failure, is_full);
            let cure = error.cure.unwrap();
            assert!(
                error.reason == reason && cure.contains(words),
                "{cause:?}: {cure}"
            );
            assert_eq!(cure.contains("evict"), cause == FailureCause::Damage);
        }
    }
}
