//! What each generator keeps on its volume. A name that no rule knows is left alone.

use super::policy::{Policy, Role, RootPolicy, Rule, Stem};

#[derive(Debug)]
pub struct Preset {
    pub name: &'static str,
    /// Values that replace the defaults.
    pub settings: &'static [(&'static str, &'static str)],
    /// The setting that names a volume, a path inside it, and what lies there.
    pub roots: &'static [(&'static str, &'static str, &'static RootPolicy)],
    /// Programs whose stdout is never a manifest, whatever it quotes.
    pub text_programs: &'static [&'static str],
}

pub const PRESETS: &[Preset] = &[
    Preset {
        name: "argocd",
        settings: &[("ROOT", "/tmp")],
        roots: &[
            ("ROOT", "", &scratch(ARGO_REQUESTS)),
            ("ROOT", "_argocd-repo", &ARGO_REPOSITORIES),
            (
                "HELM_ROOT",
                "repository",
                &RootPolicy {
                    optional: true,
                    ..scratch(HELM_INDEXES)
                },
            ),
        ],
        text_programs: &[],
    },
    Preset {
        name: "argocd-cmp",
        settings: &[("ROOT", "/tmp")],
        roots: &[(
            "ROOT",
            "_cmp_server",
            &scratch(&[leaked_dir("", Stem::Uuid)]),
        )],
        text_programs: &[],
    },
    Preset {
        name: "kapp-controller",
        // Seven status fields of 180 KiB leave 276 KiB of the API server's 1.5 MiB.
        settings: &[
            ("ROOT", "/etc/kappctrl-mem-tmp"),
            ("MAX_BYTES", "180Ki"),
            ("MEASURE", "json"),
        ],
        roots: &[("ROOT", "", &scratch(KAPP_CONTROLLER))],
        text_programs: &["kapp", "vendir"],
    },
    Preset {
        name: "flux",
        settings: &[("ROOT", "/tmp")],
        roots: &[("ROOT", "", &scratch(FLUX))],
        text_programs: &[],
    },
];

/// Leaked entries may hold keys, so they are not repaired: they go as they are, or stay.
const LEAKED: Policy = Policy {
    expires: true,
    ..Policy::NONE
};

const fn scratch(rules: &'static [Rule]) -> RootPolicy {
    RootPolicy {
        role: Role::Work,
        rules,
        mode: Some(0o700),
        optional: false,
    }
}

const fn leaked_dir(prefix: &'static str, stem: Stem) -> Rule {
    Rule {
        prefix,
        stem,
        suffix: "",
        dir: LEAKED,
        file: Policy::NONE,
    }
}

const fn leaked_file(prefix: &'static str, stem: Stem, suffix: &'static str) -> Rule {
    Rule {
        prefix,
        stem,
        suffix,
        dir: Policy::NONE,
        file: LEAKED,
    }
}

const fn leaked(prefix: &'static str, stem: Stem) -> Rule {
    Rule {
        file: LEAKED,
        ..leaked_dir(prefix, stem)
    }
}

const ARGO_REQUESTS: &[Rule] = &[
    leaked("", Stem::Uuid),
    leaked("helm", Stem::Digits),
    leaked("kustomize-", Stem::Digits),
];

const ARGO_REPOSITORIES: RootPolicy = RootPolicy {
    role: Role::Cache,
    rules: &[Rule {
        prefix: "",
        stem: Stem::Uuid,
        suffix: "",
        dir: Policy {
            clone: true,
            git: true,
            evictable: true,
            ..Policy::NONE
        },
        // A Helm chart or an OCI artifact, which Argo CD downloads again.
        file: Policy {
            evictable: true,
            ..Policy::NONE
        },
    }],
    mode: Some(0o300),
    optional: false,
};

/// The index of a repository that was added by name stays: Helm does not fetch it again by itself.
const HELM_INDEXES: &[Rule] = &[
    leaked_file("", Stem::HelmRandom, "-index.yaml"),
    leaked_file("", Stem::HelmRandom, "-charts.txt"),
];

const fn process_cache(prefix: &'static str) -> Rule {
    Rule {
        dir: Policy {
            keep_newest: true,
            ..LEAKED
        },
        ..leaked_dir(prefix, Stem::Digits)
    }
}

const KAPP_CONTROLLER: &[Rule] = &[
    leaked("kapp-controller-fetch-template-deploy", Stem::Digits),
    leaked("kapp-controller-app_metadata", Stem::Digits),
    leaked("kapp-controller-template-values", Stem::Digits),
    leaked("kapp-controller-template-ytt-inline", Stem::Digits),
    leaked("kapp-controller-template-sops-config", Stem::Digits),
    process_cache("kapp-controller-cache-appcr"),
    process_cache("kapp-controller-cache-package-repo"),
];

const FLUX: &[Rule] = &[
    leaked_dir("kustomization-", Stem::Digits),
    leaked_file("chart-index-", Stem::Digits, ".yaml"),
];
