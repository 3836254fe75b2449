//! Finds a root, makes it if it is missing, and opens it.
//!
//! A root that its generator keeps unreadable is given its read bit for the length of one `open`.
//! The descriptor is then kept, so that happens once.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use super::agenda::Agenda;
use super::apply::{Act, Applied, Change, apply};
use super::permissions::{self, explain};
use super::reporter::Reporter;
use super::root::{CREATE_DELAY, OpenRoot, Root};
use super::scheduler::Trigger;
use super::scope::Scope;
use crate::error::{Error, ErrorContext, Reason, Result};
use crate::report::{Action, ActionKind};
use crate::sys::{Dir, PathFd, Stat};
use crate::{Locked, display};

/// Added to a sealed root for the moment that it takes to open it. The sticky bit tells a later
/// start that a kill fell into that moment, and that the read bit is ours.
const PEEK_BITS: u32 = 0o1400;
const CURE_FS_GROUP: &str = "set the pod's securityContext.fsGroup, so that its containers may write to \
    the volume; for a hostPath or NFS volume, change the directory's owner instead";

fn here() -> &'static Path {
    Path::new("")
}

/// The root as it is now, repaired and watched. What stands in the way is a finding.
pub fn open(scope: Scope, reporter: &Reporter, agenda: &Agenda) -> Option<Arc<OpenRoot>> {
    let root = scope.root();
    // An outer root must know the inner ones before their own first sweep.
    for other in scope.roots() {
        if other.index != root.index && other.id().is_none() && agenda.trigger == Trigger::Start {
            other.state.locked().seen = other.id_now();
        }
    }
    let report = |error| reporter.finding(here(), error);
    let node = find_or_create(root, reporter)
        .map_err(report)
        .ok()
        .flatten();
    root.state.locked().seen = node.as_ref().map(|node| node.stat.id);
    let open = node.and_then(|node| {
        repair_and_open(scope, reporter, agenda, node)
            .map_err(report)
            .ok()
    });
    root.state.locked().open.clone_from(&open);
    open
}

fn find_or_create(mut root: &Root, reporter: &Reporter) -> Result<Option<PathFd>> {
    let mut state = root.state.locked();
    let mut missing_since = state.missing_since.take();
    match root.locate() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        found => return found.map(Some).context("open the directory"),
    }
    if root.spec.optional {
        return Ok(None);
    }
    if state.open.is_some() {
        missing_since.get_or_insert_with(Instant::now);
    }
    if missing_since.is_some_and(|since| since.elapsed() < CREATE_DELAY) {
        state.missing_since = missing_since;
        return Ok(None);
    }
    drop(state);
    report_unwritable_volume(&root.spec.path, reporter);
    let action = Action::new(ActionKind::Create, 0, "the directory is missing");
    match apply(&Act::new(here(), action, Create), &mut root, reporter) {
        Applied::Done | Applied::Outdated => root.locate().map(Some).context("open the directory"),
        Applied::Failed => Ok(None),
        Applied::Planned => {
            let why = "the directory is missing, and would be created";
            reporter.note(here(), Error::new(Reason::NotFound, why));
            Ok(None)
        }
    }
}

/// Makes a missing root.
struct Create;

impl Change<&Root> for Create {
    fn recheck(&self, root: &mut &Root) -> Result<bool> {
        Ok(root.id_now().is_none())
    }

    fn perform(&self, root: &mut &Root) -> Result<Option<u64>> {
        let spec = &root.spec;
        let mode = if spec.is_plain() { 0o777 } else { 0o700 };
        let made = DirBuilder::new()
            .recursive(true)
            .mode(mode)
            .create(&spec.path);
        if let Err(error) = made.context("create it") {
            let why = format!("the directory is missing, and is awaited: {error}");
            return Err(Error::new(Reason::NotFound, why));
        }
        if spec.is_sealed()
            && let Some(sealed) = spec.mode
        {
            let node = root.locate().context("open the directory")?;
            node.chmod(sealed).context("seal the directory")?;
        }
        Ok(Some(0))
    }
}

/// Reports the volume that keeps a missing root from being made. Directly below `/`, it is the
/// mount that is missing.
fn report_unwritable_volume(root: &Path, reporter: &Reporter) {
    let above = root.ancestors().skip(1);
    let mut existing = above.filter_map(|path| Some((path, PathFd::at(path).ok()?)));
    if let Some((path, node)) = existing.next().filter(|(path, _)| path.parent().is_some()) {
        let stat = node.stat;
        let denied = unwritable(&node.into_unlisted_dir(), &stat, path);
        if let Some(error) = denied.filter(|error| error.reason == Reason::Forbidden) {
            reporter.finding(here(), error);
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
        Reason::Forbidden if stat.uid == 0 => Some(explain(error, stat).with_cure(CURE_FS_GROUP)),
        Reason::Forbidden | Reason::ReadOnlyFilesystem => Some(explain(error, stat)),
        _ => None,
    }
}

fn repair_and_open(
    scope: Scope,
    reporter: &Reporter,
    agenda: &Agenda,
    node: PathFd,
) -> Result<Arc<OpenRoot>> {
    let (spec, stat) = (scope.spec, node.stat);
    refuse_unfit(scope, &stat)?;
    let wanted = spec.mode.unwrap_or(scope.settings.dir_mode);
    permissions::repair(reporter, here(), &node, wanted);
    let held = scope.root().current();
    let open = match held.filter(|open| open.dir.id == stat.id && open.listable) {
        Some(open) => {
            agenda.watch(here(), stat.id);
            open
        }
        None => Arc::new(open_and_watch(spec.is_sealed(), reporter, agenda, node)?),
    };
    if let Some(error) = unwritable(&open.dir, &stat, &spec.path) {
        reporter.finding(here(), error);
    }
    Ok(open)
}

fn refuse_unfit(scope: Scope, stat: &Stat) -> Result<()> {
    // If two roots are one directory, the first serves it. If their roles differ, neither does.
    let root = scope.root();
    let twin = scope.roots().iter().find(|other| {
        let yields = other.index < root.index || other.spec.role != root.spec.role;
        other.index != root.index && yields && other.id_now() == Some(stat.id)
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

/// A root that is being opened and watched. Both keep working once it is sealed again.
struct RootOpening<'a> {
    node: &'a PathFd,
    agenda: &'a Agenda<'a>,
    opened: Option<Result<Dir>>,
}

impl RootOpening<'_> {
    fn open(&self) -> Result<Dir> {
        let dir = self.node.open_dir().context("list the directory")?;
        self.agenda.watch(here(), dir.id);
        Ok(dir)
    }

    fn mode(&self) -> Result<u32> {
        Ok(self.node.restat().context("look at the directory")?.mode)
    }
}

/// Opens a sealed root, which has this mode.
struct Peek(u32);

impl Change<RootOpening<'_>> for Peek {
    fn recheck(&self, opening: &mut RootOpening) -> Result<bool> {
        Ok(opening.mode()? == self.0)
    }

    fn perform(&self, opening: &mut RootOpening) -> Result<Option<u64>> {
        let (node, mode) = (opening.node, self.0);
        node.chmod(mode | PEEK_BITS).context("list the directory")?;
        opening.opened = Some(opening.open());
        // If the generator set a mode of its own meanwhile, that one stands.
        if opening.mode()? == mode | PEEK_BITS {
            node.chmod(mode & !PEEK_BITS)
                .context("seal the directory")?;
        }
        Ok(Some(0))
    }
}

fn open_and_watch(
    may_be_sealed: bool,
    reporter: &Reporter,
    agenda: &Agenda,
    node: PathFd,
) -> Result<OpenRoot> {
    let stat = node.stat;
    let mut opening = RootOpening {
        node: &node,
        agenda,
        opened: None,
    };
    let mode = opening.mode()?;
    let is_sealed = may_be_sealed && (mode & 0o400 == 0 || mode & PEEK_BITS == PEEK_BITS);
    if is_sealed && stat.would_lose_setgid() {
        let why = permissions::setgid_loss(&stat);
        let why = format!("cannot list the sealed directory: {why}");
        return Err(Error::new(Reason::Forbidden, why));
    }
    if is_sealed && stat.is_ours() {
        let action = Action::new(ActionKind::Open, 0, "it is sealed, and must be listed");
        let peek = Act::new(here(), action, Peek(mode));
        apply(&peek, &mut opening, reporter);
    }
    let (dir, listable) = match opening.opened.take().unwrap_or_else(|| opening.open()) {
        Ok(dir) => (dir, true),
        // The change of mode that would help was only planned, or has failed and been reported.
        Err(error) if error.reason == Reason::Forbidden && stat.is_ours() => {
            let why = "it cannot be listed without a change of its mode";
            reporter.note(here(), Error::new(Reason::SizeUnknown, why));
            (node.into_unlisted_dir(), false)
        }
        Err(error) if error.reason == Reason::Forbidden && stat.uid == 0 => {
            return Err(explain(error, &stat).with_cure(CURE_FS_GROUP));
        }
        Err(error) => return Err(explain(error, &stat)),
    };
    Ok(OpenRoot { dir, listable })
}
