//! After a request the working tree is what a fresh clone's would be, with plain git as the oracle.

use super::*;

const NO_SUBMODULES: (&str, &str) = ("ARGOCD_GIT_MODULES_ENABLED", "false");
const FILES: &str = "find . -name .git -prune -o -type f -exec cksum {} + | sort -k 3";

#[track_caller]
fn assert_is_fresh(site: &Site, commit: &str) {
    let fresh = format!(
        "rm -rf fresh; git clone -q origin fresh; cd fresh; git rm -rq .; git checkout -qf {commit}
        git clean -ffdxq; [ ! -e .gitmodules ] || git submodule -q update --init --recursive; {FILES}"
    );
    assert_eq!(site.sh(FILES), site.scratch.sh(&fresh).ok());
}

#[test]
fn each_commit_is_as_in_a_fresh_clone_whichever_came_before() {
    let site = Site::new(Needs::Submodule);
    let changes = [
        "git rm -q lib; rm -rf .git/modules; mkdir lib; echo plain >lib/vendored.yaml",
        "git rm -rq lib; git submodule -q add --name other file://$HOME/lib lib",
        "git mv lib moved; git config -f .gitmodules submodule.other.update merge",
        "git -C moved rm -q fixed.yaml; git -C moved commit -qm less; git -C moved push -q origin HEAD:less",
        "git config -f .gitmodules submodule.other.update none",
        "git rm -q .gitmodules",
        "echo '* text eol=crlf' >chart/.gitattributes",
    ];
    let mut commits = vec![site.commit.clone()];
    commits.extend(changes.map(|change| site.commit(change)));
    let mut random = Random(19);
    let walk = (0..commits.len()).chain((0..rounds(8, 200)).map(|_| random.below(commits.len())));
    let mut last = 0;
    for index in walk {
        if std::mem::replace(&mut last, index) != index {
            // What a render may leave behind, beside any file.
            site.sh("find . -name .git -prune -o -type f -execdir touch downloaded ';'");
        }
        site.ask_for(&commits[index]).unwrap();
        assert_is_fresh(&site, &commits[index]);
    }
}

#[test]
fn a_directory_that_git_cannot_list_keeps_no_stale_file() {
    let mut site = Site::new(Needs::Nothing);
    site.sh("touch plain/stale.yaml; chmod 300 plain");
    site.publish();
    assert_eq!(site.request(), Ok(()));
    assert_is_fresh(&site, &site.commit);
}

#[test]
fn what_a_render_left_and_git_cannot_remove_fails_no_request() {
    let site = Site::new(Needs::Submodule);
    site.sh("mkdir cache; touch cache/module; chmod 500 cache");
    assert_eq!(site.request(), Ok(()));
    assert_is_fresh(&site, &site.commit);
}

#[test]
fn an_edit_in_a_submodule_does_not_outlast_its_request() {
    let site = Site::new(Needs::Submodule);
    let rebased = site.commit("git config -f .gitmodules submodule.lib.update rebase");
    for commit in [&site.commit, &rebased] {
        site.ask_for(commit).unwrap();
        let objects = site.sh("echo edited >lib/fixed.yaml; stat -c %w .git/modules/lib");
        site.ask_for(commit).unwrap();
        assert_is_fresh(&site, commit);
        assert_eq!(site.sh("stat -c %w .git/modules/lib"), objects);
    }
}

#[test]
fn a_nested_submodule_that_was_once_left_out_comes_back() {
    let site = Site::new(Needs::Submodule);
    let changes = [
        "git submodule -q add file://$HOME/lib nested; git config -f .gitmodules submodule.nested.update none",
        "git config -f .gitmodules --unset submodule.nested.update",
    ];
    for change in changes {
        let script = format!("cd lib; {change}; git commit -qam nested");
        site.scratch.sh(&script).ok();
        let commit = site.commit("git -C lib pull -q");
        site.ask_for(&commit).unwrap();
        assert_is_fresh(&site, &commit);
    }
    assert!(site.has("lib/nested/fixed.yaml"));
}

#[test]
fn without_argo_cds_clean_dependencies_stay_for_one_commit_and_no_longer() {
    let mut site = Site::new(Needs::Nothing);
    let check_out = |site: &Site| {
        let mut git = site.shim(&format!("checkout --force {}", site.commit));
        git.envs([NO_SUBMODULES]).ok();
    };
    site.sh("mkdir chart/charts; touch chart/charts/lib-1.tgz; chmod 500 chart/charts");
    site.git(&format!("checkout --force {}", "1".repeat(40)))
        .unwrap_err();
    check_out(&site);
    assert!(site.has("chart/charts/lib-1.tgz"));
    site.publish();
    site.git(&site.fetch_arguments()).unwrap();
    check_out(&site);
    assert_is_fresh(&site, &site.commit);
}

#[test]
fn a_render_that_joins_a_comparison_finishes_the_tree_first() {
    let mut site = Site::new(Needs::Submodule);
    site.sh("touch chart/downloaded lib/downloaded");
    site.publish();
    site.git(&site.fetch_arguments()).unwrap();
    site.git(&format!("checkout --force {}", site.commit))
        .unwrap();
    assert_eq!(site.git("rev-parse HEAD").unwrap().trim(), site.commit);
    assert_is_fresh(&site, &site.commit);
    site.sh("touch chart/downloaded");
    site.git("rev-parse HEAD").unwrap();
    assert!(site.has("chart/downloaded"));
}

#[test]
fn it_fails_if_the_submodule_of_that_commit_cannot_be_had() {
    let mut site = Site::new(Needs::Submodule);
    site.publish();
    site.git("-c fetch.recurseSubmodules=no fetch origin")
        .unwrap();
    site.git(&format!("checkout --force {}", site.commit))
        .unwrap();
    site.scratch.sh("mv lib away").ok();
    let error = site.git("rev-parse HEAD").unwrap_err();
    assert!(error.contains("submodules of this commit"), "{error}");
}

#[test]
fn an_index_that_was_written_into_is_not_trusted() {
    let site = Site::new(Needs::Nothing);
    site.sh(
        r#"until touch "$HOME/now" && [ "$HOME/now" -nt .git/index ]; do :; done
        printf X | dd of=.git/index bs=1 seek=$((12 + 62 + 7)) conv=notrunc status=none"#,
    );
    assert_eq!(site.request(), Ok(()));
    assert_is_fresh(&site, &site.commit);
}

#[test]
fn submodules_whose_names_and_paths_are_reused_share_nothing() {
    let site = Site::new(Needs::Submodule);
    let changes = [
        "git mv lib moved; git submodule -q add --name second file://$HOME/lib lib",
        "touch unrelated",
        "git config -f .gitmodules --rename-section submodule.lib submodule.lib/below
        git config -f .gitmodules submodule.lib/below.path last; git add .gitmodules
        git update-index --add --cacheinfo 160000,$(git rev-parse :moved),last
        git rm -q --cached moved; rm -rf moved; mkdir last",
    ];
    for change in changes {
        site.sh("touch lib/downloaded");
        let commit = site.commit(change);
        site.ask_for(&commit).unwrap();
        assert_is_fresh(&site, &commit);
    }
}

#[test]
fn new_attributes_count_in_a_clone_that_the_shim_has_not_seen() {
    let site = Site::new(Needs::Nothing);
    site.sh("rm .git/.tailbound-*");
    let commit = site.commit("echo '* text eol=crlf' >chart/.gitattributes");
    site.ask_for(&commit).unwrap();
    assert_is_fresh(&site, &commit);
}
