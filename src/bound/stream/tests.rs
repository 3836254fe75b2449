use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::Stream;
use crate::bound::{Budget, Measure, Name, Notice};

const NOTICE: &str = "[output truncated]\n";
const MARKER: &str = " ---- applying ";
const LINE: &str = "1:00PM: ---- applying 1 changes ----\n";

fn budget(limit: usize, measure: Measure) -> Budget {
    Budget {
        limit,
        measure,
        notice: Notice::Text,
    }
}

fn stream(limit: usize, live: usize) -> Stream {
    Stream::new(Name::ForcedLog, budget(limit, Measure::Raw), false, live)
}

/// Lines of 10 bytes.
fn lines(numbers: std::ops::Range<usize>) -> String {
    numbers.map(|number| format!("{number:09}\n")).collect()
}

/// What `text` makes the stream write, when it comes in pieces of `size`.
fn push(stream: &mut Stream, text: &str, size: usize) -> String {
    let mut out = Vec::new();
    for piece in text.as_bytes().chunks(size) {
        stream.push(piece, &mut out).unwrap();
    }
    String::from_utf8(out).unwrap()
}

fn flush(stream: &mut Stream) -> String {
    let mut out = Vec::new();
    stream.flush(&mut out).unwrap();
    String::from_utf8(out).unwrap()
}

fn release(stream: &mut Stream) -> String {
    let mut out = Vec::new();
    stream.release(&mut out).unwrap();
    String::from_utf8(out).unwrap()
}

#[test]
fn the_awaited_line_overtakes_what_is_held_and_is_not_repeated() {
    for size in [1, 7, 4096] {
        let mut stream = stream(1000, 0).awaiting(Some(MARKER));
        let input = lines(0..3) + LINE + &lines(3..5) + LINE;
        assert_eq!(push(&mut stream, &input, size), LINE);
        assert_eq!(flush(&mut stream), lines(0..5) + LINE);
        assert_eq!(stream.dropped(), None);
    }
}

#[test]
fn the_notice_goes_first_if_the_limit_is_passed_before_the_line() {
    for (size, before) in [(1, 100), (7, 10_000), (4096, 10_000)] {
        let mut stream = stream(1000, 0).awaiting(Some(MARKER));
        let early = push(&mut stream, &(lines(0..before) + LINE), size);
        assert_eq!(early, format!("{NOTICE}{LINE}"));
        assert_eq!(flush(&mut stream), lines(before - 94..before));
        assert_eq!(stream.dropped(), Some(10 * (before as u64 - 94)));
    }
}

#[test]
fn only_the_line_stands_before_a_later_notice() {
    let mut stream = stream(1000, 0).awaiting(Some(MARKER));
    let early = push(&mut stream, &(lines(0..3) + LINE + &lines(3..500)), 64);
    let expected = format!("{LINE}{NOTICE}{}", lines(406..500));
    assert_eq!(early + &flush(&mut stream), expected);
}

#[test]
fn the_line_passes_wherever_the_live_bytes_end() {
    for live in 0..120 {
        for size in [1, 4096] {
            let mut stream = stream(1000, live).awaiting(Some(MARKER));
            let input = lines(0..3) + LINE + &lines(3..5);
            let early = push(&mut stream, &input, size);
            assert!(early.contains(LINE), "{live}: {early}");
            assert!(live < input.len() || early == input);
        }
    }
}

#[test]
fn the_marker_passes_without_a_line_end_and_in_an_endless_line() {
    let mut stream = stream(1000, 0).awaiting(Some(MARKER));
    let early = push(&mut stream, &("x".repeat(100_000) + MARKER), 999);
    assert_eq!(early, format!("{NOTICE}{MARKER}"));
}

#[test]
fn data_is_not_reordered_for_the_line() {
    let budget = budget(100, Measure::Raw);
    let mut stream = Stream::new(Name::Other, budget, false, 0).awaiting(Some(MARKER));
    let input = format!("apiVersion: v1\nkind: Pod\n# {LINE}{}", lines(0..50));
    assert_eq!(push(&mut stream, &input, 5), input);
}

#[test]
fn it_holds_until_the_kind_is_beyond_doubt() {
    let record = format!("{{\"msg\":\"{}\"}}\n", "x".repeat(300_000));
    let log = record.clone() + &"{\"level\":\"info\",\"msg\":\"ok\"}\n".repeat(10_000);
    for (input, is_cut) in [(record, false), (log, true)] {
        let mut stream = Stream::new(Name::Other, budget(1000, Measure::Raw), false, 0);
        let output = push(&mut stream, &input, 4096) + &flush(&mut stream);
        assert_eq!((output.len() <= 1000, output == input), (is_cut, !is_cut));
    }
}

#[test]
fn the_first_line_follows_the_notice() {
    let mut short = stream(1000, 0).keeping_first_line(true);
    let input = format!("\n\nError: why\n{}", lines(0..500));
    let output = push(&mut short, &input, 64) + &flush(&mut short);
    assert_eq!(output, format!("{NOTICE}Error: why\n{}", lines(403..500)));

    let mut endless = stream(1000, 0).keeping_first_line(true);
    let input = format!("Error: {} end", "x".repeat(100_000));
    let output = push(&mut endless, &input, 4096) + &flush(&mut endless);
    assert!(output.starts_with(&format!("{NOTICE}Error: x")) && output.ends_with("x end"));
    assert_eq!(output.len(), 1000);
}

#[test]
fn a_first_line_that_ends_in_a_colon_takes_the_next_along() {
    for head in ["ytt: Error: \n- why\n", "Error:\r\n\r\n in a:\r\n why\r\n"] {
        let mut stream = stream(1000, 0).keeping_first_line(true);
        let output = push(&mut stream, &(head.to_owned() + &lines(0..10_000)), 64);
        assert_eq!(output, format!("{NOTICE}{head}"));
    }
}

#[test]
fn an_error_keeps_its_first_line_behind_warnings() {
    let warning = "Warning: old\n";
    for error in ["kapp: Error: why\n", "fatal: why\n", "Error:\r\n why\r\n"] {
        let mut stream = stream(1000, 0).keeping_first_line(true);
        let input = format!("{warning}{}{error}error: more\n", lines(0..9)) + &lines(0..500);
        let output = push(&mut stream, &input, 64) + &flush(&mut stream);
        assert!(output.starts_with(&format!("{NOTICE}{warning}{error}0000004")));
        let kept = output.len() - NOTICE.len();
        assert_eq!(stream.dropped(), Some((input.len() - kept) as u64));
    }
}

#[test]
fn a_release_writes_what_is_held_and_leaves_room_for_last_words() {
    for count in [5, 5000] {
        let mut stream = stream(1000, 0);
        let early = push(&mut stream, &lines(0..count), 64) + &release(&mut stream);
        assert!(early.ends_with(&lines(count - 5..count)));
        assert_eq!(early.starts_with(NOTICE), count > 5);
        assert_eq!(push(&mut stream, "last words\n", 64), "last words\n");
    }
}

fn fragment() -> impl Strategy<Value = String> {
    prop_oneof![
        8 => "[a-z <é]{0,40}\n?",
        1 => Just("<".repeat(700)),
        1 => Just("Error: why:\n".to_owned()),
        1 => Just(LINE.to_owned()),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(12),
        cases: 1000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_limit_holds_whatever_passes_early(
        fragments in prop::collection::vec((fragment(), 0..30), 0..60),
        limit in 40..3000usize,
        live in prop_oneof![Just(0usize), 0..3000usize],
        (json, compact, first_line) in any::<(bool, bool, bool)>(),
    ) {
        let budget = budget(limit, if json { Measure::Json } else { Measure::Raw });
        let mut stream = Stream::new(Name::ForcedLog, budget, compact, live)
            .awaiting(Some(MARKER))
            .keeping_first_line(first_line);
        let mut output = String::new();
        let mut released = false;
        for (fragment, lot) in &fragments {
            output += &push(&mut stream, fragment, 4096);
            if fragment == LINE && limit > 200 && !released {
                prop_assert!(output.contains(MARKER));
            }
            if *lot == 0 {
                output += &release(&mut stream);
                released = true;
            }
        }
        output += &flush(&mut stream);
        prop_assert!(budget.fits(output.as_bytes()), "{output:?}");
        prop_assert_eq!(stream.dropped().is_some(), output.contains(NOTICE));
    }
}
