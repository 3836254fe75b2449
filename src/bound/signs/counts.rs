//! Counts the signs of a text's lines, and decides whether the text is a log or data.
//!
//! How the text opens matters most, because a log that quotes data rarely begins with it. The
//! thresholds come from the output of real tools (`tests/e2e/corpus.rs`), and lean towards data.

use super::context::LineContext;
use super::delimited::Delimited;
use super::nesting::Nesting;
use super::{Format, Sign, data, hints, record};
use crate::bound::lines::LineSplitter;

/// A long line of data counts as one more line for every 128 bytes.
const LINE_WEIGHT: usize = 128;
/// How many log lines may come before data, as when Helm fetches a chart's dependencies.
const PREAMBLE: usize = 100;
/// A log without events has fewer different lines than this.
const VARIED: usize = 20;

/// How the text begins. Warnings are skipped.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Opening {
    /// With a line that only this format has, such as `#!/bin/sh`.
    Signature(Format),
    /// With `apiVersion` or `kind`.
    Manifest,
    Data(Format),
    Other,
}

/// How many lines that are not data had each sign.
#[derive(Clone, Copy, Default)]
struct LineCounts {
    stamped: usize,
    progress: usize,
    records: usize,
    warnings: usize,
    plain: usize,
}

impl LineCounts {
    /// The lines that have a sign of a log.
    fn events(self) -> usize {
        self.stamped + self.progress + self.records
    }

    fn all(self) -> usize {
        self.events() + self.warnings + self.plain
    }
}

#[derive(Default)]
pub struct SignCounts {
    expects_log: bool,
    context: LineContext,
    splitter: LineSplitter,
    delimited: Delimited,
    nesting: Nesting,
    /// A JSON record had a time or a level.
    has_stamped_record: bool,
    opening: Option<Opening>,
    /// Only comments have come so far, beside warnings.
    in_heading: bool,
    other: LineCounts,
    /// How many of the plain lines had new words.
    novel: usize,
    /// How many of the plain lines hint at a log, and how many of those had no new words.
    hints: usize,
    recurring_hints: usize,
    last_line: String,
    /// `other`, as it was at the first line of data.
    before_data: Option<LineCounts>,
    data: Vec<(Format, usize)>,
}

impl SignCounts {
    /// With `expects_log`, text is data only if it opens as data.
    pub fn new(expects_log: bool) -> SignCounts {
        SignCounts {
            expects_log,
            context: LineContext::new(expects_log),
            in_heading: true,
            ..SignCounts::default()
        }
    }

    pub fn push(&mut self, piece: &[u8]) {
        let mut splitter = std::mem::take(&mut self.splitter);
        splitter.push(piece, |line, _| self.read_line(line));
        self.splitter = splitter;
    }

    /// Reads a last line that has no line end.
    pub fn end_line(&mut self) {
        std::mem::take(&mut self.splitter).end_line(|line, _| self.read_line(line));
    }

    fn read_line(&mut self, line: &str) {
        let Some(sign) = self.context.sign(line) else {
            return;
        };
        self.delimited.read(line);
        self.nesting.read(line);
        self.note_opening(line.trim_ascii(), sign);
        self.count(sign, line.len());
        self.note_hint(line.trim_ascii(), sign);
        if sign == Sign::Record && !self.has_stamped_record {
            self.has_stamped_record = record::has_time_or_level(line);
        }
    }

    fn note_hint(&mut self, line: &str, sign: Sign) {
        let is_hint = || hints::is_hint(line, &self.last_line);
        match sign {
            Sign::Detail => self.hints += 1,
            Sign::Plain | Sign::Novel if is_hint() => {
                self.hints += 1;
                self.recurring_hints += usize::from(sign == Sign::Plain);
            }
            _ => {}
        }
        line.clone_into(&mut self.last_line);
    }

    fn note_opening(&mut self, line: &str, sign: Sign) {
        if !self.in_heading || sign == Sign::Warning {
            return;
        }
        let key = data::yaml_entry(line).map(|(key, _)| key.trim_matches(['"', '\'']));
        let opening = match (data::signature(line), sign) {
            (Some(format), _) => Opening::Signature(format),
            _ if matches!(key, Some("apiVersion" | "kind")) => Opening::Manifest,
            (_, Sign::Data(format)) => Opening::Data(format),
            _ => Opening::Other,
        };
        self.in_heading = opening == Opening::Data(Format::Comment) || line == "---";
        // Prose under a heading has still opened as data, and JSON behind `---` as YAML.
        if self.opening.is_none() || matches!(opening, Opening::Signature(_) | Opening::Manifest) {
            self.opening = Some(opening);
        }
    }

    fn count(&mut self, sign: Sign, length: usize) {
        match sign {
            Sign::Stamped => self.other.stamped += 1,
            Sign::Progress => self.other.progress += 1,
            Sign::Record => self.other.records += 1,
            Sign::Warning => self.other.warnings += 1,
            Sign::Detail | Sign::Plain | Sign::Novel => {
                self.other.plain += 1;
                self.novel += usize::from(sign == Sign::Novel);
            }
            Sign::Data(format) => {
                self.before_data.get_or_insert(self.other);
                // Records weigh the same, whether they are taken for a log's or for data.
                let is_record = format == Format::Json && self.other.records > 0;
                let weight = if is_record {
                    1
                } else {
                    1 + length / LINE_WEIGHT
                };
                match self.data.iter_mut().find(|known| known.0 == format) {
                    Some(known) => known.1 += weight,
                    None => self.data.push((format, weight)),
                }
            }
        }
    }

    /// What sort of data the text is so far. `None` for a log.
    pub fn format(&self) -> Option<Format> {
        let (other, data) = (self.other, self.data_weight());
        let all = data + other.all();
        let is_data = match self.opening? {
            Opening::Signature(format) => return Some(format),
            Opening::Manifest => {
                let is_log = self.has_stamps_throughout(all) || other.events() * 2 > all;
                return if is_log { None } else { Some(Format::Yaml) };
            }
            // Text that opens as data needs 30% of data. Other text needs a third, and few events.
            Opening::Data(_) => {
                data * 10 >= all * 3
                    && data > other.events() * 2
                    && !self.has_stamps_throughout(all)
            }
            Opening::Other => {
                !self.expects_log
                    && data >= 3
                    && data * 3 >= all
                    && data > other.events() * 10
                    && !self.is_quoted(all)
            }
        };
        if is_data || self.is_prose(all) || self.is_unlike_a_log(data, all) {
            return Some(self.main_format());
        }
        if !self.expects_log && self.delimited.is_table() {
            return Some(Format::Table);
        }
        if !self.expects_log && self.nesting.is_configuration() {
            return Some(Format::Settings);
        }
        if self.is_like_a_log(all) {
            return None;
        }
        Some(Format::Unknown)
    }

    fn data_weight(&self) -> usize {
        self.data.iter().map(|(_, weight)| weight).sum()
    }

    /// The format of most data lines. Comments say least, because many formats have them.
    fn main_format(&self) -> Format {
        let most = self
            .data
            .iter()
            .max_by_key(|(format, weight)| match format {
                Format::Comment => 0,
                _ => *weight,
            });
        most.map_or(Format::Prose, |(format, _)| *format)
    }

    /// Whether the text so far has the shape of data, and does not just lack the signs of a log.
    pub fn looks_like_data(&self) -> bool {
        match self.format() {
            Some(Format::Unknown | Format::Prose | Format::Comment) => false,
            Some(_) => true,
            // Many records such as `{"n":1}` make a log, but a few may be answers.
            None => {
                let other = self.other;
                other.records > 0 && other.records == other.all() && !self.has_stamped_record
            }
        }
    }

    /// Whether it is prose. A manual has lines that read like a log's, but also many different
    /// sentences.
    fn is_prose(&self, all: usize) -> bool {
        let prose = self.data.iter().find(|known| known.0 == Format::Prose);
        let sentences = prose.map_or(0, |known| known.1);
        !self.expects_log
            && sentences >= 2 * VARIED
            && sentences * 15 >= all
            && sentences * 2 > self.other.events()
            && !self.has_stamps_throughout(all)
    }

    /// Whether enough lines have signs of a log. Having no sign of data is not enough, because data
    /// comes in more formats than we know.
    fn is_like_a_log(&self, all: usize) -> bool {
        let signs = self.other.events() + self.other.warnings;
        self.expects_log || self.is_quoted(all) || signs * 10 + self.hints * 3 >= all
    }

    /// Whether it is text in an unknown format. A log either reports events or repeats itself.
    fn is_unlike_a_log(&self, data: usize, all: usize) -> bool {
        let (varied, events) = (data + self.novel, self.other.events());
        let has_heading = self.opening == Some(Opening::Data(Format::Comment));
        let is_mostly_varied = varied >= VARIED && varied * 3 >= all && events * 10 < all;
        let is_eventless =
            events * 50 < all && (self.novel >= VARIED || has_heading && varied >= VARIED);
        let opens_as_data = matches!(self.opening, Some(Opening::Data(_)));
        let is_mixed = opens_as_data && self.novel >= VARIED && events * 10 < all;
        !self.expects_log
            && (is_mostly_varied || is_eventless || is_mixed)
            && self.recurring_hints * 2 < all
            && !self.has_stamps_throughout(all)
            && self.before_data.unwrap_or(self.other).events() <= PREAMBLE
    }

    /// Whether 2% of the lines have a time or a level, or 20% if warnings count too. Data has a
    /// stray one at most, while a log that quotes a lot still has many.
    fn has_stamps_throughout(&self, all: usize) -> bool {
        let before = self.before_data.unwrap_or_default();
        let lines = self.other.stamped + self.other.warnings - before.warnings;
        self.other.stamped >= 10 && self.other.stamped * 50 >= all
            || lines >= 10 && lines * 5 >= all
    }

    /// Whether the data stands inside a log, and not just behind a few lines of one.
    fn is_quoted(&self, all: usize) -> bool {
        let before = self.before_data.unwrap_or_default();
        let stamps_before = before.stamped + before.records;
        let later_stamps = self.other.stamped + self.other.records - stamps_before;
        let later_events = self.other.events() - before.events();
        self.has_stamps_throughout(all)
            || before.events() > PREAMBLE
            || stamps_before > 0 && later_stamps >= 10
            || before.events() > 0 && later_events >= 10 && later_events * 50 >= all
    }

    /// Whether what looks like data so far could still turn out to be quoted by a log.
    pub fn is_in_doubt(&self) -> bool {
        match self.opening {
            Some(Opening::Signature(_)) => false,
            _ if self.delimited.is_only_a_table() => false,
            Some(Opening::Other) => true,
            _ => {
                self.other.stamped + self.other.records > 0
                    || self.other.progress * 20 > self.data_weight()
            }
        }
    }

    fn opens_as_json(&self) -> bool {
        self.opening == Some(Opening::Data(Format::Json))
            && self.before_data.is_some_and(|before| before.all() == 0)
    }

    /// Whether at least a tenth of the lines have a sign of a log.
    pub fn has_log_signs(&self) -> bool {
        let signs = self.other.events() + self.other.warnings;
        signs > 1 && signs * 10 >= self.other.all()
    }

    /// Whether enough follows a first JSON value for that to be a record, and no document.
    pub fn is_more_than_a_record(&self) -> bool {
        let first_is_data = usize::from(self.opens_as_json());
        self.other.records + first_is_data > 1 || self.other.all() > 10
    }
}
