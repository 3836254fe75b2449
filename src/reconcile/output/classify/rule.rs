//! Writes the rule that would have one file cut, for a person to paste.
//!
//! The rule has no quotes, so it can stand inside a shell's or a manifest's quotes. For that, an
//! unusual name becomes a regular expression of byte escapes, which is exact but hard to read.

use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::config::{Policy, Settings};

/// The cure for an oversized file that may be a log. `path` is relative to its root.
pub fn cure(path: &Path, policy: &Policy, settings: &Settings) -> String {
    let mut rule = pattern(path) + ", treatAs: log";
    // Only the first rule that matches counts, so this one repeats what the current one says.
    if policy.max_bytes != settings.max_bytes {
        let _ = write!(rule, ", maxBytes: {}", policy.max_bytes);
    }
    if policy.compact != settings.compact {
        let _ = write!(rule, ", compact: {}", policy.compact);
    }
    format!(
        "list it in TAILBOUND_EXCLUDE if its size is expected; only if it is a log whose start \
         may be lost, put this rule first in TAILBOUND_RULES: [{{{rule}}}]"
    )
}

/// The key and the value that match this path and no other.
fn pattern(path: &Path) -> String {
    // These mean nothing in a glob, in a YAML value without quotes, or in a shell's single quotes.
    let is_literal = |c: char| c.is_alphanumeric() || " ./_-+=@:#%~^&;()".contains(c);
    if let Some(text) = path.to_str()
        && text.chars().all(is_literal)
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !text.contains(" #")
    {
        return format!("match: /{text}");
    }
    let mut pattern = String::from("regex: ");
    for &byte in path.as_os_str().as_bytes() {
        if byte.is_ascii_alphanumeric() || byte == b'/' {
            pattern.push(char::from(byte));
        } else {
            let _ = write!(pattern, "\\x{byte:02x}");
        }
    }
    pattern
}
