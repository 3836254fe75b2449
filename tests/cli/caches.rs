//! Git debris, with real git, and the cache budget.

use std::process::Stdio;

use crate::support::*;

const CACHE: &str = "--cache-dirs cache --lock-stale-after 20ms";
const GIT: &str =
    "git -c user.name=test -c user.email=test@localhost -c protocol.file.allow=always";

fn repositories(scratch: &Scratch) {
    scratch.write("origin/Chart.lock", "a user's");
    scratch.write("origin/docs/refs/index.lock", "a user's");
    scratch
        .sh(&format!(
            "cd origin; git init -q; git init -q --bare fixture; touch fixture/index.lock fixture/objects/.keep fixture/refs/.keep
             git add .; {GIT} commit -qm one; cd ..; mkdir cache; cd cache
             git clone -q --no-hardlinks ../origin clone; git clone -q --no-hardlinks --bare ../origin bare.git
             cd clone; git worktree add -q ../tree; {GIT} submodule add -q ../origin sub"
        ))
        .ok();
}

#[test]
fn stale_debris_goes_from_every_kind_of_git_directory_and_nothing_else() {
    let scratch = Scratch::new();
    repositories(&scratch);
    scratch.write("cache/clone/.git/objects/pack/pack-1.keep", "");
    let files = || scratch.sh("find cache -type f | sort").ok();
    let before = files();
    for debris in [
        "clone/.git/index.lock",
        "clone/.git/shallow.lock",
        "clone/.git/HEAD.lock",
        "clone/.git/refs/remotes/origin/a/refs/b.lock",
        "clone/.git/worktrees/tree/index.lock",
        "clone/.git/modules/sub/index.lock",
        "bare.git/packed-refs.lock",
        "bare.git/objects/pack/tmp_pack_a1",
        "bare.git/objects/pack/tmp_idx_a1",
        "bare.git/index",
    ] {
        scratch.write(format!("cache/{debris}"), "");
    }
    assert!(
        text(&scratch.sh("git -C cache/tree reset --hard").feed("").stderr).contains("File exists")
    );
    assert!(
        scratch.once("--cache-dirs cache").actions().is_empty(),
        "it is not stale yet"
    );
    scratch.age(40);
    // Another test's git, caught before it has found its repository, may put a removal off.
    until("the debris is gone", || {
        scratch.once(CACHE).clean();
        files() == before
    });
    scratch.sh("git -C cache/tree reset --hard").ok();
}

#[test]
fn the_lock_of_a_git_that_is_still_working_stays() {
    let scratch = Scratch::new();
    repositories(&scratch);
    // git has closed this lock by the time that it waits for the commit of the transaction.
    let mut git = scratch
        .command("git")
        .args(["-C", "cache/tree", "update-ref", "--stdin"])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .start();
    let head = scratch.sh("git -C origin rev-parse HEAD").ok();
    std::io::Write::write_all(
        git.0.stdin.as_mut().unwrap(),
        format!("start\ncreate refs/heads/new {head}prepare\n").as_bytes(),
    )
    .unwrap();
    let lock = "cache/clone/.git/refs/heads/new.lock";
    until("git holds the lock", || {
        scratch.exists(lock) && scratch.stat(lock).len() > 0
    });
    scratch.write("cache/bare.git/HEAD.lock", "");
    scratch.age(40);
    until("another repository's lock is gone", || {
        assert!(
            scratch
                .once(CACHE)
                .notes("Busy")
                .iter()
                .any(|note| note["path"].as_str().unwrap().ends_with(lock))
        );
        !scratch.exists("cache/bare.git/HEAD.lock")
    });
    assert!(scratch.exists(lock));
    drop(git);
    until("the killed git's lock is gone", || {
        scratch.once(CACHE).actions() == ["git"]
    });
}

#[test]
fn a_lock_stays_while_it_is_open_or_a_pack_is_arriving() {
    let scratch = Scratch::new();
    repositories(&scratch);
    scratch.write("cache/bare.git/shallow.lock", "");
    let _holder = scratch
        .holding("exec 3>cache/clone/.git/index.lock 4>cache/bare.git/objects/pack/tmp_pack_1");
    scratch.age(40);
    let pass = scratch.once(CACHE).clean();
    assert!(pass.actions().is_empty() && pass.notes("Busy").len() == 3);
}

fn entries(scratch: &Scratch, names: &[&str]) {
    for name in names {
        scratch.write(format!("cache/{name}/data"), vec![1; 100 << 10]);
        scratch.age(15);
    }
}

#[test]
fn whole_entries_go_least_recently_used_first() {
    let scratch = Scratch::new();
    entries(&scratch, &["read", "held", "oldest", "older", "newest"]);
    scratch
        .sh("truncate -s 1G cache/newest/sparse; touch -a cache/read/data")
        .ok();
    let _holder = scratch.holding("cd cache/held");
    scratch.age(40);
    let pass = scratch
        .once("--cache-dirs cache --cache-max-bytes 350Ki --cache-idle-after 20ms")
        .clean();
    assert_eq!(scratch.list("cache"), ["held", "newest", "read"]);
    assert!((300 << 10..350 << 10).contains(&pass.0["directories"][0]["bytes"].as_u64().unwrap()));
}

#[test]
fn a_budget_that_cannot_be_met_is_a_finding() {
    let scratch = Scratch::new();
    entries(&scratch, &["a", "b"]);
    assert_eq!(
        scratch
            .once("--cache-dirs cache --cache-max-bytes 1Ki")
            .findings("OverBudget")
            .len(),
        1
    );
    // The children of one repository are no entries.
    scratch.sh("git init -q cache").ok();
    scratch.age(40);
    let pass = scratch.once("--cache-dirs cache --cache-max-bytes 1Ki --cache-idle-after 20ms");
    assert!(pass.actions().is_empty() && pass.findings("OverBudget").len() == 1);
}

#[test]
fn growth_is_met_without_waiting_for_the_interval() {
    let scratch = Scratch::new();
    entries(&scratch, &["old"]);
    let _daemon =
        scratch.daemon("--cache-dirs cache --cache-max-bytes 150Ki --cache-idle-after 10ms");
    entries(&scratch, &["new"]);
    until("the old entry is gone", || scratch.list("cache") == ["new"]);
}
