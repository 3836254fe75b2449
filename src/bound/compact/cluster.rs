//! Groups the kinds of error that differ only in a name, in one pass, like the log parser Drain.
//!
//! Spelling cannot tell a name (`user alice`) from a word (`disk full`), but variety can. Each line
//! is compared term by term with an earlier line of the same length, its model. Lines that differ
//! from one model in the same positions form a group. A group grows large only if those positions
//! hold names.
//!
//! The grouping is a guess. It only decides which kind gets room first, so a wrong guess loses
//! nothing while there is room for all.

use rustc_hash::FxHashMap;

use super::severity::Severity;
use super::template::{COMPOUND, mix, terms};

/// How many members of a group may become models. A member may be another error that only looks
/// like its model, and then it needs a group of its own.
const MODELS_IN_A_GROUP: u32 = 64;
/// About what a model, a group or an entry of the index takes in memory beside its terms.
const OVERHEAD: usize = 32;
/// The number of an empty group, which stands for no group.
const NO_GROUP: u32 = 0;
/// The group that takes all new kinds once there is no memory for more groups.
const OVERFLOW_GROUP: u32 = 1;

/// What is new in a kind, compared with all earlier lines. The most novel sorts first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Novelty {
    /// Several words in a row, as a new message has.
    Phrase,
    /// Single words, which may be names.
    Word,
    /// Only known pieces, as in the same error from another host.
    #[default]
    Nothing,
}

/// A kind's place among the others.
#[derive(Clone, Copy, Default)]
pub struct Membership {
    group: u32,
    /// The largest group that its model is in. A variant of a variant counts as part of that too.
    parent_group: u32,
    /// In how many terms it differs from its model.
    differences: u32,
    /// Whether it is the first member of its group.
    first: bool,
    pub novelty: Novelty,
    /// The kind of its model, if they share half of their terms.
    pub relative: Option<u64>,
}

#[derive(Clone)]
struct Model {
    terms: Box<[u32]>,
    kind: u64,
    membership: Membership,
}

#[derive(Clone)]
pub struct Clusters {
    models: Vec<Model>,
    /// For each hash of a term and its position, the first model that had it.
    index: FxHashMap<u32, u32>,
    /// The number of each group, by a hash of its model and the positions that differ.
    groups: FxHashMap<u64, u32>,
    /// How many kinds each group has, by its number.
    sizes: Vec<u32>,
    /// A Bloom filter of the pairs of terms that were neighbours.
    pairs: Vec<u64>,
    /// The memory that the models take.
    model_bytes: usize,
    /// The memory that the models may take. The groups may take as much again.
    capacity: usize,
    /// The terms of the line that is being added.
    terms: Vec<u32>,
}

impl Clusters {
    pub fn new(limit: usize) -> Clusters {
        Clusters {
            models: Vec::new(),
            index: FxHashMap::default(),
            groups: FxHashMap::default(),
            sizes: vec![0, 0],
            pairs: Vec::new(),
            model_bytes: 0,
            capacity: limit / 4 + (192 << 10),
            terms: Vec::new(),
        }
    }

    /// Puts a new kind into a group. Once a group has more than `flood` members, further ones are
    /// only counted.
    pub fn add(&mut self, text: &[u8], kind: u64, severity: Severity, flood: u32) -> Membership {
        terms(text, &mut self.terms);
        // Only lines with the same severity and the same number of terms are compared.
        let class = mix(severity as u64, self.terms.len() as u64);
        // Of the models that share a term with this line, take the latest. The term that it shares
        // appeared last, so it is probably the rarest.
        let models = positions(class, &self.terms).filter_map(|position| self.index.get(&position));
        let mut member = match models.max() {
            Some(&model) => self.compare(model, flood),
            None => self.join(!class),
        };
        if self.size(member) <= flood {
            member.novelty = self.learn_pairs(severity);
            let early = self.sizes[member.group as usize] <= MODELS_IN_A_GROUP;
            if early && member.differences > 1 && self.model_bytes < self.capacity {
                self.add_model(class, kind, member);
            }
        }
        member
    }

    /// How many kinds are like this one. A group's size does not count against its first member.
    pub fn size(&self, member: Membership) -> u32 {
        self.sizes[self.largest_group(member) as usize]
    }

    /// High for a kind in a large group that differs little from its model. Low for an error that
    /// is probably not a variant of another.
    pub fn similarity(&self, member: Membership) -> u32 {
        4 * self.size(member).min(1 << 24) / member.differences.max(1).pow(2)
    }

    pub fn memory(&self) -> usize {
        self.model_bytes + self.sizes.len() * OVERHEAD + size_of_val(&*self.pairs)
    }

    fn largest_group(&self, member: Membership) -> u32 {
        let own = if member.first { NO_GROUP } else { member.group };
        std::cmp::max_by_key(member.parent_group, own, |&group| {
            self.sizes[group as usize]
        })
    }

    /// Finds the group of the current line by comparing it with the model at `index`.
    fn compare(&mut self, index: u32, flood: u32) -> Membership {
        let model = &self.models[index as usize];
        let pairs = model.terms.iter().zip(&self.terms);
        // One bit for each position in which they differ.
        let positions = pairs.fold(0_u64, |positions, (a, b)| {
            positions << 1 | u64::from(a != b)
        });
        let differences = positions.count_ones();
        let shares_half = 2 * differences <= self.terms.len() as u32;
        let relative = if shares_half { Some(model.kind) } else { None };
        let parent_group = self.largest_group(model.membership);
        // A variant of a member of a flood joins that flood.
        let member = if self.sizes[parent_group as usize] > flood {
            self.enter(parent_group)
        } else {
            self.join(mix(index.into(), positions))
        };
        Membership {
            parent_group,
            differences,
            relative,
            ..member
        }
    }

    /// Enters the group with this key, which is created if it is new.
    fn join(&mut self, key: u64) -> Membership {
        let group = match self.groups.get(&key) {
            Some(&group) => group,
            None if self.sizes.len() * OVERHEAD > self.capacity => OVERFLOW_GROUP,
            None => {
                self.sizes.push(0);
                *self
                    .groups
                    .entry(key)
                    .or_insert(self.sizes.len() as u32 - 1)
            }
        };
        self.enter(group)
    }

    fn enter(&mut self, group: u32) -> Membership {
        let size = &mut self.sizes[group as usize];
        *size = size.saturating_add(1);
        Membership {
            group,
            first: *size == 1,
            differences: self.terms.len() as u32,
            ..Membership::default()
        }
    }

    fn add_model(&mut self, class: u64, kind: u64, membership: Membership) {
        let known = self.index.len();
        for position in positions(class, &self.terms) {
            self.index
                .entry(position)
                .or_insert(self.models.len() as u32);
        }
        self.model_bytes += (self.index.len() - known + 6) * OVERHEAD / 2 + 4 * self.terms.len();
        self.models.push(Model {
            terms: self.terms.as_slice().into(),
            kind,
            membership,
        });
    }

    /// Records the pairs of neighbouring terms. One new word makes two new pairs, so more than two
    /// in a row are a new phrase. All paths and compound names count as the same term.
    fn learn_pairs(&mut self, severity: Severity) -> Novelty {
        self.pairs.resize(self.capacity / 64, 0);
        let (mut run, mut longest) = (0, 0);
        let mut previous = 0;
        for &term in self.terms.iter().chain(&[0]) {
            let term = u64::from(if term & COMPOUND == 0 { term } else { COMPOUND });
            let pair = mix(severity as u64, previous << 32 | term) as usize;
            let (at, bit) = (pair / 64 % self.pairs.len(), 1 << (pair % 64));
            run = if self.pairs[at] & bit == 0 {
                run + 1
            } else {
                0
            };
            longest = run.max(longest);
            self.pairs[at] |= bit;
            previous = term;
        }
        match longest {
            0 => Novelty::Nothing,
            1 | 2 => Novelty::Word,
            _ => Novelty::Phrase,
        }
    }
}

/// A hash of each term with its position, in a line of that `class`.
fn positions(class: u64, terms: &[u32]) -> impl Iterator<Item = u32> {
    let positions = terms.iter().zip(0_u64..);
    positions.map(move |(&term, position)| mix(class, position << 32 | u64::from(term)) as u32)
}
