//! What a killed git leaves goes without the shims too, and what a live one holds stays.

use super::harness::*;
use crate::support::*;

const STALE_MILLIS: u64 = 500;

/// It sees the repo-server's processes.
fn sidecar(argo: &Argo, arguments: &str) -> Daemon {
    let preset = "--preset argocd --root tmp --helm-root helm";
    let age = format!("--lock-stale-after {STALE_MILLIS}ms");
    argo.scratch.daemon(&format!("{preset} {age} {arguments}"))
}

fn debris(argo: &Argo, app: &App) -> Vec<String> {
    let mut locks = app.find(argo, "*.lock");
    locks.extend((app.find(argo, "tmp_pack_*").iter()).map(|_| "tmp_pack".into()));
    locks
}

/// Only the lock may fail a request, and the clone is sound and sealed afterwards.
fn assert_recovers(argo: &Argo, app: &App) {
    until("a request succeeds and the debris has gone", || {
        let rendered = app.render(argo);
        let rendered =
            rendered.inspect_err(|it| assert!(it.contains(".lock': File exists"), "{it}"));
        rendered.is_ok() && debris(argo, app).is_empty()
    });
    assert_eq!(argo.scratch.mode(argo.clone_of(&app.origin)), 0);
    let check = "git fsck --no-dangling && git status --short";
    assert_eq!(argo.in_clone(&app.origin, check), "");
}

fn recovers_from_a_lock(kill: Kill, left: &[&str]) {
    let mut argo = Argo::new(NEWEST).started();
    let mut app = App::killed(&mut argo, kill);
    let error = app.render(&argo).unwrap_err();
    assert!(
        error.contains(&format!("{}': File exists", left[0])),
        "{error}"
    );
    let daemon = sidecar(&argo, "--sweep-interval 200ms");
    assert_recovers(&argo, &app);

    // Now with the daemon looking on: what is old stays for as long as its git lives.
    let request = app.stall(&argo, kill);
    argo.scratch.age(2 * STALE_MILLIS);
    daemon.settle();
    assert_eq!(debris(&argo, &app), left);
    argo.kill_stalled(request);
    assert_recovers(&argo, &app);
    until("each removal is counted", || {
        daemon.metric("repairs_total{kind=\"git\"}") == 2.0 * left.len() as f64
    });
}

#[test]
fn a_shallow_fetch_that_was_killed_recovers() {
    recovers_from_a_lock(Kill::ShallowFetch, &["shallow.lock", "tmp_pack"]);
}

#[test]
fn a_checkout_that_was_killed_recovers() {
    recovers_from_a_lock(Kill::Checkout, &["index.lock"]);
}

/// A full fetch leaves no lock. So the next one succeeds, and the pack is sealed in with the clone,
/// where no sweep finds it.
#[test]
fn the_pack_of_a_killed_fetch_goes_though_its_clone_is_sealed_between_requests() {
    let mut argo = Argo::new(NEWEST).started();
    let app = App::killed(&mut argo, Kill::Fetch);
    app.render(&argo).unwrap();
    let daemon = sidecar(&argo, "");
    assert_eq!(debris(&argo, &app), ["tmp_pack"]);
    assert_recovers(&argo, &app);
    assert_eq!(daemon.metric("repairs_total{kind=\"clone\"}"), 0.0);
}
