//! Groups the kinds that differ only in a name.
//!
//! No rule of spelling tells `user alice` from `disk full`, so the log itself is asked. Kinds are
//! split term by term from the left. Where many different terms stand between the same start and
//! the same next term, that place holds a name, and it splits nothing.
//!
//! A place is narrow if its terms recur, like the verb in `cannot VERB volume NAME`. Its terms may
//! well be different errors, so each is followed as a strain of the family.
//!
//! A family only decides who gets room first, so a wrong guess loses nothing while there is room.

use std::collections::HashMap;

use super::terms::Term;
use super::tokenizer::mix;

/// How many different terms make a place a name: plain words, and compounds.
const MANY: [usize; 2] = [6, 3];

/// A kind's place among the others.
#[derive(Clone, Copy, Default)]
pub struct Kin {
    /// The earliest kind of its family.
    pub head: usize,
    /// The earliest kind of its family that has the same terms in all narrow places.
    pub parent: usize,
    /// What [`Names::strain`] gives for it, if its family has several kinds.
    pub strain: u64,
    /// If it was the first to have its term in a narrow place: how many terms that place has.
    pub first_among: Option<usize>,
    /// The widest fork on the way to the family, not counting forks where it came first.
    /// It is large for lines that start alike and go on at random.
    pub crowd: usize,
}

/// The places that hold names.
#[derive(Clone, Default)]
pub struct Names {
    /// For each, whether it is narrow.
    places: HashMap<u64, bool>,
    /// A bit for each position of a term that has such a place, which spares most look-ups.
    depths: u64,
}

/// A term's surroundings, apart from what comes before it.
fn surroundings(term: Term, next: Term) -> u64 {
    let next = if next.is_compound() { Term::NAME } else { next };
    u64::from(next) << 1 | u64::from(term.is_compound())
}

impl Names {
    /// Stands for the family that a new kind would join, and for its terms in narrow places.
    pub fn strain(&self, terms: &[Term]) -> u64 {
        let (mut path, mut strain) = (0, 0);
        for (depth, &term) in terms.iter().enumerate() {
            let next = terms.get(depth + 1).copied().unwrap_or(Term::END);
            let place = (self.depths >> depth & 1 == 1)
                .then(|| self.places.get(&mix(path, surroundings(term, next))))
                .flatten();
            if place == Some(&true) {
                strain = mix(strain, term.into());
            }
            path = mix(path, place.map_or(term, |_| Term::NAME).into());
        }
        path ^ strain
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
    let mut parents = HashMap::new();
    for (index, (kin, backwards)) in kin.iter_mut().zip(backwards).enumerate() {
        kin.crowd = kin.crowd.min(backwards.crowd);
        kin.parent = *parents.entry((kin.head, kin.strain)).or_insert(index);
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
            names.blank(group, path, depth, &mut kin);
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
                    let kin = &mut kin[member.kind];
                    (kin.head, kin.crowd) = (head, crowd);
                    kin.strain ^= path;
                }
            } else {
                let path = mix(path, term.into());
                pending.push((start..start + branch.len(), depth + 1, path, crowd));
            }
            start += branch.len();
        }
    }
    (kin, names)
}

impl Names {
    /// Finds the places of names at one depth of a group, and makes their terms all the same.
    fn blank(&mut self, group: &mut [Member], path: u64, depth: usize, kin: &mut [Kin]) {
        group.sort_unstable_by_key(|member| (member.surroundings, member.term, member.kind));
        for place in group.chunk_by_mut(|a, b| a.surroundings == b.surroundings) {
            let different = place.chunk_by(|a, b| a.term == b.term).count();
            if different < MANY[usize::from(place[0].term.is_compound())] {
                continue;
            }
            let narrow = 2 * different <= place.len();
            self.places.insert(mix(path, place[0].surroundings), narrow);
            self.depths |= 1 << depth;
            let mut previous = Term::END;
            for member in place.iter_mut().filter(|member| member.term != Term::END) {
                let term = std::mem::replace(&mut member.term, Term::NAME);
                let kin = &mut kin[member.kind];
                if narrow {
                    kin.strain = mix(kin.strain, term.into());
                }
                if narrow && term != previous {
                    kin.first_among = Some(different.min(kin.first_among.unwrap_or(different)));
                }
                previous = term;
            }
        }
    }
}
