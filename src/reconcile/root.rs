//! A configured directory: finding it, making it, and noticing that it was replaced.

use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::clones::Clones;
use super::context::Context;
use super::file_state::FileStates;
use super::{Trigger, permissions};
use crate::config::RootSpec;
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::volume::{Dir, Id, PathFd, Stat};
use crate::{Locked, display};

/// A generator that removes its directory to make it anew must not find ours in its way.
const LEAVE_MISSING: Duration = Duration::from_secs(2);
/// Added to a sealed root for the moment that it takes to open it. The sticky bit tells a later
/// start that a kill fell into that moment, and that the read bit is ours.
const PEEK: u32 = 0o1400;

pub struct Open {
    pub dir: Dir,
    /// False for a sealed root that was not ours to open.
    pub listable: bool,
}

#[derive(Default)]
struct State {
    open: Option<Arc<Open>>,
    /// What its path led to at the last sweep.
    seen: Option<Id>,
    missing_since: Option<Instant>,
}

pub struct Root {
    pub index: usize,
    pub spec: RootSpec,
    state: Mutex<State>,
    pub(super) states: FileStates,
    pub(super) clones: Clones,
}

impl Root {
    pub(super) fn new(index: usize, spec: RootSpec) -> Root {
        Root {
            index,
            spec,
            state: Mutex::default(),
            states: FileStates::default(),
            clones: Clones::default(),
        }
    }

    pub(super) fn current(&self) -> Option<Arc<Open>> {
        self.state.locked().open.clone()
    }

    /// The directory that its path led to at the last sweep.
    pub(super) fn id(&self) -> Option<Id> {
        self.state.locked().seen
    }

    /// The operator's part of the path may lead through symlinks. A preset's part lies on the volume.
    fn locate(&self) -> std::io::Result<PathFd> {
        if self.spec.within.as_os_str().is_empty() {
            PathFd::at(&self.spec.path)
        } else {
            PathFd::at_link(&self.spec.path)
        }
    }

    /// The directory that its path leads to now.
    pub(super) fn id_now(&self) -> Option<Id> {
        self.locate().ok().map(|node| node.stat.id)
    }

    /// Whether it appeared, went or was replaced since the last sweep, or is due to be made again.
    pub fn has_changed(&self) -> bool {
        let id = self.id_now();
        let state = self.state.locked();
        id != state.seen
            || state
                .missing_since
                .is_some_and(|since| since.elapsed() >= LEAVE_MISSING)
    }
}

/// The root as it is now, repaired and watched. What stands in the way is a finding.
pub fn open(cx: &Context) -> Option<Arc<Open>> {
    // An outer root must know the inner ones before their own first sweep.
    for other in &cx.reconciler.roots {
        if other.index != cx.root.index && other.id().is_none() && cx.trigger == Trigger::Start {
            other.state.locked().seen = other.id_now();
        }
    }
    let node = find(cx);
    cx.root.state.locked().seen = node
        .as_ref()
        .ok()
        .and_then(|node| Some(node.as_ref()?.stat.id));
    let opened = node.and_then(|node| node.map(|node| hold(cx, node)).transpose());
    let opened = opened.unwrap_or_else(|error| {
        cx.finding(Path::new(""), error);
        None
    });
    cx.root.state.locked().open.clone_from(&opened);
    opened
}

fn find(cx: &Context) -> Result<Option<PathFd>> {
    let (spec, mut state) = (&cx.root.spec, cx.root.state.locked());
    let missing_since = state.missing_since.take();
    match cx.root.locate() {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
        found => return found.map(Some).context("open the directory"),
    }
    if spec.optional {
        return Ok(None);
    }
    if cx.settings.dry_run {
        cx.note(
            Path::new(""),
            Error::new(
                Reason::NotFound,
                "the directory is missing, and would be created",
            ),
        );
        return Ok(None);
    }
    let since = missing_since.or_else(|| state.open.is_some().then(Instant::now));
    if since.is_some_and(|since| since.elapsed() < LEAVE_MISSING) {
        state.missing_since = since;
        return Ok(None);
    }
    drop(state);
    let mode = spec.mode.map_or(0o777, |_| 0o700);
    std::fs::DirBuilder::new()
        .recursive(true)
        .mode(mode)
        .create(&spec.path)
        .context("create it")
        .map_err(|error| {
            Error::new(
                Reason::NotFound,
                format!("the directory is missing, and is awaited: {error}"),
            )
        })?;
    tracing::info!(path = display::name(&spec.path), "created");
    let node = cx.root.locate().context("open the directory")?;
    match spec.mode.filter(|_| spec.is_sealed()) {
        Some(sealed) => node
            .chmod(sealed)
            .and_then(|()| cx.root.locate())
            .map(Some)
            .context("seal the directory"),
        None => Ok(Some(node)),
    }
}

fn hold(cx: &Context, node: PathFd) -> Result<Arc<Open>> {
    let (policy, here, id) = (&cx.root.spec, Path::new(""), node.stat.id);
    let refuse = |why: String| Err(Error::new(Reason::BadRequest, why));
    if !node.stat.is_dir() {
        return refuse("it is not a directory".into());
    }
    if Stat::of_path(Path::new("/")).is_ok_and(|slash| slash.id == id) {
        return refuse("it leads to /".into());
    }
    // Neither role can be trusted with a directory that has both.
    let twin = cx.reconciler.roots.iter().find(|other| {
        let yields = other.index < cx.root.index || other.spec.role != policy.role;
        other.index != cx.root.index && yields && other.id_now() == Some(id)
    });
    if let Some(twin) = twin {
        return refuse(format!(
            "it is the same directory as {}",
            display::name(&twin.spec.path)
        ));
    }
    let wanted = policy.mode.unwrap_or(cx.settings.dir_mode);
    let mode = cx
        .check(here, permissions::grant(cx, here, &node, wanted))
        .unwrap_or(node.stat.mode);

    if let Some(open) = cx
        .root
        .current()
        .filter(|open| open.dir.id == id && open.listable)
    {
        cx.scheduler.watch(cx.root, here, id);
        return Ok(open);
    }
    // A descriptor and a watch that were taken while a directory was readable keep working.
    let take = || {
        let dir = node.open_dir()?;
        cx.scheduler.watch(cx.root, here, id);
        Ok(dir)
    };
    let sealed = policy.is_sealed() && (mode & 0o400 == 0 || mode & PEEK == PEEK);
    if sealed && node.would_lose_setgid() {
        let why = format!(
            "it would lose its setgid bit, as tailbound is not in group {}",
            node.stat.gid
        );
        return Err(Error::new(
            Reason::Forbidden,
            format!("cannot list the sealed directory: {why}"),
        ));
    }
    let dir: std::io::Result<Dir> = if sealed && !cx.settings.dry_run && node.stat.is_ours() {
        node.chmod(mode | PEEK).and_then(|()| {
            let dir = take();
            // If the generator set a mode of its own meanwhile, that one stands.
            if node.restat()?.mode == mode | PEEK {
                node.chmod(mode & !PEEK)?;
            }
            dir
        })
    } else {
        take()
    };
    match dir.context("list the directory") {
        Ok(dir) => Ok(Arc::new(Open {
            dir,
            listable: true,
        })),
        Err(error)
            if error.reason == Reason::Forbidden && cx.settings.dry_run && node.stat.is_ours() =>
        {
            cx.note(
                here,
                Error::new(
                    Reason::SizeUnknown,
                    "it cannot be listed without a change of its mode",
                ),
            );
            Ok(Arc::new(Open {
                dir: node.into_unlisted_dir(),
                listable: false,
            }))
        }
        Err(error) => Err(permissions::explain(error, &node.stat)),
    }
}
