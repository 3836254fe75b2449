//! What a file's name says about its content.
//!
//! Names that mean data are matched generously, and names that mean a log strictly: a wrong
//! "data" only leaves a file large, while a wrong "log" destroys it.

use super::Notice;

/// How much of an input is read to judge it. In doubt, more is read.
pub const HEAD: usize = 64 << 10;
/// Extensions that mean data wherever they stand, as in `report.csv.gotmpl`.
const DATA: &str = "adoc avsc bash base64 bazel cfg cjs cmake conf cpp crt csr css csv cue diff \
    dockerfile geojson gradle graphql groovy har hcl hpp htm html ini ipynb java json5 jsonc \
    jsonnet jsx jwks kubeconfig libsonnet lock lockb markdown md5 mjs patch pem php plist prom \
    properties proto ps1 psv rego rst sarif scala scss sha1 sha256 sha512 spdx sql sum svg swift \
    tex tfplan tfstate tfvars toml tpl tsv tsx xhtml xml xsd xsl zsh";
/// Extensions that are also ordinary words or parts of host names. They count only at the end.
const DATA_AT_END: &str = "asc awk b64 bat bib bzl c cc cer cs dot env go h hex js key kt lua map \
    md mk mod nix pl pm po pod pub py r rb rdoc rs sh sig state tab tf ts vue";
/// Whole names, in lower case.
const DATA_NAMES: &str = "authorized_keys changelog containerfile copying copyright \
    dockerfile gemfile \
    jenkinsfile known_hosts kubeconfig license makefile md5sums packed-refs readme sha1sums \
    sha256sums sha512sums";
/// What tools add to the name of a file that they are about to rename, or of a copy.
const TEMPORARY: &str = "tmp temp new part partial swp swap pending inprogress download crdownload";
const COPY: &str = "bak backup old orig save prev dist";
/// Words in a JSON field's key that suggest a log. In a file's name they say nothing.
const LOG_WORDS: &str = "log logs err stderr console syslog journal trace events audit nohup";

/// What a name says, or a rule in its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Name {
    /// A log, unless it is binary.
    Log,
    /// A log, unless it is data from its first line on. No file's name says this.
    LikelyLog,
    Yaml,
    Json,
    JsonLines,
    /// Data in another format.
    Data,
    /// It says only that the file is about to get another name.
    Temporary,
    Other,
    /// A log whatever it holds.
    ForcedLog,
    /// Data whatever it holds.
    ForcedData,
}

impl Name {
    pub fn of(name: &[u8]) -> Name {
        match by_extension(&lower_case(name)) {
            Some(name) => name,
            None if is_temporary(name) => Name::Temporary,
            None => Name::Other,
        }
    }

    /// What the key of a string in a JSON document says. It may be a file's name.
    pub(super) fn of_field(key: &[u8]) -> Name {
        let name = Name::of(key);
        let suggests_log = words(&lower_case(key)).any(|word| is_among(word, LOG_WORDS));
        match name {
            Name::Json | Name::JsonLines | Name::Temporary | Name::Other if suggests_log => {
                Name::LikelyLog
            }
            _ => name,
        }
    }

    pub fn notice(self) -> Notice {
        match self {
            Name::JsonLines => Notice::JsonLines,
            _ => Notice::Text,
        }
    }

    /// How much of the content must be read to judge an input with this name.
    pub fn head_size(self) -> usize {
        match self {
            Name::Log | Name::ForcedLog | Name::Yaml | Name::Data => 4096,
            _ => HEAD,
        }
    }
}

/// Whether the name says that a program's stdout or stderr was sent to the file.
pub fn is_stream_name(name: &[u8]) -> bool {
    let name = lower_case(name);
    matches!(name.as_str(), "stdout" | "stderr" | "nohup.out")
        || [".stdout", ".stderr", ".err"]
            .iter()
            .any(|extension| name.ends_with(extension))
}

fn lower_case(name: &[u8]) -> String {
    String::from_utf8_lossy(name).to_ascii_lowercase()
}

/// The runs of letters in a name.
fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_ascii_alphabetic())
        .filter(|word| !word.is_empty())
}

/// Whether only what a rotation adds follows the last `.log`: numbers, a date, or a word such as
/// `old`. `t` and `z` are part of a time.
fn is_log_or_rotation(name: &str) -> bool {
    let is_added = |word| {
        ["t z", TEMPORARY, COPY]
            .iter()
            .any(|list| is_among(word, list))
    };
    name.rsplit_once(".log")
        .is_some_and(|(_, suffix)| words(suffix).all(is_added))
}

/// Whether `word` is in a list of words with spaces between them.
pub(super) fn is_among(word: &str, list: &str) -> bool {
    !word.is_empty()
        && list.match_indices(word).any(|(at, _)| {
            let is_edge = |byte: Option<&u8>| byte.is_none_or(|&byte| byte == b' ');
            let bytes = list.as_bytes();
            is_edge(bytes.get(at.wrapping_sub(1))) && is_edge(bytes.get(at + word.len()))
        })
}

/// What the last known extension says. Suffixes of rotation and of temporary names are skipped.
fn by_extension(name: &str) -> Option<Name> {
    let mut is_last = true;
    let (stem, extensions) = name.split_once('.').unwrap_or((name, ""));
    for part in extensions.rsplit('.') {
        let word = part.trim_end_matches(['~', '#']);
        // As in `yaml123456`, `log-20260101` and `csv_tmp`.
        let (letters, rest) = word.split_at(
            word.find(|c: char| !c.is_ascii_alphabetic())
                .unwrap_or(word.len()),
        );
        let is_bare = is_suffix(rest.trim_start_matches(['-', '_']));
        match letters {
            _ if is_among(word, DATA) || is_last && is_among(word, DATA_AT_END) => {
                return Some(Name::Data);
            }
            "log" if is_log_or_rotation(name) => return Some(Name::Log),
            "yaml" | "yml" => return Some(Name::Yaml),
            "json" => return Some(Name::Json),
            "jsonl" | "ndjson" => return Some(Name::JsonLines),
            "out" | "txt" | "text" | "err" | "stdout" | "stderr" | "output" | "log" | "logs" => {
                return None;
            }
            _ if is_among(letters, DATA) => return Some(Name::Data),
            _ if is_last && is_bare && letters.len() > 1 && is_among(letters, DATA_AT_END) => {
                return Some(Name::Data);
            }
            _ => is_last &= is_suffix(word),
        }
    }
    if is_last && is_among(stem.trim_end_matches('~'), DATA_NAMES) {
        return Some(Name::Data);
    }
    None
}

/// Whether a part of a name is a number, a date, or a word such as `tmp`.
fn is_suffix(part: &str) -> bool {
    let word = part.trim_matches(|c: char| !c.is_ascii_alphabetic());
    !part.starts_with(|c: char| c.is_ascii_alphabetic())
        || is_among(word, TEMPORARY)
        || is_among(word, COPY)
}

/// Whether a tool is likely to rename the file: `notes.tmp`, mktemp's `tmp.k3Fq9ZbX1c`, `sedAb12Cd`,
/// Perl's `XXab12Cd`, the bare digits of Go, and hidden names such as rsync's `.notes.Ab12Cd`.
pub fn is_temporary(name: &[u8]) -> bool {
    let name = lower_case(name);
    let is_random = |part: &str| part.len() == 6 && part.bytes().all(|b| b.is_ascii_alphanumeric());
    let mut suffixes = name.split('.').skip(1);
    name.strip_prefix('.')
        .is_some_and(|rest| !rest.bytes().all(|byte| byte.is_ascii_alphabetic()))
        || name.contains("tmp")
        || words(&name).any(|word| word == "temp")
        || suffixes.any(|suffix| is_among(suffix, TEMPORARY))
        || ["sed", "xx"]
            .iter()
            .any(|start| name.strip_prefix(start).is_some_and(is_random))
        || name.len() >= 9 && name.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rotated_or_temporary_name_stands_for_the_real_one() {
        for (expected, names) in [
            (
                Name::Log,
                "a.log A.LOG a.log.1 a.log.2026-01-01 a.log-20260101 a.log.old a.log.tmp \
                 a.yaml.log \
                 0.log.20260101-120000 a.log~ a.log.2026-01-01T10:00:00Z",
            ),
            (
                Name::Yaml,
                "v.yaml v.yaml.tmp .v.yaml.Ab12Cd v.yaml123456 v.yml~ #v.yaml# v.yaml.42.part \
                 a.log.yaml",
            ),
            (Name::Json, "a.json .a.json.swp a.json_tmp abc-log.json"),
            (
                Name::JsonLines,
                "a.jsonl a.NDJSON a.jsonl.1 events.jsonl a.log.ndjson",
            ),
            (
                Name::Data,
                "a.csv log.csv go.sum run.sh.tmp main.go123 .env Makefile README.tmp a.sha256 \
                 terraform.tfstate.backup",
            ),
            (
                Name::Temporary,
                "sedAb12Cd tmp.k3Fq9ZbX1c tmpab12cd_x .notes.Ab12Cd a.txt.tmp XXab12Cd 2871634952",
            ),
            (
                Name::Other,
                "stdout a.out a.yaml.out deploy.sh.txt api.go.example template catalog a.c7f3 new \
                 build-log.txt log a.log4j a.log-config a.log.summary",
            ),
        ] {
            for name in names.split_whitespace() {
                assert_eq!(Name::of(name.as_bytes()), expected, "{name}");
            }
        }
    }
}
