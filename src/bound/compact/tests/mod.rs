//! Compaction as a whole, through [`TailBuffer`].

mod failures;
mod guarantees;
mod lines;
mod recall;
mod shapes;

use super::marks::{Amount, Mark};
use crate::bound::{Budget, Measure, Notice, TailBuffer};

fn budget(limit: usize) -> Budget {
    Budget {
        limit,
        measure: Measure::Raw,
        notice: Notice::Text,
    }
}

fn in_pieces(input: &[u8], budget: Budget, piece: usize) -> Vec<u8> {
    let mut keeper = TailBuffer::new(budget, true);
    input.chunks(piece).for_each(|piece| keeper.push(piece));
    keeper.finish()
}

fn compact(input: &str, limit: usize) -> String {
    String::from_utf8(in_pieces(input.as_bytes(), budget(limit), usize::MAX)).unwrap()
}

#[track_caller]
fn has(result: &str, part: &str) {
    assert!(result.contains(part), "no {part:?} in\n{result}");
}

/// A different word for each number, which no rule takes for an id.
fn word(number: usize) -> String {
    let mut left = number;
    let mut word = String::from("o");
    while left > 0 || word.len() == 1 {
        word.push(b"ghjklmnprstvwxyz"[left % 16].into());
        left /= 16;
    }
    word + "u"
}

fn each(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|index| line(index) + "\n").collect()
}

/// Harmless lines that do not fold.
fn chatter(count: usize) -> String {
    each(count, |n| format!("INFO step {n} handled {}", word(n)))
}

/// What the summary says was dropped, and the real lines of the result.
fn accounts(result: &[u8]) -> (Amount, Amount) {
    let mut lines = crate::bound::compact::lines(result).skip(1);
    let Some(Mark::Summary { dropped, .. }) = Mark::parse(lines.next().unwrap(), false) else {
        panic!("no summary in {}", String::from_utf8_lossy(result));
    };
    let real = lines.filter(|line| Mark::parse(line, true).is_none());
    let shown = real.fold(Amount::default(), |sum, line| {
        sum.plus(Amount::of_lines(line))
    });
    (dropped, shown)
}
