//! Which visible descriptors are open on which file, and where each of them stands.
//!
//! One scan of `/proc` serves any number of files. Flags and offsets are read on demand.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io;
use std::path::Path;
use std::sync::OnceLock;

use nix::errno::Errno;
use nix::libc;

use crate::sys::{Access, Id, Stat, Type};

/// The inode number of the PID namespace that holds all others.
const FIRST_NAMESPACE: u64 = 0xefff_fffc;

pub struct Holders {
    /// Each descriptor as its process and its number.
    open: HashMap<Id, Vec<(u32, u32)>>,
    /// Processes that showed no descriptor: not dumpable, another user's, or with no main thread.
    hidden: Vec<u32>,
    /// Their users. Few callers ask, and it costs more than the scan.
    hidden_users: OnceLock<HashSet<u32>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Descriptor {
    pub process: u32,
    pub access: Access,
    pub offset: u64,
}

impl Holders {
    pub fn scan() -> io::Result<Holders> {
        let mut holders = Holders {
            open: HashMap::new(),
            hidden: Vec::new(),
            hidden_users: OnceLock::new(),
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
        if !is_inspected {
            self.hidden.push(pid);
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
        let users = || self.hidden.iter().filter_map(|&pid| user_of(pid)).collect();
        !sees_all() || self.hidden_users.get_or_init(users).iter().any(may_write)
    }
}

/// Whether no PID namespace lies outside ours. A mount of `/proc` that hides processes hides the
/// first one too.
fn sees_all() -> bool {
    Stat::of_path(Path::new("/proc/self/ns/pid")).is_ok_and(|it| it.id.ino == FIRST_NAMESPACE)
        && Path::new("/proc/1/status").exists()
}

/// `None` if it has ended.
fn user_of(pid: u32) -> Option<u32> {
    let status = fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let has_ended = field(&status, "State")? == "Z" && field(&status, "Threads")? == "1";
    field(&status, "Uid")?.parse().ok().filter(|_| !has_ended)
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
    Some(Descriptor {
        process: pid,
        access,
        offset,
    })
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
