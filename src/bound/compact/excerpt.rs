//! The digest as text: as many kinds as the room allows, in the order of the input.

use std::borrow::Cow;

use super::digest::Template;
use super::marks::{CountCost, LONGEST_LINE, Mark, Tally, clip};
use super::priority::{Part, Priorities, Priority, Tier};
use crate::bound::Budget;

/// How lines and counts are written.
#[derive(Clone, Copy)]
struct Style {
    count: fn(u64) -> Mark,
    width: usize,
}

/// Each is tried until one leaves room for every error. The last is used if none does.
const STYLES: [Style; 5] = [
    Style {
        count: Mark::Times,
        width: LONGEST_LINE,
    },
    Style {
        count: Mark::TerseTimes,
        width: LONGEST_LINE,
    },
    Style {
        count: Mark::Times,
        width: 1024,
    },
    Style {
        count: Mark::Times,
        width: 512,
    },
    Style {
        count: Mark::Times,
        width: 256,
    },
];

/// Context is never worth more of the room than this.
const CONTEXT_WIDTH: usize = 512;

#[derive(Default)]
pub struct Excerpt {
    pub text: Vec<u8>,
    /// How much of `text` is real.
    pub shown: Tally,
}

struct Choice<'a> {
    kinds: &'a [Template],
    claims: Priorities,
    /// The highest count that each kind can end up with.
    counts: Vec<u64>,
    budget: Budget,
}

impl Excerpt {
    /// What is most worth showing of `kinds` for a cost of `room`.
    pub fn new(kinds: &[Template], budget: Budget, room: usize) -> Excerpt {
        let claims = Priorities::new(kinds, budget.limit);
        let counts = claims.highest_counts(kinds);
        let choice = Choice {
            kinds,
            claims,
            counts,
            budget,
        };
        // Variants and crowds are worth shorter counts, but not shorter lines.
        let goals = [
            (Tier::ErrorCrowd, &STYLES[..2]),
            (Tier::ErrorVariant, &STYLES[..2]),
            (Tier::Error, &STYLES[..]),
        ];
        let fitting = goals.into_iter().find_map(|(last, styles)| {
            styles.iter().find(|&&style| choice.fits(style, last, room))
        });
        let style = *fitting.unwrap_or(&STYLES[STYLES.len() - 1]);
        choice.write(&choice.grant(style, room), style)
    }
}

impl Choice<'_> {
    fn line(&self, kind: usize, part: Part, style: Style) -> Cow<'_, [u8]> {
        let kind = &self.kinds[kind];
        let (line, width) = match part {
            Part::Line => (&kind.line, style.width),
            Part::Context(depth) => (&kind.context[depth], style.width.min(CONTEXT_WIDTH)),
        };
        clip(line, width, self.budget.notice)
    }

    /// The cost of each claim in turn, at most.
    fn costs(&self, style: Style) -> impl Iterator<Item = (&Priority, usize)> {
        let Budget {
            measure, notice, ..
        } = self.budget;
        let count_cost = CountCost::new(style.count, notice, measure);
        self.claims.order.iter().map(move |claim| {
            let count = match claim.part {
                Part::Line => count_cost.of(self.counts[claim.kind]),
                Part::Context(_) => 0,
            };
            (
                claim,
                count + measure.cost(&self.line(claim.kind, claim.part, style)),
            )
        })
    }

    fn fits(&self, style: Style, last: Tier, room: usize) -> bool {
        self.costs(style)
            .take_while(|(claim, _)| claim.tier <= last)
            .try_fold(room, |room, (_, cost)| room.checked_sub(cost))
            .is_some()
    }

    /// For each kind, how many lines are shown: its own and then its context.
    fn grant(&self, style: Style, room: usize) -> Vec<usize> {
        let mut granted = vec![0; self.kinds.len()];
        let mut used = 0;
        for (claim, cost) in self.costs(style) {
            // A flood says little that is new, so it leaves most of the limit to the end.
            let room = match claim.tier {
                Tier::Flood => room.min(self.budget.limit / 3),
                _ => room,
            };
            if used + cost <= room && self.claims.may_follow(claim, &granted) {
                used += cost;
                granted[claim.kind] += 1;
            }
        }
        granted
    }

    fn write(&self, granted: &[usize], style: Style) -> Excerpt {
        let counts = self.claims.counts(self.kinds, granted);
        let mut excerpt = Excerpt::default();
        for (kind, &lines) in granted.iter().enumerate() {
            for part in [Part::Line]
                .into_iter()
                .chain((0..).map(Part::Context))
                .take(lines)
            {
                let line = self.line(kind, part, style);
                excerpt.text.extend_from_slice(&line);
                excerpt.shown = excerpt.shown.plus(Tally::of_line(&line));
                if part == Part::Line && counts[kind] > 1 {
                    let mark = (style.count)(counts[kind]);
                    excerpt.text.extend(mark.line(self.budget.notice));
                }
            }
        }
        excerpt
    }
}
