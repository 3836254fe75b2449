//! Finds the signs of source code or of a script in one line.
//!
//! It knows punctuation and common keywords, and no grammar. So it finds most languages, and also
//! the odd line of a log that quotes code.

use super::{has_letter, is_hex, starts_with_any};
use crate::bound::name::is_among;

/// First words of a statement, if punctuation follows.
const KEYWORDS: &str = "import from package def class func fn pub use const let var type return if \
    elif else for while switch case try except function public private protected static void \
    struct enum interface impl module require local export async namespace using template typedef \
    resource variable provider raise assert with";
const SQL: &str = "CREATE INSERT SELECT UPDATE DELETE ALTER DROP SET BEGIN PRAGMA COPY LOCK USE";
/// First words of a line of a script or a Dockerfile.
const COMMANDS: &str = "echo printf export set cd source kubectl helm kustomize curl docker git \
    apt-get chmod chown mkdir rm cp mv ln sudo wget tar sed aws gcloud az oc terraform psql puts";
const DOCKERFILE: &str = "FROM RUN ENV ARG WORKDIR ENTRYPOINT ADD LABEL";
const BLOCK_WORDS: &str = "fi done esac end else then do try: else:";
/// A line longer than this may be minified.
const LONG_LINE: usize = 400;

/// Whether this first line proves that the text is a script or source.
pub fn opens_source(line: &str) -> bool {
    let first = line.split([' ', ';']).next().unwrap_or_default();
    let starts = [
        "#!/",
        "#! /",
        "set -e",
        "@echo off",
        "<?php",
        "%!PS",
        "\\documentclass",
    ];
    is_among(first, SQL) && line.ends_with([';', '(']) || starts_with_any(line, &starts)
}

/// `words` are the first few of the line, and at least one.
pub fn is_source(line: &str, words: &[&str]) -> bool {
    has_syntax(line)
        || is_call_or_minified(line)
        || is_statement(line, words)
        || is_command(line, words)
        || is_blame(words)
}

/// Whether the punctuation alone marks the line as source.
fn has_syntax(line: &str) -> bool {
    let opens_with = |mark| {
        line.strip_prefix(mark)
            .is_some_and(|it| it.starts_with(char::is_lowercase))
    };
    // With colons and no semicolon, it is more likely an object that a log prints.
    let is_block = line.ends_with(" }") && line.contains(" { ");
    line.ends_with([';', '{']) && has_letter(line)
        || is_block && (line.contains(';') || !line.contains(':'))
        || line.starts_with(['}', ')']) && line.len() < 40
        || line.starts_with('(') && (line.ends_with("),") || line.ends_with("))"))
        || line.ends_with(',') && line.contains(" => ")
        // Lisp and TeX.
        || opens_with('(') && line.ends_with(')')
        || opens_with('\\')
}

fn is_call_or_minified(line: &str) -> bool {
    let rest = line.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_.$@".contains(c));
    let opens_call = rest.len() < line.len() && rest.starts_with('(');
    let is_long = line.len() > LONG_LINE;
    let marks = || line.bytes().filter(|byte| b";{}()=".contains(byte)).count();
    opens_call && (is_long || line.ends_with([')', '(', ',']))
        || is_long && line.contains([';', '{']) && marks() > line.len() / 16
}

fn is_statement(line: &str, words: &[&str]) -> bool {
    let first = words[0].split(['(', ':', ';']).next().unwrap_or_default();
    let goes_on_as_code = || {
        words.len() <= 2 && !line.ends_with(|c: char| c.is_ascii_digit())
            || line.ends_with([':', ')', '"', '\'', '}', '(', ',', '[', '`'])
            || words.contains(&"=")
            || words.contains(&"import")
    };
    is_among(first, KEYWORDS) && !words[0].ends_with(':') && goes_on_as_code()
        || words.len() == 1 && is_among(line, BLOCK_WORDS)
        || words.len() > 1 && is_among(words[0], DOCKERFILE)
        || is_among(words[0], SQL) && line.contains(['(', ';'])
}

fn is_command(line: &str, words: &[&str]) -> bool {
    let is_option = |word: &&str, dashes| {
        word.strip_prefix(dashes)
            .is_some_and(|name: &str| name.starts_with(char::is_alphabetic))
    };
    let has_option = |dashes| words[1..].iter().any(|word| is_option(word, dashes));
    if is_among(words[0], COMMANDS) {
        line.contains(['"', '$', '/', '=']) || has_option("-") || has_option("--")
    } else if is_option(&words[0], "-") {
        // A rule of iptables, or a file of arguments.
        has_option("-") || has_option("--")
    } else {
        line.starts_with(|c: char| c.is_lowercase() || c == '.')
            && !line.contains(": ")
            && has_option("--")
    }
}

/// A line of `git blame`. Its time would make it look like a log's.
fn is_blame(words: &[&str]) -> bool {
    words[0].len() >= 7
        && is_hex(words[0].trim_start_matches('^'))
        && words.iter().take(3).any(|word| word.starts_with('('))
}
