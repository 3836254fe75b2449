//! Asks the real git about the clone, one of its submodules, or the copy that a rebuild fills.

use std::collections::HashSet;
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use nix::libc::{SIGABRT, SIGBUS, SIGFPE, SIGSEGV};
use sha1_smol::Sha1;

use super::clone::GitClone;
use crate::sys::tied_to_us;

/// So many object ids, and git's answers to them, fit in the smallest pipe.
const BATCH: usize = 50;

pub struct Repository<'a> {
    pub clone: &'a GitClone<'a>,
    /// Both are relative to the clone.
    pub work_tree: PathBuf,
    pub git_dir: PathBuf,
}

impl GitClone<'_> {
    pub fn repository(&self) -> Repository<'_> {
        Repository::new(self, "", ".git")
    }
}

impl<'a> Repository<'a> {
    pub fn new(
        clone: &'a GitClone<'a>,
        work_tree: impl Into<PathBuf>,
        git_dir: impl Into<PathBuf>,
    ) -> Repository<'a> {
        Repository {
            clone,
            work_tree: work_tree.into(),
            git_dir: git_dir.into(),
        }
    }

    pub fn path(&self, in_git_dir: impl AsRef<Path>) -> PathBuf {
        self.git_dir.join(in_git_dir)
    }

    /// A git with the caller's credentials. It is told its repository, since in a broken one it
    /// would go on looking in the directories above.
    pub fn git(&self, arguments: &[&str]) -> Command {
        let clone = self.clone;
        let mut git = Command::new(&clone.program);
        git.args(&clone.command.options)
            .args(["-c", "gc.auto=0", "-c", "maintenance.auto=false"])
            .args(arguments)
            .current_dir(clone.path.join(&self.work_tree))
            .env("GIT_DIR", clone.path.join(&self.git_dir))
            .env("GIT_OPTIONAL_LOCKS", "0")
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("LC_ALL", "C")
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        tied_to_us(&mut git);
        git
    }

    pub fn succeeds(&self, arguments: &[&str]) -> io::Result<bool> {
        succeeded(self.git(arguments).status()?)
    }

    /// What git prints, or `None` if it fails.
    pub fn ask(&self, arguments: &[&str]) -> io::Result<Option<Vec<u8>>> {
        let output = self.git(arguments).stdout(Stdio::piped()).output()?;
        Ok(succeeded(output.status)?.then_some(output.stdout))
    }

    /// Whether git accepts its options and the configuration that is not the repository's.
    pub fn git_works(&self) -> io::Result<bool> {
        let mut git = self.git(&["hash-object", "--stdin"]);
        succeeded(git.env("GIT_DIR", "/dev/null").status()?)
    }

    /// Whether git opens it as a repository with this working tree and a usable origin.
    pub fn opens(&self) -> io::Result<bool> {
        let top = self.ask(&["rev-parse", "--is-inside-work-tree", "--show-cdup"])?;
        Ok(top.is_some_and(|top| top.trim_ascii() == b"true")
            && self.succeeds(&["remote", "get-url", "origin"])?)
    }

    pub fn has_sound_index(&self) -> io::Result<bool> {
        Ok(!self.has_garbled_index() && self.succeeds(&["ls-files"])?)
    }

    /// git ends an index with its SHA-1, but only `fsck` compares the two. A checkout takes a
    /// garbled name or id on trust, and succeeds with the wrong files.
    pub fn has_garbled_index(&self) -> bool {
        self.clone.read(self.path("index")).is_ok_and(|index| {
            index.split_last_chunk().is_none_or(|(content, sum)| {
                // With `index.skipHash` it writes zeros.
                *sum != [0; 20] && *sum != Sha1::from(content).digest().bytes()
            })
        })
    }

    /// Whether `revision` is simply not there, as opposed to there or unreadable.
    pub fn lacks(&self, revision: &str) -> io::Result<bool> {
        let commit = format!("{revision}^{{commit}}");
        let mut git = self.git(&["rev-parse", "--verify", "--quiet", &commit]);
        let output = git.stderr(Stdio::piped()).output()?;
        Ok(!succeeded(output.status)? && !has_error(&output.stderr))
    }

    /// Those of `ids` that git says it does not have.
    pub fn missing<'i>(&self, ids: &[&'i str]) -> io::Result<HashSet<&'i str>> {
        let mut git = self.git(&["cat-file", "--batch-check=%(objecttype)"]);
        let mut git = git.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut questions = git.stdin.take().expect("piped");
        let mut answers = io::BufRead::lines(io::BufReader::new(git.stdout.take().expect("piped")));
        let mut missing = HashSet::new();
        for batch in ids.chunks(BATCH) {
            // git ends at an object that it cannot read, which is for the check of the objects.
            if (questions.write_all((batch.join("\n") + "\n").as_bytes())).is_err() {
                break;
            }
            for (id, answer) in batch.iter().zip(answers.by_ref().map_while(Result::ok)) {
                missing.extend(answer.ends_with(" missing").then_some(*id));
            }
        }
        drop(questions);
        git.wait()?;
        Ok(missing)
    }
}

/// A git that was killed has given no answer. One that crashed has failed: it trusts its index
/// and its packs, and maps them into memory.
pub fn succeeded(status: ExitStatus) -> io::Result<bool> {
    match status.signal() {
        None | Some(SIGABRT | SIGBUS | SIGFPE | SIGSEGV) => Ok(status.success()),
        Some(_) => Err(io::ErrorKind::Interrupted.into()),
    }
}

/// git reports some damage on stderr alone, and carries on.
pub fn has_error(stderr: &[u8]) -> bool {
    let mut lines = stderr.split(|&byte| byte == b'\n');
    lines.any(|line| line.starts_with(b"error: ") || line.starts_with(b"fatal: "))
}
