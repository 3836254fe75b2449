//! Edits the documents of a stream one by one, and leaves the text of the others as it is.
//!
//! A changed YAML document keeps its own text wherever it can. If the result does not read back
//! as intended, as when an edit meets an anchor, the document is written anew and loses its comments.

use serde::Serialize;
use serde_json::Value;
use serde_json::ser::PrettyFormatter;

use super::{Editing, splice, yaml};

const BOM: char = '\u{feff}';

type Edit<'a> = &'a mut dyn FnMut(&mut Value) -> Editing;

pub fn edit(input: &str, edit: Edit) -> Editing<String> {
    let (bom, body) = split_bom(input);
    let mut output = bom.to_owned();
    let is_json = |values: &Vec<(&str, Value)>| values.iter().all(|(_, it)| it.is_object());
    if let Some(values) = json_values(body).filter(is_json) {
        let mut end = 0;
        for (text, old) in values {
            output += &edit_document(text, &old, edit, &write_json)?;
            end += text.len();
        }
        return Ok(output + &body[end..]);
    }

    let mut lines_before = 0;
    for text in yaml_documents(body) {
        let (bom, text) = split_bom(text);
        output += bom;
        // Read again after blank lines, an error has the line's number in the whole input.
        let old = yaml::read(text).or_else(|_| yaml::read(&("\n".repeat(lines_before) + text)))?;
        output += &edit_document(text, &old, edit, &write_yaml)?;
        lines_before += text.lines().count();
    }
    Ok(output)
}

fn split_bom(text: &str) -> (&str, &str) {
    text.split_at(text.len() - text.trim_start_matches(BOM).len())
}

/// `write` gets the old text with LF line ends, the old value and the new one.
fn edit_document(
    text: &str,
    old: &Value,
    edit: Edit,
    write: &dyn Fn(&str, &Value, &Value) -> Editing<String>,
) -> Editing<String> {
    let mut new = old.clone();
    edit(&mut new)?;
    if new == *old {
        return Ok(text.into());
    }
    let written = write(&text.replace("\r\n", "\n"), old, &new)?;
    if text.contains("\r\n") {
        return Ok(written.replace('\n', "\r\n"));
    }
    Ok(written)
}

/// Each JSON value with its text, which includes the space before it. `None` if it is not JSON.
fn json_values(input: &str) -> Option<Vec<(&str, Value)>> {
    let mut stream = serde_json::Deserializer::from_str(input).into_iter();
    let mut values = Vec::new();
    let mut start = 0;
    while let Some(value) = stream.next() {
        values.push((&input[start..stream.byte_offset()], value.ok()?));
        start = stream.byte_offset();
    }
    Some(values)
}

/// Writes with the indentation of the old text.
fn write_json(text: &str, _: &Value, new: &Value) -> Editing<String> {
    let body = text.trim_start();
    let space_before = &text[..text.len() - body.len()];
    let Some(second_line) = body.lines().nth(1) else {
        return Ok(format!("{space_before}{new}"));
    };
    let indent = &second_line[..second_line.len() - second_line.trim_start().len()];
    let formatter = PrettyFormatter::with_indent(indent.as_bytes());
    let mut bytes = Vec::from(space_before);
    let mut serializer = serde_json::Serializer::with_formatter(&mut bytes, formatter);
    new.serialize(&mut serializer).expect("a JSON value");
    Ok(String::from_utf8(bytes).expect("JSON, which is UTF-8"))
}

/// Splits before each line that begins with `---`, or with the byte order mark of a file that was
/// joined to another. YAML allows neither inside a document.
fn yaml_documents(input: &str) -> Vec<&str> {
    let mut documents = Vec::new();
    let (mut start, mut end) = (0, 0);
    let mut follows_directive = false;
    for line in input.split_inclusive('\n') {
        let is_marker = line.starts_with("---") && line.split_whitespace().next() == Some("---");
        if line.starts_with(BOM) || (is_marker && !follows_directive) {
            documents.push(&input[start..end]);
            start = end;
        }
        follows_directive = line.starts_with("%YAML ");
        end += line.len();
    }
    documents.push(&input[start..]);
    documents
}

fn write_yaml(text: &str, old: &Value, new: &Value) -> Editing<String> {
    // `!!binary` is not decoded here, so it must stay as it is written.
    let binaries = |text: &str| text.matches("!!binary").count();
    let reads_back = |written: &str| {
        yaml::read(written).as_ref() == Ok(new) && binaries(written) == binaries(text)
    };
    if let Some(spliced) = splice::document(text, old, new)
        && reads_back(&spliced)
    {
        return Ok(spliced);
    }
    // Helm's `# Source:` line is among these.
    let lines = text.split_inclusive('\n');
    let mut written = String::from_iter(lines.take_while(|line| splice::has_no_data(line)));
    if written.is_empty() && text.starts_with("---") {
        written += "---\n";
    }
    written += &yaml::write(new);
    if !reads_back(&written) {
        return Err("a document cannot be written again without changing a value".into());
    }
    Ok(written)
}
