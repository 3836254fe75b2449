//! Removes the refs that stop git. All are copies of the remote's, so a fetch brings them back.

use std::collections::BTreeSet;
use std::io;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use super::basics;
use super::repository::Repository;
use crate::git::is_object_id;
use crate::report::ActionKind;

struct Ref {
    name: PathBuf,
    /// An object id, `ref: NAME`, or garbage.
    value: String,
    /// Its lines in `packed-refs`. `None` for a file of its own.
    packed: Option<String>,
}

/// Returns whether a ref was lost, and perhaps its commit with it.
pub fn mend(repository: &Repository) -> io::Result<bool> {
    let clone = repository.clone;
    if clone.stat(repository.path("reftable")).is_ok() {
        return Ok(false);
    }
    let text = |name: &Path| {
        let bytes = clone.read(repository.path(name)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    };
    let (mut refs, is_garbled) = parse_packed(&text("packed-refs".as_ref()));
    // git cannot be asked about anything while it cannot read this file.
    if is_garbled {
        write_packed(repository, refs.iter(), "a damaged list of refs")?;
    }
    let loose = files_below(repository, "refs").into_iter();
    refs.extend(loose.map(|name| Ref {
        value: text(&name).trim_end().into(),
        name,
        packed: None,
    }));
    let head = text("HEAD".as_ref());
    let head = head.trim_end();
    let ids = refs.iter().map(|it| it.value.as_str()).chain([head]);
    let ids: Vec<&str> = ids.filter(|id| is_object_id(id.as_bytes())).collect();
    let missing = repository.missing(&ids)?;

    let fetched = fetched_names(&text("FETCH_HEAD".as_ref()));
    let is_sound = |it: &Ref| is_object_id(it.value.as_bytes()) && !missing.contains(&*it.value);
    let fault = |it: &Ref| match it.value.strip_prefix("ref: ").map(Path::new) {
        _ if is_in_the_way(&it.name, &fetched) => Some("a ref in the way of a new one"),
        Some(target) if refs.iter().any(|it| it.name == target && is_sound(it)) => None,
        _ => (!is_sound(it)).then_some("a ref that leads to no commit"),
    };
    let packed = || refs.iter().filter(|it| it.packed.is_some());
    if let Some(reason) = packed().find_map(fault) {
        write_packed(
            repository,
            packed().filter(|it| fault(it).is_none()),
            reason,
        )?;
    }
    for it in refs.iter().filter(|it| it.packed.is_none()) {
        if let Some(reason) = fault(it) {
            clone.discard(repository.path(&it.name), reason)?;
        }
    }
    for log in files_below(repository, "logs/refs") {
        if is_in_the_way(log.strip_prefix("logs").unwrap_or(&log), &fetched) {
            clone.discard(repository.path(log), "a log in the way of a new ref")?;
        }
    }
    // Beside a fetch another request may ask for HEAD, whose commit a rebuild brings back.
    let is_top = repository.work_tree.as_os_str().is_empty();
    if missing.contains(head) && is_top && !clone.command.is_shared() {
        basics::reset_head(clone, "a HEAD that leads to no commit")?;
    }
    Ok(!missing.is_empty() || refs.iter().any(|it| fault(it).is_some()))
}

/// The refs that can be read, and whether anything else is there.
fn parse_packed(text: &str) -> (Vec<Ref>, bool) {
    let mut refs: Vec<Ref> = Vec::new();
    let mut is_garbled = false;
    let is_id = |id: &str| is_object_id(id.as_bytes());
    for (number, whole) in text.split_inclusive('\n').enumerate() {
        let line = whole.strip_suffix('\n').unwrap_or_default();
        let last = refs.last_mut().and_then(|last| last.packed.as_mut());
        match (line.split_once(' '), last) {
            _ if number == 0 && line.starts_with("# pack-refs with:") => {}
            (None, Some(last)) if line.strip_prefix('^').is_some_and(is_id) => last.push_str(whole),
            (Some((id, name)), _) if is_id(id) && is_ref_name(name) => refs.push(Ref {
                name: name.into(),
                value: id.into(),
                packed: Some(whole.into()),
            }),
            _ => is_garbled = true,
        }
    }
    (refs, is_garbled)
}

fn is_ref_name(name: &str) -> bool {
    name.starts_with("refs/") && !name.contains(|it: char| it.is_ascii_control() || it == ' ')
}

/// With no header, git assumes nothing of the order of the lines.
fn write_packed<'a>(
    repository: &Repository,
    refs: impl Iterator<Item = &'a Ref>,
    reason: &str,
) -> io::Result<()> {
    let path = repository.path("packed-refs");
    let text: String = refs.filter_map(|it| it.packed.as_deref()).collect();
    repository.clone.write(&path, text.as_bytes())?;
    repository.clone.mended(ActionKind::Git, path, reason, 0);
    Ok(())
}

/// Relative to the git directory, like `top`.
fn files_below(repository: &Repository, top: &str) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let mut pending = vec![PathBuf::from(top)];
    while let Some(dir) = pending.pop() {
        for entry in repository.clone.list(repository.path(&dir)) {
            let is_dir = entry.file_type().is_ok_and(|kind| kind.is_dir());
            let list = if is_dir { &mut pending } else { &mut files };
            list.push(dir.join(entry.file_name()));
        }
    }
    files
}

/// What the last fetch meant to store. git lists a ref here even if it could not store it.
fn fetched_names(fetch_head: &str) -> BTreeSet<PathBuf> {
    let name = |line: &str| {
        let (kind, rest) = line.splitn(3, '\t').nth(2)?.split_once(" '")?;
        let (name, _) = rest.split_once("' of ")?;
        match kind {
            "tag" => Some(format!("refs/tags/{name}").into()),
            "branch" => Some(format!("refs/remotes/origin/{name}").into()),
            _ => None,
        }
    };
    fetch_head.lines().filter_map(name).collect()
}

/// `v1` and `v1/x` cannot both exist, and `--prune` spares a tag that the remote has dropped.
fn is_in_the_way(name: &Path, fetched: &BTreeSet<PathBuf>) -> bool {
    let mut after = fetched.range::<Path, _>((Bound::Excluded(name), Bound::Unbounded));
    after.next().is_some_and(|next| next.starts_with(name))
        || (name.ancestors().skip(1)).any(|above| fetched.contains(above))
}
