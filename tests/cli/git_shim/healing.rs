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

#[test]
fn debris_goes_once_it_fails_a_command_and_is_reported() {
    let mut site = Site::new(Needs::Nothing);
    let debris = [
        "refs/remotes/origin/main.lock",
        "gc.pid",
        "objects/pack/tmp_pack_Ab12Cd",
        "objects/tmp_objdir-incoming-Ab12Cd/pack/x",
    ];
    for path in debris {
        site.scratch.write(format!("{CLONE}/.git/{path}"), "x");
    }
    site.sh("touch Chart.lock");
    site.publish();
    let objects = site.objects();
    let report = site.report_of(&site.fetch_arguments());
    assert_eq!(report["repairs"].as_array().unwrap().len(), debris.len());
    assert!(debris.iter().all(|path| !site.has(&format!(".git/{path}"))));
    assert!(site.has("Chart.lock"));
    assert_eq!(site.sh("git rev-parse origin/main").trim(), site.commit);
    assert_eq!(site.objects(), objects);
}

#[test]
fn a_repair_that_fails_is_reported() {
    let site = Site::new(Needs::Nothing);
    site.sh(&format!("{RUINED_PACK}; rm -r plain"));
    site.git(&format!("checkout --force {}", site.commit))
        .unwrap_err();
    site.scratch.sh("mv origin away; git init -q origin").ok();
    let report = site.report_of(&format!("fetch origin {} --tags", site.commit));
    let error = report["repairs"][0]["error"].as_str().unwrap();
    assert_eq!(error, "its replacement could not be fetched");
}

#[test]
fn a_commit_that_reverts_an_unparsable_list_of_submodules_arrives() {
    let mut site = Site::new(Needs::Nothing);
    let broken = site.commit("printf '[submodule \"a\"]\\n<<<<<<< HEAD\\n' >.gitmodules");
    site.ask_for(&broken).unwrap_err();
    let objects = site.objects();
    site.commit("rm .gitmodules");
    site.publish();
    assert_eq!(site.request(), Ok(()));
    assert_eq!(site.objects(), objects);
}

#[test]
fn the_files_of_a_checkout_that_was_cut_short_go() {
    let site = Site::new(Needs::Submodule);
    site.sh(
        "touch plain/half.yaml .git/index.lock .git/modules/lib/index.lock
        echo half | tee lib/half.yaml >lib/release.yaml",
    );
    site.check_out(&site.commit).unwrap();
    assert!(!site.has("plain/half.yaml") && !site.has("lib/half.yaml"));
    assert_eq!(site.sh("cat lib/release.yaml"), "1");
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
