//! Finds a rewrite that was killed, with its journal.
//!
//! A journal lies beside its file, but the file may have been moved or copied since the kill. We
//! then search the whole root for the other half. That is slow, but it happens only after a kill.

use std::io;

use super::job::{Job, Output};
use crate::sys::{Entry, File, Interrupted, Journal, Stat, Step, Type, Walk};

/// The killed rewrite of the job's file, if it has one.
pub fn find(job: &Job, file: &File) -> io::Result<Option<Interrupted>> {
    Interrupted::read_with(file, || {
        if let Some(journal) = Journal::beside(job.entry.dir, job.stat.id)? {
            return Ok(Some(journal));
        }
        search(job.cx, |entry, stat| {
            match Journal::at(entry.dir, entry.name, stat)? {
                Some(journal) if journal.is_needed_by(file)? => Ok(Some(journal)),
                _ => Ok(None),
            }
        })
    })
}

/// The first answer that `test` gives for a file in the root. An error means that there was none,
/// but that something of ours could not be read.
pub fn search<T>(
    cx: &Output,
    test: impl Fn(Entry, &Stat) -> io::Result<Option<T>>,
) -> io::Result<Option<T>> {
    let (mut walk, mut result) = (Walk::inside(cx.root), Ok(None));
    while let Some(step) = walk.step() {
        let stat = match step {
            Step::Entry(stat) => stat,
            Step::Failed(error) => {
                result = Err(error);
                continue;
            }
            _ => continue,
        };
        let answer = match stat.kind {
            _ if walk.entry().dir.is_mount(walk.entry().name, &stat) => continue,
            Type::File => test(walk.entry(), &stat),
            Type::Dir => walk.enter(&stat).map(|_| None),
            _ => continue,
        };
        match answer {
            Ok(Some(answer)) => return Ok(Some(answer)),
            // We rewrite nothing of another user's, such as what is in `lost+found`.
            Err(error) if stat.is_ours() => result = Err(error),
            _ => {}
        }
    }
    result
}

/// Whether a file starts with a marker. `None` if it cannot be read.
pub fn is_marked(entry: Entry, stat: &Stat) -> Option<bool> {
    let node = entry.dir.pin(entry.name, stat);
    let start = node.and_then(|node| node.open_to_read()?.start());
    start.ok().map(|start| Interrupted::is_marked(&start))
}
