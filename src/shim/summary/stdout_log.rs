//! Picks the part of stdout that may enter a summary: a log, without any manifests at its end.
//!
//! Data may hold secrets, and anyone who can read the pod can read its summary. So lines that may
//! begin a manifest are held back, and can come later than stderr's lines of the same moment.

use std::borrow::Cow;

use memchr::{memmem, memrchr};

use crate::bound::{Classifier, HEAD, Kind, Name, TrailingManifests};
use crate::config::Treatment;

/// More than this that still looks like YAML or JSON is not shown, and a longer line is dropped.
const MAX_DOUBTFUL: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Judgement {
    /// Too little has come to be sure.
    Open,
    Log,
    Data,
}

pub struct StdoutLog {
    treatment: Treatment,
    classifier: Classifier,
    /// The start of the stream, until the judgement is made.
    head: Vec<u8>,
    manifests: TrailingManifests,
    /// The end of the stream, as far as it may be manifests.
    held: Vec<u8>,
}

impl StdoutLog {
    pub fn new(treatment: Treatment) -> StdoutLog {
        StdoutLog {
            treatment,
            classifier: Classifier::new(Name::Other),
            head: Vec::new(),
            manifests: TrailingManifests::default(),
            held: Vec::new(),
        }
    }

    pub fn judgement(&self) -> Judgement {
        match (self.treatment, self.classifier.verdict()) {
            (Treatment::Log, _) | (Treatment::Auto, Some(Kind::Text)) => Judgement::Log,
            (Treatment::Pass, _) | (Treatment::Auto, Some(_)) => Judgement::Data,
            (Treatment::Auto, None) => Judgement::Open,
        }
    }

    /// While the judgement is open: whether it would be data if it ended here.
    pub fn looks_like_data(&self) -> bool {
        Kind::of(Name::Other, &self.head) != Kind::Text
    }

    /// Takes the next piece, and returns the text that has turned out to be no manifest.
    pub fn push<'a>(&mut self, piece: &'a [u8]) -> Cow<'a, [u8]> {
        if self.treatment == Treatment::Log {
            return piece.into();
        }
        if self.classifier.push(piece) {
            let room = HEAD - self.head.len();
            self.head.extend_from_slice(&piece[..piece.len().min(room)]);
        }
        self.manifests.push(piece);
        self.held.extend_from_slice(piece);
        let log_end = self.held.len().saturating_sub(self.manifests.held());
        let mut log = self.held[..log_end].to_vec();
        self.held.drain(..log_end);
        if self.manifests.is_confirmed() {
            self.drop_manifests(&mut log);
        }
        if self.held.len() > MAX_DOUBTFUL && !self.held.contains(&b'\n') {
            // The space keeps the rest of the line from passing for a log line of its own.
            self.held = b" ".to_vec();
        }
        log.into()
    }

    /// Drops the whole lines that are held, but moves any log line among them to `log`.
    fn drop_manifests(&mut self, log: &mut Vec<u8>) {
        let end = memrchr(b'\n', &self.held).map_or(0, |at| at + 1);
        for line in self.held[..end].split_inclusive(|&byte| byte == b'\n') {
            if is_log_line(line) {
                log.extend_from_slice(line);
            }
        }
        self.held.drain(..end);
    }

    /// What is held back, if that is part of the log as far as one can tell now.
    pub fn held_log(&self) -> &[u8] {
        if self.held.len() > MAX_DOUBTFUL || self.judgement() == Judgement::Data {
            return &[];
        }
        let continues_manifests = self.manifests.is_confirmed() && !is_log_line(&self.held);
        // Keys are often sorted, and then a Secret's data comes before its kind.
        let begins_manifest = memmem::find(&self.held, b"apiVersion").is_some();
        if continues_manifests || begins_manifest || judged_alone(&self.held).is_confirmed() {
            return &[];
        }
        &self.held
    }
}

/// Whether this line can be no part of a manifest.
fn is_log_line(line: &[u8]) -> bool {
    if matches!(line, [] | [b' ' | b'\t' | b'\r' | b'\n' | b'-', ..]) {
        return false;
    }
    judged_alone(line).held() == 0
}

/// What `text` is if nothing comes before it, and its last line ends here.
fn judged_alone(text: &[u8]) -> TrailingManifests {
    let mut alone = TrailingManifests::default();
    alone.push(text.trim_ascii_end());
    alone.push(b"\n");
    alone
}
