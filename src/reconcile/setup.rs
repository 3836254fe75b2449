//! Finds a root, makes it if it is missing, and opens it.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use super::context::Context;
use super::permissions::{self, explain};
use super::plan::{Applied, Plan};
use super::root::{LEAVE_MISSING, Open};
use super::scheduler::Trigger;
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::report::{Action, ActionKind};
use crate::sys::{Dir, PathFd, Stat};
use crate::{Locked, display};

/// Added to a sealed root for the moment that it takes to open it. The sticky bit tells a later
/// start that a kill fell into that moment, and that the read bit is ours.
const PEEK: u32 = 0o1400;
const FS_GROUP: &str = "set the pod's securityContext.fsGroup, so that its containers may write to \
    the volume; for a hostPath or NFS volume, change the directory's owner instead";

/// The root as it is now, repaired and watched. What stands in the way is a finding.
pub fn open(cx: &Context) -> Option<Arc<Open>> {
    // An outer root must know the inner ones before their own first sweep.
    for other in &cx.reconciler.roots {
        if other.index != cx.root.index && other.id().is_none() && cx.trigger == Trigger::Start {
            other.state.locked().seen = other.id_now();
        }
    }
    let report = |error| cx.finding(Path::new(""), error);
    let node = find(cx).map_err(report).ok().flatten();
    cx.root.state.locked().seen = node.as_ref().map(|node| node.stat.id);
    let open = node.and_then(|node| hold(cx, node).map_err(report).ok());
    cx.root.state.locked().open.clone_from(&open);
    open
}

fn find(cx: &Context) -> Result<Option<PathFd>> {
    let mut state = cx.root.state.locked();
    let missing_since = state.missing_since.take();
    match cx.root.locate() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        found => return found.map(Some).context("open the directory"),
    }
    if cx.root.spec.optional {
        return Ok(None);
    }
    let since = missing_since.or_else(|| state.open.is_some().then(Instant::now));
    if since.is_some_and(|since| since.elapsed() < LEAVE_MISSING) {
        state.missing_since = since;
        return Ok(None);
    }
    drop(state);
    check_above(cx);
    if creation(cx).apply(cx)? == Applied::Planned {
        let why = "the directory is missing, and would be created";
        cx.note(Path::new(""), Error::new(Reason::NotFound, why));
        return Ok(None);
    }
    cx.root.locate().map(Some).context("open the directory")
}

fn creation<'a>(cx: &'a Context) -> Plan<'a> {
    let spec = &cx.root.spec;
    let action = Action::new(ActionKind::Create, 0, "the directory is missing");
    Plan::new(Path::new(""), action, || {
        let mode = spec.mode.map_or(0o777, |_| 0o700);
        let made = (DirBuilder::new().recursive(true).mode(mode)).create(&spec.path);
        if let Err(error) = made.context("create it") {
            let why = format!("the directory is missing, and is awaited: {error}");
            return Err(Error::new(Reason::NotFound, why));
        }
        if let Some(sealed) = spec.mode.filter(|_| spec.is_sealed()) {
            let node = cx.root.locate().context("open the directory")?;
            node.chmod(sealed).context("seal the directory")?;
        }
        Ok(Some(0))
    })
}

/// Reports the volume that keeps a missing root from being made. Directly below `/`, it is the
/// mount that is missing.
fn check_above(cx: &Context) {
    let above = cx.root.spec.path.ancestors().skip(1);
    let mut existing = above.filter_map(|path| Some((path, PathFd::at(path).ok()?)));
    if let Some((path, node)) = existing.next().filter(|(path, _)| path.parent().is_some()) {
        let stat = node.stat;
        let denied = unwritable(&node.into_unlisted_dir(), &stat, path);
        if let Some(error) = denied.filter(|error| error.reason == Reason::Forbidden) {
            cx.finding(Path::new(""), error);
        }
    }
}

fn unwritable(dir: &Dir, stat: &Stat, path: &Path) -> Option<Error> {
    let verb = format_args!("write to {}", display::name(path));
    let error = dir.check_writable().context(verb).err()?;
    match error.reason {
        // That is a matter of its mode, which is repaired.
        Reason::Forbidden if stat.is_ours() => None,
        // A new volume belongs to root. Any other owner is a generator, which made the directory.
        Reason::Forbidden if stat.uid == 0 => Some(explain(error, stat).with_cure(FS_GROUP)),
        Reason::Forbidden | Reason::ReadOnlyFilesystem => Some(explain(error, stat)),
        _ => None,
    }
}

fn hold(cx: &Context, node: PathFd) -> Result<Arc<Open>> {
    let (spec, here, stat) = (&cx.root.spec, Path::new(""), node.stat);
    refuse_unfit(cx, &stat)?;
    permissions::repair(cx, here, &node, spec.mode.unwrap_or(cx.settings.dir_mode));
    let held = cx.root.current();
    let open = match held.filter(|open| open.dir.id == stat.id && open.listable) {
        Some(open) => {
            cx.scheduler.watch(cx.root.index, here, stat.id);
            open
        }
        None => Arc::new(take(cx, node)?),
    };
    if let Some(error) = unwritable(&open.dir, &stat, &spec.path) {
        cx.finding(here, error);
    }
    Ok(open)
}

fn refuse_unfit(cx: &Context, stat: &Stat) -> Result<()> {
    // Neither role can be trusted with a directory that has both.
    let twin = cx.reconciler.roots.iter().find(|other| {
        let yields = other.index < cx.root.index || other.spec.role != cx.root.spec.role;
        other.index != cx.root.index && yields && other.id_now() == Some(stat.id)
    });
    let why = if !stat.is_dir() {
        "it is not a directory".into()
    } else if Stat::of_path(Path::new("/")).is_ok_and(|slash| slash.id == stat.id) {
        "it leads to /".into()
    } else if let Some(twin) = twin {
        let twin = display::name(&twin.spec.path);
        format!("it is the same directory as {twin}")
    } else {
        return Ok(());
    };
    Err(Error::new(Reason::BadRequest, why))
}

/// Opens and watches the directory. Both keep working once it is sealed again.
fn take(cx: &Context, node: PathFd) -> Result<Open> {
    let here = Path::new("");
    let list = || -> Result<Dir> {
        let dir = node.open_dir().context("list the directory")?;
        cx.scheduler.watch(cx.root.index, here, dir.id);
        Ok(dir)
    };
    let mode = node.restat().context("look at the directory")?.mode;
    let is_sealed = cx.root.spec.is_sealed() && (mode & 0o400 == 0 || mode & PEEK == PEEK);
    if is_sealed && node.would_lose_setgid() {
        let why = permissions::setgid_loss(&node.stat);
        let why = format!("cannot list the sealed directory: {why}");
        return Err(Error::new(Reason::Forbidden, why));
    }
    let mut peeked = None;
    if is_sealed && node.stat.is_ours() {
        let action = Action::new(ActionKind::Open, 0, "it is sealed, and must be listed");
        let peek = Plan::new(here, action, || {
            node.chmod(mode | PEEK).context("list the directory")?;
            peeked = Some(list());
            // If the generator set a mode of its own meanwhile, that one stands.
            if node.restat().context("look at the directory")?.mode == mode | PEEK {
                node.chmod(mode & !PEEK).context("seal the directory")?;
            }
            Ok(Some(0))
        });
        peek.apply(cx)?;
    }
    let (dir, listable) = match peeked.unwrap_or_else(list) {
        Ok(dir) => (dir, true),
        // The change of mode that would help was only planned, or has failed and been reported.
        Err(error) if error.reason == Reason::Forbidden && node.stat.is_ours() => {
            let why = "it cannot be listed without a change of its mode";
            cx.note(here, Error::new(Reason::SizeUnknown, why));
            (node.into_unlisted_dir(), false)
        }
        Err(error) if error.reason == Reason::Forbidden && node.stat.uid == 0 => {
            return Err(explain(error, &node.stat).with_cure(FS_GROUP));
        }
        Err(error) => return Err(explain(error, &node.stat)),
    };
    Ok(Open { dir, listable })
}
