//! Scores each line before a failure by how likely it is to show the cause.
//!
//! The cause often has no word of an error in it, but it stands near a line that has. So this works
//! like `grep -C` with a context that fades: each problem has a weight, and passes a share of it to
//! the lines around it. Lines that are like many others score less, as in TF-IDF.
//!
//! The constants were tuned on failed CI jobs. They are not derived from anything.

use std::borrow::Cow;
use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::analyzer::{message, uncoloured};
use super::queue::Line;
use super::severity::{RunVerdict, Severity};
use super::template::terms;

/// A line is worth half if this many different lines lie between it and the verdict.
const HALF_DISTANCE: f32 = 15.0;
/// The share of its weight that a line passes to the next line, the previous one, and its heading.
const BELOW: f32 = 0.87;
const ABOVE: f32 = 0.6;
const HEADING: f32 = 0.7;
/// The share that goes to lines which have a rare term in common with it, such as the name of a
/// test.
const LINKED: f32 = 0.5;
/// The worth of a line that is like no other, even if no problem is near it.
const PLAIN: f32 = 0.15;
/// Only the last so many lines of a kind are worth anything if no problem is near them.
const MOST_ALIKE: f32 = 16.0;

struct Scored<'a> {
    line: Line,
    message: Cow<'a, [u8]>,
    terms: Vec<u32>,
    /// 1 for the last line of its kind, 2 for the one before, and so on.
    nth: f32,
    /// 1 at the last verdict, and less the longer the run went on after the line.
    closeness: f32,
    /// How serious a problem it is itself. 0 for a harmless line.
    weight: f32,
    /// The highest of its own weight and the shares that it gets from other lines.
    context_weight: f32,
}

/// The worth of each line, or 0.
pub fn worth(lines: &[(Line, &[u8])]) -> Vec<f32> {
    let mut all = KeyCounts::default();
    let mut kinds = KeyCounts::default();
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
            nth: kinds.add(line.analysis.kind),
            closeness: 0.0,
            weight: 0.0,
            context_weight: 0.0,
        });
    }
    measure_closeness(&mut scored, &all);
    weigh_problems(&mut scored);
    spread(scored.iter_mut().rev(), BELOW);
    spread(scored.iter_mut(), ABOVE);
    spread_to_headings(&mut scored);
    let mut worth = values(&scored, &all);
    worth.reverse();
    worth
}

/// Sets `closeness`. The distance starts again at each earlier verdict, but each time from a
/// higher value, so the lines before an earlier verdict are worth less.
fn measure_closeness(scored: &mut [Scored], all: &KeyCounts<u32>) {
    let mut distance = 0.0_f32;
    // The distance at which the next earlier verdict starts again: a tool's, and a job's.
    let (mut of_run, mut of_job) = (0.0, 0.0);
    for it in scored {
        let analysis = it.line.analysis;
        if analysis.verdict == Some(RunVerdict::Job) {
            of_run = of_job;
            of_job += HALF_DISTANCE;
        }
        if analysis.verdict.is_some() && it.nth == 1.0 {
            distance = distance.min(of_run);
            of_run += HALF_DISTANCE;
        }
        it.closeness = HALF_DISTANCE / (HALF_DISTANCE + distance);
        distance += 1.0 / all.alike(&it.terms).max(it.nth);
        // The runner started this command, so the lines before it did not stop the run.
        if analysis.is_command {
            distance += 2.0 * HALF_DISTANCE;
            of_run += 2.0 * HALF_DISTANCE;
        }
    }
}

/// Sets `weight`.
fn weigh_problems(scored: &mut [Scored]) {
    // Of many errors that are alike, the first and the last say the most.
    let (mut earlier, mut later) = (KeyCounts::default(), KeyCounts::default());
    let mut problems = Vec::new();
    for it in scored.iter_mut().rev() {
        if let Some(severity) = it.line.analysis.severity {
            problems.push((severity, earlier.add_terms(&it.terms), it));
        }
    }
    while let Some((severity, from_first, it)) = problems.pop() {
        let weight = match severity {
            _ if it.line.analysis.verdict.is_some() => 1.0,
            Severity::Error => 1.0,
            Severity::Failure => 0.7,
            Severity::Suspect => 0.3,
            Severity::Warning => 0.1,
        };
        let from_last = later.add_terms(&it.terms);
        it.weight = weight * it.closeness / from_first.min(from_last).max(it.nth);
    }
}

/// Passes `share` of each line's weight on to the next line in the iterator, and from there on.
fn spread<'a, 'b: 'a>(scored: impl Iterator<Item = &'a mut Scored<'b>>, share: f32) {
    let mut left = 0.0;
    for it in scored {
        left = it.weight.max(left * share);
        it.context_weight = it.context_weight.max(left);
    }
}

/// Passes a share of a problem's weight to the line that it is indented under, such as the name of
/// a file or a test.
fn spread_to_headings(scored: &mut [Scored]) {
    let (mut depth, mut weight) = (0, 0.0);
    for it in scored {
        let Some(indent) = it.message.iter().position(|it| !it.is_ascii_whitespace()) else {
            continue;
        };
        if indent < depth {
            it.context_weight = it.context_weight.max(HEADING * weight);
            (depth, weight) = (0, 0.0);
        }
        if indent > 0 && it.weight > weight {
            (depth, weight) = (indent, it.weight);
        }
    }
}

/// The final worth of each line, the last line first.
fn values(scored: &[Scored], all: &KeyCounts<u32>) -> Vec<f32> {
    // For each term, the most that a line gets for having it in common with a problem.
    let mut links = FxHashMap::<u32, f32>::default();
    for it in scored {
        for term in &it.terms {
            let link = links.entry(*term).or_default();
            *link = link.max(LINKED * it.weight / all.0[term].sqrt());
        }
    }
    let mut copies = KeyCounts::default();
    let mut commands = 0.0_f32;
    // The lines after the last error are clean-up.
    let mut is_clean_up = true;
    let values = scored.iter().map(|it| {
        let mut value = it.context_weight;
        is_clean_up &= !it.line.analysis.is_error();
        if !is_clean_up && it.nth <= MOST_ALIKE {
            let linked = it.terms.iter().map(|term| links[term]).fold(0.0, f32::max);
            value += PLAIN * it.closeness / all.alike(&it.terms).sqrt() + linked;
        }
        if !is_clean_up && it.line.analysis.is_command {
            commands += 1.0;
            value = value.max(1.0 / commands.powi(2));
        }
        // Test runners repeat a failure in their summary. Each further copy is worth less.
        let copy = copies.add(it.message.trim_ascii());
        if value < 0.001 { 0.0 } else { value / copy }
    });
    values.collect()
}

/// Counts how many lines had each key.
#[derive(Default)]
struct KeyCounts<K>(FxHashMap<K, f32>);

impl<K: Eq + Hash> KeyCounts<K> {
    fn add(&mut self, key: K) -> f32 {
        *self.0.entry(key).and_modify(|it| *it += 1.0).or_insert(1.0)
    }
}

impl KeyCounts<u32> {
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
