//! What all visible processes hold, from one scan of `/proc`.

use std::collections::HashMap;
use std::io;

use nix::libc;

use super::procs::{Process, if_visible};
use super::{Id, Stat, Time};

/// Every file and directory that a visible process holds or has mapped.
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
        let mut users = Users {
            held: HashMap::new(),
            hidden: Vec::new(),
        };
        for process in Process::others()? {
            let thread = match process.cwd() {
                Ok(_) => process,
                Err(_) => match live_thread(process)? {
                    Some(thread) if thread.cwd().is_ok() => thread,
                    Some(_) => {
                        users.hidden.extend(hidden(process));
                        continue;
                    }
                    None => continue,
                },
            };
            let links = thread.holdings()?;
            let open = links.iter().filter_map(|link| Stat::of_path(link).ok());
            let maps = if_visible(std::fs::read(thread.path("maps")))?.unwrap_or_default();
            let maps = String::from_utf8_lossy(&maps);
            let held = open
                .map(|stat| stat.id)
                .chain(maps.lines().filter_map(mapped));
            users.held.extend(held.map(|id| (id, process)));
        }
        Ok(users)
    }

    pub fn of(&self, id: Id) -> Option<Process> {
        self.held.get(&id).copied()
    }
}

/// Once its main thread has ended, a process shows what it holds only through another.
fn live_thread(process: Process) -> io::Result<Option<Process>> {
    if has_memory(process) {
        return Ok(Some(process));
    }
    let tasks = if_visible(std::fs::read_dir(process.path("task")))?;
    let tasks = tasks.into_iter().flatten().map_while(Result::ok);
    let mut threads = tasks.filter_map(|task| {
        let pid = task.file_name().to_str()?.parse().ok()?;
        Some(Process { pid })
    });
    Ok(threads.find(|&thread| thread != process && has_memory(thread)))
}

/// A thread that has ended has none, and neither has one of the kernel's.
fn has_memory(thread: Process) -> bool {
    std::fs::read(thread.path("statm")).is_ok_and(|sizes| !sizes.starts_with(b"0 "))
}

fn hidden(process: Process) -> Option<Hidden> {
    let status = std::fs::read(process.path("status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let uids = status.lines().find_map(|line| line.strip_prefix("Uid:"))?;
    Some(Hidden {
        process,
        uid: uids.split_whitespace().nth(1)?.parse().ok()?,
        started: process.started()?,
    })
}

/// The file of one line of `/proc/PID/maps`.
fn mapped(line: &str) -> Option<Id> {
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
