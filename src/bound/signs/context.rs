//! Gives each line its sign, taking the lines before it into account.
//!
//! A log line inside a YAML string, a patch or a table is data, and JSON below a log line is part
//! of the log. Only a little state is kept, and no format is parsed, so an unclosed quote or tag
//! turns all that follows into data.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::table::Table;
use super::{Format, Sign, data, has_letter, is_number, logs, record, starts_with_any};

/// How many keys and sentences are remembered.
const MAX_KNOWN: usize = 2048;
/// A header is looked for in this many first lines, and after each blank line or comment.
const TITLE_LINES: usize = 8;

#[derive(Default)]
pub struct LineContext {
    expects_log: bool,
    lines: usize,
    /// A line of a log has come, so an opening quote or tag may never be closed.
    has_seen_log: bool,
    follows_break: bool,
    /// Lines belong to this format until one holds this text.
    enclosure: Option<(Format, String)>,
    in_patch: bool,
    /// Lines that are indented by more than this go on with a YAML scalar.
    scalar_column: Option<usize>,
    /// The sign of the last line that was not indented.
    parent: Option<Sign>,
    /// The lines so far are a YAML key and the items of its list, which can hold any text.
    is_in_list: bool,
    table: Table,
    /// The keys of the current YAML document, and the starts of sentences.
    known: HashSet<u64>,
    /// Hashes of the last key with its indentation, and of the last name that stood alone.
    last_key: u64,
    last_name: u64,
}

impl LineContext {
    pub fn new(expects_log: bool) -> LineContext {
        LineContext {
            expects_log,
            ..LineContext::default()
        }
    }

    /// `None` for a blank line.
    pub fn sign(&mut self, raw: &str) -> Option<Sign> {
        // `jq --seq` puts a record separator before each value.
        let line = raw.trim_ascii().trim_start_matches('\x1e');
        if line.is_empty() {
            self.follows_break = true;
            return None;
        }
        let indent = raw.len() - raw.trim_ascii_start().len();
        let sign = self
            .open_format(raw, line, indent)
            .map(Sign::Data)
            .unwrap_or_else(|| self.sign_of_new_line(line, indent));
        self.lines += 1;
        self.follows_break = sign == Sign::Data(Format::Comment);
        self.has_seen_log |= matches!(sign, Sign::Stamped | Sign::Record);
        if indent == 0 && !self.follows_break {
            self.parent = Some(sign);
            let opens_list = data::yaml_entry(line).is_some_and(|(key, value)| {
                value.is_empty() && key.starts_with(char::is_lowercase)
            });
            self.is_in_list = sign == Sign::Data(Format::Yaml)
                && (opens_list || self.is_in_list && line.starts_with("- "));
        }
        Some(sign)
    }

    /// The format of something that an earlier line began.
    fn open_format(&mut self, raw: &str, line: &str, indent: usize) -> Option<Format> {
        if let Some((format, ref end)) = self.enclosure {
            if line.contains(end.as_str()) {
                self.enclosure = None;
            }
            return Some(format);
        }
        if self.scalar_column.is_some_and(|column| indent > column) {
            return Some(Format::Yaml);
        }
        self.scalar_column = None;
        self.in_patch = self.in_patch && data::continues_patch(raw) || data::opens_patch(raw);
        if self.in_patch {
            return Some(Format::Patch);
        }
        // curl's meter stands under a header too.
        if self.table.continues(line) && !logs::is_meter(line) {
            return Some(Format::Table);
        }
        None
    }

    fn sign_of_new_line(&mut self, line: &str, indent: usize) -> Sign {
        let parent = if indent > 0 { self.parent } else { None };
        match parent {
            // A stack trace, or whatever else a log's line quotes.
            Some(Sign::Stamped | Sign::Progress | Sign::Record | Sign::Warning) => {
                return logs::leading(line).map_or(Sign::Detail, |_| Sign::Progress);
            }
            _ if logs::is_frame(line) || logs::is_step(line) => return Sign::Progress,
            Some(Sign::Data(Format::Yaml)) if self.is_yaml(line, indent) => {
                let is_repeated = self.repeats_label(line, indent);
                return if is_repeated {
                    Sign::Progress
                } else {
                    Sign::Data(Format::Yaml)
                };
            }
            Some(sign @ Sign::Data(Format::Json | Format::Markup | Format::Source)) => {
                self.enclose(line);
                return sign;
            }
            _ => {}
        }
        if let Some(sign) = self.json_sign(line) {
            return sign;
        }
        if let Some(format) = self.enclose(line) {
            return Sign::Data(format);
        }
        if data::is_comment(line) {
            return Sign::Data(Format::Comment);
        }
        let is_item =
            self.is_in_list && line.starts_with("- ") || starts_with_any(line, &["- \"", "- '"]);
        if is_item && self.is_yaml(line, indent) {
            return Sign::Data(Format::Yaml);
        }
        let in_yaml = self.parent == Some(Sign::Data(Format::Yaml));
        match logs::leading(line) {
            Some(Sign::Progress) if in_yaml && indent > 0 => return Sign::Plain,
            // Reports and source have such words too, indented or in padded columns.
            Some(Sign::Progress)
                if (parent.is_some() || is_padded(line)) && !logs::has_mark(line) =>
            {
                return Sign::Detail;
            }
            // `note: …` and `error: …` are also entries like any other.
            Some(Sign::Progress) if in_yaml && self.is_entry(line) => {
                return Sign::Data(Format::Yaml);
            }
            Some(sign) => return sign,
            None if self.repeats_label(line, indent) => return Sign::Progress,
            None => {}
        }
        if self.is_yaml(line, indent) {
            return Sign::Data(Format::Yaml);
        }
        if data::yaml_entry(line).is_some_and(|(_, value)| data::is_chain(value)) {
            return Sign::Progress;
        }
        if let Some(format) = self.data_format(line) {
            return Sign::Data(format);
        }
        if let Some(sign) = logs::trailing(line) {
            return sign;
        }
        if data::is_name(line) && self.is_listed(line) {
            return Sign::Data(Format::List);
        }
        if self.is_new_sentence(line) {
            return Sign::Data(Format::Prose);
        }
        self.novelty(line)
    }

    /// The format of a line that is neither JSON nor YAML.
    fn data_format(&mut self, line: &str) -> Option<Format> {
        // A long header without spaces would pass for encoded data below.
        if self.lines == 0 && self.table.begins(line) {
            return Some(Format::Table);
        }
        // Bullets that come again word for word are messages, as with `curl -v`.
        if let Some(format) = data::format(line)
            && (format != Format::Prose || self.is_new(hash(line)))
        {
            return Some(format);
        }
        let is_row = self.table.repeats(line);
        let may_be_header = self.lines < TITLE_LINES || self.follows_break;
        if may_be_header && self.table.begins(line) || is_row {
            return Some(Format::Table);
        }
        None
    }

    /// Whether an earlier line had the same words. Numbers and paths are ignored, because they differ
    /// from line to line in a log too.
    fn novelty(&mut self, line: &str) -> Sign {
        let is_variable = |c: char| c.is_ascii_digit() || "/.'`\"".contains(c);
        let words = line.split_ascii_whitespace().take(8);
        let fixed = Vec::from_iter(words.filter(|word| !word.contains(is_variable)));
        if self.is_new(hash(fixed)) {
            Sign::Novel
        } else {
            Sign::Plain
        }
    }

    fn json_sign(&self, line: &str) -> Option<Sign> {
        let inner = |open| line.strip_prefix(open).map(str::trim_start);
        if inner('{').is_some_and(|rest| rest.starts_with('"')) {
            return Some(record::sign(line, self.expects_log));
        }
        // `docker compose` and `kubectl logs --prefix` put a name before each record.
        if let Some(at) = line.find("| {\"").or(line.find("] {\""))
            && record::has_time_or_level(&line[at + 2..])
            && record::sign(&line[at + 2..], false) == Sign::Record
        {
            return Some(Sign::Record);
        }
        let is_array = inner('[').is_some_and(|rest| {
            rest.starts_with(['{', '"'])
                || rest.starts_with('[') && line.contains("],")
                || line.ends_with(']') && rest.contains(',') && !rest.contains("] ")
        });
        let is_quoted = line.len() > 2 && line.starts_with('"') && line.ends_with('"');
        let is_flow = line.starts_with('{') && line.contains(": ") && line.ends_with(['}', ',']);
        let is_mark = matches!(
            line.trim_end_matches(','),
            "{" | "[" | "]" | "{}" | "[]" | "null" | "true" | "false"
        ) || line.starts_with('}') && self.parent == Some(Sign::Data(Format::Json));
        let is_string = is_quoted && has_letter(line) && !line.contains("\",\"");
        if is_array || is_string || is_flow || is_mark {
            return Some(Sign::Data(Format::Json));
        }
        None
    }

    /// Notes the start of a comment, a string or a block whose lines can look like anything.
    fn enclose(&mut self, line: &str) -> Option<Format> {
        let (format, end) = match line {
            _ if self.has_seen_log => return None,
            _ if line.starts_with("```") => (Format::Prose, "```".into()),
            _ if line.starts_with("/*") && !line.contains("*/") => (Format::Source, "*/".into()),
            _ if line.starts_with("<!--") && !line.contains("-->") => {
                (Format::Markup, "-->".into())
            }
            _ if is_docstring(line) => (Format::Source, "\"\"\"".into()),
            _ if line.starts_with("COPY ") && line.ends_with("stdin;") => {
                (Format::Table, "\\.".into())
            }
            _ if line.starts_with("-----BEGIN ") => (Format::Encoded, "-----END ".into()),
            _ if line.starts_with("cat ") && line.contains("<<") => {
                let word = line.split("<<").nth(1)?.trim_start_matches(['-', ' ']);
                let word = word.split(' ').next()?.trim_matches(['"', '\'']);
                (Format::Source, word.into())
            }
            _ if self.lines < TITLE_LINES && !line.ends_with("/>") => {
                let end = format!("</{}>", data::element(line)?);
                if line.contains(&end) {
                    return None;
                }
                (Format::Markup, end)
            }
            _ => return None,
        };
        self.enclosure = Some((format, end));
        Some(format)
    }

    /// Whether a top-level `key: value` is a log's message: its key repeats, or YAML forbids its value.
    fn is_message(&mut self, key: &str, value: &str) -> bool {
        !self.is_new(hash(key)) && is_phrase(value) || data::is_chain(value)
    }

    /// Whether a line such as `note: …` is a valid entry of the mapping that it stands in.
    fn is_entry(&mut self, line: &str) -> bool {
        let is_fit = |(key, value)| logs::is_label(key) && !data::is_chain(value);
        data::yaml_entry(line).is_some_and(is_fit) && self.is_yaml(line, 0)
    }

    /// A mapping has each key once, while a log has the same label on line after line.
    fn repeats_label(&mut self, line: &str, indent: usize) -> bool {
        let entry = data::yaml_entry(line);
        let key = hash(entry.map(|(key, _)| (key, indent)));
        let last = std::mem::replace(&mut self.last_key, key);
        entry.is_some_and(|(key, value)| {
            // Further in, reports repeat a label too, as in `Depends: a`.
            let is_heading = (indent == 0 || is_number(key))
                && (is_phrase(value) || key.starts_with(char::is_uppercase));
            last == self.last_key && (is_heading || logs::is_label(key) || key.ends_with("ing"))
        })
    }

    /// Whether the line is YAML. If its value may go on in the next line, that is noted.
    fn is_yaml(&mut self, line: &str, indent: usize) -> bool {
        if line == "---"
            || line == "..." && self.parent == Some(Sign::Data(Format::Yaml))
            || starts_with_any(line, &["--- {", "--- [", "--- !", "--- #", "--- &"])
        {
            self.known.clear();
            return true;
        }
        let mut item = line;
        while let Some(rest) = item.strip_prefix("- ") {
            item = rest.trim_start();
        }
        let is_item = item.len() < line.len() || line == "-";
        let entry = data::yaml_entry(item);
        let value = entry.map_or(item, |(_, value)| value);
        let is_block = value.len() <= 3 && value.starts_with(['|', '>']);
        match entry {
            None if !is_item && !is_block => return false,
            Some((key, _)) if indent == 0 && !is_item && self.is_message(key, value) => {
                return false;
            }
            _ => {}
        }
        if is_block
            || line.len() + indent > 60
            || value.starts_with(['"', '\'', '[', '{', '!', '&'])
        {
            self.scalar_column = Some(indent);
        }
        true
    }

    /// Whether a name is an item of a list. A log would repeat the last name with another number.
    fn is_listed(&mut self, name: &str) -> bool {
        let last = std::mem::replace(&mut self.last_name, hash_without_digits(name));
        let is_varied = last != 0 && last != self.last_name;
        is_varied || name.contains(['/', '.', '@'])
    }

    /// Whether the line is a sentence whose first three words are new. A log repeats its sentences.
    fn is_new_sentence(&mut self, line: &str) -> bool {
        let Some((third_space, _)) = line.match_indices(' ').nth(2) else {
            return false;
        };
        data::is_sentence(line) && self.is_new(hash_without_digits(&line[..third_space]))
    }

    fn is_new(&mut self, hash: u64) -> bool {
        if self.known.len() == MAX_KNOWN {
            self.known.clear();
        }
        self.known.insert(hash)
    }
}

fn hash(text: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    hasher.finish()
}

fn hash_without_digits(text: &str) -> u64 {
    hash(text.replace(|c: char| c.is_ascii_digit(), ""))
}

fn is_padded(line: &str) -> bool {
    line.contains("   ") || line.contains("\t\t")
}

/// Several words without quotes.
fn is_phrase(value: &str) -> bool {
    value.contains(' ') && !value.starts_with(['"', '\'', '[', '{'])
}

/// Whether the line opens a Python string of several lines.
fn is_docstring(line: &str) -> bool {
    line.split_once("\"\"\"").is_some_and(|(before, after)| {
        (before.is_empty() || before == "r" || before.ends_with("= ")) && !after.contains('"')
    })
}
