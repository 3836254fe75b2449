//! What each line before a failure is worth to someone who looks for its cause.
//!
//! A cause often has no word of trouble in it, but it stands near a line that has. So this is
//! `grep -C` with a context that decays in place of a fixed one: trouble gives off heat, which
//! spreads to the lines around it. As in TF-IDF, what a log says often counts for little.

use std::borrow::Cow;
use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::queue::Line;
use super::reader::{message, uncoloured};
use super::severity::{Severity, Verdict};
use super::template::terms;

/// So many unlike lines before a verdict, a line is worth half.
const HALF_DISTANCE: f32 = 15.0;
/// The share of its heat that a line passes on: below it, above it, and to its heading.
const BELOW: f32 = 0.87;
const ABOVE: f32 = 0.6;
const HEADING: f32 = 0.7;
/// The share that goes to lines with a rare term of it, such as the name of a test.
const LINKED: f32 = 0.5;
/// The worth of a line that is like no other, though no heat reaches it.
const PLAIN: f32 = 0.15;
/// Of one kind, only so many lines are worth anything without heat.
const MOST_ALIKE: f32 = 16.0;

struct Scored<'a> {
    line: Line,
    message: Cow<'a, [u8]>,
    terms: Vec<u32>,
    /// Which of its kind it is, from the end.
    nth: f32,
    /// 1 at the last verdict, and less the longer the run went on after the line.
    closeness: f32,
    /// How much trouble it tells of.
    heat: f32,
    /// Its own heat, or what reaches it from other lines.
    warmth: f32,
}

/// The worth of each line, or 0.
pub fn worth(lines: &[(Line, &[u8])]) -> Vec<f32> {
    let mut all = Counts::default();
    let mut kinds = Counts::default();
    // From here on the last line comes first.
    let mut scored = Vec::with_capacity(lines.len());
    for &(line, text) in lines.iter().rev() {
        let message = uncoloured(message(text));
        let mut distinct = Vec::new();
        terms(&message, &mut distinct);
        distinct.sort_unstable();
        distinct.dedup();
        all.add_terms(&distinct);
        scored.push(Scored {
            line,
            message,
            terms: distinct,
            nth: kinds.add(line.reading.kind),
            closeness: 0.0,
            heat: 0.0,
            warmth: 0.0,
        });
    }
    measure_closeness(&mut scored, &all);
    heat_trouble(&mut scored);
    spread(scored.iter_mut().rev(), BELOW);
    spread(scored.iter_mut(), ABOVE);
    warm_headings(&mut scored);
    let mut worth = values(&scored, &all);
    worth.reverse();
    worth
}

/// An earlier verdict has a block too, which is worth less the more of them follow.
fn measure_closeness(scored: &mut [Scored], all: &Counts<u32>) {
    let mut distance = 0.0_f32;
    // The distance of the next verdict of a tool, and of a job.
    let (mut of_run, mut of_job) = (0.0, 0.0);
    for it in scored {
        let reading = it.line.reading;
        if reading.verdict == Some(Verdict::Job) {
            of_run = of_job;
            of_job += HALF_DISTANCE;
        }
        if reading.verdict.is_some() && it.nth == 1.0 {
            distance = distance.min(of_run);
            of_run += HALF_DISTANCE;
        }
        it.closeness = HALF_DISTANCE / (HALF_DISTANCE + distance);
        distance += 1.0 / all.alike(&it.terms).max(it.nth);
        // What came before a command did not stop the run.
        if reading.is_command {
            distance += 2.0 * HALF_DISTANCE;
            of_run += 2.0 * HALF_DISTANCE;
        }
    }
}

fn heat_trouble(scored: &mut [Scored]) {
    // Of many errors that are alike, the first and the last say the most.
    let (mut earlier, mut later) = (Counts::default(), Counts::default());
    let mut troubles: Vec<_> = (scored.iter_mut().rev())
        .filter_map(|it| Some((it.line.reading.severity?, earlier.add_terms(&it.terms), it)))
        .collect();
    while let Some((severity, from_first, it)) = troubles.pop() {
        let weight = match severity {
            _ if it.line.reading.verdict.is_some() => 1.0,
            Severity::Error => 1.0,
            Severity::Failure => 0.7,
            Severity::Suspect => 0.3,
            Severity::Warning => 0.1,
        };
        let from_last = later.add_terms(&it.terms);
        it.heat = weight * it.closeness / from_first.min(from_last).max(it.nth);
    }
}

/// Warms each line by what is left of the heat of those before it.
fn spread<'a, 'b: 'a>(scored: impl Iterator<Item = &'a mut Scored<'b>>, share: f32) {
    let mut left = 0.0;
    for it in scored {
        left = it.heat.max(left * share);
        it.warmth = it.warmth.max(left);
    }
}

/// Warms the line under which trouble is indented: the name of a file, or of a test.
fn warm_headings(scored: &mut [Scored]) {
    let (mut depth, mut heat) = (0, 0.0);
    for it in scored {
        let Some(indent) = it.message.iter().position(|it| !it.is_ascii_whitespace()) else {
            continue;
        };
        if indent < depth {
            it.warmth = it.warmth.max(HEADING * heat);
            (depth, heat) = (0, 0.0);
        }
        if indent > 0 && it.heat > heat {
            (depth, heat) = (indent, it.heat);
        }
    }
}

fn values(scored: &[Scored], all: &Counts<u32>) -> Vec<f32> {
    let mut links = FxHashMap::<u32, f32>::default();
    for it in scored {
        for term in &it.terms {
            let link = links.entry(*term).or_default();
            *link = link.max(LINKED * it.heat / all.0[term].sqrt());
        }
    }
    let mut copies = Counts::default();
    let mut commands = 0.0_f32;
    let mut is_clean_up = true;
    let values = scored.iter().map(|it| {
        let mut value = it.warmth;
        is_clean_up &= !it.line.reading.is_error();
        if !is_clean_up && it.nth <= MOST_ALIKE {
            let linked = it.terms.iter().map(|term| links[term]).fold(0.0, f32::max);
            value += PLAIN * it.closeness / all.alike(&it.terms).sqrt() + linked;
        }
        if !is_clean_up && it.line.reading.is_command {
            commands += 1.0;
            value = value.max(1.0 / commands.powi(2));
        }
        // Test runners say a failure again in their summary.
        let copy = copies.add(it.message.trim_ascii());
        if value < 0.001 { 0.0 } else { value / copy }
    });
    values.collect()
}

/// How many lines had each key.
#[derive(Default)]
struct Counts<K>(FxHashMap<K, f32>);

impl<K: Eq + Hash> Counts<K> {
    fn add(&mut self, key: K) -> f32 {
        *self.0.entry(key).and_modify(|it| *it += 1.0).or_insert(1.0)
    }
}

impl Counts<u32> {
    /// Adds a line, and says how many are like it so far.
    fn add_terms(&mut self, terms: &[u32]) -> f32 {
        median(terms.iter().map(|&term| self.add(term)).collect())
    }

    /// About how many lines are like one that was added. The median ignores a name or two.
    fn alike(&self, terms: &[u32]) -> f32 {
        median(terms.iter().map(|term| self.0[term]).collect())
    }
}

fn median(mut counts: Vec<f32>) -> f32 {
    counts.sort_by(f32::total_cmp);
    counts.get(counts.len() / 2).copied().unwrap_or(1.0)
}
