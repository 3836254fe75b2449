//! Formats names, times and sizes for people.
//!
//! A file name can hold any bytes, so it is escaped. The result is safe to print and to log, but it
//! cannot always be pasted into a shell.

use std::ffi::OsStr;
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::time::SystemTime;

/// A name on one line, with control characters escaped. Different names give different results.
pub fn name(name: impl AsRef<OsStr>) -> String {
    bytes(name.as_ref().as_bytes())
}

/// Like [`name`], for a piece of a file's content.
pub fn bytes(bytes: &[u8]) -> String {
    let mut shown = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            // These ranges are line separators, and marks that change the direction of text.
            if c.is_control()
                || matches!(c, '\\' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
            {
                shown.extend(c.escape_default());
            } else {
                shown.push(c);
            }
        }
        for byte in chunk.invalid() {
            let _ = write!(shown, "\\x{byte:02x}");
        }
    }
    shown
}

pub fn time(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time.max(SystemTime::UNIX_EPOCH)).to_string()
}

pub fn size(bytes: u64) -> String {
    for (shift, unit) in [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")] {
        if bytes >> shift > 0 {
            return format!("{:.2} {unit}", bytes as f64 / (1u64 << shift) as f64);
        }
    }
    format!("{bytes} B")
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_are_escaped_and_sizes_rounded() {
        assert_eq!(
            super::bytes(b"a\n\x1b[0m\xff\\n \xc3\xa9"),
            r"a\n\u{1b}[0m\xff\\n é"
        );
        assert_eq!(super::size(1023), "1023 B");
        assert_eq!(super::size(1280 << 10), "1.25 MiB");
    }
}
