//! What is known of the git repositories below a root: their URLs, and what they lack.
//!
//! `HEAD` and `config` are read again only when they have changed. Reading them at each sweep would
//! hide everyone else's reads of them, which keep an entry of a cache alive.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::clock::TICK;
use super::reads::{Reads, hash};
use crate::git::{self, Lack};
use crate::sys::{Dir, Stat, Time};
use crate::{Locked, display};

/// Further repositories are known by their paths alone.
const MAX_URL_BYTES: usize = 4 << 20;
const MAX_URL: usize = 512;
const MAX_KNOWN_DIRS: usize = 16_384;

/// What the small files of a directory say.
#[derive(Clone, Copy)]
pub struct GitDirFacts {
    /// Its `config` is one that git wrote.
    pub has_git_config: bool,
    pub lack: Option<Lack>,
}

#[derive(Default)]
struct Urls {
    /// Without credentials.
    by_path: HashMap<PathBuf, String>,
    bytes: usize,
}

#[derive(Default)]
pub struct Repositories {
    urls: Mutex<Urls>,
    /// By the hash of a git directory's path.
    known: Mutex<HashMap<u64, KnownDir>>,
}

struct KnownDir {
    facts: GitDirFacts,
    /// The change times of the directory, `HEAD` and `config` when they were read.
    times: [Time; 3],
    /// It has been asked about since the last sweep began.
    is_seen: bool,
}

fn weight(path: &Path, url: &str) -> usize {
    path.as_os_str().len() + url.len() + 96
}

impl Repositories {
    /// Looks into `git_dir`, which lies at `git_path` and belongs to the repository at `path`.
    pub fn facts(&self, reads: &Reads, path: &Path, git_path: &Path, git_dir: &Dir) -> GitDirFacts {
        let stats = [
            Stat::of(git_dir),
            git_dir.stat(c"HEAD"),
            git_dir.stat(c"config"),
        ];
        let times = stats.map(|stat| stat.map_or(Time(0), |stat| stat.changed));
        let is_settled = times.iter().all(|&time| Time::now().since(time) >= TICK);
        if let Some(known) = self.known.locked().get_mut(&hash(git_path))
            && known.times == times
        {
            known.is_seen = true;
            return known.facts;
        }
        let config_path = git_path.join("config");
        let config = reads.as_own(&config_path, || git::read_small(git_dir, c"config"));
        let is_read = config.as_ref().err().is_none_or(|error| {
            matches!(error.kind(), ErrorKind::NotFound | ErrorKind::FileTooLarge)
        });
        let config = config.unwrap_or_default();
        let lack = reads.as_own(&git_path.join("HEAD"), || {
            reads.as_own(&config_path, || git::lack_in(git_dir))
        });
        // Every git writes this key into a new repository. A user's own configuration has none.
        let has_git_config = config.starts_with(b"[core]\n")
            && memchr::memmem::find(&config, b"\n\tbare = ").is_some();
        let is_named_git = git_path.as_os_str().as_encoded_bytes().ends_with(b".git");
        if (has_git_config || is_named_git)
            && let Some(url) = git::origin_in(&config)
        {
            self.name(path, &url);
        }
        let facts = GitDirFacts {
            has_git_config,
            lack,
        };
        if is_settled && is_read {
            let mut known = self.known.locked();
            if known.len() >= MAX_KNOWN_DIRS {
                known.clear();
            }
            let dir = KnownDir {
                facts,
                times,
                is_seen: true,
            };
            known.insert(hash(git_path), dir);
        }
        facts
    }

    /// From now on, all that is said of the repository at `path` names its origin.
    pub fn name(&self, path: &Path, url: &str) {
        let mut url = display::name(git::without_credentials(url));
        url.truncate(url.floor_char_boundary(MAX_URL));
        let mut urls = self.urls.locked();
        urls.remove(path);
        if urls.bytes + weight(path, &url) <= MAX_URL_BYTES {
            urls.bytes += weight(path, &url);
            urls.by_path.insert(path.into(), url);
        }
    }

    /// The URL of the repository that holds `path`.
    pub fn url_of(&self, path: &Path) -> Option<String> {
        let urls = self.urls.locked();
        let mut above = path.ancestors();
        above.find_map(|above| urls.by_path.get(above).cloned())
    }

    /// The paths of the clones of `url`, however its end and its case are spelled.
    pub(super) fn clones_of(&self, url: &str) -> Vec<PathBuf> {
        fn bare(url: &str) -> &str {
            url.trim_end_matches('/').trim_end_matches(".git")
        }
        let (url, urls) = (git::without_credentials(url), self.urls.locked());
        let clones = urls.by_path.iter();
        let clones = clones.filter(|(_, known)| bare(known).eq_ignore_ascii_case(bare(&url)));
        clones.map(|(path, _)| path.clone()).collect()
    }

    /// A sweep begins. A URL lasts until then, since a removal is logged when its path has gone.
    pub(super) fn forget_removed(&self, root: &Dir) {
        let was_seen = |_: &u64, dir: &mut KnownDir| std::mem::take(&mut dir.is_seen);
        self.known.locked().retain(was_seen);
        let paths = Vec::from_iter(self.urls.locked().by_path.keys().cloned());
        for path in paths {
            let stat = root.stat_below(&path);
            if stat.is_err_and(|error| error.kind() == ErrorKind::NotFound) {
                self.urls.locked().remove(&path);
                // If it was only renamed and comes back, its URL must be read again.
                let mut known = self.known.locked();
                known.remove(&hash(&path));
                known.remove(&hash(&path.join(".git")));
            }
        }
    }
}

impl Urls {
    fn remove(&mut self, path: &Path) {
        if let Some(url) = self.by_path.remove(path) {
            self.bytes -= weight(path, &url);
        }
    }
}
