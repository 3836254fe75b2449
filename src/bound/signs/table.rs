//! Recognises the rows of a table among other text: they have the same columns as a header, or as
//! the row before.
//!
//! A row under a header is not searched for signs of a log. So a log below a line that looks like a
//! header stays whole for as long as its lines have columns.

use super::delimited::DELIMITERS;
use super::has_letter;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Columns {
    /// The delimiter, and how often each line has it.
    Delimited(u8, usize),
    /// With bars between them, under a rule such as `---+---`.
    Ruled,
    /// Padded with spaces, as kubectl prints them.
    Aligned,
}

#[derive(Default)]
pub struct Table {
    header: Option<Columns>,
    /// A quoted field goes on over the end of the line.
    in_quotes: bool,
    /// The columns of the last line, for a table without a header.
    last: Option<Columns>,
}

impl Table {
    /// Whether the line is a row under the current header. If not, that table has ended.
    pub fn continues(&mut self, line: &str) -> bool {
        if is_rule(line) {
            self.header = Some(Columns::Ruled);
            return true;
        }
        let is_row = match self.header {
            None => false,
            Some(Columns::Aligned) => gaps(line) > 0,
            Some(Columns::Ruled) => line.contains(['|', '│']),
            Some(Columns::Delimited(delimiter, expected)) => {
                let found = count(line, delimiter);
                let has_odd_quote =
                    line.matches('"').count() % 2 == 1 && (self.in_quotes || found > 0);
                let was_in_quotes = self.in_quotes;
                self.in_quotes ^= has_odd_quote && delimiter != b'\t';
                // Some writers leave out a row's empty last fields.
                was_in_quotes || has_odd_quote || found == expected || found.min(expected) >= 2
            }
        };
        if !is_row {
            self.header = None;
        }
        is_row
    }

    /// Takes the line for a header if it can be one.
    pub fn begins(&mut self, line: &str) -> bool {
        self.header = header_columns(line);
        self.header.is_some()
    }

    /// Whether the line has the same columns as the last line that was passed in.
    pub fn repeats(&mut self, line: &str) -> bool {
        let columns = row_columns(line);
        let last = std::mem::replace(&mut self.last, columns);
        columns.is_some() && columns == last
    }
}

fn header_columns(line: &str) -> Option<Columns> {
    for delimiter in DELIMITERS {
        let found = count(line, delimiter);
        // One comma with a space behind it is a sentence's.
        let least = if padded(line, delimiter) > 0 { 2 } else { 1 };
        if found >= least && has_letter(line) && line.split(char::from(delimiter)).all(is_title) {
            return Some(Columns::Delimited(delimiter, found));
        }
    }
    if gaps(line) > 0 {
        let is_capital = |title: &str| title.starts_with(|c: char| c.is_uppercase() || c == '%');
        let mut titles = line.split("  ").map(str::trim).filter(|it| !it.is_empty());
        let is_header = titles.all(|title| is_capital(title) && !title.ends_with(':'));
        return if is_header {
            Some(Columns::Aligned)
        } else {
            None
        };
    }
    let spaces = line.matches(' ').count();
    let is_upper_case = line
        .bytes()
        .all(|b| b.is_ascii_uppercase() || b" -_".contains(&b));
    if spaces >= 2 && is_upper_case {
        return Some(Columns::Delimited(b' ', spaces));
    }
    None
}

fn is_title(field: &str) -> bool {
    let field = field.trim().trim_matches('"');
    field.len() <= 40
        && field.split(' ').count() <= 4
        && !field.starts_with(|c: char| !c.is_alphabetic() && !"_#%@".contains(c))
}

/// The columns of a line that has no header above it.
fn row_columns(line: &str) -> Option<Columns> {
    let spaces = line.matches(' ').count();
    // A progress bar or a drawing is mostly punctuation.
    if line.bytes().filter(u8::is_ascii_alphanumeric).count() * 3 <= line.len() - spaces {
        return None;
    }
    for delimiter in DELIMITERS {
        let found = count(line, delimiter);
        // In a sentence a space follows each comma, and several words come before the first.
        let is_tight = padded(line, delimiter) < found || found >= 2 && spaces <= 2 * found + 1;
        let first = line.split(char::from(delimiter)).next().unwrap_or_default();
        let is_short = first.starts_with('"')
            || first.trim().matches(' ').count() <= 1 + usize::from(found > 2);
        if found > 0 && is_tight && is_short {
            return Some(Columns::Delimited(delimiter, found));
        }
    }
    if gaps(line) >= 2 {
        Some(Columns::Aligned)
    } else {
        None
    }
}

/// How often a space follows the delimiter.
fn padded(line: &str, delimiter: u8) -> usize {
    memchr::memmem::find_iter(line.as_bytes(), &[delimiter, b' ']).count()
}

/// How often a delimiter stands outside quotes.
fn count(line: &str, delimiter: u8) -> usize {
    let quote = if line.starts_with('\'') { '\'' } else { '"' };
    let outside = line.split(quote).step_by(2);
    outside
        .map(|part| memchr::memchr_iter(delimiter, part.as_bytes()).count())
        .sum()
}

/// Runs of two or more spaces inside a trimmed line.
pub fn gaps(line: &str) -> usize {
    let parts = line.split("  ").filter(|part| !part.trim().is_empty());
    parts.count().saturating_sub(1)
}

fn is_rule(line: &str) -> bool {
    (line.contains("--") && line.contains(['+', '|']) || line.contains('┼'))
        && line.chars().all(|c| "-+|: =─┼├┤".contains(c))
}
