//! Keeps the manifests at the end of a stream whole, however long the log before them is.
//!
//! They are held, because the log may only be quoting them. After 4 MiB the stream stops waiting:
//! all the rest passes whole, even if a log does follow.

use std::io::{self, Write};

use super::Stream;
use crate::bound::manifests::LOOKAHEAD;
use crate::bound::{Format, Kind};

const MANIFESTS: Kind = Kind::Data(Format::Manifests);

impl Stream {
    /// How many bytes at the end of `held` are manifests so far.
    pub(super) fn confirmed_manifests(&self) -> usize {
        if !self.manifests.is_confirmed() {
            return 0;
        }
        self.manifests.held().min(self.held.len())
    }

    pub(super) fn pass_endless_manifests(&mut self, out: &mut impl Write) -> io::Result<()> {
        let manifests = self.confirmed_manifests();
        if manifests < LOOKAHEAD {
            return Ok(());
        }
        self.write_tail(usize::MAX, manifests, out)?;
        self.pass_whole(MANIFESTS, out)
    }

    /// Cuts an oversized log, of which the last `manifests` bytes must stay. If only they make it
    /// oversized, and a cut cannot make room for them, it passes whole.
    pub(super) fn cut_before_manifests(
        &mut self,
        manifests: usize,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let (log, manifests) = self.held.split_at(self.held.len() - manifests);
        let cost = |text| self.budget.measure.cost(text);
        if self.spent + cost(log) <= self.budget.limit && cost(manifests) > self.spare() {
            return self.pass_whole(MANIFESTS, out);
        }
        self.start_cut(out)
    }
}
