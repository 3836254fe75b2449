//! Makes room. From a cache go whole idle entries, least recently used first, and from an output
//! directory closed logs, oldest first.

use std::path::{Component, Path, PathBuf};
use std::time::Instant;

use super::context::Context;
use super::idle::{Idle, Obstacle};
use super::inventory::{Candidate, Usage};
use super::plan::Applied;
use super::removal::{self, Batch, Removal};
use super::{argocd, git, output, space, tree};
use crate::config::Policy;
use crate::error::{Error, Reason, Result};
use crate::report::{Action, ActionKind, ActionRecord};
use crate::sys::{Dir, Entry, Stat, Time};
use crate::{Locked, display};

/// An entry of a cache, if it is idle and was not used after `since`.
fn if_idle(
    cx: &Context,
    entry: Entry,
    stat: &Stat,
    policy: Policy,
    since: Time,
    action: Action,
) -> Result<Removal, Obstacle> {
    if policy.clone {
        return argocd::if_idle(cx, entry, stat, policy, since, action);
    }
    let idle = Idle {
        reads_count: true,
        ..Idle::since(since.min(cx.cutoff(cx.settings.cache_idle_after)))
    };
    Removal::if_idle(cx, entry, stat, policy, idle, action)
}

/// An entry of a cache that no one has used for its whole age.
pub fn if_unused(
    cx: &Context,
    entry: Entry,
    stat: &Stat,
    policy: Policy,
    usage: &Usage,
) -> Option<Removal> {
    let age = policy.max_age.filter(|_| !usage.divided)?;
    // Each use of a clone changes its mode, so its times are exact.
    let sure_age = match policy.clone {
        true => age,
        false => cx.root.reads.sure_age(age),
    };
    let idle = Idle::aged(cx, &policy, age, sure_age);
    if usage.last_used > idle.since {
        return None;
    }
    let why = format!("unused for {}", humantime::format_duration(age));
    let action = Action::new(ActionKind::Eviction, usage.allocated, why);
    let removal = match policy.clone {
        true => argocd::if_idle(cx, entry, stat, policy, idle.since, action),
        false => Removal::if_idle(cx, entry, stat, policy, idle, action),
    };
    let report = |obstacle| removal::report(cx, entry.path, &policy, obstacle);
    removal.map_err(report).ok()
}

/// How much must still leave one root, for its budget or for `MIN_FREE`.
pub struct Budget<'a> {
    cx: &'a Context<'a>,
    root: &'a Dir,
    limit: Option<u64>,
    allocated: u64,
    /// What `MIN_FREE` lacked at the last look.
    shortfall: u64,
    /// What was freed, or is planned to be.
    dropped: u64,
    freed: u64,
}

impl<'a> Budget<'a> {
    pub fn new(cx: &'a Context<'a>, root: &'a Dir, allocated: u64) -> Budget<'a> {
        Budget {
            cx,
            root,
            limit: cx.settings.space_budget(&cx.root.spec),
            allocated,
            shortfall: space::shortfall(cx.reconciler, cx.root),
            dropped: 0,
            freed: 0,
        }
    }

    fn over_limit(&self) -> u64 {
        let remaining = self.allocated.saturating_sub(self.dropped);
        self.limit.map_or(0, |it| remaining.saturating_sub(it))
    }

    fn excess(&self) -> u64 {
        self.over_limit().max(self.shortfall)
    }

    pub fn is_over(&self) -> bool {
        self.excess() > 0 && !self.cx.is_cancelled()
    }

    /// Removes candidates in their order until enough have gone, and tells `gone` of each.
    pub fn enforce(&mut self, candidates: Vec<Candidate>, mut gone: impl FnMut(&Path)) {
        let (mut candidates, mut batch) = (candidates.into_iter().peekable(), Batch::default());
        while self.is_over() && candidates.peek().is_some() {
            while batch.bytes < self.excess()
                && !batch.is_full()
                && !self.cx.is_cancelled()
                && let Some(candidate) = candidates.next()
            {
                self.take(&candidate, &mut batch);
            }
            for (removal, applied) in batch.remove(self.cx, self.root) {
                self.count(applied, removal.action.bytes);
                if applied == Applied::Done {
                    gone(&removal.path);
                }
            }
        }
    }

    /// A log goes at once, and an entry of a cache joins the batch.
    fn take(&mut self, candidate: &Candidate, batch: &mut Batch) {
        let (cx, Candidate { path, bytes, .. }) = (self.cx, candidate);
        let action = Action::new(ActionKind::Eviction, *bytes, self.why());
        let _ = tree::reach(cx, self.root, path, |entry, stat, policy| {
            if cx.is_output() {
                let applied =
                    match output::expire(&cx.output(self.root), entry, stat, policy, action) {
                        super::Applied::Done => Applied::Done,
                        super::Applied::Planned => Applied::Planned,
                        _ => Applied::Outdated,
                    };
                self.count(applied, *bytes);
            } else if policy.is_unit() {
                match if_idle(cx, entry, stat, policy, Time::now(), action) {
                    Ok(removal) => batch.push(removal),
                    Err(obstacle) => removal::report(cx, path, &policy, obstacle),
                }
            }
        });
    }

    fn count(&mut self, applied: Applied, bytes: u64) {
        self.dropped += bytes * u64::from(applied != Applied::Outdated);
        self.freed += bytes * u64::from(applied == Applied::Done);
        // Writers go on meanwhile, and not every size is known beforehand.
        let shortfall = space::shortfall(self.cx.reconciler, self.cx.root);
        self.shortfall = shortfall.saturating_sub(self.dropped - self.freed);
    }

    fn why(&self) -> String {
        let (which, of) = match self.cx.is_output() {
            true => ("the oldest closed log", "directory"),
            false => ("least recently used", "cache"),
        };
        match self.limit.filter(|_| self.over_limit() > 0) {
            Some(limit) => format!("{which}, with the {of} over {}", display::size(limit)),
            None => format!("{which}, with the volume below MIN_FREE"),
        }
    }

    /// Reports a budget that could not be met. Returns the bytes that were freed.
    pub fn finish(self) -> u64 {
        if let Some(limit) = self.limit.filter(|_| self.over_limit() > 0) {
            let [size, limit] = [limit + self.over_limit(), limit].map(display::size);
            let over = |why| {
                let why = format!("{size} is over the budget of {limit}: {why}");
                Error::new(Reason::OverBudget, why)
            };
            let error = if self.cx.is_output() {
                over("what is left is data, the newest log, or logs that are open or kept")
                    .with_cure(
                        "raise TAILBOUND_OUTPUT_MAX_BYTES, or have the generator remove its data",
                    )
            } else if git::is_repository(self.root) {
                over("it is one git repository, and no part of it can go alone")
            } else {
                over("what is left is in use, was used too lately, or is kept by a rule")
            };
            self.cx.failed(Path::new(""), error);
        }
        if self.freed > 0 {
            self.cx.root.state.locked().evicted_at = Some(Instant::now());
        }
        self.freed
    }
}

/// Whether `name` is the name of something in this root, and not a path or a URL.
pub fn has_named(root: &Dir, name: &str) -> bool {
    root.reach(name.as_ref(), |it| it.dir.stat(it.name).is_ok())
        .unwrap_or(false)
}

/// Evicts the entries of this root that have `name` as their name, path or repository.
pub fn by_name(cx: &Context, root: &Dir, name: &str) -> Result<Vec<ActionRecord>> {
    let mut evicted = Vec::new();
    for path in paths_of(cx, name) {
        let busy = |why: &str| {
            let path = display::name(cx.root.spec.absolute(&path));
            Error::new(Reason::Busy, format!("{path} stays: {why}"))
        };
        let found = tree::reach(cx, root, &path, |entry, stat, policy| {
            let action = Action::new(ActionKind::Eviction, 0, "tailbound evict asked for it");
            let is_entry = policy.is_unit() && !git::is_repository(root);
            is_entry.then(|| if_idle(cx, entry, stat, policy, Time::now(), action))
        });
        let removal = match found.ok().and_then(Result::ok).flatten() {
            None => continue,
            Some(Ok(removal)) => removal,
            Some(Err(Obstacle::Recent)) => return Err(busy("it was used too lately to be idle")),
            Some(Err(Obstacle::Divided)) => return Err(busy("it holds entries: name one of them")),
            Some(Err(Obstacle::Held(it) | Obstacle::Unreadable(it) | Obstacle::Fault(it))) => {
                return Err(it);
            }
        };
        let (mut batch, repository) = (Batch::default(), cx.root.repository(&path));
        batch.push(removal);
        for (Removal { action, .. }, applied) in batch.remove(cx, root) {
            if applied == Applied::Outdated {
                return Err(busy(
                    "it is in use, or cannot be removed: see tailbound status",
                ));
            }
            let path = display::name(cx.root.spec.absolute(&path));
            let now = Time::now().to_system();
            evicted.push(ActionRecord::new(&action, path, repository.clone(), now));
        }
    }
    cx.sweep_soon();
    Ok(evicted)
}

fn paths_of(cx: &Context, name: &str) -> Vec<PathBuf> {
    fn bare(url: &str) -> &str {
        url.trim_end_matches('/').trim_end_matches(".git")
    }
    let url = crate::git::without_credentials(name);
    let repositories = cx.root.repositories.locked();
    let clones = repositories.iter();
    let clones = clones.filter(|(_, known)| bare(known).eq_ignore_ascii_case(bare(&url)));
    let path = Path::new(name);
    let path = path.strip_prefix(&cx.root.spec.path).unwrap_or(path);
    let is_plain = |part| matches!(part, Component::Normal(_));
    let named = path.components().all(is_plain);
    let named = named.then(|| path.components().collect());
    clones.map(|(path, _)| path.clone()).chain(named).collect()
}
