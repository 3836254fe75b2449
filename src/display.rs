//! Names, times and sizes as people read them.

use std::ffi::OsStr;
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::time::SystemTime;

/// A name on one line, with nothing that a terminal would obey. Different names stay different.
pub fn name(name: impl AsRef<OsStr>) -> String {
    bytes(name.as_ref().as_bytes())
}

/// Like [`name`], for a piece of a file's content.
pub fn bytes(bytes: &[u8]) -> String {
    let mut shown = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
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
    [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")]
        .into_iter()
        .find(|(shift, _)| bytes >> shift > 0)
        .map_or_else(
            || format!("{bytes} B"),
            |(shift, unit)| format!("{:.2} {unit}", bytes as f64 / (1u64 << shift) as f64),
        )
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
