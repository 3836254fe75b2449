//! The built-in rule files. They have the format of `RULES_FILE`, so an operator can copy one.
//!
//! `build.rs` converts them from YAML to JSON, which every shim parses much faster.

macro_rules! built {
    ($name:literal) => {
        include_str!(concat!(env!("OUT_DIR"), "/", $name, ".json"))
    };
}

/// By the name that `PRESET` takes.
pub const PRESETS: [(&str, &str); 4] = [
    ("argocd", built!("argocd")),
    ("argocd-cmp", built!("argocd-cmp")),
    ("kapp-controller", built!("kapp-controller")),
    ("flux", built!("flux")),
];

/// The caches that are recognised in every `CACHE_DIRS`.
pub const CACHES: &str = built!("caches");
