//! The built-in rule files, in the format of `RULES_FILE`.

/// By the name that `PRESET` takes.
pub const PRESETS: [(&str, &str); 4] = [
    ("argocd", include_str!("argocd.yaml")),
    ("argocd-cmp", include_str!("argocd-cmp.yaml")),
    ("kapp-controller", include_str!("kapp-controller.yaml")),
    ("flux", include_str!("flux.yaml")),
];

/// The caches that are recognised in every `CACHE_DIRS`.
pub const CACHES: &str = include_str!("caches.yaml");
