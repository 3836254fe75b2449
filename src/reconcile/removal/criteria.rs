//! What "idle" means for one removal, and the reasons for which a tree stays.
//!
//! Age is judged by change times as well as modification times. So `touch -d` makes no tree old,
//! but a repair of its modes makes it young.

use std::ffi::CStr;
use std::path::Path;
use std::time::Duration;

use crate::config::{Policy, Role, Unit};
use crate::display;
use crate::error::{Error, Reason};
use crate::reconcile::decision::Skip;
use crate::reconcile::scope::Scope;
use crate::reconcile::units;
use crate::sys::{Stat, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IdleCriteria {
    /// Nothing may have changed after this.
    pub since: Time,
    /// The age that `since` stands for. A part that a rule gives a longer one must have that.
    pub age: Duration,
    /// Reading a file counts as using it.
    pub reads_count: bool,
    /// A generator's failing attempts do not count: its `chmod` of the top, and files of this name.
    pub retries_touch: Option<&'static CStr>,
    /// Mode 000 at the top is its generator's word that it is idle. It is then looked into only
    /// after it has been renamed.
    pub sealed_is_idle: bool,
    /// Tailbound has renamed it. So its own change time does not count, nor do rules for its path.
    pub is_renamed: bool,
    /// It is a file that is of no use to its readers, so only a writer keeps it.
    pub is_damaged: bool,
}

impl IdleCriteria {
    pub const ANY_AGE: IdleCriteria = IdleCriteria::since(Time(i64::MAX));

    /// Only the seal shows that it is idle. Once it has been opened it is in use, however old.
    pub const SEALED: IdleCriteria = IdleCriteria {
        sealed_is_idle: true,
        ..IdleCriteria::since(Time(i64::MIN))
    };

    pub const fn since(since: Time) -> IdleCriteria {
        IdleCriteria {
            since,
            age: Duration::MAX,
            reads_count: false,
            retries_touch: None,
            sealed_is_idle: false,
            is_renamed: false,
            is_damaged: false,
        }
    }

    /// For a unit that goes at its `age`, once it looks `sure_age` old.
    pub fn aged(scope: Scope, policy: &Policy, age: Duration, sure_age: Duration) -> IdleCriteria {
        let mut idle = IdleCriteria::since(scope.cutoff(sure_age));
        idle.reads_count = scope.spec.role == Role::Cache;
        // The rule of an entry speaks for all below it.
        if policy.unit == Unit::Child {
            idle.age = age;
        }
        idle
    }

    pub(super) fn last_use(&self, name: &CStr, stat: &Stat, is_top: bool) -> Time {
        if self.retries_touch == Some(name) {
            return Time(0);
        }
        let mut stat = *stat;
        if is_top && (self.is_renamed || self.retries_touch.is_some()) {
            stat.changed = stat.modified;
        }
        units::last_use(&stat, is_top, self.reads_count)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeepReason {
    /// It was used lately, or it is gone.
    Recent,
    /// It holds a path that a rule has decided on, and so is no unit itself.
    Divided,
    /// It is old, and stays for a good reason.
    Held(Error),
    /// A repository outside it needs it.
    Borrowed(Error),
    /// Access to a part of it was denied by a mode, which a repair may cure.
    Unreadable(Error),
    /// The check failed, or the tree cannot be removed.
    Fault(Error),
}

impl KeepReason {
    /// `why` completes "`path` …".
    pub(super) fn held(reason: Reason, path: &Path, why: &str) -> KeepReason {
        let why = format!("it is old, but stays: {} {why}", display::name(path));
        KeepReason::Held(Error::new(reason, why))
    }

    /// Who must be told. `is_repaired` says that a repair of its modes comes next.
    pub(super) fn into_skip(self, is_repaired: bool) -> Skip {
        match self {
            KeepReason::Recent => Skip::Because("was used too lately"),
            KeepReason::Divided => Skip::Because("holds paths that have rules of their own"),
            KeepReason::Held(error) | KeepReason::Borrowed(error) => Skip::Note(error),
            // That repair either opens it, or says why it cannot.
            KeepReason::Unreadable(_) if is_repaired => Skip::Because("cannot be read whole"),
            KeepReason::Unreadable(error) | KeepReason::Fault(error) => Skip::Finding(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::Type;

    #[test]
    fn which_times_count_as_a_use() {
        let mut stat = Stat::example(Type::File);
        (stat.modified, stat.changed, stat.accessed) = (Time(1), Time(2), Time(3));
        type Tweak = fn(&mut IdleCriteria);
        let table: [(Tweak, &CStr, bool, i64); 7] = [
            (|_| {}, c"a", true, 2),
            (|it| it.reads_count = true, c"a", false, 3),
            (|it| it.is_renamed = true, c"a", true, 1),
            (|it| it.is_renamed = true, c"a", false, 2),
            (|it| it.retries_touch = Some(c"b"), c"a", true, 1),
            (|it| it.retries_touch = Some(c"b"), c"a", false, 2),
            (|it| it.retries_touch = Some(c"b"), c"b", false, 0),
        ];
        for (tweak, name, is_top, expected) in table {
            let mut idle = IdleCriteria::ANY_AGE;
            tweak(&mut idle);
            assert_eq!(
                idle.last_use(name, &stat, is_top),
                Time(expected),
                "{idle:?}"
            );
        }
    }
}
