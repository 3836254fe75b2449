//! A clone that is at fault is replaced by a fetch, and that is safe against kills and other shims.

use nix::sys::signal::Signal;

use super::*;

/// Ruins what only a checkout of the latest release reads, and has that checkout mark the clone.
fn mark(site: &Site) {
    site.sh(
        "ruin .git/objects/$(git rev-parse HEAD:chart/Chart.yaml | sed 's|..|&/|'); rm -r chart",
    );
    site.git(&format!("checkout --force {}", site.commit))
        .unwrap_err();
}

fn fetch_by_name(site: &Site) -> Command {
    site.shim(&format!(
        "fetch origin {} --tags --force --prune",
        site.commit
    ))
}

#[test]
fn a_replacement_keeps_the_origin_the_depth_submodules_and_large_files() {
    let mut site = Site::new(Needs::Submodule);
    site.scratch
        .write(format!("{CLONE}/.git/lfs/objects/ab/cd/abcd"), "large");
    let kept =
        "git remote get-url origin; cat .git/lfs/objects/*/*/*; ls -i .git/modules/lib/config";
    let (before, objects) = (site.sh(kept), site.objects());
    site.sh("echo garbage >.git/packed-refs");
    site.publish();
    site.publish();
    site.git(&format!("fetch origin {} --depth 1", site.commit))
        .unwrap();
    assert_ne!(site.objects(), objects);
    assert_eq!(site.sh(kept), before);
    let length = "git fsck >&2; git rev-list --count FETCH_HEAD";
    assert_eq!(site.sh(length), "1\n");
    assert_eq!(site.request(), Ok(()));
}

#[test]
fn a_replacement_serves_the_commits_in_use_although_they_have_left_the_remote() {
    let mut site = Site::new(Needs::Nothing);
    // As after weeks of requests for two revisions.
    site.sh(r#"yes "$(tail -n 1 .git/logs/HEAD)" | head -n 10000 >>.git/logs/HEAD"#);
    let gone = ["a", "b"].map(|name| {
        let commit = site.commit(&format!("echo {name} >gone"));
        site.ask_for(&commit).unwrap();
        commit
    });
    let rewrite = "cd origin; git reset -q --hard HEAD~2; git tag -d v1; git tag v1/x
        git reflog expire --expire=now --all; rm .git/ORIG_HEAD; git gc -q --prune=now";
    site.scratch.sh(rewrite).ok();
    site.publish();
    let objects = site.objects();
    site.git(&site.fetch_arguments()).unwrap();
    assert_ne!(site.objects(), objects);
    assert_eq!(site.git("rev-parse HEAD").unwrap().trim(), gone[1]);
    site.ask_for(&gone[0]).unwrap();
    assert_eq!(site.sh("cat gone"), "a\n");
}

/// Argo CD gives a checkout no credentials, and answers its failure with a fetch.
#[test]
fn a_private_repository_is_replaced_by_the_next_fetch() {
    let site = Site::new(Needs::Nothing);
    site.sh("git config --global protocol.file.allow never");
    mark(&site);
    let commit = &site.commit;
    let fetch = format!("--config-env protocol.file.allow=KEY fetch origin {commit} --tags");
    site.shim(&fetch).env("KEY", "always").ok();
    site.git("checkout --force FETCH_HEAD").unwrap();
    assert_eq!(site.request(), Ok(()));
}

#[test]
fn damage_that_only_a_comparison_meets_heals_at_the_next_and_fails_no_render() {
    let mut site = Site::new(Needs::Nothing);
    let old = site.commit.clone();
    site.publish();
    site.request().unwrap();
    site.sh(&format!(
        "ruin .git/objects/$(git rev-parse {old}:plain | sed 's|..|&/|')"
    ));
    let diff = format!("diff --name-only {old}..{}", site.commit);
    let compare = || {
        if site.git(&format!("cat-file -t {old}")).is_err() {
            site.git(&site.fetch_arguments()).unwrap();
        }
        site.git(&diff)
    };
    site.scratch.sh("mv origin away").ok();
    for _ in 0..2 {
        compare().unwrap_err();
        assert_eq!(site.request(), Ok(()));
    }
    site.scratch.sh("mv away origin").ok();
    assert_eq!(compare().unwrap(), "plain/release.yaml\n");
}

#[test]
fn a_kill_in_a_replacement_is_healed() {
    let site = Site::new(Needs::Nothing);
    mark(&site);
    site.stall_remote();
    let mut fetch = fetch_by_name(&site).start();
    site.await_stall();
    assert!(site.has(".git/.tailbound-rebuild"));
    fetch.signal(Signal::SIGKILL);
    fetch.ended();
    site.release_remote();
    assert_eq!(site.request(), Ok(()));
    assert!(!site.has(".git/.tailbound-rebuild"));
}

/// Release 0.1.0 swapped `objects` and `refs` one after the other, and could be killed in between.
#[test]
fn a_rebuild_that_the_first_shim_left_half_done_is_healed() {
    let mut site = Site::new(Needs::Submodule);
    site.sh(r#"cd .git; rm .tailbound-tree; mkdir .tailbound-rebuild
        mv objects .tailbound-rebuild; mkdir objects .tailbound-rebuild/refs; touch .tailbound-index.lock
        printf '[include]\n\tpath = ../config\n' >.tailbound-rebuild/config
        printf '{"origin":"%s","depth":null,"damaged":true,"unclean":true,"mends":2,"rebuilds":[%s],"restUntil":0}' \
            "file://$HOME/origin" "$(date +%s)" >.tailbound-memo
        rm modules/lib/index; touch ../lib/deleted.yaml ../plain/half.yaml"#);
    assert_eq!(site.request(), Ok(()));
    for left in [
        ".git/.tailbound-rebuild",
        "lib/deleted.yaml",
        "plain/half.yaml",
    ] {
        assert!(!site.has(left), "{left}");
    }
    site.publish();
    assert_eq!(site.request(), Ok(()));
}

#[test]
fn a_replacement_that_cannot_finish_does_not_fail_what_the_old_clone_can_serve() {
    let site = Site::new(Needs::Nothing);
    mark(&site);
    // The old clone has nothing to download, so only its replacement meets the stall.
    site.stall_remote();
    for _ in 0..2 {
        let mut fetch = site.shim(&site.fetch_arguments());
        fetch.env("ARGOCD_EXEC_TIMEOUT", "4s").ok();
        assert!(!site.has(".git/.tailbound-rebuild"));
    }
    site.release_remote();
    assert_eq!(site.request(), Ok(()));
}

#[test]
fn replacements_are_limited_but_an_outage_uses_none_up() {
    let site = Site::new(Needs::Nothing);
    site.sh(RUINED_PACK);
    site.scratch.sh("mv origin away").ok();
    (0..4).for_each(|_| _ = site.request().unwrap_err());
    site.scratch.sh("mv away origin").ok();
    for _ in 0..3 {
        assert_eq!(site.request(), Ok(()));
        site.sh(RUINED_PACK);
    }
    let damaged = site.objects();
    site.request().unwrap_err();
    assert_eq!(site.objects(), damaged);
}

#[test]
fn a_commit_that_no_clone_can_check_out_costs_one_download() {
    let site = Site::new(Needs::Nothing);
    let long_name = format!(
        "cd origin; git update-index --add --cacheinfo 100644,$(git rev-parse HEAD:chart/Chart.yaml),{}
        git commit -qm long; git rev-parse HEAD",
        "n".repeat(300)
    );
    let commit = site.scratch.sh(&long_name).ok();
    site.ask_for(commit.trim()).unwrap_err();
    let objects = site.objects();
    site.ask_for(commit.trim()).unwrap_err();
    assert_eq!(site.objects(), objects);
    assert_eq!(site.request(), Ok(()));
}

#[test]
fn fetches_that_meet_the_same_damage_all_succeed() {
    let mut site = Site::new(Needs::Nothing);
    site.sh("echo garbage >.git/packed-refs");
    site.publish();
    let mut fetches = [(); 3].map(|()| site.shim(&site.fetch_arguments()).start());
    assert!(fetches.iter_mut().all(|fetch| fetch.ended().success()));
    site.sh("git fsck");
}

#[test]
fn a_kill_in_the_swap_loses_no_submodule() {
    let site = Site::new(Needs::Submodule);
    site.sh("mkdir .tailbound-git; mv .git/modules .tailbound-git; ln .git/.tailbound-memo .tailbound-git");
    site.scratch.sh("mv origin away; mv lib gone").ok();
    assert_eq!(site.request(), Ok(()));
}

#[test]
fn a_directory_of_that_name_in_a_commit_is_not_taken_for_ours() {
    let site = Site::new(Needs::Nothing);
    let commit = site.commit("mkdir -p .tailbound-git/modules; touch .tailbound-git/.tailbound-memo .tailbound-git/modules/x");
    for _ in 0..2 {
        site.ask_for(&commit).unwrap();
    }
    assert!(site.has(".tailbound-git/modules/x") && !site.has(".git/modules"));
}

#[test]
fn only_the_nested_submodule_that_is_damaged_is_downloaded_again() {
    let site = Site::new(Needs::Submodule);
    let nest = "cd lib; git submodule -q add file://$HOME/lib nested; git commit -qm nested";
    site.scratch.sh(nest).ok();
    let commit = site.commit("git -C lib pull -q");
    site.ask_for(&commit).unwrap();
    let outer = "stat -c '%i %w' .git/modules/lib";
    let before = site.sh(outer);
    site.sh("rm -r .git/modules/lib/modules/nested/objects lib/nested/fixed.yaml");
    site.ask_for(&commit).unwrap();
    assert!(site.has("lib/nested/fixed.yaml"));
    assert_eq!(site.sh(outer), before);
}
