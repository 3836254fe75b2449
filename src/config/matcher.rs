//! Matches a path against many globs and regular expressions in one scan of its bytes.
//!
//! All patterns run as one lazy DFA, which builds only the states that real paths reach. A shim
//! that asks about one name pays for few states, and a walk pays one table lookup for each byte.
//! The price is a lock around the DFA's cache.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use globset::{Glob, GlobBuilder};
use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{self, NFA, WhichCaptures};
use regex_automata::util::{start, syntax};
use regex_automata::{Anchored, MatchKind};

use super::units::{self, Parsed};
use crate::Locked;

/// The most memory that compiling a list of the operator's patterns may take.
pub const MAX_COMPILE_MEMORY: usize = 24 << 20;
/// While it is compiled, an NFA takes about this many times its final size.
const NFA_OVERHEAD: usize = 3;
/// About how much memory the syntax tree takes for each byte of a regular expression.
const TREE_OVERHEAD: usize = 100;
/// The DFA is not configured to give up or to quit on any byte, so its steps cannot fail.
const CANNOT_FAIL: &str = "a DFA that never gives up";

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
        let mut pattern = Pattern::of_glob(&glob);
        if text.ends_with('/') {
            pattern.only = Some(FileType::Dir);
        }
        Ok(pattern)
    }

    /// Reads a regular expression. A leading `^` and a trailing `$` are allowed and mean nothing.
    pub fn regex(text: &str) -> Pattern {
        let mut regex = text.strip_prefix('^').unwrap_or(text);
        if !regex.ends_with("\\$") {
            regex = regex.strip_suffix('$').unwrap_or(regex);
        }
        Pattern {
            regex: regex.into(),
            only: None,
        }
    }

    fn of_glob(glob: &Glob) -> Pattern {
        let regex = glob.regex().trim_start_matches("(?-u)^");
        Pattern {
            regex: regex.strip_suffix('$').unwrap_or(regex).into(),
            only: None,
        }
    }

    /// Checks that the pattern is valid, and estimates the memory that compiling it takes.
    pub fn check(&self) -> Parsed<usize> {
        let bad = |why: String| format!("bad pattern: {}", why.lines().last().unwrap_or_default());
        let parsed = syntax::parse_with(&self.regex, &syntax_config());
        let parsed = parsed.map_err(|error| bad(error.to_string()))?;
        let assertions = parsed.properties().look_set();
        if assertions.contains_anchor() {
            return Err("it must match the whole path anyway, so leave out `^` and `$`".into());
        }
        if assertions.contains_word_unicode() {
            return Err(bad("a Unicode word boundary is not supported".into()));
        }
        let nfa = compile(
            std::slice::from_ref(self),
            Some(MAX_COMPILE_MEMORY / NFA_OVERHEAD),
        )
        .map_err(bad)?;
        Ok(nfa.memory_usage() * NFA_OVERHEAD + self.regex.len() * TREE_OVERHEAD)
    }
}

/// Names are bytes, and may contain newlines.
fn syntax_config() -> syntax::Config {
    let config = syntax::Config::new().utf8(false).unicode(false);
    config.dot_matches_new_line(true)
}

fn compile(patterns: &[Pattern], size_limit: Option<usize>) -> Parsed<NFA> {
    let regexes = Vec::from_iter(patterns.iter().map(|it| format!("(?:{})", it.regex)));
    let config = thompson::Config::new()
        .utf8(false)
        .which_captures(WhichCaptures::None)
        .nfa_size_limit(size_limit);
    NFA::compiler()
        .syntax(syntax_config())
        .configure(config)
        .build_many(&regexes)
        .map_err(|error| error.to_string())
}

/// One pattern that matches a path. Matches sort by precedence: the earlier pattern first, and for
/// one pattern the outermost directory first, so that units never nest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Match {
    /// The position of the pattern in the matcher.
    pub index: usize,
    /// True if the pattern matches the path itself, false if it matches a directory above it.
    pub is_exact: bool,
}

/// A list of patterns. It is compiled on first use, because most runs of a shim never use it.
#[derive(Clone, Debug, Default)]
pub struct Matcher {
    patterns: Vec<Pattern>,
    compiled: OnceLock<Arc<(DFA, Mutex<Cache>)>>,
}

impl Matcher {
    /// Reads the value of `EXCLUDE` or `INCLUDE`: a list of globs in which `*` also matches `/`.
    pub fn of_globs(list: &str) -> Parsed<Matcher> {
        let mut matcher = Matcher::default();
        for item in units::list(list) {
            // An absolute pattern would match nothing, and so protect nothing.
            if item.starts_with('/') {
                return Err("expected globs relative to a root, without a leading /".into());
            }
            let glob = Glob::new(item.trim_start_matches("./").trim_end_matches('/'));
            let glob = glob.map_err(|error| {
                let why = error.kind();
                format!("expected globs such as *.keep or vendor/**: {why}")
            })?;
            let pattern = Pattern::of_glob(&glob);
            pattern.check()?;
            matcher.push(pattern);
        }
        Ok(matcher)
    }

    pub fn push(&mut self, pattern: Pattern) {
        self.patterns.push(pattern);
        self.compiled = OnceLock::new();
    }

    pub fn patterns(&self) -> &[Pattern] {
        &self.patterns
    }

    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    /// Of the matches that `is_wanted` accepts, the one that takes precedence.
    pub fn find(
        &self,
        path: &Path,
        is_dir: bool,
        is_wanted: impl Fn(Match) -> bool,
    ) -> Option<Match> {
        if self.is_empty() {
            return None;
        }
        let mut best: Option<Match> = None;
        self.scan(path.as_os_str().as_bytes(), &mut |found| {
            let matched_a_dir = is_dir || !found.is_exact;
            let has_right_type = match self.patterns[found.index].only {
                None => true,
                Some(FileType::Dir) => matched_a_dir,
                Some(FileType::File) => !matched_a_dir,
            };
            if has_right_type && is_wanted(found) && best.is_none_or(|best| found < best) {
                best = Some(found);
            }
        });
        best
    }

    /// Reports every pattern that matches the path or a directory above it, whatever their types.
    fn scan(&self, path: &[u8], report: &mut dyn FnMut(Match)) {
        let (dfa, cache) = &**self.compiled.get_or_init(|| self.build_dfa());
        let cache = &mut *cache.locked();
        let mut report_all = |cache: &Cache, state: LazyStateID, is_exact: bool| {
            for nth in 0..dfa.match_len(cache, state) {
                let index = dfa.match_pattern(cache, state, nth).as_usize();
                report(Match { index, is_exact });
            }
        };
        let anchored = start::Config::new().anchored(Anchored::Yes);
        let mut state = dfa.start_state(cache, &anchored).expect(CANNOT_FAIL);
        for &byte in path {
            state = dfa.next_state(cache, state, byte).expect(CANNOT_FAIL);
            if state.is_dead() {
                return;
            }
            // The DFA shows a match one byte after its end. So this match ends before the slash.
            if byte == b'/' && state.is_match() {
                report_all(cache, state, false);
            }
        }
        state = dfa.next_eoi_state(cache, state).expect(CANNOT_FAIL);
        if state.is_match() {
            report_all(cache, state, true);
        }
    }

    fn build_dfa(&self) -> Arc<(DFA, Mutex<Cache>)> {
        let nfa = compile(&self.patterns, None).expect("checked patterns");
        let config = DFA::config()
            .match_kind(MatchKind::All)
            .skip_cache_capacity_check(true);
        let dfa = DFA::builder().configure(config).build_from_nfa(nfa);
        let dfa = dfa.expect("checked patterns");
        let cache = Mutex::new(dfa.create_cache());
        Arc::new((dfa, cache))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(globs: &[&str], path: &str) -> Option<(usize, bool)> {
        let mut matcher = Matcher::default();
        for glob in globs {
            matcher.push(Pattern::glob(glob).unwrap());
        }
        let name = Path::new(path.trim_end_matches('/'));
        let found = matcher.find(name, path.ends_with('/'), |_| true)?;
        Some((found.index, !found.is_exact))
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
