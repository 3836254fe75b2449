//! Which visible descriptors are open on which file, and where each of them stands.
//!
//! One scan of `/proc` serves any number of files. Flags and offsets are read when they are asked for.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::Path;

use nix::errno::Errno;
use nix::libc;

use crate::volume::{Access, Id, Stat, Type};

/// The inode number of the PID namespace that holds all others.
const FIRST_NAMESPACE: u64 = 0xefff_fffc;

pub struct Holders {
    /// Each descriptor as its process and its number.
    open: HashMap<Id, Vec<(u32, u32)>>,
    /// No PID namespace lies outside ours.
    sees_all: bool,
    /// The users of the processes that could not be inspected.
    hidden: Vec<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Descriptor {
    pub access: Access,
    pub offset: u64,
}

impl Holders {
    pub fn scan() -> io::Result<Holders> {
        let namespace = Stat::of_path(Path::new("/proc/self/ns/pid"));
        let mut holders = Holders {
            open: HashMap::new(),
            // A mount of /proc that hides processes hides the first one too.
            sees_all: namespace.is_ok_and(|it| it.id.ino == FIRST_NAMESPACE)
                && Path::new("/proc/1/status").exists(),
            hidden: Vec::new(),
        };
        for pid in numbers_in("/proc")? {
            if pid != std::process::id() {
                holders.inspect(pid)?;
            }
        }
        Ok(holders)
    }

    fn inspect(&mut self, pid: u32) -> io::Result<()> {
        let descriptors = match numbers_in(&format!("/proc/{pid}/fd")) {
            Err(error) if is_exhaustion(&error) => return Err(error),
            listed => listed.unwrap_or_default(),
        };
        let mut is_inspected = false;
        for fd in descriptors {
            if let Ok(stat) = Stat::of_path(format!("/proc/{pid}/fd/{fd}").as_ref()) {
                is_inspected = true;
                if stat.kind == Type::File {
                    self.open.entry(stat.id).or_default().push((pid, fd));
                }
            }
        }
        // It is not dumpable, or another user's, or its main thread has ended.
        if !is_inspected && self.sees_all {
            let status = fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
            let status = String::from_utf8_lossy(&status);
            let has_ended = field(&status, "State").is_none_or(|state| state == "Z")
                && field(&status, "Threads").is_none_or(|count| count == "1");
            let user = field(&status, "Uid").and_then(|uid| uid.parse::<u32>().ok());
            self.hidden.extend(user.filter(|_| !has_ended));
        }
        Ok(())
    }

    /// The descriptors on `file` that the scan found and that are still open.
    pub fn of(&self, file: Id) -> Vec<Descriptor> {
        let known = self.open.get(&file).into_iter().flatten();
        known
            .filter_map(|&(pid, fd)| descriptor(pid, fd, file))
            .collect()
    }

    /// Whether a process that the scan could not look into may be writing to `file`. In a container
    /// one always may. Root's own are left aside, or else the answer would never be no.
    pub fn may_miss_a_writer(&self, file: &Stat) -> bool {
        let may_write = |&user: &u32| user == file.uid || user != 0 && file.mode & 0o022 != 0;
        !self.sees_all || self.hidden.iter().any(may_write)
    }
}

fn descriptor(pid: u32, fd: u32, file: Id) -> Option<Descriptor> {
    let info = fs::read_to_string(format!("/proc/{pid}/fdinfo/{fd}")).ok()?;
    let stat = Stat::of_path(format!("/proc/{pid}/fd/{fd}").as_ref()).ok()?;
    let flags = i32::from_str_radix(field(&info, "flags")?, 8).ok()?;
    let access = match flags {
        _ if stat.id != file || flags & libc::O_PATH != 0 => return None,
        _ if flags & libc::O_ACCMODE == libc::O_RDONLY => Access::Read,
        _ if flags & libc::O_APPEND != 0 => Access::Append,
        _ => Access::Write,
    };
    let offset = field(&info, "pos")?.parse().ok()?;
    Some(Descriptor { access, offset })
}

/// The first word behind `name` in a file of `/proc`.
fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let value = |line: &'a str| line.strip_prefix(name)?.strip_prefix(':');
    text.lines().find_map(value)?.split_whitespace().next()
}

fn numbers_in(dir: &str) -> io::Result<Vec<u32>> {
    let names = fs::read_dir(dir)?.map_while(Result::ok);
    Ok(names
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect())
}

/// Such a failure says nothing of the process, and must not pass for "it holds nothing".
fn is_exhaustion(error: &io::Error) -> bool {
    let errno = error.raw_os_error().map(Errno::from_raw);
    matches!(errno, Some(Errno::EMFILE | Errno::ENFILE | Errno::ENOMEM))
}
