//! Finds the Kubernetes manifests, in YAML or JSON, with which a text ends.
//!
//! A cut manifest can still parse, and a deployer would then prune live resources. So the test is
//! generous: it reads the shape of each line and parses nothing. It may take a few log lines for
//! part of a manifest, and then only keeps too much.

use super::lines::{LINE_START, LineSplitter, line_text};
use super::name::is_among;
use super::signs::{Sign, data, logs, record};

/// How far manifests are followed to see whether a log goes on behind them.
pub const LOOKAHEAD: usize = 4 << 20;
/// How many log lines in a row may stand between or behind manifests, as warnings do under `2>&1`.
const MAX_STRAYS_IN_A_ROW: usize = 5;
/// Beyond those, one such line is allowed for every 50 lines of manifests.
const LINES_PER_STRAY: usize = 50;
/// No object has more keys at its top level.
const MAX_KEYS: usize = 64;
/// The keys with which an object usually begins, if not with `apiVersion`.
const OBJECT_KEYS: &str = "kind metadata spec data stringData binaryData items";

/// What a line is, judged alone.
#[derive(PartialEq, Eq)]
enum LineShape<'a> {
    Blank,
    Indented,
    Comment,
    /// `---`, or a bracket of indented JSON.
    Separator,
    /// An entry at the top level, with its key and its value.
    Entry(&'a str, &'a str),
    /// An item of a list at the top level.
    Item,
    /// A whole object, as JSON or flow-style YAML on one line.
    JsonObject,
    /// No manifest has such a line.
    Foreign,
}

/// Follows a text that arrives in pieces, in constant memory.
#[derive(Default)]
pub struct TrailingManifests {
    lines: LineSplitter,
    section: Option<Section>,
}

/// The lines at the end of the text that may be manifests.
#[derive(Default)]
struct Section {
    /// The offset of its first line.
    start: u64,
    lines: usize,
    api_versions: usize,
    kinds: usize,
    /// Lines that are no part of a manifest.
    strays: usize,
    strays_in_a_row: usize,
    /// The top-level keys of the current object.
    keys: Vec<String>,
    /// The last line was a key without a value, so a list may follow.
    follows_open_key: bool,
    is_in_list: bool,
}

impl TrailingManifests {
    /// For a text whose start was not read, and which may begin inside an object.
    pub fn inside_an_object() -> TrailingManifests {
        let section = Section {
            is_in_list: true,
            ..Section::default()
        };
        TrailingManifests {
            lines: LineSplitter::default(),
            section: Some(section),
        }
    }

    pub fn push(&mut self, mut piece: &[u8]) {
        // In a plain log this skips all but the last line, so the test costs almost nothing.
        if !self.is_confirmed()
            && let Some(offset) = end_of_last_log_lines(piece)
        {
            *self = TrailingManifests::default();
            piece = &piece[offset..];
        }
        let section = &mut self.section;
        self.lines
            .push(piece, |line, start| read_line(section, line, start));
        // Other YAML is not worth the memory.
        if !self.is_confirmed() && self.held() > LOOKAHEAD {
            self.section = None;
        }
    }

    /// How many bytes at the end of the text are manifests, or may turn out to be.
    pub fn held(&self) -> usize {
        match &self.section {
            Some(section) => (self.lines.position() - section.start) as usize,
            None => self.lines.pending(),
        }
    }

    /// Whether the held bytes have at least one object.
    pub fn is_confirmed(&self) -> bool {
        self.section.as_ref().is_some_and(|it| it.objects() > 0)
    }

    /// How many bytes of manifests the text ends with, if it ends here.
    pub fn finish(&mut self) -> usize {
        let section = &mut self.section;
        self.lines
            .end_line(|line, start| read_line(section, line, start));
        if self.section.as_ref().is_some_and(Section::is_output) {
            self.held()
        } else {
            0
        }
    }
}

/// The offset behind the last stretch of log lines that is too long to stand among manifests.
pub fn end_of_last_log_lines(text: &[u8]) -> Option<usize> {
    let mut line_ends = memchr::memrchr2_iter(b'\n', b'\r', text);
    let mut end = line_ends.next()?;
    let (mut in_a_row, mut stretch_end) = (0, 0);
    // The first and the last line may be incomplete, so they are not judged.
    for previous_end in line_ends {
        match shape(line_text(&text[previous_end + 1..end]).trim_end()) {
            LineShape::Foreign if in_a_row == MAX_STRAYS_IN_A_ROW => return Some(stretch_end),
            LineShape::Foreign if in_a_row == 0 => (in_a_row, stretch_end) = (1, end + 1),
            LineShape::Foreign => in_a_row += 1,
            LineShape::Blank => {}
            _ => in_a_row = 0,
        }
        end = previous_end;
    }
    None
}

fn read_line(section: &mut Option<Section>, line: &str, start: u64) {
    let shape = shape(line.trim_end());
    if shape == LineShape::Blank || section.is_none() && shape == LineShape::Indented {
        return;
    }
    let current = section.get_or_insert_with(|| Section {
        start,
        ..Section::default()
    });
    if current.accepts(&shape, line.trim()) {
        current.count(&shape, line.trim());
        return;
    }
    current.strays += 1;
    current.strays_in_a_row += 1;
    if current.objects() == 0
        || current.strays_in_a_row > MAX_STRAYS_IN_A_ROW
        || current.strays > MAX_STRAYS_IN_A_ROW + current.lines / LINES_PER_STRAY
    {
        *section = None;
    }
}

impl Section {
    fn objects(&self) -> usize {
        self.api_versions.min(self.kinds)
    }

    /// Whether the manifests are what the text ends with, and not a quotation. A last word such as
    /// `done` may follow several objects that stand together.
    fn is_output(&self) -> bool {
        if self.strays_in_a_row == 0 {
            return self.objects() > 0;
        }
        let strays_between = self.strays - self.strays_in_a_row;
        self.objects() > 1 && strays_between <= self.lines / LINES_PER_STRAY
    }

    /// Whether a trimmed line can go on with the manifests.
    fn accepts(&self, shape: &LineShape, line: &str) -> bool {
        match shape {
            LineShape::Foreign => false,
            // Below a log line, a stack trace is indented too.
            LineShape::Indented => self.strays_in_a_row == 0 || key_of(line).is_some(),
            LineShape::Item => self.follows_open_key || self.is_in_list || names_type(key_of(line)),
            // A mapping has each key once, while a log repeats its labels.
            LineShape::Entry(key, _) => {
                let is_known = self.keys.iter().any(|known| known == key);
                names_type(Some(key)) || !is_known && self.keys.len() < MAX_KEYS
            }
            _ => true,
        }
    }

    fn count(&mut self, shape: &LineShape, line: &str) {
        self.lines += 1;
        self.strays_in_a_row = 0;
        let is_object = *shape == LineShape::JsonObject;
        self.api_versions += usize::from(is_object || key_of(line) == Some("apiVersion"));
        // An API server's refusal, with which a client's log often ends, is no manifest.
        let is_refusal = line.starts_with("\"kind\": \"Status\"");
        self.kinds += usize::from(is_object || key_of(line) == Some("kind") && !is_refusal);
        match shape {
            LineShape::Entry(key, value) => {
                if self.keys.iter().any(|known| known == key) {
                    // The next object has begun without a `---`.
                    self.keys.clear();
                }
                self.keys.push((*key).into());
                (self.follows_open_key, self.is_in_list) = (value.is_empty(), false);
            }
            LineShape::Separator => {
                self.keys.clear();
                (self.follows_open_key, self.is_in_list) = (false, false);
            }
            LineShape::Item => self.is_in_list = true,
            LineShape::Indented => self.follows_open_key = false,
            _ => {}
        }
    }
}

fn shape(line: &str) -> LineShape<'_> {
    match line.as_bytes() {
        [] => LineShape::Blank,
        [b' ' | b'\t', ..] => LineShape::Indented,
        [b'#', ..] if !logs::is_step(line) => LineShape::Comment,
        b"---" | b"..." | b"{" | b"}" | b"[" | b"]" | b"}," => LineShape::Separator,
        [b'-', b'-', b'-', b' ', b'#' | b'!' | b'&', ..] => LineShape::Separator,
        _ if line.starts_with("%YAML") => LineShape::Separator,
        b"-" | [b'-', b' ', ..] => LineShape::Item,
        [b'{' | b'[' | b'-', ..] if is_json_object(line) => LineShape::JsonObject,
        _ => match data::yaml_entry(line) {
            Some((key, value)) if is_field_name(key) && !data::is_chain(value) => {
                LineShape::Entry(key.trim_matches(['"', '\'']), value)
            }
            _ => LineShape::Foreign,
        },
    }
}

fn is_field_name(key: &str) -> bool {
    let key = key.trim_matches(['"', '\'']);
    key.starts_with(|c: char| c.is_ascii_lowercase())
        && key
            .bytes()
            .all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b))
        // An Event has a `note`.
        && (key == "note" || !logs::is_label(key))
}

/// A log record may have the keys `apiVersion` and `kind` too, as an audit event does.
fn is_json_object(line: &str) -> bool {
    let object = line.trim_start_matches("--- ").trim_start_matches('[');
    // YAML in flow style is JSON without the quotes.
    let first_key = object.strip_prefix('{').and_then(key_of);
    if names_type(first_key) && line.contains("apiVersion: ") && line.contains("kind: ") {
        return true;
    }
    let has_type = object.starts_with("{\"apiVersion\"")
        || object.starts_with('{')
            && object.contains("\"apiVersion\"")
            && object.contains("\"kind\"");
    // Only the start of a long line is read, and the type may come later.
    let is_cut_short = line.len() > LINE_START / 2 && !line.ends_with(['}', ']']);
    let first_key = object
        .strip_prefix("{\"")
        .and_then(|rest| rest.split('"').next());
    let may_have_type = is_cut_short && first_key.is_some_and(|key| is_among(key, OBJECT_KEYS));
    (has_type || may_have_type) && record::sign(object, false) != Sign::Record
}

/// The key of an entry at any depth, in YAML or in indented JSON.
fn key_of(line: &str) -> Option<&str> {
    let (key, _) = data::yaml_entry(line.trim_start_matches(['-', ' ']))?;
    Some(key.trim_matches(['"', '\'']))
}

fn names_type(key: Option<&str>) -> bool {
    matches!(key, Some("apiVersion" | "kind"))
}
