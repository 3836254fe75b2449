//! Tables: rows with the same columns as a header, or as the row before.

const DELIMITERS: [u8; 4] = [b'\t', b',', b';', b'|'];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Columns {
    /// So many of one delimiter on each line.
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
                let toggles = line.matches('"').count() % 2 == 1 && (self.in_quotes || found > 0);
                let was_in_quotes = self.in_quotes;
                self.in_quotes ^= toggles && delimiter != b'\t';
                // Some writers leave out a row's empty last fields.
                was_in_quotes || toggles || found == expected || found.min(expected) >= 2
            }
        };
        if !is_row {
            self.header = None;
        }
        is_row
    }

    /// Takes the line for a header if it can be one.
    pub fn begins(&mut self, line: &str) -> bool {
        let is_title = |field: &str| {
            let field = field.trim().trim_matches('"');
            field.len() <= 40
                && field.split(' ').count() <= 4
                && !field.starts_with(|c: char| !c.is_alphabetic() && !"_#%@".contains(c))
        };
        let delimited = DELIMITERS.into_iter().find_map(|delimiter| {
            let found = count(line, delimiter);
            let is_padded = line.contains(&format!("{} ", char::from(delimiter)));
            (found > usize::from(is_padded) && line.split(char::from(delimiter)).all(is_title))
                .then_some(Columns::Delimited(delimiter, found))
        });
        let is_capital = |title: &str| title.starts_with(|c: char| c.is_uppercase() || c == '%');
        let titles = || {
            line.split("  ")
                .map(str::trim)
                .filter(|title| !title.is_empty())
        };
        let spaces = line.matches(' ').count();
        self.header = delimited.filter(|_| super::has_letter(line)).or_else(|| {
            if gaps(line) > 0 {
                let is_header = titles().all(|title| is_capital(title) && !title.ends_with(':'));
                is_header.then_some(Columns::Aligned)
            } else {
                (spaces >= 2
                    && line
                        .bytes()
                        .all(|b| b.is_ascii_uppercase() || b" -_".contains(&b)))
                .then_some(Columns::Delimited(b' ', spaces))
            }
        });
        self.header.is_some()
    }

    /// Whether the line has the same columns as the last one that came here.
    pub fn repeats(&mut self, line: &str) -> bool {
        let delimited = DELIMITERS.into_iter().find_map(|delimiter| {
            let found = count(line, delimiter);
            let first = line.split(char::from(delimiter)).next().unwrap_or_default();
            // In a sentence a space follows each comma, and a command has words before its first.
            let padded = line.matches(&format!("{} ", char::from(delimiter))).count();
            let is_tight =
                padded < found || found >= 2 && line.matches(' ').count() <= 2 * found + 1;
            let is_short = first.starts_with('"')
                || first.trim().matches(' ').count() <= 1 + usize::from(found > 2);
            (found > 0 && is_tight && is_short).then_some(Columns::Delimited(delimiter, found))
        });
        let has_values = line.bytes().filter(u8::is_ascii_alphanumeric).count() * 3
            > line.len() - line.matches(' ').count();
        let columns = delimited
            .or((gaps(line) >= 2).then_some(Columns::Aligned))
            .filter(|_| has_values);
        std::mem::replace(&mut self.last, columns) == columns && columns.is_some()
    }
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
fn gaps(line: &str) -> usize {
    let parts = line.split("  ").filter(|part| !part.trim().is_empty());
    parts.count().saturating_sub(1)
}

fn is_rule(line: &str) -> bool {
    (line.contains("--") && line.contains(['+', '|']) || line.contains('┼'))
        && line.chars().all(|c| "-+|: =─┼├┤".contains(c))
}
