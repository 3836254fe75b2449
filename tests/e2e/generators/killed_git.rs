//! git is held at a known point by `stall.sh`, and killed there as the OOM killer would.

use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, getpgid};

use super::repo_server::{ARGO, RepoServer, Repository, noise};
use crate::support::*;

const STALE_MILLIS: u64 = 500;

struct Site<'a> {
    scratch: &'a Scratch,
    server: RepoServer,
    app: Repository,
    random: Random,
}

impl Site<'_> {
    /// `hook` is the git setting through which `stall.sh` is called.
    fn new<'a>(scratch: &'a Scratch, hook: &str) -> Site<'a> {
        let (mut server, app) = (RepoServer::start(scratch), Repository::new(scratch, 1));
        scratch.write(
            format!("{}/.gitattributes", app.origin()),
            "data/75 filter=stall\n",
        );
        let script = scratch.write("stall.sh", include_str!("stall.sh"));
        scratch
            .sh(&format!(
                "git config --global {hook} 'sh {}'",
                script.display()
            ))
            .ok();
        server.ask(&app.render(0, "kustomize")).unwrap();
        Site {
            scratch,
            server,
            app,
            random: Random(1),
        }
    }

    fn daemon(&self, arguments: &str) -> Daemon {
        self.scratch.daemon(&format!(
            "{ARGO} --lock-stale-after {STALE_MILLIS}ms {arguments}"
        ))
    }

    /// Commits enough for git to fetch it as a pack. Returns a request for it, and its mark.
    fn release(&mut self, fetch_options: &str) -> (String, String) {
        for number in 0..150 {
            self.scratch.write(
                format!("{}/data/{number}", self.app.origin()),
                noise(&mut self.random, 4096),
            );
        }
        let release = self.app.commit(self.scratch);
        (
            format!(
                "{} {fetch_options} && {}",
                self.app.take(release),
                self.app.finish("kustomize")
            ),
            self.app.mark(release),
        )
    }

    /// Sends a request, and returns once its git has made `debris` and can get no further.
    fn stall(&mut self, request: &str, debris: &[&str]) {
        self.scratch.write("stall", "");
        self.server.send(request);
        until("git has stalled", || {
            self.scratch.exists("stalled") && self.debris() == debris
        });
    }

    fn kill(&mut self) {
        let filter = Pid::from_raw(self.scratch.read("stalled").trim().parse().unwrap());
        killpg(getpgid(Some(filter)).unwrap(), Signal::SIGKILL).unwrap();
        self.server.reply().unwrap_err();
        self.scratch.sh("rm stall stalled").ok();
    }

    /// Locks and temporary packs, without the random part of their names. Root sees past a seal.
    fn debris(&self) -> Vec<String> {
        let list = |dir| {
            privileged(|| {
                self.scratch
                    .list(format!("{}/{dir}", self.app.clone_path()))
            })
        };
        let locks = list(".git")
            .into_iter()
            .filter(|name| name.ends_with(".lock"));
        let packs = list(".git/objects/pack")
            .into_iter()
            .filter(|name| name.starts_with("tmp_pack_"));
        locks.chain(packs.map(|_| "tmp_pack".into())).collect()
    }

    /// Repeats a request until it succeeds and the debris has gone. Only the lock may fail it.
    fn retry(&mut self, request: &str, mark: &str) {
        until(
            "the request succeeds and the debris has gone",
            || match self.server.ask(request) {
                Ok(manifests) => {
                    assert!(manifests.contains(mark), "{manifests}");
                    self.debris().is_empty()
                }
                Err(error) => {
                    assert!(error.contains(".lock': File exists"), "{error}");
                    false
                }
            },
        );
    }

    fn assert_sound_and_sealed(&mut self) {
        assert_eq!(self.scratch.mode(self.app.clone_path()), 0);
        let (take, uuid) = (self.app.take(self.app.revisions.len() - 1), &self.app.uuid);
        let check =
            format!("{take} && git_in {uuid} fsck --no-dangling && git_in {uuid} status --short");
        assert_eq!(self.server.ask(&check), Ok(String::new()));
    }
}

fn recovers_from_a_lock(hook: &str, fetch_options: &str, debris: &[&str]) {
    let scratch = Scratch::new();
    let mut site = Site::new(&scratch, hook);
    let (request, mark) = site.release(fetch_options);
    site.stall(&request, debris);
    site.kill();
    for _ in 0..3 {
        let error = site.server.ask(&request).unwrap_err();
        assert!(
            error.contains(&format!("{}': File exists", debris[0])),
            "{error}"
        );
    }
    let daemon = site.daemon("--sweep-interval 200ms");
    site.retry(&request, &mark);

    // Now with the daemon looking on: what is old stays for as long as its git lives.
    let (request, mark) = site.release(fetch_options);
    site.stall(&request, debris);
    scratch.age(2 * STALE_MILLIS);
    daemon.settle();
    assert_eq!(site.debris(), debris);
    site.kill();
    site.retry(&request, &mark);
    until("each removal is counted", || {
        daemon.metric("repairs_total{kind=\"git\"}") == 2.0 * debris.len() as f64
    });
    site.assert_sound_and_sealed();
}

#[test]
fn a_shallow_fetch_that_was_killed_recovers() {
    recovers_from_a_lock(
        "uploadpack.packObjectsHook",
        "--depth 1",
        &["shallow.lock", "tmp_pack"],
    );
}

#[test]
fn a_checkout_that_was_killed_recovers() {
    recovers_from_a_lock("filter.stall.smudge", "", &["index.lock"]);
}

/// A full fetch leaves no lock. So the next one succeeds, and the pack is sealed in with the clone,
/// where no sweep finds it.
#[test]
fn the_pack_of_a_killed_fetch_goes_though_its_clone_is_sealed_between_requests() {
    let scratch = Scratch::new();
    let mut site = Site::new(&scratch, "uploadpack.packObjectsHook");
    let (request, mark) = site.release("");
    site.stall(&request, &["tmp_pack"]);
    site.kill();
    site.server.ask(&request).unwrap();

    let daemon = site.daemon("");
    assert_eq!(site.debris(), ["tmp_pack"]);
    site.retry(&request, &mark);
    assert_eq!(daemon.metric("repairs_total{kind=\"clone\"}"), 0.0);
    site.assert_sound_and_sealed();
}

#[test]
fn a_clone_that_never_got_its_origin_is_cloned_again() {
    let scratch = Scratch::new();
    let app = Repository::new(&scratch, 1);
    let mut killed = RepoServer::start(&scratch);
    killed.send(&format!(
        "mkdir $root/{0} && git_in {0} init -q --template= && kill -KILL $$",
        app.uuid
    ));
    assert_eq!(killed.ending_signal(), Some(9));

    let (mut server, request) = (RepoServer::start(&scratch), app.render(0, "helm"));
    let error = server.ask(&request).unwrap_err();
    assert!(
        error.contains("'origin' does not appear to be a git repository"),
        "{error}"
    );
    let _daemon = scratch.daemon(&format!(
        "{ARGO} --lock-stale-after {STALE_MILLIS}ms --sweep-interval 200ms"
    ));
    until("a request succeeds", || {
        server
            .ask(&request)
            .is_ok_and(|manifests| manifests.contains(&app.mark(0)))
    });
    assert_eq!(scratch.mode(app.clone_path()), 0);
}
