//! Finds the signs of data in one line, judged alone.
//!
//! Without them, repetitive data such as `KEY_1=a`, `KEY_2=b` would pass for a log that counts up.
//! They are rough on purpose: a wrong match only leaves a stream whole.

use super::{Format, has_letter, is_hex, is_number, source, starts_with_any};
use crate::bound::name::is_among;

/// The most common words of English, German, French and Spanish prose.
const STOP_WORDS: &str = "the of and to a in is that for it as with be or are this by not on an \
    you any which can if will der die das und le la les et de el los que";

const PATCH_STARTS: &[&str] = &[
    "diff -",
    "@@ -",
    "Index: ",
    "***************",
    "GIT binary patch",
];

/// The format that a trimmed line looks like, except for YAML and tables.
pub fn format(line: &str) -> Option<Format> {
    let words: Vec<&str> = line.split_ascii_whitespace().take(16).collect();
    let format = match words[..] {
        [] => return None,
        _ if is_markup(line) => Format::Markup,
        _ if is_encoded(&words) => Format::Encoded,
        _ if is_metric(line) => Format::Metrics,
        _ if source::is_source(line, &words) => Format::Source,
        _ if is_setting(line) => Format::Settings,
        _ if is_markdown(line, words[0]) => Format::Prose,
        _ if line.contains("── ") && line.starts_with(['│', '├', '└']) => Format::List,
        _ if is_values(&words) || is_file_mode(words[0]) => Format::Table,
        _ => return None,
    };
    Some(format)
}

/// The format, if this first line proves it whatever follows.
pub fn signature(line: &str) -> Option<Format> {
    let is_commit = ["From ", "commit "].iter().any(|start| {
        let hash = line.strip_prefix(start).and_then(|rest| rest.get(..40));
        hash.is_some_and(is_hex)
    });
    if is_commit {
        Some(Format::Patch)
    } else if source::opens_source(line) {
        Some(Format::Source)
    } else if starts_with_any(line, &["<?xml", "<!DOCTYPE", "<!doctype", "{\\rtf"]) {
        Some(Format::Markup)
    } else if line.starts_with("%YAML") {
        Some(Format::Yaml)
    } else {
        None
    }
}

pub fn is_comment(line: &str) -> bool {
    starts_with_any(line, &["#", "//", "/*", "*/", "; ", ";;", "{{"])
        || line == "--"
        || line.starts_with("-- ") && !line.contains("ing")
}

/// The key and the value, if the line is an entry of a YAML mapping.
pub fn yaml_entry(line: &str) -> Option<(&str, &str)> {
    let end = match line.as_bytes() {
        [quote @ (b'"' | b'\''), rest @ ..] => memchr::memchr(*quote, rest)? + 2,
        [b'[' | b'{' | b'(', ..] => return None,
        _ => line
            .find([' ', '\t'])
            .unwrap_or(line.len())
            .checked_sub(1)?,
    };
    let value = line.get(end..)?.strip_prefix(':')?;
    if end == 0 || !value.is_empty() && !value.starts_with([' ', '\t']) {
        return None;
    }
    Some((&line[..end], value.trim_start()))
}

/// Whether a value is a chain such as `Error: open a: denied`, which YAML allows only in quotes.
pub fn is_chain(value: &str) -> bool {
    let plain = value.split(" #").next().unwrap_or_default();
    value.starts_with(char::is_alphabetic)
        && !value.contains("{{")
        && (plain.contains(": ") || plain.ends_with(':'))
}

/// The name of the element that the line opens.
pub fn element(line: &str) -> Option<&str> {
    let tag = line.strip_prefix('<')?;
    let rest = tag.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || ":-_".contains(c));
    let is_tag = rest.starts_with(' ') && rest.contains('=')
        || rest
            .strip_prefix('>')
            .is_some_and(|rest| rest.is_empty() || rest.contains('<'));
    if !is_tag || !tag.starts_with(|c: char| c.is_ascii_alphabetic()) {
        return None;
    }
    Some(&tag[..tag.len() - rest.len()])
}

/// Whether a line begins a diff, or a part of one.
pub fn opens_patch(line: &str) -> bool {
    // A shell's trace also begins with `+++`, but has more than a file's name behind it.
    if let Some(rest) = line.strip_prefix("+++ ") {
        return !rest.split('\t').next().unwrap_or_default().contains(' ');
    }
    // Plain `diff` begins a change like `3,4c5`.
    let is_range = |range: &str| range.split(',').all(is_number);
    let change = line.split_once(['a', 'c', 'd']);
    starts_with_any(line, PATCH_STARTS)
        || change.is_some_and(|(old, new)| is_range(old) && is_range(new))
}

pub fn continues_patch(line: &str) -> bool {
    let first = line.split(' ').next().unwrap_or_default();
    line.starts_with([' ', '+', '-', '\\', '@', '<', '>', '!', '*'])
        || is_among(first, "index new old deleted similarity rename")
        || starts_with_any(line, &["Only in ", "===="])
}

/// A line of running text.
pub fn is_sentence(line: &str) -> bool {
    let words = || line.split_ascii_whitespace().take(24);
    words().count() >= 7 && words().filter(|word| is_among(word, STOP_WORDS)).count() >= 2
}

/// A path, an address, a version or a word, alone on its line.
pub fn is_name(line: &str) -> bool {
    line.starts_with(|c: char| c.is_alphanumeric() || "/.@_".contains(c))
        && !line.ends_with(['.', '%'])
        && line
            .chars()
            .all(|c| c.is_alphanumeric() || "/._-@:=+~%?&#<>[]".contains(c))
        && (has_letter(line) || line.matches('.').count() > 1)
}

fn is_markup(line: &str) -> bool {
    element(line).is_some()
        || starts_with_any(line, &["<!--", "<![", "<?"])
        || line.starts_with('<')
            && has_letter(line)
            && (line.starts_with("</") || line.ends_with("/>"))
}

/// Whether a word is base64 or hex. One repeated letter is only padding, except `A` and `0`, which
/// encode zeros.
fn is_blob(word: &str) -> bool {
    let word = word.trim_end_matches('=');
    let filler = word.as_bytes().get(word.len() / 2).copied().unwrap_or(0);
    word.len() >= 32
        && word
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"+/-_".contains(&byte))
        && (has_letter(word) || word.bytes().all(|byte| byte == b'0'))
        && (b"A0".contains(&filler)
            || word.bytes().filter(|&byte| byte == filler).count() < word.len() * 3 / 4)
}

/// A long word of many different characters, as in base85 or a `data:` URL.
fn is_opaque(word: &str) -> bool {
    let characters = || word.bytes().fold(0u128, |set, byte| set | 1 << byte);
    word.len() >= 40
        && word.bytes().all(|byte| byte.is_ascii_graphic())
        && characters().count_ones() >= 12
        && !word.contains("..")
        && (!is_name(word) || word.len() > 400)
}

fn is_encoded(words: &[&str]) -> bool {
    let is_group = |word: &&str| matches!(word.len(), 2 | 3 | 4 | 6 | 8) && is_hex(word);
    let is_hash = |word: &str| word.len() >= 32 && is_hex(word) && has_letter(word);
    let is_key = |word: &&str| word.starts_with("AAAA") && is_blob(word);
    let offset = words[0].trim_end_matches(':');
    match words {
        [only] if is_blob(only) || is_opaque(only) => true,
        [hash, _, ..] if is_hash(hash) => true,
        // A public key of SSH.
        _ if words.iter().take(3).any(is_key) => true,
        [_, _, sum] if sum.starts_with("h1:") => true,
        // As git lists a tree or its index.
        [mode, a, b, _, ..] if is_number(mode) && (is_hash(a) || is_hash(b)) => true,
        [_, _, "=", sum] | [_, sum] if words[0].contains('(') || words.len() == 4 => is_blob(sum),
        [_, groups @ ..] if groups.len() >= 6 && is_hex(offset) => groups[..6].iter().all(is_group),
        _ => false,
    }
}

/// A sample in Prometheus's or Graphite's text format.
fn is_metric(line: &str) -> bool {
    let rest = line.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_:.".contains(c));
    let name = &line[..line.len() - rest.len()];
    let values = match rest.strip_prefix('{') {
        Some(labels) => labels.rsplit_once('}').map_or("", |(_, values)| values),
        None if name.contains('_') || name.matches('.').count() > 1 => rest,
        None => "",
    };
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && !name.ends_with(':')
        && values.starts_with(' ')
        && values
            .split_ascii_whitespace()
            .all(|value| value.parse::<f64>().is_ok())
}

/// `key = value`, a padded `key  : value`, or `[section]`. Several pairs on a line are logfmt.
fn is_setting(line: &str) -> bool {
    if let Some(section) = line
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
    {
        return has_letter(section) && (!section.contains(' ') || section.contains('"'));
    }
    if line
        .split_once("  : ")
        .is_some_and(|(key, _)| key.chars().all(|c| c.is_alphabetic() || c == ' '))
    {
        return true;
    }
    line.split_once('=').is_some_and(|(key, value)| {
        let is_padded = key.ends_with(' ');
        let key = key
            .trim_end_matches([':', '?', '+'])
            .trim_end()
            .trim_matches('"');
        let is_pair =
            |word: &str| word.find('=').is_some_and(|at| at > 0) && !word.starts_with('-');
        has_letter(key)
            && key
                .chars()
                .all(|c| c.is_alphanumeric() || "_.-/[]$".contains(c))
            && (is_padded
                || value.starts_with(['"', '\''])
                || !value.split(' ').skip(1).any(is_pair))
    })
}

fn is_markdown(line: &str, first: &str) -> bool {
    first == "*" && line.len() > 1
        || line.contains("](")
        || line.starts_with("**") && has_letter(line) && !line.starts_with("***")
        || starts_with_any(line, &[".. ", "\\begin", "\\end", ".SH ", ".TP", ".PP"])
}

/// Columns of numbers, times, versions and addresses, without a word among them.
fn is_values(words: &[&str]) -> bool {
    let is_number_or_name =
        |word: &&str| is_number(word) || is_name(word) && word.contains(['.', '-']);
    let is_value = |word: &str| {
        word.bytes().any(|byte| byte.is_ascii_digit())
            && word
                .bytes()
                .all(|byte| byte.is_ascii_digit() || b".-+:eETZ".contains(&byte))
    };
    match words {
        [only] => only.contains('.') && only.parse::<f64>().is_ok(),
        _ => words
            .iter()
            .all(|word| is_value(word) || is_number_or_name(word)),
    }
}

/// A file's mode, as `ls -l` and `tar tv` print it.
fn is_file_mode(word: &str) -> bool {
    word.len() >= 10
        && word.bytes().all(|byte| b"-dlrwxsStT.+".contains(&byte))
        && word.contains('r')
}
