//! Groups the kinds that differ only in a name.
//!
//! No rule of spelling tells `user alice` from `disk full`, so the log itself is asked. Kinds are
//! split term by term from the left. Where many different terms stand between the same start and
//! the same next term, that place holds a name, and it splits nothing.
//!
//! A family only decides who gets room first, so a wrong guess loses nothing while there is room.

use std::collections::HashSet;

use super::words::{Words, mix};

/// How many different terms make a place a name: plain words, and compounds.
const MANY: [usize; 2] = [6, 3];
/// Of a longer line, the terms at both ends are used.
const MOST_TERMS: usize = 64;

/// A hash of a word, or of a compound such as a path or `kube-system/dns`, whose lowest bit is 1.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Term(u32);

impl Term {
    const END: Term = Term(0);
    const NAME: Term = Term(1);

    fn is_compound(self) -> bool {
        self.0 & 1 == 1
    }
}

/// The terms of a line, after one for its `class`.
pub fn terms(line: &[u8], words: &mut Words, class: u32, terms: &mut Vec<Term>) {
    terms.clear();
    terms.push(Term((class + 1) << 1));
    let joins = |byte: &u8| {
        byte.is_ascii_alphanumeric() | matches!(byte, b'-'..=b'/' | b'_' | b'@' | b'%' | b'~')
    };
    let mut previous_end = None;
    words.scan(line, |word| {
        let gap = previous_end.and_then(|end| line.get(end..word.start));
        match terms.last_mut() {
            Some(term) if gap.is_some_and(|gap| gap.iter().all(joins)) => {
                *term = Term(mix(term.0.into(), word.hash) as u32 | 1 << 31 | 1);
            }
            _ => terms.push(Term(word.hash as u32 & !1 | 1 << 31)),
        }
        previous_end = Some(word.end);
    });
    if terms.len() > MOST_TERMS {
        terms.drain(MOST_TERMS / 2..terms.len() - MOST_TERMS / 2);
    }
}

/// A kind's place among the others.
#[derive(Clone, Copy, Default)]
pub struct Kin {
    /// The earliest kind of its family.
    pub head: usize,
    /// Stands for the family in [`Names::family`], if that has several kinds.
    pub family: u64,
    /// The widest fork on the way to the family, not counting forks where it came first.
    /// It is large for lines that start alike and go on at random.
    pub crowd: usize,
}

/// The places that hold names.
#[derive(Default)]
pub struct Names {
    places: HashSet<u64>,
    /// A bit for each position of a term that has such a place, which spares most look-ups.
    depths: u64,
}

/// A term's surroundings, apart from what comes before it.
fn surroundings(term: Term, next: Term) -> u64 {
    let next = if next.is_compound() { Term::NAME } else { next };
    u64::from(next.0) << 1 | u64::from(term.is_compound())
}

impl Names {
    /// The family that a new kind would join.
    pub fn family(&self, terms: &[Term]) -> u64 {
        terms.iter().enumerate().fold(0, |path, (depth, &term)| {
            let next = terms.get(depth + 1).copied().unwrap_or(Term::END);
            let name = self.depths >> depth & 1 == 1
                && self.places.contains(&mix(path, surroundings(term, next)));
            mix(path, if name { Term::NAME } else { term }.0.into())
        })
    }
}

/// Sorts `kinds`, which are in the order of their first lines, into families.
pub fn group(kinds: &[&[Term]]) -> (Vec<Kin>, Names) {
    let at = |kind: usize, depth| kinds[kind].get(depth).copied();
    let (mut kin, names) = split(kinds.len(), at);
    // A crowd that differs from its first word on would make a wide fork for every other kind too.
    let (backwards, _) = split(kinds.len(), |kind, depth| {
        at(kind, kinds[kind].len().checked_sub(depth + 1)?)
    });
    for (kin, backwards) in kin.iter_mut().zip(backwards) {
        kin.crowd = kin.crowd.min(backwards.crowd);
    }
    (kin, names)
}

struct Member {
    kind: usize,
    term: Term,
    surroundings: u64,
}

fn split(count: usize, term: impl Fn(usize, usize) -> Option<Term>) -> (Vec<Kin>, Names) {
    let term = |kind, depth| term(kind, depth).unwrap_or(Term::END);
    let (mut kin, mut names) = (vec![Kin::default(); count], Names::default());
    let mut members: Vec<_> = (0..count)
        .map(|kind| Member {
            kind,
            term: Term::END,
            surroundings: 0,
        })
        .collect();
    let mut pending = vec![(0..count, 0, 0, 0)];
    while let Some((range, depth, path, crowd)) = pending.pop() {
        let group = &mut members[range.clone()];
        let Some(earliest) = group.first().map(|member| member.kind) else {
            continue;
        };
        for member in group.iter_mut() {
            member.term = term(member.kind, depth);
        }
        if group.iter().any(|member| member.term != group[0].term) {
            for member in group.iter_mut() {
                member.surroundings = surroundings(member.term, term(member.kind, depth + 1));
            }
            blank_names(group, path, depth, &mut names);
            group.sort_unstable_by_key(|member| (member.term, member.kind));
        }
        let branches = || group.chunk_by(|a, b| a.term == b.term);
        let (width, mut start) = (branches().count(), range.start);
        for branch in branches() {
            let (head, term) = (branch[0].kind, branch[0].term);
            let crowd = if head == earliest {
                crowd
            } else {
                width.max(crowd)
            };
            if term == Term::END || branch.len() == 1 {
                for member in branch {
                    kin[member.kind] = Kin {
                        head,
                        family: path,
                        crowd,
                    };
                }
            } else {
                let path = mix(path, term.0.into());
                pending.push((start..start + branch.len(), depth + 1, path, crowd));
            }
            start += branch.len();
        }
    }
    (kin, names)
}

fn blank_names(group: &mut [Member], path: u64, depth: usize, names: &mut Names) {
    group.sort_unstable_by_key(|member| (member.surroundings, member.term));
    for place in group.chunk_by_mut(|a, b| a.surroundings == b.surroundings) {
        let different = place.chunk_by(|a, b| a.term == b.term).count();
        if different >= MANY[usize::from(place[0].term.is_compound())] {
            names.places.insert(mix(path, place[0].surroundings));
            names.depths |= 1 << depth;
            for member in place.iter_mut().filter(|member| member.term != Term::END) {
                member.term = Term::NAME;
            }
        }
    }
}
