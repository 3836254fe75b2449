//! A git repository for the repo-server to clone.

use super::Source;
use crate::support::*;

/// It has the paths `plain`, `overlay` (kustomize) and `chart` (Helm), each of which renders the
/// mark of the latest release.
pub struct Origin {
    /// Relative to the scratch directory.
    pub dir: String,
    pub url: String,
    /// The commit of each release.
    pub revisions: Vec<String>,
}

impl Origin {
    /// Makes the repository with its first release.
    pub fn new(scratch: &Scratch, name: &str) -> Origin {
        let dir = format!("origins/{name}");
        let mut origin = Origin {
            url: format!("file://{}", scratch.mkdir(&dir).display()),
            dir,
            revisions: Vec::new(),
        };
        origin.write(
            scratch,
            "overlay/kustomization.yaml",
            "resources: [release.yaml]\nnamePrefix: live-\n",
        );
        origin.write(
            scratch,
            "chart/Chart.yaml",
            "apiVersion: v2\nname: web\nversion: 1.0.0\n",
        );
        origin.write(
            scratch,
            "chart/templates/release.yaml",
            config_map("release", "{{ .Values.mark }}"),
        );
        origin.sh(scratch, "git init -q --template=");
        origin.commit(scratch);
        origin
    }

    /// Writes a file for the next commit.
    pub fn write(&self, scratch: &Scratch, path: &str, content: impl AsRef<[u8]>) {
        scratch.write(format!("{}/{path}", self.dir), content);
    }

    #[track_caller]
    pub fn sh(&self, scratch: &Scratch, script: &str) -> String {
        scratch.sh(&format!("cd {}\n{script}", self.dir)).ok()
    }

    /// Commits all that was written as a new release, and returns its mark.
    pub fn commit(&mut self, scratch: &Scratch) -> String {
        let mark = self.mark_of(self.revisions.len());
        for path in ["plain/release.yaml", "overlay/release.yaml"] {
            self.write(scratch, path, config_map("release", &mark));
        }
        for path in ["chart/values.yaml", "values.yaml"] {
            self.write(scratch, path, format!("mark: {mark}\n"));
        }
        let script = "git add -A; git commit -qm release; git rev-parse HEAD";
        self.revisions.push(self.sh(scratch, script).trim().into());
        mark
    }

    /// What the manifests of the latest release hold, and no others do.
    pub fn mark(&self) -> String {
        self.mark_of(self.revisions.len() - 1)
    }

    pub fn mark_of(&self, release: usize) -> String {
        format!("{}-release-{release}-end", self.dir)
    }

    /// `plain`, `overlay` or `chart` on the branch `main`.
    pub fn source(&self, path: &str) -> Source {
        Source {
            url: self.url.clone(),
            revision: "main".into(),
            path: path.into(),
            ..Source::default()
        }
    }
}

pub fn config_map(name: &str, value: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  value: {value}\n")
}

/// Bytes that git cannot compress.
pub fn noise(random: &mut Random, bytes: usize) -> Vec<u8> {
    (0..bytes).map(|_| random.below(256) as u8).collect()
}
