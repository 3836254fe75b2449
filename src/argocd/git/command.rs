//! What a git command line is about to do to its repository.

use std::ffi::OsString;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Fetch,
    Checkout,
    SubmoduleSync,
    SubmoduleUpdate,
    Clean,
    Lfs,
    /// It reads history that no checkout needs, so it may be the only one to meet some damage.
    Inspect,
    /// It writes, but Argo CD does not run it, so it is not known to be safe to run twice.
    Other,
}

const OTHER_WRITERS: &[&str] = &[
    "add",
    "commit",
    "gc",
    "merge",
    "pack-refs",
    "pull",
    "repack",
    "reset",
    "restore",
    "submodule",
    "switch",
    "update-ref",
];

/// With one of these a command reads stdin.
const INTERACTIVE: &[&str] = &["--interactive", "--patch", "--stdin", "-i", "-p"];

#[derive(Debug, PartialEq, Eq)]
pub struct Command {
    pub verb: Verb,
    pub name: String,
    /// Where `-C` leads from the working directory.
    pub dir: PathBuf,
    /// The `-c` and `--config-env` options, which may carry credentials.
    pub options: Vec<OsString>,
    /// What is to be fetched or checked out.
    pub revision: Option<String>,
    pub depth: Option<u32>,
    pub is_forced: bool,
}

impl Command {
    /// `None` for most commands that only read, and if an option may name another repository.
    pub fn parse(arguments: &[OsString]) -> Option<Command> {
        let mut words = arguments.iter();
        let mut dir = PathBuf::new();
        let mut options = Vec::new();
        let name = loop {
            let word = words.next()?;
            match word.to_str()? {
                "-C" => dir.push(words.next()?),
                "-c" | "--config-env" => options.extend([word.clone(), words.next()?.clone()]),
                option if option.starts_with("--config-env=") => options.push(word.clone()),
                "--no-pager" => {}
                name => break name,
            }
        };
        let rest: Vec<&str> = words.map(|word| word.to_str()).collect::<Option<_>>()?;
        let mut operands = Vec::new();
        let mut depth = None;
        let mut words = rest.iter().copied();
        while let Some(word) = words.next() {
            match word.strip_prefix("--depth") {
                Some("") => depth = words.next()?.parse().ok(),
                Some(value) => depth = value.strip_prefix('=')?.parse().ok(),
                None if word.starts_with('-') => {}
                None => operands.push(word),
            }
        }
        let has = |flags: &[&str]| rest.iter().any(|word| flags.contains(word));
        let (verb, revision) = match (name, &operands[..]) {
            ("fetch", [] | ["origin"]) => (Verb::Fetch, None),
            ("fetch", ["origin", revision]) => (Verb::Fetch, Some(revision)),
            ("checkout", [revision]) => (Verb::Checkout, Some(revision)),
            ("submodule", ["sync", ..]) => (Verb::SubmoduleSync, None),
            ("submodule", ["update", ..]) => (Verb::SubmoduleUpdate, None),
            ("clean", _) => (Verb::Clean, None),
            ("lfs", ["fetch" | "checkout" | "pull", ..]) => (Verb::Lfs, None),
            ("diff", [_]) if has(&["--name-only"]) => (Verb::Inspect, None),
            ("tag", [_]) if has(&["--points-at"]) => (Verb::Inspect, None),
            ("fetch" | "checkout", _) => (Verb::Other, None),
            _ if OTHER_WRITERS.contains(&name) => (Verb::Other, None),
            _ => return None,
        };
        Some(Command {
            verb: if has(INTERACTIVE) { Verb::Other } else { verb },
            name: name.into(),
            dir,
            options,
            revision: revision.map(|revision| revision.to_string()),
            depth,
            is_forced: has(&["--force", "-f"]),
        })
    }

    /// Whether other requests may be rendering from the working tree meanwhile.
    pub fn is_shared(&self) -> bool {
        matches!(
            self.verb,
            Verb::Fetch | Verb::Lfs | Verb::Inspect | Verb::Other
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Option<Command> {
        Command::parse(&Vec::from_iter(line.split(' ').map(OsString::from)))
    }

    #[test]
    fn a_fetch_keeps_its_credentials_revision_and_depth() {
        let line = "--config-env http.extraHeader=AUTH -C a fetch origin abc --depth 3 --force";
        let expected = Command {
            verb: Verb::Fetch,
            name: "fetch".into(),
            dir: "a".into(),
            options: vec!["--config-env".into(), "http.extraHeader=AUTH".into()],
            revision: Some("abc".into()),
            depth: Some(3),
            is_forced: true,
        };
        assert_eq!(parse(line), Some(expected));
    }

    #[test]
    fn only_what_argo_cd_runs_is_run_twice() {
        for (line, verb) in [
            ("checkout --force FETCH_HEAD", Some(Verb::Checkout)),
            ("submodule update --init", Some(Verb::SubmoduleUpdate)),
            ("lfs fetch --all", Some(Verb::Lfs)),
            ("diff --name-only a..b", Some(Verb::Inspect)),
            ("checkout -p main", Some(Verb::Other)),
            ("fetch fork main", Some(Verb::Other)),
            ("commit -m fetch", Some(Verb::Other)),
            ("lfs ls-files -n", None),
            ("cat-file -t checkout", None),
            ("--git-dir=elsewhere fetch", None),
            ("-c", None),
        ] {
            assert_eq!(parse(line).map(|command| command.verb), verb, "{line}");
        }
    }
}
