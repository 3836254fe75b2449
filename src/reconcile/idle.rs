//! Proves that a tree is idle, or says why it cannot be removed whole.

use std::io;
use std::path::Path;
use std::time::Duration;

use nix::errno::Errno;

use super::context::Context;
use super::permissions::explain;
use super::units;
use crate::config::{Policy, Role, Unit};
use crate::display;
use crate::error::{Error, ErrorContext, Reason};
use crate::sys::{Dir, Entry, OpenState, Stat, Step, Time, Type, Users, Walk};

/// A file time further ahead than this is no mere difference between two clocks.
const MAX_SKEW: Duration = Duration::from_secs(60);
/// Start times come in clock ticks. Any process is hidden for a moment while it changes its user.
const SLACK: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Idle {
    /// Nothing may have changed after this.
    pub since: Time,
    /// Reading a file counts as using it.
    pub reads_count: bool,
    /// A generator's failing attempt does not count: its `chmod` of the top, and `FETCH_HEAD`.
    pub ignore_retries: bool,
    /// It has been renamed away. So its own change time does not count, nor do rules for its path.
    pub moved: bool,
    /// The age that `since` stands for. A part that a rule gives a longer one must have that.
    pub age: Duration,
}

pub enum Obstacle {
    /// It was used lately, or it is gone.
    Recent,
    /// It holds a path that a rule has decided on, and so is no unit itself.
    Divided,
    /// It is old, and stays for a good reason.
    Held(Error),
    /// Part of it cannot be read, so nothing is known.
    Unreadable(Error),
    Fault(Error),
}

/// The size of an idle tree.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    pub bytes: u64,
    pub entries: usize,
}

impl Idle {
    pub fn since(since: Time) -> Idle {
        Idle {
            since,
            reads_count: false,
            ignore_retries: false,
            moved: false,
            age: Duration::MAX,
        }
    }

    /// For a unit that goes at its `age`, once it looks `sure_age` old.
    pub fn aged(cx: &Context, policy: &Policy, age: Duration, sure_age: Duration) -> Idle {
        Idle {
            reads_count: cx.root.spec.role == Role::Cache,
            // An entry's rule speaks for all below it.
            age: if policy.unit == Unit::Child {
                age
            } else {
                Duration::MAX
            },
            ..Idle::since(cx.cutoff(sure_age))
        }
    }

    fn last_use(&self, entry: Entry, stat: &Stat, at_top: bool) -> Time {
        let changed = match (self.ignore_retries, at_top) {
            (true, _) if entry.name == c"FETCH_HEAD" => return Time(0),
            (true, true) => stat.modified,
            (false, true) if self.moved => stat.modified,
            _ => stat.touched(),
        };
        let mut stat = *stat;
        stat.changed = changed;
        units::last_use(&stat, at_top, self.reads_count)
    }

    /// Without `users`, only the tree's age is looked at, which is much cheaper.
    pub fn prove(
        &self,
        cx: &Context,
        top: Entry,
        users: Option<&Users>,
    ) -> Result<Extent, Obstacle> {
        if self.reads_count && cx.root.reads.last(top.path) > self.since {
            return Err(Obstacle::Recent);
        }
        let (mut walk, mut extent, mut obstacle) = (Walk::from(top), Extent::default(), None);
        // Set just after entering a directory that this user cannot empty.
        let mut undeletable: Option<Error> = None;
        while let Some(step) = walk.step() {
            if cx.is_cancelled() {
                return Err(Obstacle::Recent);
            }
            let in_undeletable = undeletable.take();
            let stat = match step {
                Step::Entry(stat) => stat,
                Step::Left => continue,
                Step::Failed(error) => return Err(unreadable(&walk, &error, None)),
            };
            let (entry, at_top) = (walk.entry(), walk.depth() == 0);
            let last_use = self.last_use(entry, &stat, at_top);
            let inner =
                (!at_top && !self.moved).then(|| units::policy(cx, entry.path, stat.is_dir()));
            if inner.is_some_and(|policy| policy.unit != Unit::No) {
                return Err(Obstacle::Divided);
            }
            let longer = inner
                .and_then(|it| it.max_age)
                .filter(|&age| age > self.age);
            if last_use > longer.map_or(self.since, |age| cx.cutoff(age)) {
                obstacle = obstacle.or(Some(unless_skewed(entry.path, last_use)?));
            }
            obstacle = obstacle.or(in_undeletable.map(Obstacle::Fault));
            let is_socket = stat.kind == Type::Socket && !is_gnupg_socket(cx, entry);
            let socket = is_socket.then_some("is a socket");
            if let Some(why) = cx.skip_reason(entry, &stat).or(socket) {
                obstacle = obstacle.or(Some(held(Reason::Pinned, entry.path, why)));
                continue;
            }
            if let Some(users) = users {
                unused(cx, users, entry.path, &stat, at_top)?;
            }
            extent.bytes += stat.share();
            extent.entries += 1;
            let is_locked = match stat.kind {
                Type::Dir => walk.enter(&stat).map(|dir| {
                    undeletable = why_undeletable(dir, &stat);
                    users.is_some() && dir.is_flocked()
                }),
                Type::File if users.is_some() => is_locked(entry, &stat, at_top),
                _ => Ok(false),
            };
            match is_locked {
                Ok(false) => {}
                Ok(true) => return Err(held(Reason::Busy, walk.path(), "is locked or open")),
                Err(error) => return Err(unreadable(&walk, &error, Some(&stat))),
            }
        }
        obstacle.map_or(Ok(extent), Err)
    }
}

/// A keyring that a preset's generator has leaked holds the sockets of its agents, such as
/// `S.gpg-agent`. They must not keep the keys there: an agent ends when its directory goes.
fn is_gnupg_socket(cx: &Context, socket: Entry) -> bool {
    !cx.root.spec.is_plain() && socket.name.to_bytes().starts_with(b"S.")
}

/// A time that is too late is recent use, unless it lies in the future.
fn unless_skewed(path: &Path, last_use: Time) -> Result<Obstacle, Obstacle> {
    if last_use < Time::now().plus(MAX_SKEW) {
        return Err(Obstacle::Recent);
    }
    let path = display::name(path);
    let why = format!("it cannot age: {path} has a time in the future");
    Ok(Obstacle::Fault(Error::new(Reason::ClockSkew, why)))
}

fn unused(
    cx: &Context,
    users: &Users,
    path: &Path,
    stat: &Stat,
    at_top: bool,
) -> Result<(), Obstacle> {
    if let Some(process) = users.of(stat.id) {
        return Err(held(Reason::Busy, path, &format!("is in use by {process}")));
    }
    // A process that cannot be inspected may stand anywhere. One that was started for this tree is
    // no older than it. An older one would keep every tree for good, and so is only a note.
    let is_suspect = |uid: u32| at_top && stat.is_dir() && uid == stat.uid;
    for hidden in users.hidden.iter().filter(|it| is_suspect(it.uid)) {
        let process = hidden.process;
        if Time::now().since(hidden.started) < SLACK {
            continue;
        } else if hidden.started.plus(SLACK) >= stat.born.unwrap_or(Time(0)) {
            let why = format!("may be in use by {process}, which cannot be inspected");
            return Err(held(Reason::ProcessesHidden, path, &why));
        }
        let why = format!("{process} cannot be inspected, so only age and flock guard its work");
        cx.note(Path::new(""), Error::new(Reason::ProcessesHidden, why));
    }
    Ok(())
}

fn why_undeletable(dir: &Dir, stat: &Stat) -> Option<Error> {
    if stat.is_ours() {
        return None;
    }
    let sticky = match stat.mode & 0o1000 {
        0 => Ok(()),
        _ => Err(Errno::EPERM.into()),
    };
    let error = dir.check_writable().and(sticky).context("remove it whole");
    error.err().map(|error| explain(error, stat))
}

/// For a file that stands alone, a lease tells exactly whether anyone has it open.
fn is_locked(entry: Entry, stat: &Stat, alone: bool) -> io::Result<bool> {
    let is_open = |users| matches!(users, OpenState::Readers | OpenState::Writers);
    match entry.dir.pin(entry.name, stat)?.open_to_read() {
        Ok(file) => Ok(file.is_flocked() || alone && is_open(file.users_in(entry.dir))),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(true),
        Err(error) => Err(error),
    }
}

pub fn held(reason: Reason, path: &Path, why: &str) -> Obstacle {
    let why = format!("it is old, but stays: {} {why}", display::name(path));
    Obstacle::Held(Error::new(reason, why))
}

fn unreadable(walk: &Walk, error: &io::Error, stat: Option<&Stat>) -> Obstacle {
    if error.kind() == io::ErrorKind::NotFound {
        return Obstacle::Recent;
    }
    let verb = format!("tell whether {} is in use", display::name(walk.path()));
    let error = Error::io(verb, error);
    match error.reason {
        Reason::Forbidden => Obstacle::Unreadable(stat.into_iter().fold(error, explain)),
        _ => Obstacle::Fault(error),
    }
}
