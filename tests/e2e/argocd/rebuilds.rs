//! A rebuild with the repo-server's own credentials, and the failures that must cause none.

use super::harness::*;
use crate::support::git_faults::*;
use crate::support::*;

fn ruin_objects(argo: &Argo, app: &App) {
    let script = "git repack -adq; ruin .git/objects/pack/*.pack; rm -r plain";
    argo.in_clone(&app.origin, &format!("{RUIN}{script}"));
}

#[test]
fn a_private_repository_is_rebuilt_only_for_damage_and_its_password_goes_nowhere() {
    for version in VERSIONS {
        let argo = Argo::new(version).with_shims().started();
        let (scratch, sidecar) = (&argo.scratch, argo.sidecar("--log debug"));
        let mut app = App::new(&argo, "private", Needs::Nothing);
        app.make_private(&argo);
        app.render(&argo).unwrap();
        let inventory = "find .git/objects .git/refs .git/config -printf '%p %i\\n' | sort";
        let before = argo.in_clone(&app.origin, inventory);

        // With a commit's id Argo CD asks the remote nothing, and so comes as far as git.
        let unknown = Source {
            revision: "1".repeat(40),
            ..app.source.clone()
        };
        let refused = Source {
            password: "wrong".into(),
            ..unknown.clone()
        };
        let mut errors = vec![argo.render(&unknown), argo.render(&refused)];
        scratch.write(OUTAGE, "");
        errors.push(argo.render(&unknown));
        scratch.sh(&format!("rm {OUTAGE}")).ok();
        for error in errors.into_iter().map(Result::unwrap_err) {
            assert!(error.contains("git fetch origin"), "{error}");
        }
        assert_eq!(argo.in_clone(&app.origin, inventory), before);

        // The first is met by a checkout, which has no credentials, and the second by a fetch.
        ruin_objects(&argo, &app);
        assert_eq!(app.render(&argo), Ok(()), "{version}");
        ruin_objects(&argo, &app);
        app.release(&argo);
        assert_eq!(app.render(&argo), Ok(()), "{version}");

        let rebuilds = || {
            format!("{:?}", sidecar.log())
                .matches("was rebuilt")
                .count()
        };
        until("the rebuilds are logged", || rebuilds() > 0);
        let files = argo.in_clone(&app.origin, "find . -type f -exec cat {} +");
        let log = format!("{:?}{}", sidecar.log(), argo.log());
        for kept in [
            files,
            log,
            sidecar.get("/metrics").1,
            sidecar.get("/status").1,
        ] {
            assert!(!kept.contains(PASSWORD) && !kept.contains(ENCODED_PASSWORD));
        }
    }
}

#[test]
fn large_files_and_submodules_survive_a_rebuild() {
    for version in VERSIONS {
        let argo = Argo::new(version).with_shims().started();
        let scratch = &argo.scratch;
        let mut app = App::new(&argo, "large", Needs::Submodule);
        app.origin.sh(scratch, "git lfs track 'plain/*'");
        app.release(&argo);
        app.source.lfs = true;
        let large = Source {
            path: "plain".into(),
            ..app.source.clone()
        };
        let expected = argo.render(&large).unwrap();
        assert!(expected.contains(&app.origin.mark()), "{expected}");

        let kept = "find .git/lfs/objects .git/modules/lib/objects -type f -printf '%i\\n' | sort";
        let before = argo.in_clone(&app.origin, kept);
        ruin_objects(&argo, &app);
        assert_eq!(argo.render(&large), Ok(expected));
        assert_eq!(app.render(&argo), Ok(()));
        assert_eq!(argo.in_clone(&app.origin, kept), before);
    }
}

/// Argo CD fetches large files only together with a commit that it lacks.
#[test]
fn large_files_whose_fetch_failed_are_not_rendered_as_pointers() {
    let argo = Argo::new(NEWEST).with_shims().started();
    let mut app = App::new(&argo, "large", Needs::Nothing);
    app.origin.sh(&argo.scratch, "git lfs track 'plain/*'");
    app.release(&argo);
    app.source.lfs = true;
    assert_eq!(app.render(&argo), Ok(()));
    app.release(&argo);
    app.origin.sh(&argo.scratch, "mv .git/lfs .git/away");
    for _ in 0..2 {
        argo.render(&app.source).unwrap_err();
    }
    app.origin
        .sh(&argo.scratch, "rm -rf .git/lfs; mv .git/away .git/lfs");
    assert_eq!(app.render(&argo), Ok(()));
}

#[test]
fn the_large_files_of_a_pull_request_are_fetched() {
    let argo = Argo::new(NEWEST).with_shims().started();
    let mut app = App::new(&argo, "large", Needs::Nothing);
    let branch_off = "git lfs track 'plain/*'; git checkout -q --detach";
    app.origin.sh(&argo.scratch, branch_off);
    app.release(&argo);
    let open = "git update-ref refs/pull/1/head HEAD; git checkout -q main";
    app.origin.sh(&argo.scratch, open);
    app.source.lfs = true;
    app.source.revision = app.origin.revisions.last().unwrap().clone();
    assert_eq!(app.render(&argo), Ok(()));
}
