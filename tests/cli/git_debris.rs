//! Repositories in a cache: all that a killed git leaves, gutted ones, and their names.

use crate::support::*;

const CACHE: &str = "--cache-dirs cache --lock-stale-after 20ms";

/// Runs `script` in `cache`, beside the repository `origin`.
fn in_cache(scratch: &Scratch, script: &str) {
    scratch.write(
        ".gitconfig",
        "[user]\nname = test\nemail = test@localhost\n[protocol \"file\"]\nallow = always\n",
    );
    scratch.write("origin/config", "[core]\na user's\n");
    scratch.write("origin/fixture.git/objects/ab/tmp_obj_Ab12Cd", "a user's");
    let origin = "cd origin; git init -q; git add .; git commit -qm one; cd ..";
    let script = format!("{origin}; mkdir cache; cd cache; {script}");
    scratch.sh(&script).ok();
}

#[test]
fn all_that_a_killed_git_leaves_goes_once_it_is_stale() {
    let scratch = Scratch::new();
    in_cache(
        &scratch,
        "git clone -q ../origin a; mkdir -p a/.git/objects/ab a/.git/reftable",
    );
    let all = || scratch.sh("find cache | sort").ok();
    let before = all();
    for debris in [
        "packed-refs.new",
        "gc.pid",
        "objects/maintenance.lock",
        "objects/info/commit-graph.lock",
        "objects/pack/.tmp-77-pack-0a1b.pack",
        "objects/ab/tmp_obj_Ab12Cd",
        "objects/tmp_objdir-incoming-Ab12Cd/pack/pack-1.pack",
        "reftable/tables.list.lock",
    ] {
        scratch.write(format!("cache/a/.git/{debris}"), "");
    }
    assert!(scratch.once("--cache-dirs cache").actions().is_empty());
    scratch.age(40);
    // Another test's git, caught before it has found its repository, may put a removal off.
    until("the debris is gone", || {
        scratch.once(CACHE).clean();
        all() == before
    });
}

#[test]
fn a_gutted_repository_is_a_finding_that_names_it_and_stays() {
    let scratch = Scratch::new();
    in_cache(
        &scratch,
        "for name in sound head objects refs sub; do git clone -q ../origin $name; done
         git clone -q --bare ../origin bare; git clone -q --bare ../origin bare.git
         git init -q local; git -C sound worktree add -q ../tree
         git -C sub submodule -q add ../origin lib
         git -C head remote set-url origin https://user:secret@example.com/a.git
         rm -r head/.git/HEAD objects/.git/objects refs/.git/refs sub/.git/modules/lib/HEAD
         rm -r bare/objects bare.git/HEAD bare.git/config",
    );
    scratch.once("--cache-dirs cache").clean();
    scratch.age(40);
    let pass = scratch.once(CACHE);
    let findings = pass.findings("BrokenRepository");
    let paths = findings.iter().map(|it| it["path"].as_str().unwrap());
    assert_eq!(
        Vec::from_iter(paths.map(|path| path.split_once("/cache/").unwrap().1)),
        [
            "bare",
            "bare.git",
            "head",
            "objects",
            "refs",
            "sub/.git/modules/lib"
        ]
    );
    assert_eq!(findings[2]["repository"], "https://example.com/a.git");
    assert!(pass.actions().is_empty() && !pass.0.to_string().contains("secret"));
}

#[test]
fn a_clone_in_a_cache_is_listed_logged_and_evicted_by_its_url() {
    let scratch = Scratch::new();
    in_cache(
        &scratch,
        "git clone -q ../origin 1f3a; git clone -q ../origin other
         git -C 1f3a remote set-url origin https://user:secret@example.com/a.git",
    );
    let daemon = scratch.daemon("--cache-dirs cache --cache-idle-after 20ms");
    let ask = |command: &str| {
        let command = format!("{command} --listen {}", daemon.address);
        scratch.tailbound(&command).ok()
    };
    for shown in [ask("status"), ask("doctor")] {
        assert!(
            shown.contains("https://example.com/a.git (1f3a)"),
            "{shown}"
        );
        assert!(!shown.contains("secret"), "{shown}");
    }
    // The daemon may hear the reads of `doctor` late, and then takes the clone for used.
    let evict = format!("evict https://example.com/a --listen {}", daemon.address);
    until("it is evicted", || {
        scratch.tailbound(&evict).feed("").status.success()
    });
    assert_eq!(scratch.list("cache"), ["other"]);
    until("the log names it", || {
        let mut log = daemon.log().into_iter();
        log.any(|it| it["action"] == "eviction" && it["repository"] == "https://example.com/a.git")
    });
}
