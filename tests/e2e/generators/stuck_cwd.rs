//! "unable to make loader": kustomize inherits a working directory that it cannot search.

use std::time::{Duration, Instant};

use super::repo_server::{ARGO, ROOT, Reply, RepoServer, Repository};
use crate::support::*;

#[track_caller]
fn assert_no_loader(reply: Reply, cause: &str) {
    let error = reply.unwrap_err();
    assert!(
        error.contains("unable to make loader") && error.contains(cause),
        "{error}"
    );
}

#[test]
fn kustomize_cannot_make_its_loader_in_a_closed_directory_until_the_daemon_runs() {
    let scratch = Scratch::new();
    let app = Repository::new(&scratch, 1);
    let build = format!(
        "kustomize build {}/overlay",
        scratch.path(app.origin()).display()
    );
    let mut shell = RepoServer::start(&scratch);
    let manifests = shell
        .ask(&format!("mkdir -p work/job && cd work/job && {build}"))
        .unwrap();
    assert!(manifests.contains(&app.mark(0)), "{manifests}");

    scratch.chmod("work/job", 0);
    assert_no_loader(shell.ask(&build), "permission denied");
    let _daemon = scratch.daemon("--work-dirs work");
    assert_eq!(shell.ask(&build), Ok(manifests));
}

/// A server that stands in the sealed clone of one repository, and builds another.
struct Stuck {
    server: RepoServer,
    entered: Repository,
    built: Repository,
    manifests: String,
}

impl Stuck {
    fn new(scratch: &Scratch) -> Stuck {
        let (entered, built) = (Repository::new(scratch, 1), Repository::new(scratch, 2));
        let mut server = RepoServer::start(scratch);
        let manifests = server.ask(&built.render(0)).unwrap();
        assert!(manifests.contains(&built.mark(0)), "{manifests}");
        server
            .ask(&format!(
                "{} && enter {1} && seal {1}",
                entered.take(0),
                entered.uuid
            ))
            .unwrap();
        Stuck {
            server,
            entered,
            built,
            manifests,
        }
    }

    /// Two requests overlap as badly as they can in turn: nothing lies between the seal that ends
    /// one and the start of the other's kustomize.
    fn build_after_a_seal(&mut self) -> Reply {
        let Stuck { entered, built, .. } = self;
        let steps = [
            built.take(0),
            entered.take(0),
            format!("seal {}", entered.uuid),
            built.finish(),
        ];
        self.server.ask(&steps.join(" && "))
    }
}

/// The repair races kustomize's start, and loses if the daemon is held up for a few milliseconds.
/// The aim is no failure, which no such race can promise. Without the repair, every build fails.
#[test]
fn a_thousand_builds_that_each_follow_a_seal_almost_never_fail() {
    const BUILDS: usize = 1000;
    let scratch = Scratch::new();
    let mut stuck = Stuck::new(&scratch);
    (0..20).for_each(|_| assert_no_loader(stuck.build_after_a_seal(), "permission denied"));

    let daemon = Daemon::start(&mut scratch.tailbound(ARGO)).ready();
    let expected = Ok(stuck.manifests.clone());
    let failures: Vec<Reply> = (0..BUILDS)
        .map(|_| stuck.build_after_a_seal())
        .filter(|reply| *reply != expected)
        .collect();
    println!("{} of {BUILDS} builds failed", failures.len());
    assert!(failures.len() <= BUILDS / 200, "{failures:?}");
    failures
        .into_iter()
        .for_each(|reply| assert_no_loader(reply, "permission denied"));
    assert!(daemon.metric("repairs_total{kind=\"clone\"}") >= BUILDS as f64);
    let other = daemon
        .log()
        .into_iter()
        .find(|line| line.to_string().contains(&stuck.built.uuid));
    assert_eq!(other, None, "the other clone is left alone");
    assert_eq!(
        (scratch.mode(stuck.built.clone_path()), scratch.mode(ROOT)),
        (0, 0o300)
    );
}

/// The repair follows the seal, so a kustomize that looks between the two still fails. This
/// measures how often, and for how long a seal stands.
#[test]
fn a_seal_in_the_middle_of_a_build_leaves_a_short_window() {
    let scratch = Scratch::new();
    let mut stuck = Stuck::new(&scratch);
    let _daemon = Daemon::start(&mut scratch.tailbound(ARGO)).ready();
    let (build, entered) = (
        format!("build {}", stuck.built.uuid),
        stuck.entered.clone_path(),
    );
    stuck.server.ask(&stuck.built.take(0)).unwrap();

    let (builds, mut random, mut failures) = (1000, Random(1), 0);
    let (mut windows, start) = (Vec::new(), Instant::now());
    (0..20).for_each(|_| _ = stuck.server.ask(&build).unwrap());
    let build_time = start.elapsed() / 20;
    for _ in 0..builds {
        stuck.server.send(&build);
        std::thread::sleep(build_time * random.below(1000) as u32 / 1000);
        let sealed = Instant::now();
        scratch.chmod(&entered, 0);
        // `until` is too coarse for this.
        while scratch.mode(&entered) == 0 {
            assert!(
                sealed.elapsed() < Duration::from_secs(20),
                "the clone stays sealed"
            );
            std::thread::sleep(Duration::from_micros(20));
        }
        windows.push(sealed.elapsed());
        match stuck.server.reply() {
            Ok(manifests) => assert_eq!(manifests, stuck.manifests),
            Err(error) => {
                assert!(error.contains("permission denied"), "{error}");
                failures += 1;
            }
        }
    }
    windows.sort();
    let [median, p99, longest] =
        [builds / 2, builds * 99 / 100 - 1, builds - 1].map(|rank| windows[rank]);
    println!("{failures} of {builds} builds of {build_time:.0?} failed");
    println!(
        "a seal stood for {median:.2?} (median), {p99:.2?} (99th percentile), {longest:.2?} (longest)"
    );
    // The 4% of a busy machine, plus three standard deviations.
    assert!(failures <= builds * 6 / 100, "the window has grown");
}

/// No daemon runs. A third of the seals come before the build starts, and the others within it.
#[test]
fn with_the_shim_no_build_fails_and_no_seal_is_lifted() {
    let scratch = Scratch::new();
    let mut stuck = Stuck::new(&scratch);
    let entered = stuck.entered.clone_path();
    let build = format!("build {}", stuck.built.uuid);
    stuck.server.ask(&stuck.built.take(0)).unwrap();
    assert_no_loader(stuck.server.ask(&build), "permission denied");

    scratch.tailbound("install shims --shim kustomize").ok();
    let shims = "export PATH=$HOME/shims:$PATH TAILBOUND_PRESET=argocd TAILBOUND_ROOT=$TMPDIR";
    stuck.server.ask(shims).unwrap();
    let (expected, start) = (Ok(stuck.manifests.clone()), Instant::now());
    (0..20).for_each(|_| assert_eq!(stuck.server.ask(&build), expected));
    let build_time = start.elapsed() / 20;

    let mut random = Random(1);
    for round in 0..rounds(300, 10_000) {
        scratch.chmod(&entered, if round % 3 == 0 { 0 } else { 0o700 });
        stuck.server.send(&build);
        std::thread::sleep(build_time * random.below(1000) as u32 / 1000);
        scratch.chmod(&entered, 0);
        assert_eq!(stuck.server.reply(), expected, "round {round}");
        assert_eq!(scratch.mode(&entered), 0);
    }

    scratch
        .sh(&format!("chmod 700 {entered}; rm -rf {entered}"))
        .ok();
    assert_eq!(stuck.server.ask(&build), expected);
    // A relative path would mean something else elsewhere, so this one has to fail.
    let relative = stuck.server.ask(&format!(
        "kustomize build .{}/overlay",
        scratch.path(stuck.built.origin()).display()
    ));
    relative.unwrap_err();
}

#[test]
fn a_deleted_cwd_fails_builds_until_the_server_is_restarted() {
    let scratch = Scratch::new();
    let mut stuck = Stuck::new(&scratch);
    scratch
        .sh(&format!(
            "chmod 700 {0}; rm -rf {0}",
            stuck.entered.clone_path()
        ))
        .ok();
    assert_no_loader(stuck.build_after_a_seal(), "no such file or directory");
    let found = scratch.once(ARGO).findings("DeletedCwd");
    assert!(
        found.len() == 1
            && found[0]["path"]
                .as_str()
                .unwrap()
                .ends_with(&stuck.entered.uuid),
        "{found:?}"
    );

    assert_eq!(
        scratch
            .once(&format!("{ARGO} --restart-processes argocd-repo-server"))
            .actions(),
        ["restart"]
    );
    assert_eq!(stuck.server.ending_signal(), Some(15));
    stuck.server = RepoServer::start(&scratch);
    assert_eq!(stuck.build_after_a_seal(), Ok(stuck.manifests));
}
