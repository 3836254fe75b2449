//! `inject` and `launch`.
