//! Runs through shims are contained and recorded.
