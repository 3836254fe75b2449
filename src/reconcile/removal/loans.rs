//! Which directories other git repositories borrow: by `alternates`, a `.git` file or a symlink.
//!
//! A lender has no record of its borrowers, so all roots must be walked to find them. That is done
//! only before a repository is removed. A borrower outside every root cannot be seen.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::time::Instant;

use nix::errno::Errno;
use nix::libc::PATH_MAX;

use crate::display;
use crate::git::read_small;
use crate::reconcile::pass::Pass;
use crate::reconcile::root::Root;
use crate::sys::{Entry, Id, Stat, Step, Type, Walk, if_visible, is_own};

/// Of borrowers' paths. Beyond it the scan fails, and no repository is removed.
const MAX_BYTES: usize = 8 << 20;
/// The same for the lines of one `alternates` file.
const MAX_ALTERNATES: usize = 10_000;
/// A scan is used again for so many times as long as it took.
const REUSE_FACTOR: u32 = 10;

pub struct Loans {
    /// For each borrowed directory, the absolute path that holds all its borrowers.
    borrowers: HashMap<Id, PathBuf>,
    bytes: usize,
    /// Of the root whose trees are asked about.
    base: PathBuf,
    valid_until: Instant,
}

impl Loans {
    pub fn scan(pass: &Pass) -> io::Result<Loans> {
        let began = Instant::now();
        let mut loans = Loans {
            borrowers: HashMap::new(),
            bytes: 0,
            base: pass.scope.spec.path.clone(),
            valid_until: began,
        };
        for root in pass.scope.roots() {
            loans.scan_root(pass, root)?;
        }
        loans.valid_until = Instant::now() + began.elapsed() * REUSE_FACTOR;
        Ok(loans)
    }

    pub fn is_fresh(&self) -> bool {
        Instant::now() < self.valid_until
    }

    /// Where `dir` is borrowed from outside the tree at `top`, if it is.
    pub fn borrower(&self, dir: Id, top: &Path) -> Option<&Path> {
        let borrower = self.borrowers.get(&dir)?;
        if borrower.starts_with(self.base.join(top)) {
            return None;
        }
        Some(borrower)
    }

    fn scan_root(&mut self, pass: &Pass, root: &Root) -> io::Result<()> {
        let Some(dir) = root.open_anew()? else {
            return Ok(());
        };
        let mut walk = Walk::inside(&dir);
        while let Some(step) = walk.step() {
            if pass.agenda.is_cancelled() {
                return Err(io::ErrorKind::Interrupted.into());
            }
            let stat = match step {
                Step::Entry(stat) => stat,
                Step::Left => continue,
                Step::Failed(error) => {
                    if_visible::<()>(Err(error))?;
                    continue;
                }
            };
            let entry = walk.entry();
            let name = OsStr::from_bytes(entry.name.to_bytes());
            if is_own(name) || entry.dir.is_mount(entry.name, &stat) {
                continue;
            }
            if stat.is_dir() {
                if_visible(walk.enter(&stat))?;
                continue;
            }
            for target in if_visible(targets(root, entry, &stat))?.unwrap_or_default() {
                let borrower = root.spec.absolute(entry.path);
                let target = without_dots(&borrower.with_file_name("").join(target));
                self.add(pass.scope.roots(), &borrower, &target)?;
            }
        }
        Ok(())
    }

    /// The borrower's container may mount the volume at another path than ours. So each end of
    /// `target` is also tried below each root. A wrong guess only keeps a tree.
    fn add(&mut self, roots: &[Root], borrower: &Path, target: &Path) -> io::Result<()> {
        // No git can open a longer one.
        if target.as_os_str().len() > PATH_MAX as usize {
            return Ok(());
        }
        let names = Vec::from_iter(target.iter().skip(1));
        let ends = (0..names.len()).map(|start| PathBuf::from_iter(&names[start..]));
        let guesses = ends.flat_map(|end| roots.iter().map(move |root| root.spec.path.join(&end)));
        for path in guesses.chain([target.into()]) {
            let Some(stat) = if_visible(Stat::of_path(&path))? else {
                continue;
            };
            let shared = self.borrowers.entry(stat.id).or_insert_with(|| {
                self.bytes += borrower.as_os_str().len() + 64;
                borrower.into()
            });
            while !borrower.starts_with(&*shared) && shared.pop() {}
        }
        if self.bytes > MAX_BYTES {
            return Err(Errno::ENOMEM.into());
        }
        Ok(())
    }
}

/// The paths that this entry borrows. A relative one starts from the entry's directory.
fn targets(root: &Root, entry: Entry, stat: &Stat) -> io::Result<Vec<PathBuf>> {
    let read = || {
        let read = || read_small(entry.dir, entry.name);
        match root.reads.as_own(entry.path, read) {
            // git wrote no such file.
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => Ok(Vec::new()),
            content => content,
        }
    };
    let path_in = |text: &[u8]| PathBuf::from(OsStr::from_bytes(text.trim_ascii()));
    Ok(match (stat.kind, entry.name.to_bytes()) {
        (Type::File, b".git") => Vec::from_iter(read()?.strip_prefix(b"gitdir:").map(path_in)),
        (Type::File, b"alternates") if entry.path.ends_with("objects/info/alternates") => {
            let content = read()?;
            let lines = content.split(|&byte| byte == b'\n');
            let lines = lines.filter(|line| !line.is_empty() && !line.starts_with(b"#"));
            if lines.clone().count() > MAX_ALTERNATES {
                let path = display::name(root.spec.absolute(entry.path));
                let why = format!("{path} has more than {MAX_ALTERNATES} lines");
                return Err(io::Error::new(io::ErrorKind::InvalidFilename, why));
            }
            // A relative one starts from `objects`.
            Vec::from_iter(lines.map(|line| Path::new("..").join(path_in(line))))
        }
        (Type::Other, b".git" | b"objects") => Vec::from_iter(entry.dir.read_link(entry.name)?),
        _ => Vec::new(),
    })
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}
