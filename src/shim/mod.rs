//! Runs a program in place of its caller: finding it, its streams, and steps around it.
