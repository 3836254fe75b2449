//! The archive, beside logrotate.

pub fn archive() {}
