//! A command in a damaged clone succeeds.

use nix::sys::signal::Signal;

use super::*;

fn assert_heals(faults: &[Fault]) {
    let failure = |fault: &Fault| {
        let mut site = Site::new(fault.needs);
        site.sh(fault.script);
        if fault.needs == Needs::MovedTag {
            let script = "cd origin; git tag -d v1; git tag v1/x";
            site.scratch.sh(script).ok();
        }
        let mut next = || {
            site.publish();
            site.request()
        };
        let error = next().and_then(|()| next()).err()?;
        Some(format!("{}: {error}", fault.name))
    };
    let failures: Vec<String> = faults.iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn every_reported_fault_heals_within_the_command() {
    assert_heals(FAULTS);
}

#[test]
fn so_do_faults_that_no_one_has_reported() {
    assert_heals(UNREPORTED);
}

/// Any file of `.git`, damaged in any of the ways in which a disk or a kill damages files.
#[test]
fn so_does_random_damage() {
    let ways = [
        "rm -f $file",
        ": >$file",
        "size=$(wc -c <$file); head -c $size /dev/zero >$file",
        "echo garbage >>$file",
        "printf '\\377\\377\\377\\377' | dd of=$file bs=1 seek=$at conv=notrunc status=none",
        "truncate -s $at $file",
        "rm -rf $(dirname $file)/*/",
        "chmod 0 $file",
        "chmod 0 $(dirname $file)",
    ];
    let mut random = Random(13);
    let mut failures = 0;
    let sites = [Needs::Nothing, Needs::Shallow, Needs::Submodule].map(|needs| {
        let mut site = Site::new(needs);
        site.sh("cp -a . $HOME/loose; git gc -q; cp -a . $HOME/packed");
        site.publish();
        site
    });
    for round in 0..rounds(15, 1000) {
        let (site, sound) = (&sites[round % 3], ["loose", "packed"][random.below(2)]);
        let reset = format!("chmod -R u+rwX {CLONE}; rm -rf {CLONE}; cp -a {sound} {CLONE}");
        site.scratch.sh(&reset).ok();
        let listed = site.sh("find .git -type f ! -name '*.sample' | sort");
        let files: Vec<&str> = listed.lines().collect();
        let file = files[random.below(files.len())];
        let way = ways[random.below(ways.len())];
        let at = format!("$(($(wc -c <{file}) * {} / 100))", random.below(100));
        let script = format!("file={file}; at={at}; chmod u+w $file; {way}");
        site.sh(&script);
        if let Err(error) = site.request() {
            println!("round {round}, {sound}: {script}\n{error}");
            failures += 1;
        }
    }
    assert_eq!(failures, 0);
}

#[test]
fn damage_that_only_the_base_of_a_delta_shows_is_healed() {
    let mut site = Site::new(Needs::Nothing);
    let fetch = |site: &mut Site, lines: usize| {
        let change = format!("cd origin; seq {lines} >numbers; git add numbers");
        site.scratch.sh(&change).ok();
        site.publish();
        site.request().unwrap();
    };
    fetch(&mut site, 5000);
    site.sh(
        "blob=.git/objects/$(git rev-parse HEAD:numbers | sed 's|..|&/|')
        chmod u+w $blob; echo garbage >>$blob",
    );
    fetch(&mut site, 5001);
    assert_eq!(site.sh("tail -n 1 numbers"), "5001\n");
}

/// Argo CD compares two commits to learn whether an application's paths have changed.
#[test]
fn damage_that_only_a_comparison_meets_is_healed() {
    let mut site = Site::new(Needs::Nothing);
    let old = site.commit.clone();
    site.publish();
    site.request().unwrap();
    site.sh(&format!(
        "ruin .git/objects/$(git rev-parse {old}:plain | sed 's|..|&/|')"
    ));
    let changed = site.git(&format!("diff --name-only {old}..{}", site.commit));
    assert_eq!(changed.unwrap(), "plain/release.yaml\n");
}

#[test]
fn debris_goes_before_the_command_and_is_reported() {
    let mut site = Site::new(Needs::Nothing);
    let debris = [
        "gc.pid",
        "objects/maintenance.lock",
        "objects/pack/tmp_pack_Ab12Cd",
        "objects/ab/tmp_obj_Ab12Cd",
        "objects/tmp_objdir-incoming-Ab12Cd/pack/x",
    ];
    for path in debris {
        site.scratch.write(format!("{CLONE}/.git/{path}"), "x");
    }
    site.sh("touch Chart.lock");
    site.publish();
    let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let mut fetch = site.shim(&site.fetch_arguments());
    (fetch.env("TAILBOUND_LISTEN", socket.local_addr().unwrap().to_string())).ok();
    assert!(debris.iter().all(|path| !site.has(&format!(".git/{path}"))));
    assert!(site.has("Chart.lock"));

    let mut datagram = [0; 32 << 10];
    let length = socket.recv(&mut datagram).unwrap();
    let report: serde_json::Value = serde_json::from_slice(&datagram[..length]).unwrap();
    assert_eq!(report["repairs"].as_array().unwrap().len(), debris.len());
}

#[test]
fn the_files_of_a_checkout_that_was_cut_short_go_even_without_a_clean() {
    let site = Site::new(Needs::Submodule);
    site.sh(
        "touch plain/half.yaml .git/index.lock .git/modules/lib/index.lock
        echo half | tee lib/half.yaml >lib/release.yaml",
    );
    site.git(&format!("checkout --force {}", site.commit))
        .unwrap();
    site.git("submodule update --init --recursive").unwrap();
    assert!(!site.has("plain/half.yaml") && !site.has("lib/half.yaml"));
    assert_eq!(site.sh("cat lib/release.yaml"), "1");
}

#[test]
fn a_rebuild_keeps_the_origin_the_depth_submodules_and_large_files() {
    let mut site = Site::new(Needs::Submodule);
    site.publish();
    site.publish();
    let commit = site.commit.clone();
    site.git(&format!("fetch origin {commit} --depth 2"))
        .unwrap();
    site.scratch
        .write(format!("{CLONE}/.git/lfs/objects/ab/cd/abcd"), "large");
    let kept = "cat .git/config .git/lfs/objects/*/*/*; ls -i .git/modules/lib/config";
    let before = site.sh(kept);
    site.sh(RUINED_PACK);
    site.git(&format!("checkout --force {commit}")).unwrap();
    assert_eq!(site.sh(kept), before);
    assert_eq!(site.sh("git fsck >&2; git rev-list --count HEAD"), "2\n");
}

/// Argo CD gives a checkout no credentials, and answers its failure with a fetch.
#[test]
fn a_private_repository_is_rebuilt_by_the_next_fetch() {
    let site = Site::new(Needs::Nothing);
    site.sh(RUINED_PACK);
    site.sh("rm -r plain; git config --global protocol.file.allow never");
    let commit = &site.commit;
    site.git(&format!("checkout --force {commit}")).unwrap_err();
    let fetch = format!("--config-env protocol.file.allow=KEY fetch origin {commit} --tags");
    site.shim(&fetch).env("KEY", "always").ok();
    site.git("checkout --force FETCH_HEAD").unwrap();
    assert_eq!(site.request(), Ok(()));
}

#[test]
fn a_transport_that_outlives_its_fetch_holds_nothing_up() {
    let mut site = Site::new(Needs::Nothing);
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/app", server.local_addr().unwrap());
    let mut fetch = site.shim(&format!("fetch {url}")).start();
    let _unanswered = server.accept().unwrap();
    fetch.signal(Signal::SIGKILL);
    fetch.ended();
    site.sh("touch .git/index.lock");
    site.publish();
    assert_eq!(site.request(), Ok(()));
}

#[test]
fn a_kill_in_a_rebuild_is_healed() {
    let site = Site::new(Needs::Nothing);
    site.sh(RUINED_PACK);
    site.stall_remote();
    let mut checkout = site.shim(&format!("checkout -f {}", site.commit)).start();
    site.await_stall();
    assert!(site.has(".git/.tailbound-rebuild"));
    checkout.signal(Signal::SIGKILL);
    checkout.ended();
    site.release_remote();
    assert_eq!(site.request(), Ok(()));
    assert!(!site.has(".git/.tailbound-rebuild"));
}

#[test]
fn rebuilds_are_limited_but_an_outage_uses_none_up() {
    let site = Site::new(Needs::Nothing);
    site.sh(RUINED_PACK);
    site.scratch.sh("mv origin away").ok();
    (0..4).for_each(|_| _ = site.request().unwrap_err());
    site.scratch.sh("mv away origin").ok();
    for _ in 0..3 {
        assert_eq!(site.request(), Ok(()));
        site.sh(RUINED_PACK);
    }
    let damaged = site.sh("ls -i .git/objects/pack");
    site.request().unwrap_err();
    assert_eq!(site.sh("ls -i .git/objects/pack"), damaged);
}

#[test]
fn fetches_that_meet_the_same_damage_all_succeed() {
    let mut site = Site::new(Needs::Nothing);
    site.sh("echo garbage >.git/packed-refs");
    site.publish();
    let fetch = format!(
        "fetch origin {} --refmap= --no-write-fetch-head",
        site.commit
    );
    let mut fetches = [(); 3].map(|()| site.shim(&fetch).start());
    assert!(fetches.iter_mut().all(|fetch| fetch.ended().success()));
}
