//! The names that tailbound makes on a volume.
//!
//! They are part of the stored format, so none of them can change.

use std::ffi::{CString, OsStr};

use super::Id;

/// Every name that tailbound makes on a volume starts so.
pub const OWN_PREFIX: &str = ".tailbound-";

pub fn is_own(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(OWN_PREFIX.as_bytes())
}

/// The inode number in a name of tailbound's own, such as `.tailbound-trash-12`.
pub(super) fn own_number(name: &[u8], purpose: &str) -> Option<u64> {
    let rest = name.strip_prefix(OWN_PREFIX.as_bytes())?;
    let number = rest.strip_prefix(purpose.as_bytes())?.strip_prefix(b"-")?;
    std::str::from_utf8(number).ok()?.parse().ok()
}

pub(super) fn own_name(purpose: &str, id: Id) -> CString {
    CString::new(format!("{OWN_PREFIX}{purpose}-{}", id.ino)).expect("no NUL")
}
