//! Finds the first rule that matches a path, with one search for all rules.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

use globset::GlobBuilder;
use regex_automata::meta::Regex;
use regex_automata::util::syntax;
use regex_automata::{Anchored, Input};

use super::units::Parsed;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileType {
    Dir,
    /// Anything but a directory.
    File,
}

/// What a rule matches: a regular expression for a whole path, relative to a root.
#[derive(Clone, Debug)]
pub struct Pattern {
    regex: String,
    pub only: Option<FileType>,
}

impl Pattern {
    /// Reads a pattern as `.gitignore` does.
    pub fn glob(text: &str) -> Parsed<Pattern> {
        let text = text.trim();
        if text.starts_with('!') {
            return Err("`!` is not needed: put the exception in an earlier rule".into());
        }
        let body = text.trim_end_matches('/');
        let anchored = body.trim_start_matches("./").trim_start_matches('/');
        if anchored.is_empty() || anchored.split('/').any(|part| matches!(part, "." | "..")) {
            return Err("expected a pattern below a root, such as audit/*.log".into());
        }
        let anywhere = if body.contains('/') { "" } else { "**/" };
        let glob = GlobBuilder::new(&format!("{anywhere}{anchored}"))
            .literal_separator(true)
            .build()
            .map_err(|error| format!("expected a glob: {}", error.kind()))?;
        let regex = glob.regex().trim_start_matches("(?-u)^");
        Ok(Pattern {
            regex: regex.strip_suffix('$').unwrap_or(regex).into(),
            only: text.ends_with('/').then_some(FileType::Dir),
        })
    }

    pub fn regex(text: &str) -> Pattern {
        let text = text.strip_prefix('^').unwrap_or(text);
        let bare = text.strip_suffix('$').filter(|bare| !bare.ends_with('\\'));
        Pattern {
            regex: bare.unwrap_or(text).into(),
            only: None,
        }
    }

    pub fn check(&self) -> Parsed<()> {
        let bad = |why: String| format!("bad pattern: {}", why.lines().last().unwrap_or_default());
        let parsed = syntax::parse_with(&self.regex, &config());
        let parsed = parsed.map_err(|error| bad(error.to_string()))?;
        if parsed.properties().look_set().contains_anchor() {
            return Err("it must match the whole path anyway, so leave out `^` and `$`".into());
        }
        let built = Regex::builder()
            .syntax(config())
            .build_many(&self.regexes());
        built.map(drop).map_err(|error| bad(error.to_string()))
    }

    /// For what lies below a match, and for the match itself. In this order the outermost match
    /// wins, so that units never nest. The first byte of a subject is its type.
    fn regexes(&self) -> [String; 2] {
        let (itself, below) = match self.only {
            None => ("[df]", "[df]"),
            Some(FileType::Dir) => ("d", "[df]"),
            Some(FileType::File) => ("f", "never"),
        };
        let regex = &self.regex;
        [
            format!("{below}(?:{regex})/.*$"),
            format!("{itself}(?:{regex})$"),
        ]
    }
}

/// Names are bytes, and may hold newlines.
fn config() -> syntax::Config {
    let config = syntax::Config::new().utf8(false).unicode(false);
    config.dot_matches_new_line(true)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Match {
    pub index: usize,
    /// The pattern names a directory above the path.
    pub is_below: bool,
}

/// It is compiled on first use, which most runs of a shim never come to.
#[derive(Clone, Debug, Default)]
pub struct Matcher(OnceLock<Regex>);

impl Matcher {
    pub fn find<'a>(
        &self,
        patterns: impl Iterator<Item = &'a Pattern>,
        path: &Path,
        is_dir: bool,
    ) -> Option<Match> {
        let regex = self.0.get_or_init(|| {
            let regexes: Vec<String> = patterns.flat_map(Pattern::regexes).collect();
            let limits = Regex::config().nfa_size_limit(None).utf8_empty(false);
            let mut builder = Regex::builder();
            let built = builder.syntax(config()).configure(limits);
            built.build_many(&regexes).expect("checked patterns")
        });
        let subject = [
            if is_dir { b"d" } else { b"f" },
            path.as_os_str().as_bytes(),
        ]
        .concat();
        let found = regex.search_half(&Input::new(&subject).anchored(Anchored::Yes))?;
        let number = found.pattern().as_usize();
        Some(Match {
            index: number / 2,
            is_below: number.is_multiple_of(2),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(globs: &[&str], path: &str) -> Option<(usize, bool)> {
        let patterns = Vec::from_iter(globs.iter().map(|glob| Pattern::glob(glob).unwrap()));
        let name = Path::new(path.trim_end_matches('/'));
        let found = Matcher::default().find(patterns.iter(), name, path.ends_with('/'))?;
        Some((found.index, found.is_below))
    }

    #[test]
    fn globs_read_as_in_gitignore() {
        for (glob, path, expected) in [
            ("*.log", "a/b/c.log", Some(false)),
            ("*.log", "a\nb/é.log", Some(false)),
            ("audit/*.log", "audit/a.log", Some(false)),
            ("audit/*.log", "audit/x/a.log", None),
            ("audit/*.log", "x/audit/a.log", None),
            ("audit/**/*.log", "audit/x/y/a.log", Some(false)),
            ("/a.log", "x/a.log", None),
            ("./a.log", "a.log", Some(false)),
            ("build/", "x/build", None),
            ("build/", "x/build/", Some(false)),
            ("build/", "x/build/a", Some(true)),
            ("repos/*/*", "repos/a/", None),
            ("repos/*/*", "repos/a/b/c", Some(true)),
            ("build-*", "build-1/build-2", Some(true)),
            ("a$", "a$", Some(false)),
            ("журнал*", "журнал.1", Some(false)),
        ] {
            let found = find(&[glob], path).map(|(_, is_below)| is_below);
            assert_eq!(found, expected, "{glob} on {path}");
        }
    }

    #[test]
    fn the_first_rule_wins() {
        assert_eq!(find(&["a", "*.log"], "a/b.log"), Some((0, true)));
        assert_eq!(find(&["*.log", "a"], "a/b.log"), Some((0, false)));
    }
}
