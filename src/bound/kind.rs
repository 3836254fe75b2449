//! What a file or stream is. Only text is ever cut, so every doubt goes against text.

use super::Notice;
use super::json::{Fault, Lexer, Survey};

/// How much of the start decides.
pub const HEAD: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Text,
    /// YAML.
    Manifest,
    /// JSON as far as it was read: a document, or a manifest of several objects.
    Json,
    Binary,
}

/// What a name says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Name {
    Log,
    Yaml,
    Json,
    JsonLines,
    Other,
    /// A rule says that it is a log, whatever it holds.
    ForcedLog,
    /// A rule says that it is never cut.
    ForcedData,
}

impl Name {
    pub fn of(name: &[u8]) -> Name {
        let ends = |suffix: &str| {
            name.len()
                .checked_sub(suffix.len())
                .is_some_and(|at| name[at..].eq_ignore_ascii_case(suffix.as_bytes()))
        };
        [
            (".log", Name::Log),
            (".yaml", Name::Yaml),
            (".yml", Name::Yaml),
            (".json", Name::Json),
            (".jsonl", Name::JsonLines),
            (".ndjson", Name::JsonLines),
        ]
        .into_iter()
        .find_map(|(suffix, name)| ends(suffix).then_some(name))
        .unwrap_or(Name::Other)
    }

    pub fn notice(self) -> Notice {
        if self == Name::JsonLines {
            Notice::JsonLines
        } else {
            Notice::Text
        }
    }
}

impl Kind {
    /// `head` is all of the input, or at least [`HEAD`] bytes of it.
    pub fn of(name: Name, head: &[u8]) -> Kind {
        match name {
            Name::Log | Name::ForcedLog => return Kind::Text,
            Name::Yaml | Name::ForcedData => return Kind::Manifest,
            // It was text when it was cut, and what is left says nothing about it.
            _ if Notice::leading(head).is_some() => return Kind::Text,
            _ => {}
        }
        let (mut lexer, mut survey) = (Lexer::default(), Survey::default());
        let mut fault = None;
        for piece in head.chunks(4096) {
            fault = lexer
                .push(piece, &mut |token, raw| _ = survey.take(token, raw))
                .err();
            if fault.is_some() || lexer.values() > 1 {
                break;
            }
        }
        match (lexer.values(), fault) {
            _ if survey.is_resource || survey.is_list => Kind::Json,
            (0, None) if unmarked(head).trim_ascii().is_empty() => Kind::Text,
            (0 | 1, None) | (0, Some(Fault::TooDeep)) => Kind::Json,
            (0, Some(_)) if opens_flow_manifest(head) && !opens_document(head) => Kind::Manifest,
            (0, Some(Fault::Malformed(at))) if is_bad_first_record(head, at) => {
                Kind::of_other(head)
            }
            (0, Some(_)) if opens_document(head) => Kind::Json,
            (0 | 1, Some(_)) if name == Name::Json && !is_binary(head) => Kind::Json,
            _ => Kind::of_other(head),
        }
    }

    /// The kind of something that is not one JSON value.
    pub fn of_other(head: &[u8]) -> Kind {
        let head = &head[..head.len().min(HEAD)];
        let mut lines = unmarked(head).split(|&byte| byte == b'\n' || byte == b'\r');
        if lines.any(starts_with_manifest_key) {
            Kind::Manifest
        } else if is_binary(head) {
            Kind::Binary
        } else {
            Kind::Text
        }
    }
}

/// Some generators quote every key.
fn starts_with_manifest_key(line: &[u8]) -> bool {
    let (quote, line) = line.split_at(usize::from(matches!(line, [b'"' | b'\'', ..])));
    let rest = line
        .strip_prefix(b"apiVersion")
        .or_else(|| line.strip_prefix(b"kind"));
    rest.and_then(|rest| rest.strip_prefix(quote))
        .is_some_and(|rest| rest.starts_with(b":"))
}

/// Without a byte order mark.
fn unmarked(head: &[u8]) -> &[u8] {
    head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head)
}

/// Whether it sets out as a JSON document, as `[INFO]` and `{placeholder}` do not.
fn opens_document(head: &[u8]) -> bool {
    let mut marks = unmarked(head)
        .iter()
        .filter(|byte| !byte.is_ascii_whitespace());
    matches!(
        (marks.next(), marks.next()),
        (Some(b'{'), Some(b'"')) | (Some(b'['), Some(b'{' | b'"'))
    )
}

/// Whether a fault at `at` lies in the first of several JSON Lines, as after Python's `NaN`.
fn is_bad_first_record(head: &[u8], at: u64) -> bool {
    let mut lines = head.split(|&byte| byte == b'\n');
    lines.next().is_some_and(|first| at <= first.len() as u64)
        && lines.next().is_some_and(|second| {
            second.starts_with(b"{") && second.trim_ascii_end().ends_with(b"}")
        })
        && !opens_flow_manifest(head)
}

/// Flow-style YAML, JSON behind `---` and a bare list have no key at the start of a line. Where keys
/// are sorted, `kind` may come long after `data`.
fn opens_flow_manifest(head: &[u8]) -> bool {
    let head = &head[..head.len().min(HEAD)];
    let mut lines = unmarked(head)
        .split(|&byte| byte == b'\n')
        .map(<[u8]>::trim_ascii);
    lines
        .find(|line| !line.is_empty() && !line.starts_with(b"#") && !line.starts_with(b"//"))
        .is_some_and(|line| {
            line == b"---"
                || [
                    "--- {",
                    "{",
                    "- ",
                    "apiVersion:",
                    "kind:",
                    "\"apiVersion\":",
                ]
                .iter()
                .any(|start| line.starts_with(start.as_bytes()))
        })
        && memchr::memmem::find(head, b"apiVersion").is_some()
}

fn is_binary(head: &[u8]) -> bool {
    const MAGIC: [&[u8]; 9] = [
        b"\x1f\x8b",
        b"\x28\xb5\x2f\xfd",
        b"\xfd7zXZ",
        b"PK\x03\x04",
        b"\x89PNG",
        b"\xff\xd8\xff",
        b"%PDF-",
        b"\xff\xfe",
        b"\xfe\xff",
    ];
    let head = &head[..head.len().min(HEAD)];
    let is_odd = |byte: &&u8| matches!(byte, 1..=6 | 14..=26 | 28..=31);
    MAGIC.iter().any(|magic| head.starts_with(magic))
        || matches!(head, [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..])
        || head.contains(&0)
        || head.iter().filter(is_odd).count() > head.len() / 3
}
