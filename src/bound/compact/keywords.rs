//! The words that may mean trouble, in a table that costs one probe for each word of a line.

/// What a word may mean. Its surroundings decide whether it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keyword {
    /// The name of a level that means a failure in a sentence too.
    Error,
    /// The name of an error level that is harmless in a sentence.
    Severe,
    Warning,
    /// The name of a level below warning.
    Info,
    /// A level of one letter, as klog and logcat write it.
    Letter,
    /// The name of the field that holds the level.
    LevelKey,
    /// The name of an exception, or another sign of a crash.
    Thrown,
    Failure,
    /// Failures in the plural, which are usually counted.
    Failures,
    /// Often part of a failure, and often not.
    Doubt,
    /// The start or the middle of a phrase such as "no such" or "could not".
    Phrase,
    /// What an exit code or an HTTP status follows.
    Code,
    /// Part of a date or a quantity, and so no part of a line's kind.
    Unit,
}

const VOCABULARY: &[(Keyword, &str)] = &[
    (Keyword::Error, "error err fatal fail failure panic"),
    (
        Keyword::Severe,
        "erro eror fata ftl crit critical severe alert emerg emergency dpanic pani bug",
    ),
    (Keyword::Warning, "warn warning wrn"),
    (
        Keyword::Info,
        "info inf information notice debug debu dbg dbug trace verbose",
    ),
    (Keyword::Letter, "e f w i d v"),
    (
        Keyword::LevelKey,
        "level lvl loglevel levelname levelno severity severitytext priority",
    ),
    (
        Keyword::Thrown,
        "traceback panicked segfault sigsegv sigabrt sigbus",
    ),
    (
        Keyword::Failure,
        "failed fails failing errored exception denied refused refusing rejected forbidden \
         unauthorized unreachable unable cannot couldn invalid aborted aborting abort crashed \
         corrupt corrupted killed oom oomkilled deadlock segmentation malformed unhandled uncaught \
         unsuccessful errno errcode errorcode \
         enoent eacces eperm enospc econnrefused econnreset etimedout eaddrinuse",
    ),
    (Keyword::Failures, "errors failures exceptions"),
    (
        Keyword::Doubt,
        "timeout missing bad broken illegal unexpected unexpectedly unsupported unrecognized \
         unavailable unhealthy undefined unresolved unknown exceeded expired insufficient \
         conflict mismatch evicted lost died crash fault overflow deprecated abnormal abnormally \
         unterminated",
    ),
    (Keyword::Phrase, "no not can timed out too reset already"),
    (Keyword::Code, "status code statuscode exitcode http"),
    (
        Keyword::Unit,
        "jan feb mar apr may jun jul aug sep oct nov dec mon tue wed thu fri sat sun am pm \
         ns us ms s sec secs second seconds kb mb gb tb kib mib gib tib byte bytes",
    ),
];

const SLOT_BITS: u32 = 13;

struct Table {
    multiplier: u64,
    /// Indexes into `entries`, whose first is no word.
    slots: [u8; 1 << SLOT_BITS],
    entries: [(u64, Keyword); 256],
}

static TABLE: Table = Table::new();

/// A word is known by its length and its first eight letters, in lower case.
const fn key(head: u64, len: usize) -> u64 {
    head.wrapping_mul(127).wrapping_add(len as u64)
}

impl Table {
    /// Tries multipliers until no two words share a slot.
    const fn new() -> Table {
        let (entries, count) = entries();
        let mut multiplier = 0x9e37_79b9_7f4a_7c15_u64;
        loop {
            let mut table = Table {
                multiplier,
                slots: [0; 1 << SLOT_BITS],
                entries,
            };
            let mut index = 1;
            while index < count && table.slots[table.slot(entries[index].0)] == 0 {
                table.slots[table.slot(entries[index].0)] = index as u8;
                index += 1;
            }
            if index == count {
                return table;
            }
            multiplier = multiplier.wrapping_mul(0xbf58_476d_1ce4_e5b9);
        }
    }

    const fn slot(&self, key: u64) -> usize {
        (key.wrapping_mul(self.multiplier) >> (64 - SLOT_BITS)) as usize
    }
}

const fn entries() -> ([(u64, Keyword); 256], usize) {
    let mut entries = [(0, Keyword::Unit); 256];
    let (mut count, mut group) = (1, 0);
    while group < VOCABULARY.len() {
        let (keyword, words) = (VOCABULARY[group].0, VOCABULARY[group].1.as_bytes());
        let (mut at, mut head, mut len) = (0, 0, 0);
        while at <= words.len() {
            if at == words.len() || words[at] == b' ' {
                entries[count] = (key(head, len), keyword);
                (count, head, len) = (count + 1, 0, 0);
            } else {
                if len < 8 {
                    head |= (words[at] as u64) << (8 * len);
                }
                len += 1;
            }
            at += 1;
        }
        group += 1;
    }
    (entries, count)
}

/// The keyword of a word of `len` letters whose first eight, in lower case, are `head`.
#[inline]
pub fn lookup(head: u64, len: usize) -> Option<Keyword> {
    let key = key(head, len);
    let (known, keyword) = TABLE.entries[usize::from(TABLE.slots[TABLE.slot(key)])];
    (known == key).then_some(keyword)
}

/// The keyword of a capitalised name such as `KeyError` or `FailedMount`.
pub fn camel_case(word: &[u8]) -> Option<Keyword> {
    if word.len() <= 6 || word[0].is_ascii_lowercase() {
        return None;
    }
    let ends = |end: &&str| word.ends_with(end.as_bytes());
    let starts = |start: &&str| {
        word.strip_prefix(start.as_bytes())
            .is_some_and(|rest| rest.first().is_some_and(u8::is_ascii_uppercase))
    };
    if ["Error", "Exception"].iter().any(ends) {
        Some(Keyword::Thrown)
    } else {
        let reason = ["Failed", "Failure", "BackOff", "Exceeded", "NotFound"];
        (reason.iter().any(ends) || ["Failed", "Err"].iter().any(starts))
            .then_some(Keyword::Failure)
    }
}
