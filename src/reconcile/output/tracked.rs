//! What is remembered of a log from one cut to the next, and how much of its head may go.

use std::io;
use std::time::{Duration, Instant};

use super::followers::{self, Growth, Young};
use super::free::Free;
use super::head::Head;
use super::offsets::{self, Left, Sample};
use crate::bound::{Budget, Notice};
use crate::error::Error;
use crate::sys::{Abilities, Access, Descriptor, File, Holders, Stat, Time};

/// A reader's progress is no event, so it is looked at again: soon at first, then less often.
const READER_POLL: std::ops::Range<Duration> = Duration::from_millis(25)..Duration::from_secs(2);

#[derive(Default)]
pub struct Tracked {
    /// The compaction of what was freed.
    pub head: Option<Box<Head>>,
    pub left: Option<Left>,
    /// Its head was freed before.
    pub freed: bool,
    /// Its writer was seen to go back to the start.
    pub restarts: bool,
    /// When it was first seen to grow, where no lease tells of its writer.
    pub first_grew: Option<Instant>,
    growth: Growth,
    /// Its end when `growth` was last told of it.
    end: Option<Sample>,
    /// Where its slowest reader stands, and since when.
    reader: Option<(u64, Instant)>,
}

/// An oversized log as one look found it, with the settings that apply.
pub struct Log<'a> {
    pub file: &'a File,
    pub stat: Stat,
    /// Its first bytes.
    pub head: &'a [u8],
    pub budget: Budget,
    pub compacts: bool,
    pub keep_for: Option<Duration>,
    /// The operator has promised that every writer appends.
    pub all_append: bool,
    pub is_archived: bool,
    pub abilities: Abilities,
    /// Someone is waiting for this look.
    pub is_awaited: bool,
}

/// What to do about an open log's head.
#[derive(Default)]
pub struct Spare {
    pub free: Option<Free>,
    /// Some of it waits for a follower. This is when to look again.
    pub wait: Option<Duration>,
    /// Some of it goes unread.
    pub loss: Option<Error>,
}

impl Tracked {
    /// The output that `KEEP_FOR` protects.
    pub fn young(
        &mut self,
        file: &File,
        stat: &Stat,
        keep_for: Option<Duration>,
    ) -> io::Result<Option<Young>> {
        let Some(age) = keep_for else {
            return Ok(None);
        };
        if let Some(end) = self.end.replace(Sample::before(file, stat.size)?)
            && !end.holds(file)?
        {
            self.growth = Growth::default();
        }
        let written = stat.modified.min(stat.changed);
        Ok(self.growth.young(stat.size, written, Time::now(), age))
    }

    /// It was rewritten, so all that was known of its offsets is void.
    pub fn rewritten(&mut self, left: Left) {
        *self = Tracked {
            left: Some(left),
            freed: self.freed,
            restarts: self.restarts,
            ..Tracked::default()
        };
    }

    pub fn spare(&mut self, log: &Log) -> io::Result<Spare> {
        let (file, stat, keep) = (log.file, &log.stat, log.budget.limit as u64);
        self.restarts |= self.freed && Notice::leading(log.head).is_none();
        // A writer that has started again may do so at any moment, and then writes at the start.
        let mut range = file.spare_head(stat, if self.restarts { keep } else { 0 }, keep);
        let least = (keep / 4).max(stat.block);
        let young = self.young(file, stat, log.keep_for)?;
        let mut spare = Spare::default();
        if range.end - range.start < least {
            return Ok(spare);
        }

        if let Some(wait) = Holders::wait_to_see(stat).filter(|_| !log.is_awaited) {
            spare.wait = Some(wait);
            return Ok(spare);
        }
        let holders = Holders::of_late(stat)?;
        let descriptors = holders.of(stat.id);
        let reader = followers::slowest(&descriptors);
        let unread = reader.into_iter().chain(young.map(|it| it.from)).min();
        if let Some(unread) = unread.filter(|&unread| unread < range.end + followers::MARGIN) {
            let ceiling = followers::ceiling(file, stat);
            let is_readers = reader == Some(unread);
            let spared = unread.saturating_sub(followers::MARGIN);
            let end = spared.max(range.end.saturating_sub(ceiling));
            range.end = (end / stat.block * stat.block).max(range.start);
            let is_overrun = range.end > unread.max(range.start);
            spare.loss = is_overrun.then(|| followers::overrun(is_readers, ceiling));
            spare.wait = match young.filter(|_| !is_readers) {
                Some(young) => Some(young.wait),
                None => Some(self.reader_poll(unread)),
            };
        }
        // The tail reaches back over a gap until enough has been written behind it.
        let gap = offsets::gap(file, stat.size, log.head, log.budget)?;
        if range.end - range.start < least || gap.as_ref().is_some_and(|gap| range.end < gap.end) {
            spare.loss = None;
            return Ok(spare);
        }

        // A collapse moves every offset: a follower would read lines twice, and the archive lose
        // its place. Nor can it be given from the end of the file, as a writer that restarts needs.
        let is_followed = reader.is_some() || log.keep_for.is_some();
        let collapses = log.abilities.collapse
            && !(is_followed || log.is_archived || self.restarts || gap.is_some())
            && only_appenders(log, &holders, &descriptors);
        spare.free = Some(Free {
            range,
            stat: *stat,
            budget: log.budget,
            gap,
            is_marked: Notice::leads_a_hole(log.head),
            compacts: log.compacts,
            is_exact: is_followed || !log.abilities.holes_from_end,
            collapses,
        });
        Ok(spare)
    }

    fn reader_poll(&mut self, offset: u64) -> Duration {
        let known = self.reader.filter(|(known, _)| *known == offset);
        let (_, since) = self
            .reader
            .insert(known.unwrap_or((offset, Instant::now())));
        since.elapsed().clamp(READER_POLL.start, READER_POLL.end)
    }
}

fn only_appenders(log: &Log, holders: &Holders, descriptors: &[Descriptor]) -> bool {
    // Root's processes may be hidden even so. The last write, at least, must be a visible one's.
    let wrote_last = |descriptor: &Descriptor| descriptor.offset >= log.stat.size;
    descriptors.iter().all(|it| it.access == Access::Append)
        && (log.all_append
            || descriptors.iter().any(wrote_last) && !holders.may_miss_a_writer(&log.stat))
}
