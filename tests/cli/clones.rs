//! Argo CD's clones and charts, with a shell in the repo-server's part. The real one is in `e2e`.

use std::os::unix::net::UnixListener;

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use serde_json::Value;

use crate::presets::{ARGO, clone, uuid};
use crate::support::*;

const CLONES: &str = "tmp/_argocd-repo";

/// Does to the volume what a starting repo-server does.
fn start_server(scratch: &Scratch) {
    let socket = "tmp/reposerver-ask-pass.sock";
    let script = format!("rm -f {socket}; chmod 700 {CLONES}/*; chmod 0 {CLONES}/*");
    scratch.age(15);
    scratch.sh(&script).ok();
    scratch.age(15);
    UnixListener::bind(scratch.path(socket)).unwrap();
    scratch.age(15);
}

fn entry(daemon: &Daemon, number: u8) -> Value {
    daemon.settle();
    let status = daemon.status();
    let mut entries = status["directories"][1]["entries"]
        .as_array()
        .unwrap()
        .iter();
    entries
        .find(|it| it["name"] == uuid(number))
        .unwrap()
        .clone()
}

#[test]
fn a_checkout_that_the_sidecar_slept_through_is_counted_and_remembered() {
    let scratch = Scratch::new();
    scratch.write("lib/deep/data", vec![1; 300 << 10]);
    scratch.write("origin/top", vec![2; 200 << 10]);
    for number in 0..100 {
        scratch.write(format!("origin/apps/{number}/a/file"), lines(0..number * 9));
    }
    let git = "git -c user.name=a -c user.email=a@localhost -c protocol.file.allow=always";
    let commit = format!("git add .; {git} commit -qm one");
    let path = format!("{CLONES}/{}", uuid(1));
    let script = format!(
        "cd lib; git init -q; {commit}; cd ../origin; git init -q -b main
         {git} submodule -q add $HOME/lib vendor/lib; {commit}; cd ..
         git init -q {path}; git -C {path} remote add origin file://$HOME/origin"
    );
    scratch.sh(&script).ok();
    let daemon = scratch.daemon(ARGO);
    daemon.process.freeze();
    let request = format!(
        "cd {path}; git fetch -q origin; git checkout -q origin/main
         {git} submodule -q update --init --no-recommend-shallow --depth 1 2>/dev/null
         du -sB1 . | cut -f1; chmod 0 ."
    );
    let du: f64 = scratch.sh(&request).ok().trim().parse().unwrap();
    let sealed = scratch.snapshot(&path);
    daemon.process.signal(nix::sys::signal::Signal::SIGCONT);
    let counted = entry(&daemon, 1);
    let ratio = counted["bytes"].as_f64().unwrap() / du;
    assert!((0.99..1.01).contains(&ratio), "{counted} for {du}");
    assert!(counted["repository"].as_str().unwrap().ends_with("/origin"));

    drop(daemon);
    assert_eq!(entry(&scratch.daemon(ARGO), 1), counted);
    assert_eq!(scratch.snapshot(&path), sealed, "its seal was never lifted");
}

#[test]
fn a_restart_of_the_repo_server_makes_no_clone_young() {
    let scratch = Scratch::new();
    let path = clone(&scratch, 1);
    let daemon = scratch.daemon(ARGO);
    scratch.chmod(&path, 0);
    daemon.settle();
    scratch.age(1100);
    start_server(&scratch);
    daemon.settle();
    drop(daemon);
    start_server(&scratch);
    let pass = scratch.once(&format!("{ARGO} --cache-max-age 1s"));
    assert_eq!(pass.actions(), ["eviction"]);
    assert_eq!(pass.0["actions"][0]["repository"], "/origin");
    assert!(scratch.list(CLONES).is_empty());
}

#[test]
fn debris_from_before_the_repo_servers_start_goes_at_once_and_later_debris_stays() {
    let scratch = Scratch::new();
    let path = clone(&scratch, 1);
    let [old, new] = ["index.lock", "shallow.lock"].map(|name| format!("{path}/.git/{name}"));
    scratch.write(&old, "");
    start_server(&scratch);
    scratch.chmod(&path, 0o700);
    scratch.write(&new, "");
    until("the old lock is gone", || {
        scratch.once(ARGO).clean();
        !scratch.exists(&old)
    });
    assert!(scratch.exists(&new));
}

#[test]
fn a_broken_clone_goes_after_a_request_has_met_it_and_one_in_the_making_stays() {
    let scratch = Scratch::new();
    scratch.mkdir(CLONES);
    let daemon = scratch.daemon(ARGO);
    let stay = [
        "mkdir {}",
        "mkdir -p {}/.git/objects",
        "umask 077; mkdir -p {}/.git",
        "mkdir {}; sleep 0.02; chmod 700 {}",
    ];
    for (number, script) in (0..).zip(stay) {
        let path = format!("{CLONES}/{}", uuid(number));
        scratch.sh(&script.replace("{}", &path)).ok();
    }
    // It may be rendering a commit that it had.
    let no_origin = clone(&scratch, 4);
    scratch.write(format!("{no_origin}/.git/config"), "");
    let broken = clone(&scratch, 5);
    scratch.write(format!("{broken}/.git/HEAD"), "");
    scratch.age(15);
    for path in [&no_origin, &broken] {
        scratch.chmod(path, 0o700);
    }
    until("it is gone", || {
        // Retries do not keep it young.
        let _ = scratch.sh(&format!("chmod 700 {broken}")).feed("");
        !scratch.exists(&broken)
    });
    daemon.settle();
    assert_eq!(scratch.list(CLONES), [0, 1, 2, 3, 4].map(uuid));
}

#[test]
fn a_clone_of_unknown_size_is_noted_once_and_only_if_it_stays() {
    let scratch = Scratch::new();
    let paths = [1, 2].map(|number| clone(&scratch, number));
    let _holder = scratch.holding(&format!("exec 3<{}/app/data", paths[0]));
    paths.iter().for_each(|path| scratch.chmod(path, 0));
    scratch.age(40);
    let pass = scratch.once(&format!("{ARGO} --cache-max-age 20ms"));
    assert_eq!(scratch.list(CLONES), [uuid(1)]);
    let notes = pass.0["notes"].to_string();
    assert!(notes.contains("the size of 1 sealed"), "{notes}");
}

#[test]
fn no_directory_has_a_trash_name_and_a_repository_at_once() {
    let scratch = Scratch::new();
    let path = clone(&scratch, 1);
    scratch.write(format!("{path}/HEAD"), "ref: refs/heads/main\n");
    let changes = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK).unwrap();
    let flags = AddWatchFlags::IN_MOVED_FROM | AddWatchFlags::IN_DELETE;
    for dir in [CLONES, &path] {
        changes.add_watch(&scratch.path(dir), flags).unwrap();
    }
    scratch.chmod(&path, 0);
    scratch.age(40);
    scratch.once(&format!("{ARGO} --cache-max-age 20ms"));
    let gone = changes
        .read_events()
        .unwrap()
        .into_iter()
        .filter_map(|it| it.name);
    let gone = Vec::from_iter(gone.map(|name| name.into_string().unwrap()));
    assert_eq!(gone[..3], [&uuid(1), ".git", "HEAD"]);
    assert!(gone[3].starts_with("7a11b00d-"), "{gone:?}");
    assert!(gone.last().unwrap().starts_with(".tailbound-trash2-"));
}

#[test]
fn a_damaged_chart_goes_even_if_it_is_open_and_a_download_stays() {
    let scratch = Scratch::new();
    scratch.mkdir(CLONES);
    let daemon = scratch.daemon(ARGO);
    let names = [0, 1, 2, 3, 4, 5, 6, 7].map(|it| format!("{CLONES}/{}", uuid(it)));
    scratch.write("chart/values.yaml", lines(0..5000));
    let script = format!(
        "set -- {}; tar czf a.tgz chart; tar cf a.tar chart
         cp a.tgz $1; cp a.tar $2; head -c 2000 a.tar >$3; cp a.tgz $4; cp a.tgz $5; cp a.tgz $6
         head -c 2048 a.tar >$7; : >$8; exec 3>>$3 4<$4",
        names.join(" ")
    );
    let _server = scratch.holding(&script);
    daemon.settle();
    let damage = format!(
        "set -- {}; truncate -s -100 $4; echo garbage >$5
         printf damage | dd of=$6 bs=1 seek=3000 conv=notrunc status=none",
        names.join(" ")
    );
    scratch.sh(&damage).ok();
    until("the damaged ones are gone", || {
        scratch.list(CLONES) == [0, 1, 2].map(uuid)
    });
    daemon.settle();
    assert_eq!(scratch.list(CLONES), [0, 1, 2].map(uuid));
}
