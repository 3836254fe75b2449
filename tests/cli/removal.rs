//! A removal needs proof.
