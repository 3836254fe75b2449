//! Estimates the size of each object in a YAML manifest, line by line.
//!
//! A YAML parser would hold each scalar whole and give up on a stray template line. This holds
//! one line's start, and is within a few per cent on what generators print. It does not expand
//! aliases.

mod scalar;

use super::lines::without_bom;
use super::object::{FRAMING, MANAGED_KEY, MAX_REPORTED, Map, Object};
use super::{Fitter, Limits, Measure};
use scalar::{Scalar, split_entry, unquote};

/// How much of a line is looked at for structure. The rest is only counted.
const LINE_START: usize = 1024;

/// A mapping that the current line stands in.
#[derive(Clone, Copy)]
struct Mapping {
    /// The column of its keys.
    column: usize,
    in_metadata: bool,
    /// What its current key names.
    map: Option<Map>,
}

#[derive(Default)]
pub struct YamlSizes {
    /// Objects up to this size are not listed.
    small: u64,
    line: Vec<u8>,
    /// The start of the current line has been read.
    is_mid_line: bool,
    /// The last value, and its parent's column. Lines that are indented further continue it.
    value: Option<(usize, Scalar)>,
    /// The rest of the current line belongs to that value.
    in_value: bool,
    /// The current document is written as JSON.
    json: Option<Box<Fitter>>,
    object: Object,
    mappings: Vec<Mapping>,
    /// The column of the outermost list in the current object that is still open.
    list: Option<usize>,
    /// Inside a top-level `items`, with the column of its dashes once known.
    items: Option<Option<usize>>,
    has_objects: bool,
    large: Vec<Object>,
}

impl YamlSizes {
    /// Objects up to `small` bytes are not listed.
    pub fn listing_over(small: usize) -> YamlSizes {
        YamlSizes {
            small: small as u64,
            ..YamlSizes::default()
        }
    }

    pub fn push(&mut self, mut piece: &[u8]) {
        while let Some(end) = memchr::memchr(b'\n', piece) {
            self.extend_line(&piece[..end]);
            self.end_line();
            piece = &piece[end + 1..];
        }
        self.extend_line(piece);
    }

    /// Whether it has a Kubernetes object. Other YAML, such as Helm values, has none.
    pub fn has_objects(&self) -> bool {
        self.has_objects || self.json.as_ref().is_some_and(|json| json.is_resource())
    }

    pub fn finish(mut self) -> Vec<Object> {
        self.end_line();
        self.end_object();
        self.large
    }

    fn extend_line(&mut self, part: &[u8]) {
        let (start, rest) = part.split_at(part.len().min(LINE_START - self.line.len()));
        self.line.extend_from_slice(start);
        if rest.is_empty() {
            return;
        }
        self.read_start();
        if let Some(json) = &mut self.json {
            json.push(rest);
        } else if self.in_value {
            self.count_value(rest);
        }
    }

    fn end_line(&mut self) {
        self.read_start();
        self.line.clear();
        self.is_mid_line = false;
    }

    /// Reads the start of the current line, once.
    fn read_start(&mut self) {
        if self.is_mid_line {
            return;
        }
        self.is_mid_line = true;
        let line = std::mem::take(&mut self.line);
        let text = without_bom(&line);
        self.in_value = false;
        self.read(text.strip_suffix(b"\r").unwrap_or(text));
        self.line = line;
    }

    fn read(&mut self, mut line: &[u8]) {
        let column = line.iter().take_while(|&&byte| byte == b' ').count();
        if let Some((parent, scalar)) = &mut self.value
            && (column > *parent || column == line.len())
        {
            let (separator, text) = scalar.next_line(line, column);
            self.count(separator);
            return self.count_value(text);
        }
        self.value = None;
        if let [b'-', b'-', b'-'] | [b'-', b'-', b'-', b' ' | b'\t', ..] | b"..." = line {
            self.end_object();
            self.items = None;
            line = line[3..].trim_ascii_start();
        }
        let text = &line[column..];
        // JSON at column 0 starts anew, because a `Warning: …` before it was read as an entry.
        if (self.mappings.is_empty() || column == 0) && self.json.is_none() && opens_json(text) {
            self.json = Some(Box::new(Fitter::new(self.json_limits())));
        }
        if let Some(json) = &mut self.json {
            json.push(line);
        } else if !text.is_empty() && text[0] != b'#' {
            self.node(column, text);
        }
    }

    fn json_limits(&self) -> Limits {
        let limit = (self.small as usize).max(64);
        Limits {
            object: limit,
            field: limit,
            compact: false,
            fields: [].into(),
        }
    }

    /// Reads a line that begins a list item, an entry or a value.
    fn node(&mut self, mut column: usize, mut text: &[u8]) {
        self.list.take_if(|list| *list >= column);
        self.mappings.retain(|mapping| mapping.column <= column);
        let mut parent = column;
        while let [b'-', b' ', ..] | [b'-'] = text {
            let dashes = self.items.as_mut().map(|it| *it.get_or_insert(column));
            if dashes == Some(column) || self.mappings.is_empty() {
                self.end_object();
                self.items = Some(Some(column));
            } else {
                self.list.get_or_insert(column);
            }
            let rest = text[1..].trim_ascii_start();
            (parent, column, text) = (column, column + text.len() - rest.len(), rest);
            self.object.encoded += 1;
        }
        match split_entry(text) {
            Some((key, value)) => {
                self.entry(column, unquote(key), value);
                self.begin_value(column, value);
            }
            None => self.begin_value(parent, text),
        }
    }

    fn entry(&mut self, column: usize, key: &[u8], value: &[u8]) {
        if column == 0 && self.items.take().is_some() {
            self.end_object();
        }
        self.mappings.retain(|mapping| mapping.column < column);
        let word =
            || unquote(value.split(|&byte| byte == b' ').next().unwrap_or_default()).to_vec();
        let is_list = || self.object.kind.is_empty() || self.object.kind.ends_with(b"List");
        match (&self.mappings[..], key) {
            ([], b"apiVersion") => {
                self.object.api_version = word();
                self.has_objects = true;
            }
            ([], b"kind") => self.object.kind = word(),
            ([], b"items") if column == 0 && is_list() => self.items = Some(None),
            ([top], b"name") if top.in_metadata => self.object.name = word(),
            _ => {}
        }
        if self
            .mappings
            .last()
            .is_some_and(|mapping| mapping.map.is_some())
        {
            self.object.packed += key.len() as u64 + 2 * FRAMING;
        }
        self.mappings.push(Mapping {
            column,
            in_metadata: key == b"metadata",
            map: Map::named(key),
        });
        if self.own_map() == Some(Map::Annotations) {
            self.object.count_in(Map::Annotations, key);
        }
        self.object.encoded += Measure::Json.cost(key) as u64 + 4;
        if self.list.is_none() {
            self.object.managed += key.len() as u64 + MANAGED_KEY;
        }
    }

    /// The object's own map that the current value is in.
    fn own_map(&self) -> Option<Map> {
        match self.mappings[..] {
            [top, _] => top.map.filter(|map| !map.is_in_metadata()),
            [top, inner, _] if top.in_metadata => inner.map.filter(|map| map.is_in_metadata()),
            _ => None,
        }
    }

    fn begin_value(&mut self, parent: usize, value: &[u8]) {
        let Some((scalar, text)) = Scalar::begin(value) else {
            self.object.encoded += 1;
            return;
        };
        self.object.encoded += scalar.quotes(text);
        self.object.packed += FRAMING;
        self.value = Some((parent, scalar));
        self.count(scalar.ending());
        self.count_value(text);
    }

    fn count_value(&mut self, text: &[u8]) {
        if let Some((parent, mut scalar)) = self.value {
            scalar.decode(text, |text| self.count(text));
            self.value = Some((parent, scalar));
            self.in_value = true;
        }
    }

    fn count(&mut self, text: &[u8]) {
        self.object.encoded += Measure::Json.cost(text) as u64;
        self.object.packed += text.len() as u64;
        if let Some(map) = self.own_map() {
            self.object.count_in(map, text);
        }
    }

    fn end_object(&mut self) {
        let object = std::mem::take(&mut self.object);
        let mut objects = match self.json.take() {
            Some(json) => json.large_objects().to_vec(),
            None => vec![object],
        };
        self.mappings.clear();
        self.list = None;
        // YAML without a kind, such as Helm values, is not sent to an API server.
        objects.retain(|object| !object.kind.is_empty() && object.encoded > self.small);
        self.large.append(&mut objects);
        self.large.truncate(MAX_REPORTED);
    }
}

/// Whether a line begins JSON. A template's `{{` does not.
fn opens_json(line: &[u8]) -> bool {
    let mut marks = line.iter().filter(|byte| !byte.is_ascii_whitespace());
    matches!(
        (marks.next(), marks.next()),
        (Some(b'{'), None | Some(b'"')) | (Some(b'['), None | Some(b'{'))
    )
}
