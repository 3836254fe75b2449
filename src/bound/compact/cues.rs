//! Finds the cues in a line: the words and levels that `rules` lists.
//!
//! All rules run as one lazy DFA, so a line is scanned once however many rules there are. The price
//! is a cache of up to 2 MiB for each thread that compacts.

use std::cell::RefCell;
use std::sync::LazyLock;

use regex_automata::Input;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson;
use regex_automata::util::syntax;

use super::rules::{Cue, MACROS, RULES};

static LEXER: LazyLock<DFA> = LazyLock::new(|| {
    let expand = |rule: String, (name, text): &(&str, &str)| rule.replace(name, text);
    let rules: Vec<_> = RULES
        .iter()
        .map(|(_, forms)| MACROS.iter().fold(forms.join("|"), expand))
        .collect();
    DFA::builder()
        .syntax(syntax::Config::new().unicode(false).utf8(false))
        .thompson(thompson::Config::new().utf8(false))
        .build_many(&rules)
        .expect("the rules are valid")
});

thread_local! {
    /// The states of the DFA that were needed so far, for all compactions on a thread: up to 2 MiB.
    static STATES: RefCell<Cache> = RefCell::new(LEXER.create_cache());
}

/// Calls `each` with the cues of a line, from left to right. The line must have its newline.
pub fn scan(line: &[u8], mut each: impl FnMut(Cue)) {
    STATES.with_borrow_mut(|states| {
        let mut input = Input::new(line);
        let mut search = |input: &Input| LEXER.try_search_fwd(states, input);
        while let Some(found) = search(&input).expect("it is not set to give up") {
            each(RULES[found.pattern().as_usize()].0);
            // The byte that ends one word may start the next.
            input.set_start((found.offset() - 1).max(input.start() + 1));
        }
    });
}
