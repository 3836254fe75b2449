//! Who gets room first. Eviction and the final choice follow the same order.
//!
//! How often a kind came plays no part, so a frequent one cannot crowd out a rare one.

use super::digest::Kind;
use super::family::{self, Kin, Names};
use super::severity::Severity;

/// A fork this wide is not made by the messages that a program has in its source.
const WIDEST_REAL_FORK: usize = 256;

/// In the order of service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    /// The first of each family of errors.
    Error,
    /// The others of those families, smaller families first.
    ErrorVariant,
    /// Errors that start alike and go on at random, too many to show.
    ErrorCrowd,
    ErrorContext,
    Warning,
    WarningVariant,
    WarningCrowd,
    WarningContext,
    /// The others of a family that would fill over half of the limit.
    Flood,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Line,
    Context(usize),
}

pub struct Claim {
    pub tier: Tier,
    pub kind: usize,
    pub part: Part,
    /// The order within the tier, before that of the input.
    rank: (usize, usize),
}

pub struct Claims {
    pub order: Vec<Claim>,
    pub kin: Vec<Kin>,
    pub names: Names,
}

impl Claims {
    pub fn new(kinds: &[Kind], limit: usize) -> Claims {
        let terms: Vec<_> = kinds.iter().map(|kind| &*kind.terms).collect();
        let (kin, names) = family::group(&terms);
        let mut family_bytes = vec![0; kinds.len()];
        for (kind, kin) in kinds.iter().zip(&kin) {
            family_bytes[kin.head] += kind.line.len();
        }
        let mut members_before = vec![0; kinds.len()];
        let mut order = Vec::with_capacity(kinds.len());
        for (index, (kind, kin)) in kinds.iter().zip(&kin).enumerate() {
            use Tier::*;
            let [head, variant, crowd, context] = match kind.severity {
                Severity::Error | Severity::Failure => {
                    [Error, ErrorVariant, ErrorCrowd, ErrorContext]
                }
                _ => [Warning, WarningVariant, WarningCrowd, WarningContext],
            };
            let (severity, bytes) = (kind.severity as usize, family_bytes[kin.head]);
            let crowded = kin.crowd > WIDEST_REAL_FORK && kin.crowd * kind.line.len() > limit / 2;
            let (tier, rank) = if kin.head == index {
                (if crowded { crowd } else { head }, (severity, kin.crowd))
            } else if bytes > limit / 2 || kinds[kin.head].spilled {
                // Floods take turns.
                (Flood, (members_before[kin.head], severity))
            } else if crowded {
                (crowd, (usize::MAX, bytes))
            } else {
                (variant, (bytes, severity))
            };
            members_before[kin.head] += 1;
            let mut claim = |tier, part, rank| {
                let kind = index;
                order.push(Claim {
                    tier,
                    kind,
                    part,
                    rank,
                });
            };
            claim(tier, Part::Line, rank);
            if tier != Flood {
                for depth in 0..kind.context.len() {
                    // The context of a variant is likely to be that of its head again.
                    let rank = (usize::from(kin.head != index), depth);
                    claim(context, Part::Context(depth), rank);
                }
            }
        }
        order.sort_unstable_by_key(|claim| (claim.tier, claim.rank, claim.kind));
        Claims { order, kin, names }
    }

    /// Whether what `claim` depends on has room, given how many lines of each kind have.
    pub fn may_follow(&self, claim: &Claim, granted: &[usize]) -> bool {
        let head = self.kin[claim.kind].head;
        match claim.part {
            Part::Line => head == claim.kind || granted[head] > 0,
            Part::Context(depth) => granted[claim.kind] == depth + 1,
        }
    }
}
