//! The shims of the `argocd` preset around real git. `tests/e2e/argocd` has the real repo-server.

mod harm;
mod healing;
mod replacing;
mod trees;

use std::process::{Command, Output};

use crate::support::git_faults::*;
use crate::support::*;

const CLONE: &str = "tmp/_argocd-repo/7c9e6679-7425-40de-944b-e07fc1f90ae7";
const RUINED_PACK: &str = "git repack -adq; ruin .git/objects/pack/*.pack";

/// An origin, and a clone of it as Argo CD makes one.
struct Site {
    scratch: Scratch,
    needs: Needs,
    release: usize,
    commit: String,
}

impl Site {
    fn new(needs: Needs) -> Site {
        let scratch = Scratch::new();
        scratch.tailbound("install shims --shim git").ok();
        let config = "[user]\nname = test\nemail = test@localhost\n[init]\ndefaultBranch = main\n\
            [protocol \"file\"]\nallow = always\n";
        scratch.write(".gitconfig", config);
        scratch.write("origin/chart/Chart.yaml", lines(0..20));
        scratch.write("origin/chart/templates/a.yaml", lines(20..40));
        let setup = format!(
            "git init -q --template= {CLONE}; git -C {CLONE} remote add origin file://$PWD/origin
            git init -q --template= origin; cd origin; git commit -qm root --allow-empty; git tag v1"
        );
        scratch.sh(&setup).ok();
        if needs == Needs::Submodule {
            let setup = "git init -q --template= lib; touch lib/fixed.yaml
                git -C lib add .; git -C lib commit -qm root
                git -C origin submodule -q add file://$PWD/lib lib";
            scratch.sh(setup).ok();
        }
        let mut site = Site {
            scratch,
            needs,
            release: 0,
            commit: String::new(),
        };
        site.publish();
        site.request().unwrap();
        site
    }

    fn publish(&mut self) {
        self.release += 1;
        let release = self.release.to_string();
        self.scratch.write("origin/plain/release.yaml", &release);
        if self.needs == Needs::Submodule {
            self.scratch.write("lib/release.yaml", &release);
            let script = "cd lib; git add .; git commit -qm release; git -C ../origin/lib pull -q";
            self.scratch.sh(script).ok();
        }
        let script = "cd origin; git add .; git commit -qm release; git rev-parse HEAD";
        self.commit = self.scratch.sh(script).ok().trim().into();
    }

    /// Runs a script in the clone, with plain git.
    #[track_caller]
    fn sh(&self, script: &str) -> String {
        let script = format!("{RUIN}cd {CLONE}\n{script}");
        self.scratch.sh(&script).ok()
    }

    fn shim(&self, arguments: &str) -> Command {
        let shims = self.scratch.path("shims");
        let path = format!("{}:{}", shims.display(), std::env::var("PATH").unwrap());
        let mut git = self.scratch.command(shims.join("git"));
        git.args(arguments.split_whitespace())
            .current_dir(self.scratch.path(CLONE))
            .env("PATH", path)
            .env("TAILBOUND_PRESET", "argocd")
            .env("TAILBOUND_ROOT", self.scratch.path("tmp"));
        git
    }

    fn git(&self, arguments: &str) -> Result<String, String> {
        let Output {
            status,
            stdout,
            stderr,
        } = self.shim(arguments).feed("");
        match status.success() {
            true => Ok(text(&stdout)),
            false => Err(format!("git {arguments}: {}", text(&stderr))),
        }
    }

    fn fetch_arguments(&self) -> String {
        match self.needs {
            Needs::Shallow => format!("fetch origin {} --depth 1 --force --prune", self.commit),
            _ => "fetch origin --tags --force --prune".into(),
        }
    }

    /// Argo CD's commands from the checkout on.
    fn check_out(&self, revision: &str) -> Result<(), String> {
        self.git(&format!("checkout --force {revision}"))?;
        if self.has(".gitmodules") {
            self.git("submodule sync --recursive")?;
            self.git("submodule update --init --recursive")?;
        }
        self.git("clean -ffdx").map(drop)
    }

    /// Argo CD's commands for a commit.
    fn ask_for(&self, commit: &str) -> Result<(), String> {
        if self.git(&format!("cat-file -t {commit}")).is_err() {
            self.git(&self.fetch_arguments())?;
        }
        if self.check_out(commit).is_err() {
            let extent = match self.needs {
                Needs::Shallow => "--depth 1",
                _ => "--tags",
            };
            self.git(&format!("fetch origin {commit} {extent} --force --prune"))?;
            self.check_out("FETCH_HEAD")?;
        }
        Ok(())
    }

    /// Succeeds if a request for the latest release gets that release's files.
    fn request(&self) -> Result<(), String> {
        self.ask_for(&self.commit)?;
        let mut files = vec!["plain/release.yaml"];
        if self.needs == Needs::Submodule {
            files.extend(["lib/release.yaml", "lib/fixed.yaml"]);
        }
        let releases = files
            .iter()
            .filter(|it| it.ends_with("release.yaml"))
            .count();
        let expected = self.release.to_string().repeat(releases) + &lines(0..40);
        files.extend(["chart/Chart.yaml", "chart/templates/a.yaml"]);
        let read = |file| std::fs::read_to_string(self.scratch.path(CLONE).join(file));
        let found: Result<String, _> = files.iter().map(read).collect();
        let found = found.map_err(|error| error.to_string())?;
        (found == expected).then_some(()).ok_or(found)
    }

    /// Runs a script in the origin, and commits what it has changed.
    fn commit(&self, script: &str) -> String {
        let script = format!("cd origin\n{script}\ngit add -A; git commit -qm change");
        self.scratch.sh(&script).ok();
        let head = self.scratch.sh("git -C origin rev-parse HEAD").ok();
        head.trim().into()
    }

    /// Which directory holds the objects. Only a replacement changes that.
    fn objects(&self) -> String {
        self.sh("stat -c '%i %w' .git/objects")
    }

    /// Runs a command, and returns what the shim tells the sidecar at its end.
    fn report_of(&self, arguments: &str) -> serde_json::Value {
        let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
        let address = socket.local_addr().unwrap().to_string();
        self.shim(arguments)
            .env("TAILBOUND_LISTEN", address)
            .feed("");
        socket.set_nonblocking(true).unwrap();
        let (mut datagram, mut last) = ([0; 32 << 10], Vec::new());
        while let Ok(length) = socket.recv(&mut datagram) {
            last = datagram[..length].to_vec();
        }
        serde_json::from_slice(&last).unwrap()
    }

    fn has(&self, path: &str) -> bool {
        self.scratch.exists(format!("{CLONE}/{path}"))
    }

    /// Makes the remote stop before it sends a pack, until the file `stall` is removed.
    fn stall_remote(&self) {
        let hook = "#!/bin/sh\ntouch $HOME/stalled\n\
            while [ -e $HOME/stall ]; do sleep 0.02; done\nexec \"$@\"\n";
        self.scratch.write("hook", hook);
        let script = "chmod +x hook; touch stall
            git config --global uploadpack.packObjectsHook $PWD/hook";
        self.scratch.sh(script).ok();
    }

    fn await_stall(&self) {
        until("the remote stalls", || self.scratch.exists("stalled"));
    }

    fn release_remote(&self) {
        self.scratch.sh("rm stall").ok();
    }
}
