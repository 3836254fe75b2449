//! What may be done where: a root is a directory and rules over the names of its children.

use std::path::{Path, PathBuf};

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Output,
    Cache,
    Work,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Role::Output => "output",
            Role::Cache => "cache",
            Role::Work => "work",
        }
    }
}

/// The duties that apply to one child of a root, and to all below it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy {
    /// Oversized files are bounded.
    pub bound: bool,
    /// Lost permissions are given back.
    pub repair: bool,
    /// Git debris is cleared.
    pub git: bool,
    /// It is removed once stale.
    pub expires: bool,
    /// The newest child of this rule is live however old it looks.
    pub keep_newest: bool,
    /// It may go to meet the cache budget.
    pub evictable: bool,
    /// A git clone that its generator seals with mode 000 while idle.
    pub clone: bool,
}

impl Policy {
    /// Measured, and otherwise left alone.
    pub const NONE: Policy = Policy {
        bound: false,
        repair: false,
        git: false,
        expires: false,
        keep_newest: false,
        evictable: false,
        clone: false,
    };
}

/// The part of a name that a generator makes up.
#[derive(Clone, Copy, Debug)]
pub enum Stem {
    Any,
    Digits,
    Uuid,
    /// Twenty random bytes in base64, with `-` for `/`.
    HelmRandom,
}

impl Stem {
    fn matches(self, stem: &[u8]) -> bool {
        match self {
            Stem::Any => true,
            Stem::Digits => !stem.is_empty() && stem.iter().all(u8::is_ascii_digit),
            Stem::Uuid => {
                stem.split(|&b| b == b'-')
                    .map(<[u8]>::len)
                    .eq([8, 4, 4, 4, 12])
                    && stem
                        .iter()
                        .all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f' | b'-'))
            }
            Stem::HelmRandom => stem.strip_suffix(b"=").is_some_and(|code| {
                code.len() == 27
                    && code
                        .iter()
                        .all(|b| b.is_ascii_alphanumeric() || b"+-".contains(b))
            }),
        }
    }
}

#[derive(Debug)]
pub struct Rule {
    pub prefix: &'static str,
    pub stem: Stem,
    pub suffix: &'static str,
    /// For a directory of that name.
    pub dir: Policy,
    /// For anything else of that name.
    pub file: Policy,
}

impl Rule {
    pub fn matches(&self, name: &[u8]) -> bool {
        name.strip_prefix(self.prefix.as_bytes())
            .and_then(|rest| rest.strip_suffix(self.suffix.as_bytes()))
            .is_some_and(|stem| self.stem.matches(stem))
    }
}

#[derive(Debug)]
pub struct RootPolicy {
    pub role: Role,
    pub rules: &'static [Rule],
    /// The bits that the root itself must have, where `DIR_MODE` does not apply.
    pub mode: Option<u32>,
    /// The root is neither created nor missed.
    pub optional: bool,
}

impl RootPolicy {
    pub fn rule(&self, name: &[u8]) -> Option<&'static Rule> {
        self.rules.iter().find(|rule| rule.matches(name))
    }

    pub fn policy(&self, name: &[u8], is_dir: bool) -> Policy {
        self.rule(name).map_or(
            Policy::NONE,
            |rule| if is_dir { rule.dir } else { rule.file },
        )
    }

    /// Whether the generator keeps the root itself unreadable.
    pub fn is_sealed(&self) -> bool {
        self.mode.is_some_and(|mode| mode & 0o400 == 0)
    }

    pub fn has_clones(&self) -> bool {
        self.rules.iter().any(|rule| rule.dir.clone)
    }
}

#[derive(Clone, Debug)]
pub struct RootSpec {
    pub path: PathBuf,
    /// Its path inside a preset's volume, by which `EXCLUDE` knows it too.
    pub within: &'static str,
    pub policy: &'static RootPolicy,
}

impl RootSpec {
    /// The whole path of something that is named relative to the root.
    pub fn absolute(&self, path: &Path) -> PathBuf {
        if path.as_os_str().is_empty() {
            self.path.clone()
        } else {
            self.path.join(path)
        }
    }
}

const fn everything(policy: Policy) -> [Rule; 1] {
    [Rule {
        prefix: "",
        stem: Stem::Any,
        suffix: "",
        dir: policy,
        file: policy,
    }]
}

const fn plain(role: Role, rules: &'static [Rule]) -> RootPolicy {
    RootPolicy {
        role,
        rules,
        mode: None,
        optional: false,
    }
}

const REPAIRED: Policy = Policy {
    repair: true,
    ..Policy::NONE
};

pub const OUTPUT: RootPolicy = plain(
    Role::Output,
    &everything(Policy {
        bound: true,
        ..REPAIRED
    }),
);
pub const CACHE: RootPolicy = plain(
    Role::Cache,
    &everything(Policy {
        git: true,
        evictable: true,
        ..REPAIRED
    }),
);
pub const WORK: RootPolicy = plain(
    Role::Work,
    &everything(Policy {
        expires: true,
        ..REPAIRED
    }),
);
