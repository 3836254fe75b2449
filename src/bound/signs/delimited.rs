//! Recognises CSV and TSV by their structure, whatever their cells hold.
//!
//! Nearly all records of a table have the same number of cells, which outranks any sign of a log
//! inside a cell. Some logs are as regular, so bars behind a time or a level need a header, and
//! a time and a level between tabs do too. Any other log with a fixed number of cells passes for a
//! table.

use super::stamps;

pub const DELIMITERS: [u8; 4] = *b"\t,;|";
/// Fewer records say nothing.
const LEAST_RECORDS: usize = 3;
/// The most that a logger prints before it aligns its message.
const LONGEST_PREFIX: usize = 48;

/// Counts the cells of each record, once for each delimiter.
#[derive(Default)]
pub struct Delimited([Records; DELIMITERS.len()]);

#[derive(Default)]
struct Records {
    /// A quoted cell goes on over the end of the line.
    in_quotes: bool,
    /// The delimiters of the current record so far.
    delimiters: usize,
    /// The current record has a delimiter that no sentence would have.
    has_cells: bool,
    last_delimiters: usize,
    has_header: bool,
    all: usize,
    /// Rows with as many cells as the record before.
    regular: usize,
}

impl Delimited {
    pub fn read(&mut self, line: &str) {
        for (records, delimiter) in self.0.iter_mut().zip(DELIMITERS) {
            records.read(line, delimiter);
        }
    }

    pub fn is_table(&self) -> bool {
        let is_table = |it: &Records| it.regular >= LEAST_RECORDS && it.regular * 10 >= it.all * 9;
        self.0.iter().any(is_table)
    }

    /// Whether it is a table from its first line on, so that no log can be quoting it.
    pub fn is_only_a_table(&self) -> bool {
        let is_table = |it: &Records| it.regular >= LEAST_RECORDS && it.regular == it.all;
        self.0.iter().any(is_table)
    }
}

impl Records {
    fn read(&mut self, line: &str, delimiter: u8) {
        let is_continued = self.in_quotes;
        self.count_delimiters(line, delimiter);
        if self.in_quotes {
            return;
        }
        let delimiters = std::mem::take(&mut self.delimiters);
        let has_cells = std::mem::take(&mut self.has_cells);
        if self.all == 0 {
            self.has_header = has_cells && !line.contains(':') && !line.contains("  ");
            self.last_delimiters = delimiters;
        }
        let is_row =
            self.has_header || has_cells && (is_continued || !is_logged_with(line, delimiter));
        self.all += 1;
        self.regular += usize::from(is_row && delimiters > 0 && delimiters == self.last_delimiters);
        self.last_delimiters = delimiters;
    }

    fn count_delimiters(&mut self, line: &str, delimiter: u8) {
        let bytes = line.as_bytes();
        let mut cell_start = 0;
        let mut is_quoted_cell = self.in_quotes;
        for at in memchr::memchr2_iter(delimiter, b'"', bytes) {
            if bytes[at] == b'"' {
                // A quote inside a plain cell is only text.
                is_quoted_cell |= at == cell_start;
                self.in_quotes ^= is_quoted_cell;
            } else if !self.in_quotes {
                self.delimiters += 1;
                self.has_cells |=
                    delimiter == b'\t' || separates_cells(&line[cell_start..at], &line[at + 1..]);
                (cell_start, is_quoted_cell) = (at + 1, false);
            }
        }
    }
}

/// Whether a delimiter between these two texts separates cells, and not the words of a message.
pub fn separates_cells(before: &str, after: &str) -> bool {
    let last_word = before.rsplit(' ').next().unwrap_or_default();
    let next_word = after.split([' ', ',', ';']).next().unwrap_or_default();
    // As in `12:00:00,123 INFO` and `1,234,567 bytes`.
    let behind_number = after.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',');
    let is_in_number = before.ends_with(|c: char| c.is_ascii_digit())
        && after.len() - behind_number.len() >= 3
        && (behind_number.starts_with([' ', ']'])
            || behind_number.starts_with([':', '|']) && last_word.contains(':'));
    let is_in_brackets = last_word.rfind(['[', '(', '{']) > last_word.rfind([']', ')', '}']);
    !after.starts_with(' ') && !is_in_number && !is_in_brackets && !next_word.contains('=')
}

/// Whether a logger writes such lines with this delimiter.
fn is_logged_with(line: &str, delimiter: u8) -> bool {
    let first = line.split(char::from(delimiter)).next().unwrap_or_default();
    match delimiter {
        // A logger begins with a time, a share or a level, and a table with an id or a name.
        b'|' => first.contains([':', '%']) || stamps::is_level(first.trim()),
        // A tab behind a label or padding only aligns a message.
        b'\t' => {
            first.is_empty()
                || first.ends_with(':')
                || first.ends_with(' ') && first.len() <= LONGEST_PREFIX
                || stamps::behind_leading_time(line).is_some_and(|rest| rest.starts_with('\t'))
        }
        // JSON has commas too.
        _ => line.contains("{\"") && line.ends_with('}') || line.starts_with('{'),
    }
}
