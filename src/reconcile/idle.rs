//! Proves that a tree is idle, or says why it cannot be removed whole.

use std::io;
use std::time::Duration;

use super::context::Context;
use super::permissions::explain;
use crate::display;
use crate::error::{Error, ErrorContext, Reason};
use crate::volume::{Entry, OpenState, Stat, Step, Time, Type, Users, Walk};

/// A file time further ahead than this is no mere difference between two clocks.
const MAX_SKEW: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct Idle {
    /// Nothing may have changed after this.
    pub since: Time,
    /// Reading a file counts as using it.
    pub reads_count: bool,
    /// What a generator's failing attempt leaves does not count: a `chmod` of the top, `FETCH_HEAD`.
    pub ignore_retries: bool,
    /// The top's own change time does not count, because we changed it.
    pub moved: bool,
}

impl Idle {
    pub fn since(since: Time) -> Idle {
        Idle {
            since,
            reads_count: false,
            ignore_retries: false,
            moved: false,
        }
    }

    fn last_use(&self, entry: Entry, stat: &Stat, at_top: bool) -> Time {
        match stat.kind {
            _ if self.ignore_retries && entry.name == c"FETCH_HEAD" => Time(0),
            Type::File if self.reads_count && stat.accessed > self.since => stat.accessed,
            _ if at_top && (self.moved || self.ignore_retries) => stat.modified,
            _ => stat.touched(),
        }
    }
}

pub enum Obstacle {
    /// It was used lately, or it is gone.
    Recent,
    /// It is old, and stays for a good reason.
    Held(Error),
    /// Part of it cannot be read, so nothing is known.
    Unreadable(Error),
    Fault(Error),
}

/// The bytes of an idle tree. Without `users`, only its age is looked at, which is much cheaper.
pub fn prove(
    cx: &Context,
    entry: Entry,
    idle: Idle,
    users: Option<&Users>,
) -> Result<u64, Obstacle> {
    let (mut walk, mut allocated, mut obstacle) = (Walk::from(entry), 0, None);
    // Set just after entering a directory that this user cannot empty.
    let mut undeletable: Option<Error> = None;
    while let Some(step) = walk.step() {
        if cx.scheduler.is_cancelled() {
            return Err(Obstacle::Recent);
        }
        let in_undeletable = undeletable.take();
        let stat = match step {
            Step::Entry(stat) => stat,
            Step::Left => continue,
            Step::Failed(error) => return Err(unreadable(&walk, &error, None)),
        };
        let (entry, at_top) = (walk.entry(), walk.depth() == 0);
        let last_use = idle.last_use(entry, &stat, at_top);
        if last_use > idle.since {
            if last_use < Time::now().plus(MAX_SKEW) {
                return Err(Obstacle::Recent);
            }
            let why = format!(
                "it cannot age: {} has a time in the future",
                display::name(entry.path)
            );
            obstacle = obstacle.or(Some(Obstacle::Fault(Error::new(Reason::ClockSkew, why))));
        }
        obstacle = obstacle.or(in_undeletable.map(Obstacle::Fault));
        if let Some(why) = cx
            .skip_reason(entry, &stat)
            .or((stat.kind == Type::Socket).then_some("is a socket"))
        {
            obstacle = obstacle.or(Some(held(Reason::Pinned, &walk, why)));
            continue;
        }
        if let Some(process) = users.and_then(|users| users.of(stat.id)) {
            return Err(held(
                Reason::Busy,
                &walk,
                &format!("is in use by {process}"),
            ));
        }
        allocated += stat.share();
        let locked = match stat.kind {
            Type::Dir => walk.enter(&stat).map(|dir| {
                if !stat.is_ours() {
                    let sticky = if stat.mode & 0o1000 == 0 {
                        Ok(())
                    } else {
                        Err(nix::errno::Errno::EPERM.into())
                    };
                    undeletable = dir
                        .check_writable()
                        .and(sticky)
                        .context("remove it whole")
                        .err()
                        .map(|error| explain(error, &stat));
                }
                users.is_some() && dir.is_flocked()
            }),
            Type::File if users.is_some() => is_locked(entry, &stat, at_top),
            _ => Ok(false),
        };
        match locked {
            Ok(false) => {}
            Ok(true) => return Err(held(Reason::Busy, &walk, "is locked or open")),
            Err(error) => return Err(unreadable(&walk, &error, Some(&stat))),
        }
    }
    obstacle.map_or(Ok(allocated), Err)
}

/// For a file that stands alone, a lease tells exactly whether anyone has it open.
fn is_locked(entry: Entry, stat: &Stat, alone: bool) -> io::Result<bool> {
    match entry.dir.pin(entry.name, stat)?.open_to_read() {
        Ok(file) => Ok(file.is_flocked()
            || (alone && matches!(file.users(), OpenState::Readers | OpenState::Writers))),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(true),
        Err(error) => Err(error),
    }
}

fn held(reason: Reason, walk: &Walk, why: &str) -> Obstacle {
    Obstacle::Held(Error::new(
        reason,
        format!("it is old, but stays: {} {why}", display::name(walk.path())),
    ))
}

fn unreadable(walk: &Walk, error: &io::Error, stat: Option<&Stat>) -> Obstacle {
    let error = Error::io(
        format!("tell whether {} is in use", display::name(walk.path())),
        error,
    );
    match error.reason {
        Reason::NotFound => Obstacle::Recent,
        Reason::Forbidden => Obstacle::Unreadable(stat.into_iter().fold(error, explain)),
        _ => Obstacle::Fault(error),
    }
}
