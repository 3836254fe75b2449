//! What all visible processes hold, from one scan of `/proc`.
//!
//! A scan costs a system call for each open file of the pod, so one scan serves many removals.

use std::collections::HashMap;
use std::io;

use nix::libc;

use super::process::{Process, if_visible, numbers_in};
use crate::sys::{Id, Stat, Time};

/// Every file and directory that a visible process holds or has mapped.
#[derive(Default)]
pub struct Users {
    held: HashMap<Id, Process>,
    pub hidden: Vec<Hidden>,
}

/// A process that can be listed but not inspected: it is not dumpable, or has another uid or gid.
#[derive(Clone, Copy, Debug)]
pub struct Hidden {
    pub process: Process,
    pub uid: u32,
    pub started: Time,
}

impl Users {
    pub fn scan() -> io::Result<Users> {
        let mut users = Users::default();
        for process in Process::others()? {
            if shows_cwd(process)? {
                users.add(process, process)?;
            } else if let Some(thread) = live_thread(process)? {
                if shows_cwd(thread)? {
                    users.add(process, thread)?;
                } else if let (Some(uid), Some(started)) = (process.uid()?, process.started()?) {
                    users.hidden.push(Hidden {
                        process,
                        uid,
                        started,
                    });
                }
            }
        }
        Ok(users)
    }

    /// Adds what `process` holds, as one of its threads shows it.
    fn add(&mut self, process: Process, thread: Process) -> io::Result<()> {
        for link in thread.holdings()? {
            if let Some(stat) = if_visible(Stat::of_path(&link))? {
                self.held.insert(stat.id, process);
            }
        }
        let maps = thread.read("maps")?;
        let maps = String::from_utf8_lossy(&maps);
        let mapped = maps.lines().filter_map(mapped_file);
        self.held.extend(mapped.map(|id| (id, process)));
        Ok(())
    }

    pub fn of(&self, id: Id) -> Option<Process> {
        self.held.get(&id).copied()
    }
}

fn shows_cwd(thread: Process) -> io::Result<bool> {
    Ok(if_visible(Stat::of_path(&thread.path("cwd")))?.is_some())
}

/// Once its main thread has ended, a process shows what it holds only through another.
fn live_thread(process: Process) -> io::Result<Option<Process>> {
    if has_memory(process)? {
        return Ok(Some(process));
    }
    for pid in if_visible(numbers_in(&process.path("task")))?.unwrap_or_default() {
        if pid != process.pid && has_memory(Process { pid })? {
            return Ok(Some(Process { pid }));
        }
    }
    Ok(None)
}

/// A thread that has ended has none, and neither has one of the kernel's.
fn has_memory(thread: Process) -> io::Result<bool> {
    let sizes = thread.read("statm")?;
    Ok(!sizes.is_empty() && !sizes.starts_with(b"0 "))
}

/// The file of one line of `/proc/PID/maps`.
fn mapped_file(line: &str) -> Option<Id> {
    let mut fields = line.split_whitespace().skip(3);
    let (major, minor) = fields.next()?.split_once(':')?;
    let dev = libc::makedev(
        u32::from_str_radix(major, 16).ok()?,
        u32::from_str_radix(minor, 16).ok()?,
    );
    Some(Id {
        dev,
        ino: fields.next()?.parse().ok()?,
    })
}
