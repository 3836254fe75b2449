//! A line as a short list of terms, by which kinds are compared with each other.

use super::tokenizer::{Tokenizer, Word, mix};

/// Of a longer line, the terms at both ends are used.
const MOST_TERMS: usize = 64;

/// A hash of a word, or of a compound such as a path or `kube-system/dns`, whose lowest bit is 1.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Term(u32);

impl Term {
    pub const END: Term = Term(0);
    pub const NAME: Term = Term(1);

    fn new(hash: u64, compound: bool) -> Term {
        Term((hash ^ hash >> 32) as u32 & !1 | 1 << 31 | u32::from(compound))
    }

    pub fn is_compound(self) -> bool {
        self.0 & 1 == 1
    }
}

impl From<Term> for u64 {
    fn from(term: Term) -> u64 {
        term.0.into()
    }
}

fn joins(byte: &&u8) -> bool {
    byte.is_ascii_alphanumeric() | matches!(byte, b'-'..=b'/' | b'_' | b'@' | b'%' | b'~')
}

/// Fills `terms` with one for the line's `class`, and then its own.
///
/// A compound with a digit in it, `rack-7-east`, is a name for sure and is left out.
pub fn terms(line: &[u8], words: &mut Tokenizer, class: u32, terms: &mut Vec<Term>) {
    terms.clear();
    terms.push(Term((class + 1) << 1));
    // The extent of the latest compound, and whether it has a term.
    let (mut compound, mut kept) = (0..0, false);
    words.scan(line, |Word { start, end, hash }| {
        if !compound.contains(&start) {
            let before = line[..start].iter().rev().take_while(joins).count();
            let after = line[end..].iter().take_while(joins).count();
            compound = start - before..end + after;
            let sides = line[compound.start..start]
                .iter()
                .chain(&line[end..compound.end]);
            kept = !line[start].is_ascii() || !sides.into_iter().any(u8::is_ascii_digit);
            if kept {
                terms.push(Term::new(hash, false));
            }
        } else if let Some(term) = terms.last_mut().filter(|_| kept) {
            *term = Term::new(mix(u64::from(*term), hash), true);
        }
    });
    if terms.len() > MOST_TERMS {
        terms.drain(MOST_TERMS / 2..terms.len() - MOST_TERMS / 2);
    }
}

/// What a line has that no line before it had.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum News {
    Term,
    /// Two known terms that were never neighbours.
    Pair,
    /// It puts known pieces together, as the same error from another host does.
    Nothing,
}

/// The terms and pairs seen so far, one bit each. A collision only makes a line seem less new.
pub struct Vocabulary(Vec<u64>);

impl Vocabulary {
    pub fn for_terms(count: usize) -> Vocabulary {
        Vocabulary(vec![0; count / 2 + 4096])
    }

    /// Adds a line's terms. Lines of different classes have nothing in common.
    pub fn learn(&mut self, terms: &[Term]) -> News {
        let class = terms.first().map_or(0, |&class| mix(0, class.into()));
        let (mut term, mut pair) = (false, false);
        for (index, &this) in terms.iter().enumerate() {
            let next = terms.get(index + 1).copied().unwrap_or(Term::END);
            let hash = mix(class, this.into());
            term |= self.insert(hash);
            pair |= self.insert(mix(hash, next.into()));
        }
        match (term, pair) {
            (true, _) => News::Term,
            (_, true) => News::Pair,
            _ => News::Nothing,
        }
    }

    fn insert(&mut self, hash: u64) -> bool {
        let index = ((hash >> 32) * self.0.len() as u64) >> 32;
        let (word, bit) = (&mut self.0[index as usize], 1 << (hash % 64));
        let new = *word & bit == 0;
        *word |= bit;
        new
    }
}
