//! Who gets room first. Eviction and the final choice follow the same order.
//!
//! How often a kind came plays no part, so a frequent one cannot crowd out a rare one.

use super::cluster::{self, Kin, Names};
use super::digest::Template;
use super::severity::Severity;
use super::terms::{News, Vocabulary};

/// A fork this wide is not made by the messages that a program has in its source.
const WIDEST_REAL_FORK: usize = 256;

/// In the order of service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    /// The first of each family of errors.
    Error,
    /// Errors that resemble one of those, in smaller groups first.
    ErrorVariant,
    /// Errors that start alike and go on at random, too many to show.
    ErrorCrowd,
    ErrorContext,
    Warning,
    WarningVariant,
    WarningCrowd,
    WarningContext,
    /// The others of a family that is too large for any digest.
    Flood,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Line,
    Context(usize),
}

type Rank = (usize, usize);

pub struct Priority {
    pub tier: Tier,
    pub kind: usize,
    pub part: Part,
    /// The order within the tier, before that of the input.
    rank: Rank,
}

pub struct Priorities {
    pub order: Vec<Priority>,
    pub kin: Vec<Kin>,
    pub names: Names,
}

impl Priorities {
    pub fn new(kinds: &[Template], limit: usize) -> Priorities {
        let terms: Vec<_> = kinds.iter().map(|kind| &*kind.terms).collect();
        let (kin, names) = cluster::group(&terms);
        let mut family_bytes = vec![0; kinds.len()];
        for (kind, kin) in kinds.iter().zip(&kin) {
            family_bytes[kin.head] += kind.line.len();
        }
        let mut vocabulary = Vocabulary::for_terms(terms.iter().map(|terms| terms.len()).sum());
        let mut members_before = vec![0; kinds.len()];
        let mut order = Vec::with_capacity(kinds.len());
        for (index, (kind, kin)) in kinds.iter().zip(&kin).enumerate() {
            let [head, variant, crowd, context] = tiers(kind.severity);
            let (severity, len) = (kind.severity as usize, kind.line.len());
            let crowded = kin.crowd > WIDEST_REAL_FORK && kin.crowd * len > limit / 2;
            let family = family_bytes[kin.head];
            let strains = kin.first_among.map(|count| count * len);
            let (tier, rank) = if kin.head == index && crowded {
                (crowd, (severity, kin.crowd))
            } else if kin.head == index {
                match vocabulary.learn(&kind.terms) {
                    News::Term => (head, (2 * severity, kin.crowd)),
                    News::Pair => (head, (2 * severity + 1, kin.crowd)),
                    News::Nothing => (variant, (0, severity)),
                }
            } else {
                let whole = family <= limit * 3 / 4 && !kinds[kin.head].spilled;
                let group = strains.filter(|&bytes| bytes <= limit);
                match group.or(whole.then_some(family)) {
                    Some(bytes) if crowded => (crowd, (usize::MAX, bytes)),
                    Some(bytes) => (variant, (bytes, severity)),
                    // Floods take turns.
                    None => (Tier::Flood, (members_before[kin.head], severity)),
                }
            };
            members_before[kin.head] += 1;
            let mut claim = |tier, part, rank| {
                let kind = index;
                order.push(Priority {
                    tier,
                    kind,
                    part,
                    rank,
                });
            };
            claim(tier, Part::Line, rank);
            for depth in (0..kind.context.len()).filter(|_| tier != Tier::Flood) {
                // The context of a variant is likely to be that of its head again.
                let rank = (usize::from(kin.head != index), depth);
                claim(context, Part::Context(depth), rank);
            }
        }
        order.sort_unstable_by_key(|claim| (claim.tier, claim.rank, claim.kind));
        Priorities { order, kin, names }
    }

    /// Whether what `claim` depends on has room, given how many lines of each kind have.
    pub fn may_follow(&self, claim: &Priority, granted: &[usize]) -> bool {
        let head = self.kin[claim.kind].head;
        match claim.part {
            Part::Line => head == claim.kind || granted[head] > 0,
            Part::Context(depth) => granted[claim.kind] == depth + 1,
        }
    }

    /// The count of each kind that has room, with those of its nearest kin that have none.
    pub fn counts(&self, kinds: &[Template], granted: &[usize]) -> Vec<u64> {
        let mut counts = vec![0_u64; kinds.len()];
        for (index, (kind, kin)) in kinds.iter().zip(&self.kin).enumerate() {
            let mut nearest = [index, kin.parent, kin.head].into_iter();
            if let Some(shown) = nearest.find(|&kind| granted[kind] > 0) {
                counts[shown] = counts[shown].saturating_add(kind.count);
            }
        }
        counts
    }

    /// The most that [`Priorities::counts`] can give for each kind.
    pub fn highest_counts(&self, kinds: &[Template]) -> Vec<u64> {
        let mut counts: Vec<_> = kinds.iter().map(|kind| kind.count).collect();
        for (index, (kind, kin)) in kinds.iter().zip(&self.kin).enumerate() {
            for (elder, distinct) in [
                (kin.parent, kin.parent != index),
                (kin.head, kin.head != kin.parent),
            ] {
                if distinct {
                    counts[elder] = counts[elder].saturating_add(kind.count);
                }
            }
        }
        counts
    }
}

/// The tiers of a head, a variant, a member of a crowd and a line of context.
fn tiers(severity: Severity) -> [Tier; 4] {
    use Tier::*;
    match severity {
        Severity::Error | Severity::Failure => [Error, ErrorVariant, ErrorCrowd, ErrorContext],
        _ => [Warning, WarningVariant, WarningCrowd, WarningContext],
    }
}
