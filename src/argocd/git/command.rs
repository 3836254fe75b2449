//! Recognises the git commands of an Argo CD request.
//!
//! Only the forms that Argo CD uses are known, because only those are known to be safe to run
//! twice. Any other command is left to git.

use std::ffi::OsString;
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verb {
    /// `cat-file -t`, with which Argo CD asks whether it must fetch.
    CatFile {
        revision: String,
    },
    Fetch {
        revision: Option<String>,
        depth: Option<u32>,
    },
    Checkout {
        revision: String,
    },
    LfsFetch,
    LfsCheckout,
    SubmoduleSync,
    SubmoduleUpdate,
    Clean,
    /// `rev-parse HEAD` or `ls-files`, with which a request starts to use the working tree.
    ReadTree,
    Diff {
        from: String,
        to: String,
    },
}

impl Verb {
    /// Whether Argo CD runs it only while no other request uses the clone.
    pub fn is_exclusive(&self) -> bool {
        use Verb::*;
        matches!(
            self,
            Checkout { .. } | LfsCheckout | SubmoduleSync | SubmoduleUpdate | Clean
        )
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct GitCommand {
    pub verb: Verb,
    pub name: String,
    /// Where `-C` leads from the working directory.
    pub dir: PathBuf,
    /// The `-c` and `--config-env` options, which may carry credentials.
    pub options: Vec<String>,
    /// The name, and all that follows it.
    pub words: Vec<String>,
}

impl GitCommand {
    pub fn parse(arguments: &[OsString]) -> Option<GitCommand> {
        let arguments: Option<Vec<&str>> = arguments.iter().map(|word| word.to_str()).collect();
        let mut words = &arguments?[..];
        let mut dir = PathBuf::new();
        let mut options = Vec::new();
        loop {
            let length = match words {
                ["-C" | "-c" | "--config-env", _, ..] => 2,
                [option, ..] if option.starts_with("--config-env=") => 1,
                _ => break,
            };
            match words.split_off(..length)? {
                ["-C", path] => dir.push(path),
                option => options.extend(option.iter().map(ToString::to_string)),
            }
        }
        Some(GitCommand {
            verb: verb(words)?,
            name: words[0].into(),
            dir,
            options,
            words: words.iter().map(ToString::to_string).collect(),
        })
    }
}

fn verb(words: &[&str]) -> Option<Verb> {
    let are_all = |flags: &[&str], known: &[&str]| flags.iter().all(|flag| known.contains(flag));
    match *words {
        ["cat-file", "-t", revision] => Some(Verb::CatFile {
            revision: revision.into(),
        }),
        ["fetch", ref rest @ ..] => fetch(rest),
        ["checkout", "--force" | "-f", revision] if !revision.starts_with('-') => {
            let revision = revision.into();
            Some(Verb::Checkout { revision })
        }
        ["lfs", "fetch", "--all"] => Some(Verb::LfsFetch),
        ["lfs", "checkout"] => Some(Verb::LfsCheckout),
        ["submodule", "sync", "--recursive"] => Some(Verb::SubmoduleSync),
        ["submodule", "update", ref flags @ ..]
            if flags.contains(&"--init") && are_all(flags, &["--init", "--recursive"]) =>
        {
            Some(Verb::SubmoduleUpdate)
        }
        ["clean", "-ffdx" | "-fdx"] => Some(Verb::Clean),
        ["rev-parse", "HEAD"] | ["ls-files", "--full-name", ..] => Some(Verb::ReadTree),
        ["diff", "--name-only", range] => {
            let (from, to) = range.split_once("..")?;
            let (from, to) = (from.into(), to.into());
            Some(Verb::Diff { from, to })
        }
        _ => None,
    }
}

fn fetch(words: &[&str]) -> Option<Verb> {
    let mut operands = Vec::new();
    let mut depth = None;
    let mut words = words.iter().copied();
    while let Some(word) = words.next() {
        match word {
            "--depth" => depth = Some(words.next()?.parse().ok()?),
            "--tags" | "--force" | "--prune" => {}
            flag if flag.starts_with('-') => return None,
            operand => operands.push(operand),
        }
    }
    let revision = match operands[..] {
        [] | ["origin"] => None,
        ["origin", revision] => Some(revision.into()),
        _ => return None,
    };
    Some(Verb::Fetch { revision, depth })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Option<GitCommand> {
        GitCommand::parse(&Vec::from_iter(line.split(' ').map(OsString::from)))
    }

    #[test]
    fn a_fetch_keeps_its_credentials_revision_and_depth() {
        let line = "--config-env http.extraHeader=AUTH -C a fetch origin abc --depth 3 --force";
        let command = parse(line).unwrap();
        let (revision, depth) = (Some("abc".into()), Some(3));
        assert_eq!(command.verb, Verb::Fetch { revision, depth });
        assert_eq!(command.dir, PathBuf::from("a"));
        assert_eq!(command.options, ["--config-env", "http.extraHeader=AUTH"]);
        assert_eq!(
            command.words.join(" "),
            "fetch origin abc --depth 3 --force"
        );
    }

    #[test]
    fn what_argo_cd_does_not_run_is_left_to_git() {
        for line in [
            "checkout -p main",
            "checkout main",
            "checkout --force --detach",
            "fetch fork main",
            "fetch origin --stdin",
            "commit -m fetch",
            "submodule update --init --remote",
            "lfs ls-files -n",
            "--git-dir=elsewhere fetch",
            "-c",
        ] {
            assert_eq!(parse(line), None, "{line}");
        }
    }
}
