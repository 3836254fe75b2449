//! What is not the clone's fault costs it nothing, and what is in use is left alone.

use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::Signal;

use super::*;

/// Every file by inode and content, but for the one that any fetch empties, and the shim's notes.
fn inventory(site: &Site) -> String {
    site.sh("find . -type f ! -name FETCH_HEAD ! -name '.tailbound-*' -printf '%i ' -exec cksum {} ';' | sort")
}

/// git and the server that it has started write to one stderr, in either order.
fn unordered(mut output: Output) -> Output {
    let mut lines = Vec::from_iter(output.stderr.split_inclusive(|&byte| byte == b'\n'));
    lines.sort();
    output.stderr = lines.concat();
    output
}

#[test]
fn a_failure_that_is_not_the_clones_reads_as_gits_own_and_changes_nothing() {
    let mut site = Site::new(Needs::Submodule);
    // A commit that `fsck` objects to, and that any new clone would have too.
    let odd = "cd origin; git update-ref HEAD $(git cat-file commit HEAD |
        sed 's/^\\(author .*\\) <.*> /\\1 /' | git hash-object -t commit -w --literally --stdin)";
    site.scratch.sh(odd).ok();
    site.publish();
    site.request().unwrap();
    site.sh("! git fsck");
    let before = inventory(&site);
    let unknown = "1".repeat(40);
    for arguments in [
        "-c remote.origin.uploadpack=false fetch origin --tags --force --prune",
        "-c protocol.file.allow=never fetch origin",
        "-c core.bare=perhaps fetch origin",
        "-c fetch.prune=perhaps fetch origin",
        "--config-env http.extraHeader=UNSET fetch origin",
        "fetch origin no-such-branch",
        "fetch origin --no-such-option",
        &format!("checkout --force {unknown}"),
        &format!("fetch origin {unknown} --tags --force --prune"),
        &format!("diff --name-only {unknown}..{}", site.commit),
        &format!("-c core.bare=perhaps checkout --force {}", site.commit),
        "checkout --force no-such-branch",
        "submodule update no-such-path",
    ] {
        let plain = site
            .scratch
            .sh(&format!("cd {CLONE}; git {arguments}"))
            .feed("");
        assert!(!plain.status.success(), "{arguments}");
        let shimmed = site.shim(arguments).feed("");
        assert_eq!(unordered(shimmed), unordered(plain), "{arguments}");
        assert_eq!(inventory(&site), before, "{arguments}");
    }
    let objects = site.objects();
    site.publish();
    site.request().unwrap();
    assert_eq!(site.objects(), objects, "it was marked");
}

#[test]
fn a_timeout_ends_the_command_by_its_signal_and_changes_nothing() {
    let mut site = Site::new(Needs::Nothing);
    site.publish();
    let before = inventory(&site);
    site.stall_remote();
    let mut fetch = site.shim(&site.fetch_arguments()).start();
    site.await_stall();
    fetch.signal(Signal::SIGTERM);
    assert_eq!(fetch.ended().signal(), Some(15));
    assert_eq!(inventory(&site), before);
    site.release_remote();
}

#[test]
fn a_clone_survives_commands_that_cannot_write() {
    let mut site = Site::new(Needs::Nothing);
    site.scratch.write("origin/large", lines(0..100_000));
    site.publish();
    let objects = "find .git/objects -type f -printf '%i %p\\n'";
    let before = site.sh(objects);
    for arguments in [
        site.fetch_arguments(),
        format!("checkout -f {}", site.commit),
    ] {
        let mut git = site.shim(&arguments);
        let mut limited = site
            .scratch
            .sh("trap '' XFSZ; ulimit -f 8; exec \"$0\" \"$@\"");
        limited.arg(git.get_program()).args(git.get_args());
        limited.envs(git.get_envs().map(|(name, value)| (name, value.unwrap())));
        let output = limited.current_dir(site.scratch.path(CLONE)).feed("");
        assert!(text(&output.stderr).contains("write"), "{output:?}");
        let after = site.sh(objects);
        assert!(before.lines().all(|object| after.contains(object)));
        git.ok();
        site.sh("rm -f large");
    }
    assert_eq!(site.request(), Ok(()));
}

#[test]
fn the_lock_of_a_live_git_stays() {
    let mut site = Site::new(Needs::Nothing);
    site.publish();
    // While its editor runs, git holds the index's lock, but not open.
    let editor = "touch $HOME/editing; while [ -e $HOME/editing ]; do sleep 0.02; done; echo x >";
    let script = format!("cd {CLONE}; echo x >plain/release.yaml; exec git commit -qa");
    let mut commit = site.scratch.sh(&script).env("GIT_EDITOR", editor).start();
    until("git has its lock", || site.scratch.exists("editing"));
    let error = site.request().unwrap_err();
    assert!(error.contains("index.lock"), "{error}");
    site.scratch.sh("rm editing").ok();
    assert!(commit.ended().success());
    assert_eq!(site.request(), Ok(()));
}

#[test]
fn a_rebuild_for_a_fetch_leaves_readers_their_files_head_and_index() {
    let mut site = Site::new(Needs::Submodule);
    let view = "cat .git/HEAD; git ls-files
        find . -name .git -prune -o -type f -printf '%p %i %C@\\n' | sort";
    site.sh("touch plain/generated.yaml; echo edit >>lib/release.yaml");
    let before = site.sh(view);
    site.sh(RUINED_PACK);
    site.publish();
    site.stall_remote();
    let mut fetch = site.shim(&site.fetch_arguments()).start();
    site.await_stall();
    assert_eq!(site.sh(view), before);
    site.release_remote();
    assert!(fetch.ended().success());
    assert_eq!(site.sh(view), before);
    site.sh("git fsck");
}

#[test]
fn elsewhere_it_is_plain_git() {
    let site = Site::new(Needs::Nothing);
    site.sh("touch .git/index.lock; cp -r . $HOME/other; cp -r . ../not-a-uuid; rm ../not*/.git/.tailbound-*");
    let checkout = format!("checkout --force {}", site.commit);
    let fails = |git: &mut Command| assert!(text(&git.feed("").stderr).contains("index.lock"));
    for dir in ["other", "tmp/_argocd-repo/not-a-uuid"] {
        fails(site.shim(&checkout).current_dir(site.scratch.path(dir)));
    }
    fails(
        site.shim(&checkout)
            .env("GIT_DIR", site.scratch.path("other/.git")),
    );
    fails(site.shim(&checkout).env("TAILBOUND_DRY_RUN", "true"));
    fails(site.shim(&checkout).env("TAILBOUND_EXCLUDE", "7c9e*"));
    fails(
        site.shim(&checkout)
            .env("TAILBOUND_RULES", "[{match: '7c9e*', git: false}]"),
    );
    site.git("ls-files").unwrap();
    assert!(site.has(".git/index.lock"));
    site.git(&checkout).unwrap();
}

#[test]
fn nothing_outside_the_clone_is_changed() {
    let site = Site::new(Needs::Submodule);
    site.scratch.write("outside/modules/a.lock", "");
    site.scratch.write("outside/shared", "");
    site.sh("ln -s $HOME/outside link; ln -s $HOME/outside .git/info
        ln $HOME/outside/shared .git/shared; chmod 0 .git/shared; chmod 500 $HOME/outside/modules
        git config -f .gitmodules submodule.../../../../../outside.path lib
        git config -f .gitmodules submodule.tracked.path chart");
    let before = site.scratch.snapshot("outside");
    site.sh("echo garbage >lib/.git");
    let _ = site.git("submodule update --init --recursive");
    assert!(site.has("chart/Chart.yaml"));
    site.sh("echo garbage >.git/index");
    assert_eq!(site.request(), Ok(()));
    assert_eq!(site.scratch.snapshot("outside"), before);
}

#[test]
fn credentials_reach_no_file_and_no_report() {
    let mut site = Site::new(Needs::Nothing);
    let url = "https://user:hunter2@127.0.0.1:1/app.git";
    site.sh(&format!(
        "rm .git/.tailbound-memo; git remote set-url origin {url}
        git config --global url.file://$HOME/origin.insteadOf {url}; {RUINED_PACK}"
    ));
    site.publish();
    site.stall_remote();
    let mut fetch = site.shim(&site.fetch_arguments()).start();
    site.await_stall();
    assert_eq!(
        site.sh("grep -rl hunter2 .."),
        format!("../{}/.git/config\n", &CLONE[17..])
    );
    site.release_remote();
    assert!(fetch.ended().success());
    assert_eq!(site.sh("grep -rl hunter2 ."), "./.git/config\n");

    let report = site.report_of("fetch origin hunter2").to_string();
    assert!(report.contains("https://127.0.0.1:1/app.git") && report.contains("git fetch failed"));
    assert!(!report.contains("hunter2"), "{report}");
}

#[test]
fn a_healthy_request_runs_the_gits_that_argo_cd_asked_for_and_no_other() {
    let site = Site::new(Needs::Nothing);
    let trace = site.scratch.path("trace");
    let commands = [
        format!("cat-file -t {}", site.commit),
        site.fetch_arguments(),
        format!("checkout --force {}", site.commit),
        "clean -ffdx".into(),
        "rev-parse HEAD".into(),
    ];
    for arguments in &commands {
        site.shim(arguments).env("GIT_TRACE2", &trace).ok();
    }
    // Only a git that no other git has started is traced under a name without a slash.
    let trace = site.scratch.read("trace");
    let names = trace
        .lines()
        .filter_map(|line| line.split_once(" cmd_name "));
    let names = names
        .map(|(_, name)| name)
        .filter(|name| !name.contains('/'));
    let asked = commands.iter().map(|it| it.split(' ').next().unwrap());
    let asked = asked.map(|name| format!("{name} ({name})"));
    assert_eq!(Vec::from_iter(names), Vec::from_iter(asked));
}

#[test]
fn an_outage_keeps_the_submodules_of_a_commit_that_the_clone_has() {
    let mut site = Site::new(Needs::Submodule);
    let renamed = site.commit("sed -i 's/submodule \"lib\"/submodule \"new\"/' .gitmodules");
    site.ask_for(&renamed).unwrap();
    site.publish();
    site.git("-c fetch.recurseSubmodules=no fetch origin")
        .unwrap();
    site.scratch.sh("mv lib away").ok();
    for _ in 0..4 {
        site.request().unwrap_err();
    }
    assert_eq!(site.ask_for(&renamed), Ok(()));
    assert_eq!(site.sh("cat lib/release.yaml"), "1");
    site.scratch.sh("mv away lib").ok();
    assert_eq!(site.request(), Ok(()));
}

#[test]
fn damage_that_no_request_meets_is_left_alone() {
    let mut site = Site::new(Needs::Nothing);
    let old = site.commit("echo old >old");
    site.commit("rm old");
    site.publish();
    site.request().unwrap();
    site.sh(&format!(
        "ruin .git/objects/$(git rev-parse {old}:old | sed 's|..|&/|')"
    ));
    let objects = site.objects();
    site.publish();
    site.scratch.sh("mv origin away").ok();
    site.request().unwrap_err();
    site.scratch.sh("mv away origin").ok();
    assert_eq!(site.request(), Ok(()));
    assert_eq!(site.objects(), objects);
}

#[test]
fn a_clone_with_sha256_ids_is_repaired_only_for_damage() {
    let site = Site::new(Needs::Nothing);
    let again = format!(
        "rm -rf origin {CLONE}; git init -q --object-format=sha256 origin
        git init -q --object-format=sha256 {CLONE}; git -C {CLONE} remote add origin file://$PWD/origin"
    );
    site.scratch.sh(&again).ok();
    site.ask_for(&site.commit("echo 1 >a")).unwrap();
    let second = site.commit("echo 2 >a");
    site.git(&site.fetch_arguments()).unwrap();
    let report = site.report_of(&format!("checkout --force {second}"));
    assert!(!report.to_string().contains("reason"), "{report}");
    site.sh(RUINED_PACK);
    site.ask_for(&site.commit("echo 3 >a")).unwrap();
    assert_eq!(site.sh("cat a"), "3\n");
}

#[test]
fn a_revision_that_is_no_commit_or_was_never_pushed_has_nothing_downloaded_again() {
    let site = Site::new(Needs::Submodule);
    let unpushed = site.commit("git -C lib commit -qm unpushed --allow-empty");
    let tree = site.sh("git rev-parse HEAD:chart");
    let objects = site.objects();
    for revision in [tree.trim(), &unpushed] {
        site.ask_for(revision).unwrap_err();
    }
    let report = site.report_of("submodule update --init --recursive");
    assert!(!report.to_string().contains("reason"), "{report}");
    assert_eq!(site.objects(), objects);
    assert_eq!(site.request(), Ok(()));
}

#[test]
fn a_dry_run_changes_nothing_and_reports_a_clone_that_keeps_failing() {
    let site = Site::new(Needs::Nothing);
    let sidecar = site.scratch.daemon("--preset argocd --root tmp --dry-run");
    site.sh("touch .git/index.lock");
    site.scratch.chmod(CLONE, 0o700);
    let before = site.scratch.snapshot(CLONE);
    for _ in 0..3 {
        let mut git = site.shim(&format!("checkout --force {}", site.commit));
        git.env("TAILBOUND_DRY_RUN", "true");
        git.env("TAILBOUND_LISTEN", &sidecar.address).feed("");
    }
    until("the clone is a finding", || {
        sidecar.settle();
        !sidecar.findings("BrokenRepository").is_empty()
    });
    assert_eq!(site.scratch.snapshot(CLONE), before);
}
