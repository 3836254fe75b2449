//! Groups the kinds of error that differ only in a name, in one pass, after the log parser Drain.
//!
//! No rule of spelling tells `user alice` from `disk full`, so the log itself is asked. As in
//! Drain, a line is compared term by term with an earlier line of the same length, its model. An
//! inverted index finds that model. Lines that differ from one model in the same places are a
//! group, and a group grows large only if those places hold names.
//!
//! A group only decides who gets room first, so a wrong guess loses nothing while there is room.

use rustc_hash::FxHashMap;

use super::severity::Severity;
use super::template::{COMPOUND, mix, terms};

/// How many members of a group may be models. They may be errors with names of their own.
const MODELS_IN_A_GROUP: u32 = 64;
/// About what a model, a group or an entry of the index takes in memory beside its terms.
const OVERHEAD: usize = 32;

/// What a kind has that no line before it had.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum News {
    /// Several words in a row, as a new message has.
    Phrase,
    /// Single words, which may be names.
    Word,
    /// It puts known pieces together, as the same error from another host does.
    #[default]
    Nothing,
}

/// A kind's place among the others.
#[derive(Clone, Copy, Default)]
pub struct Membership {
    group: u32,
    /// A group that it is no more important than, since its model is a mere member of that.
    crowd: u32,
    /// In how many terms it differs from its model.
    differences: u32,
    /// Whether it began its group.
    first: bool,
    pub news: News,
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
    /// The first model that had a term in a place.
    index: FxHashMap<u32, u32>,
    /// By model and places of difference.
    groups: FxHashMap<u64, u32>,
    /// How many kinds each group has. The first is no group, and the second takes any overflow.
    sizes: Vec<u32>,
    /// A Bloom filter of the pairs of terms that were neighbours.
    pairs: Vec<u64>,
    /// What the models take, and may take. The groups may take as much again.
    model_bytes: usize,
    capacity: usize,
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

    /// Places a new kind. A group with more than `flood` members teaches nothing more.
    pub fn add(&mut self, text: &[u8], kind: u64, severity: Severity, flood: u32) -> Membership {
        terms(text, &mut self.terms);
        let class = mix(severity as u64, self.terms.len() as u64);
        // Of the models that share a term, the latest has the rarest one.
        let models = places(class, &self.terms).filter_map(|place| self.index.get(&place));
        let mut member = match models.max() {
            Some(&model) => self.compare(model, flood),
            None => self.join(!class),
        };
        if self.size(member) <= flood {
            member.news = self.learn_pairs(severity);
            let early = self.sizes[member.group as usize] <= MODELS_IN_A_GROUP;
            if early && member.differences > 1 && self.model_bytes < self.capacity {
                self.add_model(class, kind, member);
            }
        }
        member
    }

    /// How many kinds are like this one. The first of a group stands alone.
    pub fn size(&self, member: Membership) -> u32 {
        self.sizes[self.largest_group(member) as usize]
    }

    /// The lower, the more likely it is an error of its own and no variant of another.
    pub fn likeness(&self, member: Membership) -> u32 {
        4 * self.size(member).min(1 << 24) / member.differences.max(1).pow(2)
    }

    pub fn memory(&self) -> usize {
        self.model_bytes + self.sizes.len() * OVERHEAD + size_of_val(&*self.pairs)
    }

    fn largest_group(&self, member: Membership) -> u32 {
        let own = if member.first { 0 } else { member.group };
        std::cmp::max_by_key(member.crowd, own, |&group| self.sizes[group as usize])
    }

    fn compare(&mut self, index: u32, flood: u32) -> Membership {
        let model = &self.models[index as usize];
        let pairs = model.terms.iter().zip(&self.terms);
        let places = pairs.fold(0_u64, |places, (a, b)| places << 1 | u64::from(a != b));
        let differences = places.count_ones();
        let relative = (2 * differences <= self.terms.len() as u32).then_some(model.kind);
        let crowd = self.largest_group(model.membership);
        // A variant of a flood makes no new group.
        let member = if self.sizes[crowd as usize] > flood {
            self.enter(crowd)
        } else {
            self.join(mix(index.into(), places))
        };
        Membership {
            crowd,
            differences,
            relative,
            ..member
        }
    }

    fn join(&mut self, key: u64) -> Membership {
        let group = match self.groups.get(&key) {
            Some(&group) => group,
            None if self.sizes.len() * OVERHEAD > self.capacity => 1,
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
        for place in places(class, &self.terms) {
            self.index.entry(place).or_insert(self.models.len() as u32);
        }
        self.model_bytes += (self.index.len() - known + 6) * OVERHEAD / 2 + 4 * self.terms.len();
        self.models.push(Model {
            terms: self.terms.as_slice().into(),
            kind,
            membership,
        });
    }

    /// A new word makes two new pairs, so more in a row are a phrase. All compounds count as one.
    fn learn_pairs(&mut self, severity: Severity) -> News {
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
            0 => News::Nothing,
            1 | 2 => News::Word,
            _ => News::Phrase,
        }
    }
}

/// A hash of each term with its place, in a line of that `class`.
fn places(class: u64, terms: &[u32]) -> impl Iterator<Item = u32> {
    let places = terms.iter().zip(0_u64..);
    places.map(move |(&term, place)| mix(class, place << 32 | u64::from(term)) as u32)
}
