//! The faults of docs/argocd.md, on Argo CD alone and with the shims. `sidecar.rs` has the sidecar.

use super::harness::*;
use crate::support::git_faults::*;
use crate::support::*;

const HEALS: &str = "no request fails";

/// What becomes of two requests for a new commit, and of one for the commit after it.
fn outcome(argo: &Argo, mut app: App) -> String {
    let first = app.render(argo);
    let second = first.clone().or_else(|_| app.render(argo));
    app.release(argo);
    match (first, second, app.render(argo)) {
        (Ok(()), _, Ok(())) => HEALS.into(),
        (Err(error), Ok(()), Ok(())) => format!("fails once: {error}"),
        (_, Ok(()), Err(error)) => format!("fails at each commit: {error}"),
        (_, Err(error), Ok(())) => format!("fails until the next commit: {error}"),
        (_, Err(error), Err(_)) => format!("fails for good: {error}"),
    }
}

/// The name and the outcome of each fault and each kill.
fn outcomes(argo: &mut Argo, faults: &[Fault], kills: &[Kill]) -> Vec<(String, String)> {
    let mut outcomes = Vec::new();
    for fault in faults.iter().filter(|fault| argo.offers(fault.needs)) {
        outcomes.push((fault.name.into(), outcome(argo, App::damaged(argo, fault))));
    }
    for &kill in kills {
        if argo.offers(kill.needs()) {
            let app = App::killed(argo, kill);
            let (url, clone) = (app.origin.url.clone(), argo.clone_of(&app.origin));
            outcomes.push((format!("{kill:?}"), outcome(argo, app)));
            assert_eq!(argo.clone_at(&url), clone, "it has not adopted its clone");
        }
    }
    for (name, outcome) in &outcomes {
        println!("{} | {name} | {outcome:.200}", argo.version);
    }
    outcomes
}

fn assert_heals(faults: &[Fault], kills: &[Kill]) {
    for version in VERSIONS {
        // No sidecar runs, so that it cannot be what heals.
        let mut argo = Argo::new(version).with_shims().started();
        let mut outcomes = outcomes(&mut argo, faults, kills);
        outcomes.retain(|(_, outcome)| outcome != HEALS);
        assert!(outcomes.is_empty(), "{version}: {outcomes:#?}");
    }
}

#[test]
fn with_the_shims_no_request_fails_at_a_reported_fault_or_after_a_kill() {
    assert_heals(FAULTS, &KILLS);
}

#[test]
fn with_the_shims_no_request_fails_at_other_faults() {
    let sample = UNREPORTED.iter().step_by(rounds(6, 1));
    assert_heals(&sample.copied().collect::<Vec<_>>(), &[]);
}

/// Shows that the faults are faults. `LONG_TESTS=1` prints the whole column of the table.
#[test]
fn alone_it_fails() {
    let faults: Vec<Fault> = [FAULTS, BEFORE_GIT].concat();
    let faults: Vec<Fault> = faults.into_iter().step_by(rounds(5, 1)).collect();
    for version in VERSIONS {
        let mut argo = Argo::new(version).started();
        let kills = &KILLS[rounds(2, 0)..rounds(3, KILLS.len())];
        for (name, outcome) in outcomes(&mut argo, &faults, kills) {
            // A full fetch holds no lock while it downloads.
            let is_harmless = name == "Fetch";
            assert_eq!(
                outcome == HEALS,
                is_harmless,
                "{version}, {name}: {outcome}"
            );
        }
    }
}

#[test]
fn a_repair_is_counted_by_the_sidecar() {
    let argo = Argo::new(NEWEST).with_shims().started();
    let sidecar = argo.sidecar("");
    App::damaged(&argo, &FAULTS[0]).render(&argo).unwrap();
    until("the repair is counted", || {
        sidecar.metric("repairs_total{kind=\"git\"}") == 1.0
    });
}
