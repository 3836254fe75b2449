//! The sidecar's duties in the repo-server's volume: its clones and its cached charts.
//!
//! For each request the repo-server opens a clone to mode 0700, fetches, checks out, renders, and
//! seals it with mode 000. Requests for one commit share an opening, so a sound clone can stay open
//! without end. A request that fails before it renders leaves the clone open too. A missing clone
//! is made anew, with mode 0755. At its start the server opens every directory of the root, adopts
//! those that have an origin, and seals them all.
//!
//! The sidecar goes by what it can see in a clone and by what the shims report. So without shims,
//! a clone that fails in a way that does not show is not reported.

mod charts;
mod eviction;
mod findings;
mod health;
mod held;
mod list_file;
mod memory;
mod seal;

use std::time::{Duration, Instant};

use crate::config::{Policy, RootSpec, Settings};
use crate::reconcile::removal::{KeepReason, Removal};
use crate::reconcile::{Act, Cost, Eviction, Generator, Pass, Reconciler, Trigger, Usage, git};
use crate::report::shims::ShimReport;
use crate::sys::{Dir, Entry, PathFd, Stat, Time, Type};
use charts::Charts;
use health::{GRACE, LONGEST_CHECKOUT, OpenClone};
use memory::Clones;

/// The repo-server makes it anew at each start, beside the root.
const SOCKET: &str = "reposerver-ask-pass.sock";
/// How often an open clone is looked at: a new one at most, any other at most, and each at least.
const NEW_POLL_INTERVAL: Duration = Duration::from_millis(2);
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// A reconciler that knows Argo CD's ways. The last `max_actions` actions are remembered.
pub fn reconciler(settings: Settings, max_actions: usize) -> Reconciler {
    Reconciler::new(settings, max_actions, generator_of)
}

fn generator_of(root: &RootSpec) -> Option<Box<dyn Generator>> {
    if !root.has_clones() {
        return None;
    }
    Some(Box::new(RepoServer {
        clones: Clones::new(),
        charts: Charts::default(),
    }))
}

struct RepoServer {
    clones: Clones,
    charts: Charts,
}

impl Generator for RepoServer {
    fn begin_sweep(&self, pass: &Pass) {
        note_start(pass);
        list_file::load(pass, &self.clones);
        seal::open_occupied(pass, &self.clones);
    }

    fn end_sweep(&self, pass: &Pass) {
        self.clones.forget_removed(pass.dir);
        self.charts.forget_removed(pass.dir);
        findings::report_root(pass, &self.clones);
        list_file::save(pass, &self.clones);
    }

    fn changed(&self, pass: &Pass, entry: Entry, stat: &Stat, policy: &Policy) {
        if stat.kind == Type::File {
            self.remove_if_damaged(pass, entry, stat);
        } else if policy.clone && stat.is_sealed() {
            self.was_sealed(pass, entry, stat);
        } else if policy.clone && pass.agenda.trigger == Trigger::Handoff {
            git::clear_top(pass, entry.path);
        } else if policy.clone {
            self.follow_request(pass, entry, stat);
        }
    }

    fn remove_if_damaged(&self, pass: &Pass, file: Entry, stat: &Stat) -> bool {
        self.charts.remove_if_damaged(pass, file, stat)
    }

    fn if_broken(&self, pass: &Pass, clone: Entry, stat: &Stat) -> Option<Act<Removal>> {
        eviction::if_broken(pass, &self.clones, clone, stat)
    }

    fn if_idle(
        &self,
        pass: &Pass,
        clone: Entry,
        stat: &Stat,
        eviction: Eviction,
    ) -> Result<Act<Removal>, KeepReason> {
        eviction::if_idle(pass, &self.clones, clone, stat, eviction)
    }

    fn measure(
        &self,
        pass: &Pass,
        clone: Entry,
        stat: &Stat,
        walk: &mut dyn FnMut() -> Usage,
    ) -> Usage {
        git::check_owner(pass.reporter, clone.path, stat);
        if stat.is_sealed() {
            if pass.scope.settings.open_clones {
                seal::open_if_needed(pass, &self.clones, clone, stat);
            }
            return self.sealed_usage(pass, clone, stat);
        }
        if let Ok(dir) = clone.dir.open_dir(clone.name, stat) {
            health::restore_access(pass, clone);
            let seen = self.look_inside(pass, clone, stat, &dir);
            health::listen_for_renders(pass, clone, &dir, &seen);
        }
        let usage = walk();
        if let Ok(now) = clone.dir.stat(clone.name)
            && now.id == stat.id
            && now.is_sealed()
        {
            return self.sealed_usage(pass, clone, &now);
        }
        self.clones.with(clone.name, stat, |state| {
            // It may have been sealed for a moment under the walk.
            let known = if usage.partial { state.allocated } else { None };
            let allocated = usage.allocated.max(known.unwrap_or(0));
            state.allocated = Some(allocated);
            Usage {
                allocated,
                partial: false,
                ..usage
            }
        })
    }

    fn shim_reported(&self, report: &ShimReport) {
        self.clones.shim_reported(report);
    }
}

impl RepoServer {
    fn sealed_usage(&self, pass: &Pass, clone: Entry, stat: &Stat) -> Usage {
        held::measure(pass, &self.clones, clone, stat);
        self.clones.with(clone.name, stat, |state| {
            state.sealed(stat, pass.root.generator_started());
            Usage {
                allocated: state.allocated.unwrap_or(0),
                last_used: state.used,
                partial: state.allocated.is_none(),
                ..Usage::default()
            }
        })
    }

    fn was_sealed(&self, pass: &Pass, clone: Entry, stat: &Stat) {
        seal::open_if_needed(pass, &self.clones, clone, stat);
        let was_used = self.clones.with(clone.name, stat, |state| {
            state.sealed(stat, pass.root.generator_started());
            state.held.is_some()
        });
        // The sweep measures it, and closes its findings.
        if was_used {
            pass.agenda.sweep_soon();
        }
    }

    fn look_inside(&self, pass: &Pass, clone: Entry, stat: &Stat, dir: &Dir) -> OpenClone {
        held::take_hold(&self.clones, clone, stat, dir);
        let seen = health::observe(pass, &self.clones, clone, stat, dir);
        findings::report_clone(pass, clone.path, &seen);
        seen
    }

    /// A clone can be looked into only while it is open, and a sweep seldom finds it so.
    fn follow_request(&self, pass: &Pass, clone: Entry, stat: &Stat) {
        let began = Instant::now();
        let Ok(dir) = clone.dir.open_dir(clone.name, stat) else {
            let why = "was sealed just now, or cannot be read";
            return pass.reporter.left_alone(clone.path, why);
        };
        let seen = self.look_inside(pass, clone, stat, &dir);
        let open_for = Time::now().since(stat.changed);
        let (is_new, needs_sweep, was_ever_sealed) = self.clones.with(clone.name, stat, |state| {
            let is_new = state.note_opening(stat);
            // A sweep can remove what made a request fail: debris anywhere in it, or the clone.
            let is_left_open = state.openings > 1 || open_for >= GRACE;
            let needs_sweep = is_left_open && !std::mem::replace(&mut state.is_swept, true);
            (is_new, needs_sweep, state.sealed_at > Time(0))
        });
        if is_new {
            note_start(pass);
            health::restore_access(pass, clone);
            if !pass.agenda.hand_off(clone.path, Cost::Long) {
                git::clear_top(pass, clone.path);
            }
        }
        if needs_sweep || seen.lack.is_some() && seen.has_waited(GRACE) {
            pass.agenda.sweep_soon();
        }
        if open_for < LONGEST_CHECKOUT {
            let least = if was_ever_sealed {
                POLL_INTERVAL
            } else {
                NEW_POLL_INTERVAL
            };
            // Looking takes a tenth of the thread's time at most.
            let delay = (open_for / 8).max(least).max(began.elapsed() * 9);
            pass.agenda.later(clone.path, delay.min(MAX_POLL_INTERVAL));
        }
    }
}

fn note_start(pass: &Pass) {
    let socket = PathFd::at_link(&pass.scope.spec.path.with_file_name(SOCKET));
    let socket = socket.ok().filter(|it| it.stat.kind == Type::Socket);
    let started = socket.map(|it| it.stat.modified);
    pass.root
        .set_generator_started(started.filter(|it| *it <= Time::now()));
}
