//! The test's side of `repo-server.sh`, and the repositories that it serves.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{ChildStdout, Stdio};

use crate::support::*;

pub const ARGO: &str = "--preset argocd --root tmp --helm-root helm";
pub const ROOT: &str = "tmp/_argocd-repo";

/// The output of a request that succeeded, or of one that failed.
pub type Reply = Result<String, String>;

pub struct RepoServer {
    process: Process,
    replies: BufReader<ChildStdout>,
}

impl RepoServer {
    pub fn start(scratch: &Scratch) -> RepoServer {
        let mut command = scratch.command("bash");
        command
            .arg0("argocd-repo-server")
            .args(["-c", include_str!("repo-server.sh")]);
        command.env("TMPDIR", scratch.mkdir("tmp"));
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).start();
        let mut server = RepoServer {
            replies: BufReader::new(process.0.stdout.take().unwrap()),
            process,
        };
        server.ask("true").unwrap();
        server
    }

    pub fn send(&mut self, request: &str) {
        self.process
            .0
            .stdin
            .as_mut()
            .unwrap()
            .write_all(format!("{request}\n").as_bytes())
            .unwrap();
    }

    pub fn reply(&mut self) -> Reply {
        let [output, status] = [(); 2].map(|()| {
            let mut field = Vec::new();
            self.replies.read_until(0, &mut field).unwrap();
            assert_eq!(field.pop(), Some(0), "the server ended: {}", text(&field));
            String::from_utf8(field).unwrap()
        });
        if status == "0" {
            Ok(output)
        } else {
            Err(output)
        }
    }

    pub fn ask(&mut self, request: &str) -> Reply {
        self.send(request);
        self.reply()
    }

    pub fn ending_signal(&mut self) -> Option<i32> {
        self.process.ended().signal()
    }
}

/// An origin with a kustomization, whose manifests name the repository and the release.
pub struct Repository {
    pub uuid: String,
    pub revisions: Vec<String>,
}

impl Repository {
    pub fn new(scratch: &Scratch, number: usize) -> Repository {
        let mut repository = Repository {
            uuid: format!("7c9e6679-7425-40de-944b-{number:012x}"),
            revisions: Vec::new(),
        };
        let write = |path: &str, content: &str| {
            scratch.write(format!("{}/{path}", repository.origin()), content)
        };
        write("base/kustomization.yaml", "resources: [web.yaml]\n");
        write(
            "base/web.yaml",
            "apiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: web\n",
        );
        write(
            "overlay/kustomization.yaml",
            "resources: [../base]\nconfigMapGenerator: [{name: release, files: [release.txt]}]\n",
        );
        scratch
            .sh(&format!("git init -q --template= {}", repository.origin()))
            .ok();
        repository.commit(scratch);
        repository
    }

    pub fn origin(&self) -> String {
        format!("origins/{}", self.uuid)
    }

    pub fn clone_path(&self) -> String {
        format!("{ROOT}/{}", self.uuid)
    }

    /// What the manifests of a revision hold, and no others do.
    pub fn mark(&self, release: usize) -> String {
        format!("release-{release}-of-{}", self.uuid)
    }

    /// Commits all that was written to the origin, and returns the number of the new release.
    pub fn commit(&mut self, scratch: &Scratch) -> usize {
        let (origin, release) = (self.origin(), self.revisions.len());
        scratch.write(format!("{origin}/overlay/release.txt"), self.mark(release));
        let commit = "git -c user.name=test -c user.email=test@localhost commit -qm release";
        let revision = scratch
            .sh(&format!(
                "cd {origin}; git add .; {commit}; git rev-parse HEAD"
            ))
            .ok();
        self.revisions.push(revision.trim().into());
        release
    }

    /// The first half of a request: open, fetch and check out.
    pub fn take(&self, release: usize) -> String {
        format!("take {} {}", self.uuid, self.revisions[release])
    }

    /// The second half: build and seal.
    pub fn finish(&self) -> String {
        format!("finish {}", self.uuid)
    }

    pub fn render(&self, release: usize) -> String {
        format!("{} && {}", self.take(release), self.finish())
    }
}
