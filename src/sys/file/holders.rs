//! Which visible descriptors are open on which file, and where each of them stands.
//!
//! A scan of `/proc` is slow, so many files share one. The price is that a descriptor which was
//! opened since the scan can go unnoticed for up to 2 s. Offsets are always read afresh.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::time::{ClockId, clock_gettime};

use crate::Locked;
use crate::sys::{Access, Id, Process, Stat, Time, Type};

/// A scan is reused for this many times its processor time, so scans take 5% of a core.
const REUSE_FACTOR: u32 = 20;
const MAX_AGE: Duration = Duration::from_secs(2);
/// A file's time may be this much earlier than the write.
const TICK: Duration = Duration::from_millis(10);

static LAST_SCAN: Mutex<Option<Arc<Holders>>> = Mutex::new(None);

pub struct Holders {
    /// Each descriptor as its process and its number.
    open: HashMap<Id, Vec<(Process, u32)>>,
    /// Those of `open` that have no name any more.
    deleted: Vec<Id>,
    began: Time,
    ended: Instant,
    processor_time: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Descriptor {
    pub process: u32,
    pub access: Access,
    pub offset: u64,
}

impl Holders {
    /// A scan that began after the file's last change, or a very recent one that knows the file.
    pub fn recent(file: &Stat) -> io::Result<Arc<Holders>> {
        let mut last = LAST_SCAN.locked();
        if let Some(scan) = &*last
            && scan.serves(file)
        {
            return Ok(scan.clone());
        }
        Ok(last.insert(Arc::new(Holders::scan()?)).clone())
    }

    fn serves(&self, file: &Stat) -> bool {
        let age = self.ended.elapsed();
        let began_after = |time: Time| self.began > time.plus(TICK);
        let is_new_file = file
            .born
            .is_some_and(|born| born <= Time::now() && !began_after(born));
        if age >= MAX_AGE || is_new_file {
            return false;
        }
        began_after(file.changed) || age < self.processor_time * REUSE_FACTOR
    }

    pub fn scan() -> io::Result<Holders> {
        let processor_time = || clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map(Duration::from);
        let (began, time_before) = (Time::now(), processor_time()?);
        let mut open: HashMap<Id, Vec<(Process, u32)>> = HashMap::new();
        let mut deleted = Vec::new();
        for process in Process::others()? {
            for fd in process.descriptors()? {
                if let Ok(stat) = Stat::of_path(&process.descriptor_path(fd))
                    && stat.kind == Type::File
                {
                    if stat.links == 0 && !open.contains_key(&stat.id) {
                        deleted.push(stat.id);
                    }
                    open.entry(stat.id).or_default().push((process, fd));
                }
            }
        }
        Ok(Holders {
            open,
            deleted,
            began,
            ended: Instant::now(),
            processor_time: processor_time()? - time_before,
        })
    }

    /// The descriptors on `file` that the scan found and that are still open.
    pub fn of(&self, file: Id) -> Vec<Descriptor> {
        let mut descriptors = Vec::new();
        for &(process, fd) in self.open.get(&file).into_iter().flatten() {
            if let Some((access, offset)) = process.descriptor_info(fd)
                && Stat::of_path(&process.descriptor_path(fd)).is_ok_and(|stat| stat.id == file)
            {
                descriptors.push(Descriptor {
                    process: process.pid,
                    access,
                    offset,
                });
            }
        }
        descriptors
    }

    /// Each file that is deleted but still open, with one process and its descriptor's number.
    pub fn deleted(&self) -> impl Iterator<Item = (Id, Process, u32)> {
        self.deleted.iter().map(|id| {
            let (process, fd) = self.open[id][0];
            (*id, process, fd)
        })
    }
}
