//! A walk that the caller steers, without recursion and with a few descriptors at any depth.
//!
//! Each level keeps the names that it has yet to pass. So that memory has a ceiling, deep levels read
//! few names at a time, and a walk goes no deeper than 4,096 directories.

use std::ffi::{CStr, CString, OsStr};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::names::Names;
use super::{Dir, Id, Stat};

/// Levels near the top stay open. Deeper ones are closed, and found again through `..`.
const KEPT_OPEN: usize = 6;
/// Levels below this one read [`DEEP_READ`] bytes of names at a time.
const SHALLOW: usize = 32;
const DEEP_READ: usize = 512;
const MAX_DEPTH: usize = 4096;

/// A name in a directory, and its path from the root.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub dir: &'a Dir,
    pub name: &'a CStr,
    pub path: &'a Path,
}

pub enum Step {
    /// [`Walk::entry`] is this entry.
    Entry(Stat),
    /// [`Walk::entry`] is a directory whose entries have all been seen.
    Left,
    /// [`Walk::path`] could not be read. The walk goes on.
    Failed(io::Error),
}

#[derive(Default)]
struct Listing {
    names: Names,
    /// How many of the names have been passed, with the current one.
    passed: usize,
    cursor: i64,
    ended: bool,
    path_length: usize,
}

struct Level {
    dir: Option<Dir>,
    id: Id,
    listing: Listing,
}

pub struct Walk<'a> {
    base: &'a Dir,
    top: Listing,
    /// The path of the one entry at the top, which need not end in its name.
    alias: Option<Vec<u8>>,
    levels: Vec<Level>,
    path: Vec<u8>,
}

impl<'a> Walk<'a> {
    /// Over the children of a directory.
    pub fn inside(base: &'a Dir) -> Walk<'a> {
        Walk {
            base,
            top: Listing::default(),
            alias: None,
            levels: Vec::new(),
            path: Vec::new(),
        }
    }

    /// Over one entry.
    pub fn from(entry: Entry<'a>) -> Walk<'a> {
        let top = Listing {
            names: Names::only(entry.name),
            ended: true,
            ..Listing::default()
        };
        Walk {
            top,
            alias: Some(entry.path.as_os_str().as_bytes().into()),
            ..Walk::inside(entry.dir)
        }
    }

    /// How many directories were entered to get here.
    pub fn depth(&self) -> usize {
        self.levels.len()
    }

    pub fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.path))
    }

    #[inline]
    pub fn entry(&self) -> Entry<'_> {
        let (dir, listing) = match self.levels.last() {
            Some(level) => (
                level.dir.as_ref().expect("the deepest level is open"),
                &level.listing,
            ),
            None => (self.base, &self.top),
        };
        let name = listing.names.get(listing.passed - 1).expect("a step");
        Entry {
            dir,
            name,
            path: self.path(),
        }
    }

    /// Makes the children of the current entry come next, and returns their directory.
    pub fn enter(&mut self, seen: &Stat) -> io::Result<&Dir> {
        if self.depth() >= MAX_DEPTH {
            let why = format!("it lies more than {MAX_DEPTH} directories deep");
            return Err(io::Error::new(io::ErrorKind::InvalidFilename, why));
        }
        let Entry { dir, name, .. } = self.entry();
        let dir = dir.open_dir(name, seen)?;
        if let Some(far) = self
            .levels
            .len()
            .checked_sub(2)
            .filter(|&far| far >= KEPT_OPEN)
        {
            self.levels[far].dir = None;
        }
        let listing = Listing {
            path_length: self.path.len(),
            ..Listing::default()
        };
        self.levels.push(Level {
            id: dir.id,
            dir: Some(dir),
            listing,
        });
        Ok(self
            .levels
            .last()
            .and_then(|level| level.dir.as_ref())
            .expect("just pushed"))
    }

    pub fn step(&mut self) -> Option<Step> {
        let most = if self.depth() > SHALLOW {
            DEEP_READ
        } else {
            usize::MAX
        };
        loop {
            let (dir, listing, alias) = match self.levels.last_mut() {
                Some(level) => (
                    level.dir.as_ref().expect("the deepest level is open"),
                    &mut level.listing,
                    None,
                ),
                None => (self.base, &mut self.top, self.alias.as_deref()),
            };
            self.path.truncate(listing.path_length);
            if let Some(name) = listing.names.get(listing.passed) {
                listing.passed += 1;
                if !self.path.is_empty() {
                    self.path.push(b'/');
                }
                self.path
                    .extend_from_slice(alias.unwrap_or(name.to_bytes()));
                match dir.stat(name) {
                    Ok(stat) => return Some(Step::Entry(stat)),
                    Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                    Err(error) => {
                        // What stops one name stops them all: the directory cannot be searched.
                        listing.ended = true;
                        listing.names = Names::default();
                        self.path.truncate(listing.path_length);
                        return Some(Step::Failed(error));
                    }
                }
            }
            if listing.ended {
                return self.leave();
            }
            listing.passed = 0;
            let more = dir.read(&mut listing.cursor, &mut listing.names, most);
            listing.ended = !matches!(more, Ok(true));
            if let Err(error) = more {
                listing.names = Names::default();
                if error.kind() != io::ErrorKind::NotFound {
                    return Some(Step::Failed(error));
                }
            }
        }
    }

    fn leave(&mut self) -> Option<Step> {
        let left = self.levels.pop()?.dir.expect("the deepest level is open");
        let Some(level) = self.levels.last_mut().filter(|level| level.dir.is_none()) else {
            return Some(Step::Left);
        };
        match left.parent(level.id) {
            Ok(dir) => {
                level.dir = Some(dir);
                Some(Step::Left)
            }
            Err(error) => {
                self.levels.truncate(KEPT_OPEN);
                Some(Step::Failed(error))
            }
        }
    }
}

impl Dir {
    /// Looks at `path`, a relative path of plain names. The empty path is this directory.
    pub fn stat_below(&self, path: &Path) -> io::Result<Stat> {
        if path.as_os_str().is_empty() {
            return Stat::of(self);
        }
        self.reach(path, |entry| entry.dir.stat(entry.name))?
    }

    /// False also if it cannot be listed.
    pub fn is_empty(&self) -> bool {
        Walk::inside(self).step().is_none()
    }

    /// Calls `work` with the place of `path`, a relative path of plain names.
    pub fn reach<T>(&self, path: &Path, work: impl FnOnce(Entry) -> T) -> io::Result<T> {
        let mut names = path.iter().map(|name| match name.as_bytes() {
            b"/" | b"." | b".." => Err(io::Error::from(io::ErrorKind::InvalidInput)),
            name => Ok(CString::new(name)?),
        });
        let name = names.next_back().ok_or(io::ErrorKind::InvalidInput)??;
        let mut parent: Option<Dir> = None;
        for step in names {
            parent = Some(parent.as_ref().unwrap_or(self).child(&step?)?);
        }
        Ok(work(Entry {
            dir: parent.as_ref().unwrap_or(self),
            name: &name,
            path,
        }))
    }
}
