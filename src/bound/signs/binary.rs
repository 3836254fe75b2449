//! Recognises a binary file by its first bytes.
//!
//! A log can have a stray NUL, a control byte or a legacy encoding, so only a known header or many
//! such bytes count. A binary format that is mostly text can be missed.

const MAGIC: [&[u8]; 16] = [
    b"\x1f\x8b",
    b"\x28\xb5\x2f\xfd",
    b"\xfd7zXZ",
    b"\x04\x22\x4d\x18",
    b"PK\x03\x04",
    b"\x89PNG",
    b"\xff\xd8\xff",
    b"%PDF-",
    b"\xff\xfe",
    b"\xfe\xff",
    b"\x7fELF",
    b"\0asm",
    b"SQLite format 3\0",
    b"!<arch>\n",
    b"LPKSHHRH",
    b"k8s\0",
];

pub fn is_binary(head: &[u8]) -> bool {
    if MAGIC.iter().any(|magic| head.starts_with(magic))
        || matches!(head, [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..])
        || head.get(257..262) == Some(b"ustar") && head.contains(&0)
    {
        return true;
    }
    // A long run of NULs at the start is the hole that logrotate's copytruncate leaves.
    let hole = head.iter().take_while(|&&byte| byte == 0).count();
    let head = if hole < 64 { head } else { &head[hole..] };
    let header = &head[..head.len().min(64)];
    let (nul_run_count, controls) = (nul_runs(head), control_bytes(head));
    let invalid: usize = head.utf8_chunks().map(|chunk| chunk.invalid().len()).sum();
    // The header of a write-ahead log or a framed stream, whose records may well be text.
    nul_runs(header) >= 1 && nul_runs(header) + control_bytes(header) >= 2
        || nul_run_count >= 4 && controls + invalid >= 8 && nul_run_count + controls > head.len() / 512
        // UTF-16 without a byte order mark.
        || nul_run_count > head.len() / 4
        || controls > head.len() / 3
        || controls > head.len() / 32 && invalid > head.len() / 8
}

fn nul_runs(bytes: &[u8]) -> usize {
    memchr::memchr_iter(0, bytes)
        .filter(|&at| at == 0 || bytes[at - 1] != 0)
        .count()
}

/// Counts the control bytes that terminal output does not have.
fn control_bytes(bytes: &[u8]) -> usize {
    let is_unusual = |byte: &&u8| matches!(byte, 1..=6 | 14..=26 | 28..=31);
    bytes.iter().filter(is_unusual).count()
}
