//! Changes a YAML document's text only where its value changed, so comments and spelling stay.
//!
//! It finds the entries of maps and lists by their indentation alone, and is not a parser. An entry
//! in another form, such as `[a, b]`, is written anew if it changed. Unusual text can mislead it,
//! so the caller must read the result back.

use serde_json::{Map, Value, json};

use super::yaml;

/// An entry of a map or an item of a list, in whole lines.
struct BlockEntry {
    text: String,
    /// The comments and blank lines after it, which stay even if it goes.
    gap: String,
}

/// A map or a list, with an entry at the start of each line that is indented to `column`.
struct Block {
    column: usize,
    is_list: bool,
    /// The comments and blank lines before the first entry.
    gap: String,
    entries: Vec<BlockEntry>,
}

pub fn document(text: &str, old: &Value, new: &Value) -> Option<String> {
    if text.ends_with('\n') {
        return block(text, old, new);
    }
    let mut written = block(&format!("{text}\n"), old, new)?;
    written.pop();
    Some(written)
}

/// Whether a line is blank, a comment, or the mark of a document's start or end.
pub fn has_no_data(line: &str) -> bool {
    let rest = line.strip_prefix("---").or(line.strip_prefix("..."));
    let rest = rest.unwrap_or(line).trim();
    rest.is_empty() || rest.starts_with('#')
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

fn is_item(line: &str) -> bool {
    line.split_whitespace().next() == Some("-")
}

impl Block {
    fn split(text: &str) -> Option<Block> {
        let first = text.lines().find(|line| !has_no_data(line))?;
        let mut block = Block {
            column: indentation(first),
            is_list: is_item(first),
            gap: String::new(),
            entries: Vec::new(),
        };
        for line in text.split_inclusive('\n') {
            let is_deeper = indentation(line) > block.column && !line.trim().is_empty();
            let last = block.entries.last_mut();
            // A deeper line that looks like a comment may be the end of a script.
            if has_no_data(line) && !(is_deeper && last.is_some()) {
                *last.map_or(&mut block.gap, |entry| &mut entry.gap) += line;
            } else if !is_deeper && is_item(line) == block.is_list {
                let (text, gap) = (line.into(), String::new());
                block.entries.push(BlockEntry { text, gap });
            } else {
                let entry = last?;
                entry.text += &std::mem::take(&mut entry.gap);
                entry.text += line;
            }
        }
        Some(block)
    }

    /// New text at this block's column.
    fn write(&self, value: &Value) -> String {
        let indent = " ".repeat(self.column);
        let text = yaml::write(value);
        String::from_iter(text.split_inclusive('\n').flat_map(|line| [&indent, line]))
    }
}

/// `None` means that the caller must write the whole value anew.
fn block(text: &str, old: &Value, new: &Value) -> Option<String> {
    let block = Block::split(text)?;
    match (old, new) {
        (Value::Object(old), Value::Object(new)) if !block.is_list && !new.is_empty() => {
            map(block, old, new)
        }
        (Value::Array(old), Value::Array(new)) if block.is_list && !new.is_empty() => {
            list(block, old, new)
        }
        _ => None,
    }
}

fn map(mut block: Block, old: &Map<String, Value>, new: &Map<String, Value>) -> Option<String> {
    if block.entries[0].text.trim_start().starts_with('{') {
        return None;
    }
    let added = new.keys().filter(|key| !old.contains_key(*key));
    for key in old.keys().chain(added) {
        if old.get(key) == new.get(key) {
            continue;
        }
        let has_key = |entry: &BlockEntry| {
            let written = entry.text.split(':').next().unwrap_or_default();
            written.trim().trim_matches(['"', '\'']) == key
        };
        let position = block.entries.iter().rposition(has_key);
        let Some(value) = new.get(key) else {
            block.entries[position?].text.clear();
            continue;
        };
        let rewritten = block.write(&json!({key: value}));
        if let Some(position) = position {
            let entry = &mut block.entries[position];
            entry.text = below_key(&entry.text, old.get(key)?, value).unwrap_or(rewritten);
        } else {
            // A new entry goes before the comments at the end, which are about what follows.
            let gap = std::mem::take(&mut block.entries.last_mut()?.gap);
            let text = rewritten;
            block.entries.push(BlockEntry { text, gap });
        }
    }
    let entries = block.entries.into_iter().map(|it| it.text + &it.gap);
    Some(block.gap + &String::from_iter(entries))
}

/// Edits an entry whose value begins on the line after its key.
fn below_key(text: &str, old: &Value, new: &Value) -> Option<String> {
    let (first_line, rest) = text.split_once('\n')?;
    let (_, after_key) = first_line.split_once(':')?;
    if !has_no_data(after_key) {
        return None;
    }
    Some(format!("{first_line}\n{}", block(rest, old, new)?))
}

fn list(block: Block, old: &[Value], new: &[Value]) -> Option<String> {
    if block.entries.len() != old.len() {
        return None;
    }
    // Items are paired from the end, so that a `--` that is put in front is not taken for an old one.
    let mut pieces = Vec::new();
    let mut unpaired = old.len();
    for (index, value) in new.iter().enumerate().rev() {
        let is_same =
            |it: &Value| it == value || it.get("name").is_some_and(|n| *n == value["name"]);
        let mut partner = old[..unpaired].iter().rposition(is_same);
        if old.len() == new.len() {
            partner = Some(index);
        }
        let Some(partner) = partner else {
            pieces.push(block.write(&json!([value])));
            continue;
        };
        let entries = &block.entries[partner..unpaired];
        pieces.extend(entries.iter().rev().map(|entry| entry.gap.clone()));
        let edited = item(&entries[0].text, block.column, &old[partner], value);
        pieces.push(edited.unwrap_or_else(|| block.write(&json!([value]))));
        unpaired = partner;
    }
    let removed = block.entries[..unpaired].iter().rev();
    pieces.extend(removed.map(|entry| entry.gap.clone()));
    pieces.push(block.gap);
    Some(pieces.into_iter().rev().collect())
}

/// Edits a list's item. With a space in place of its dash, it is a block like any other.
fn item(text: &str, column: usize, old: &Value, new: &Value) -> Option<String> {
    if old == new {
        return Some(text.into());
    }
    let (indent, rest) = text.split_at_checked(column)?;
    let edited = block(&format!("{indent} {}", rest.strip_prefix('-')?), old, new)?;
    let rest = edited.strip_prefix(indent)?.strip_prefix(' ')?;
    Some(format!("{indent}-{rest}"))
}
