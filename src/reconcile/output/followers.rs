//! Says what a log shipper has yet to read, so that it can be spared.
//!
//! A visible reader shows its progress by its offset. Any other reader gets the time of `KEEP_FOR`.
//! The volume matters more than the shipper, so only up to 64 MiB are kept for either.

use std::collections::VecDeque;
use std::time::Duration;

use crate::display;
use crate::error::{Error, Reason};
use crate::sys::{Access, Descriptor, File, Stat, Time};

/// The most that is kept for followers, beyond the limit.
const CEILING: u64 = 64 << 20;
/// This much of what a reader has read stays too. rsyslog reads its last buffer again, and takes a
/// change in it for a truncation.
pub const MARGIN: u64 = 8 << 10;
/// Ages are known to 1/16 of `KEEP_FOR`, which bounds what is remembered of a file.
const STEPS: u32 = 16;

/// `most`, or half of the room that the file has on its volume if that is less.
pub fn within_room(most: u64, file: &File, stat: &Stat) -> u64 {
    let room = file.free_space().map(|free| free + stat.allocated);
    room.map_or(most, |room| most.min(room / 2))
}

pub fn ceiling(file: &File, stat: &Stat) -> u64 {
    within_room(CEILING, file, stat)
}

/// The offset of the slowest visible reader.
pub fn slowest(descriptors: &[Descriptor]) -> Option<u64> {
    let readers = || descriptors.iter().filter(|it| it.access == Access::Read);
    // rsyslog reads through one descriptor, and with another only the start, for a fingerprint.
    let is_idle = |reader: &Descriptor| {
        let is_ahead = |it: &Descriptor| it.process == reader.process && it.offset > reader.offset;
        reader.offset <= MARGIN && readers().any(is_ahead)
    };
    readers()
        .filter(|it| !is_idle(it))
        .map(|it| it.offset)
        .min()
}

/// The finding for text that goes unread, because a reader is more than `ceiling` behind.
pub fn reader_overrun(ceiling: u64) -> Error {
    let ceiling = display::size(ceiling);
    let why = format!("a reader is over {ceiling} behind, so text that it has not read was freed");
    let cure = "find out why the reader is stalled; TAILBOUND_ARCHIVE_DIR keeps what it misses";
    Error::new(Reason::DataLoss, why).with_cure(cure)
}

/// The finding for text that goes too early, because more than `ceiling` is within `KEEP_FOR`.
pub fn keep_for_overrun(ceiling: u64) -> Error {
    let ceiling = display::size(ceiling);
    let why = format!("over {ceiling} was written within KEEP_FOR, so younger text was dropped");
    let cure = "lower TAILBOUND_KEEP_FOR or raise TAILBOUND_MAX_BYTES; TAILBOUND_ARCHIVE_DIR keeps \
                what is dropped";
    Error::new(Reason::DataLoss, why).with_cure(cure)
}

/// When a file had which size. All before that size was written by then.
#[derive(Default)]
pub struct Growth(VecDeque<(Time, u64)>);

/// The output that is younger than `KEEP_FOR`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RetainedRange {
    pub from: u64,
    /// The time until some of it is old.
    pub wait: Duration,
}

impl Growth {
    /// Notes that a file of `size` was last changed at `written`. `None` if all of it is old.
    pub fn retained(
        &mut self,
        size: u64,
        written: Time,
        now: Time,
        age: Duration,
    ) -> Option<RetainedRange> {
        let marks = &mut self.0;
        if marks.back().is_some_and(|last| size < last.1) {
            marks.clear();
        }
        // Freeing a head sets the file's time too, so only growth counts as a write.
        if marks.back().is_none_or(|last| size > last.1) {
            if let [.., before, last] = marks.make_contiguous()
                && last.0.since(before.0) < age / STEPS
            {
                marks.pop_back();
            }
            marks.push_back((written.min(now), size));
        }
        let is_old = |mark: &(Time, u64)| now.since(mark.0) >= age;
        while marks.get(1).is_some_and(is_old) {
            marks.pop_front();
        }
        let from = marks.front().filter(|it| is_old(it)).map_or(0, |it| it.1);
        let next = marks.iter().find(|mark| !is_old(mark))?;
        let wait = age - now.since(next.0);
        Some(RetainedRange { from, wait })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn young_output_is_never_taken_for_old_and_little_is_remembered() {
        let (mut growth, age) = (Growth::default(), Duration::from_millis(1600));
        let at = |millis: u64| Time(0).plus(Duration::from_millis(millis));
        // One byte is written each millisecond.
        for now in 1..10_000 {
            let retained = growth.retained(now, at(now), at(now), age).unwrap();
            let old = now.saturating_sub(1600);
            assert!(retained.from <= old && old - retained.from <= 100, "{now}");
            assert!(growth.0.len() <= STEPS as usize + 3);
        }
        assert_eq!(growth.retained(9999, at(11_000), at(11_599), age), None);
        let anew = growth.retained(5, at(12_000), at(12_000), age);
        assert_eq!(anew, Some(RetainedRange { from: 0, wait: age }));
    }
}
