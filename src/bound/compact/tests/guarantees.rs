//! What holds for every input.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

fn config() -> Config {
    let long = std::env::var_os("LONG_TESTS").is_some_and(|value| value == "1");
    Config {
        cases: if long { 20_000 } else { 150 },
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

fn budgets(notice: Notice) -> impl Strategy<Value = Budget> {
    let limits = prop_oneof![1 => 40..500_usize, 3 => 384..6000_usize];
    let measures = prop_oneof![Just(Measure::Raw), Just(Measure::Json)];
    (limits, measures).prop_map(move |(limit, measure)| Budget {
        limit,
        measure,
        notice,
    })
}

/// Runs, cycles, errors, traces, verdicts and long lines, with no colour or carriage return.
fn logs() -> impl Strategy<Value = String> {
    let stretch = (0..12, 1..60_usize, 0..40_usize).prop_map(|(form, count, seed)| match form {
        0 => each(count, |n| format!("node-{n} is <ready> for {}", word(seed))),
        1 => each(count, |n| {
            format!("{} of round {n} é€", word(n % (seed % 9 + 1)))
        }),
        2 => each(count, |n| format!("ERROR {n} {} \"broke\"", word(seed))),
        3 => each(count, |n| {
            format!("user {} failed\n\tat a.{}", word(n * seed), word(n))
        }),
        4 => each(count, |n| format!("WARN {} {}", word(n), word(n + seed))),
        5 => "\n".repeat(count),
        6 => format!("Error: {}\n", "😀<a> ".repeat(count * seed)),
        7 => "€".repeat(count * seed * 9),
        8 => format!("$ make {}\n", word(seed)),
        9 => format!("{} ended: exit status {seed}\n", word(count)),
        10 => "##[error]Process completed with exit code 1.\n".into(),
        _ => chatter(count),
    });
    vec(stretch, 1..14).prop_map(|stretches| stretches.concat())
}

/// Control sequences, broken characters and forged marks in any order.
fn debris() -> impl Strategy<Value = Vec<u8>> {
    let pieces: &[&[u8]] = &[
        b"\n",
        b"\r",
        b"\x1b",
        b"\x1b[31m",
        b"\x1b]",
        b"\x1b[G",
        b"\xff",
        b"\xe2\x82",
        b"\0",
        b" ",
        b"error",
        b"E0101 ",
        b":",
        b"=",
        b"\"",
        b"0",
        b"level",
        b"not",
        b"\\",
        b"-ab",
        b"status",
        b"\nexit status 1\n",
        b"\n##[error]",
        b"^[[",
        b"\n[output truncated]\n",
        b"\n[tailbound: end of digest]\n",
        b"\n[7x]\n",
        b"\n[tailbound: 18446744073709551615 times]\n",
        b"\n[tailbound: 18446744073709551615 lines and \
          18446744073709551615 bytes dropped; digest follows]\n",
    ];
    let count = prop_oneof![30 => Just(1), 3 => 1..40_usize, 1 => 1..3000_usize];
    vec((prop::sample::select(pieces), count), 0..400).prop_map(|pieces| {
        let repeated = pieces.into_iter().map(|(piece, count)| piece.repeat(count));
        repeated.flatten().collect()
    })
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn any_bytes_fit_however_they_arrive(
        input in prop_oneof![debris(), logs().prop_map(String::into_bytes)],
        budget in prop_oneof![budgets(Notice::Text), budgets(Notice::JsonLines)],
        piece in 1..3000_usize,
    ) {
        let result = in_pieces(&input, budget, usize::MAX);
        prop_assert!(budget.fits(&result));
        if budget.fits(&input) {
            prop_assert_eq!(&result, &input);
        } else {
            prop_assert!(result.starts_with(budget.notice.bytes()));
        }
        prop_assert!(str::from_utf8(&input).is_err() || str::from_utf8(&result).is_ok());
        prop_assert_eq!(&in_pieces(&input, budget, piece), &result);
        prop_assert_eq!(&in_pieces(&result, budget, piece), &result);
    }

    /// Here the text is long enough to leave each store before its end has come.
    #[test]
    fn a_clone_goes_on_as_the_original_would(
        parts in vec(logs(), 8..16),
        budget in budgets(Notice::Text),
        piece in 1..30_000_usize,
    ) {
        let input = parts.concat().into_bytes();
        let mut buffer = TailBuffer::new(budget, true);
        for piece in input.chunks(piece) {
            buffer = buffer.clone();
            buffer.push(piece);
        }
        prop_assert_eq!(buffer.finish(), in_pieces(&input, budget, usize::MAX));
    }

    #[test]
    fn a_quarter_of_the_limit_is_the_end_word_for_word(
        input in logs(),
        budget in budgets(Notice::Text),
    ) {
        let result = in_pieces(input.as_bytes(), budget, usize::MAX);
        let pairs = result.iter().rev().zip(input.bytes().rev());
        let same = pairs.take_while(|&(&kept, given)| kept == given).count();
        let end = &result[result.len() - same..];
        prop_assert!(
            same == input.len() || budget.limit < 80 || budget.measure.cost(end) * 4 >= budget.limit
        );
    }

    #[test]
    fn json_lines_stay_valid(input in logs(), budget in budgets(Notice::JsonLines)) {
        let object = |line| serde_json::json!({ "msg": line }).to_string();
        let input = input.lines().map(object).collect::<Vec<_>>().join("\n");
        let once = in_pieces(input.as_bytes(), budget, usize::MAX);
        let smaller = Budget { limit: (budget.limit / 2).max(40), ..budget };
        for result in [in_pieces(&once, smaller, usize::MAX), once] {
            for line in str::from_utf8(&result).unwrap().lines() {
                prop_assert!(serde_json::from_str::<serde_json::Value>(line).is_ok(), "{}", line);
            }
        }
    }

    #[test]
    fn totals_add_up_over_many_passes(parts in vec(logs(), 1..4), limit in 800..6000_usize) {
        let (mut result, mut whole) = (String::new(), String::new());
        for (pass, part) in parts.iter().enumerate() {
            // A tail that starts inside a line would count that line twice.
            let short = part.lines().filter(|line| line.len() < 50).map(|line| format!("{line}\n"));
            let part = short.collect::<String>() + &chatter(limit / 20);
            whole += &part;
            result = compact(&(result + &part), limit - pass * 100);
            let (dropped, shown) = accounts(result.as_bytes());
            prop_assert_eq!(dropped.plus(shown), Amount::of_lines(whole.as_bytes()));
            prop_assert_eq!(result.matches("dropped").count(), 1);
            prop_assert_eq!(result.matches("[output truncated]").count(), 1);
        }
    }
}

#[test]
fn an_endless_line_that_is_overwritten_takes_nothing_with_it() {
    let input = format!(
        "error: first\n{}{}\rdone\n",
        chatter(4000),
        "#".repeat(300_000)
    );
    let result = compact(&input, 2000);
    assert!(
        result.contains("error: first\n") && result.ends_with(&format!("{}\ndone\n", word(3999)))
    );
    assert_eq!(
        in_pieces(input.as_bytes(), budget(2000), 777),
        result.as_bytes()
    );
}

#[test]
fn the_memory_that_it_tells_of_is_bounded() {
    for (limit, most) in [(4 << 10, 2 << 20), (1 << 20, 7 << 20)] {
        let mut buffer = TailBuffer::new(budget(limit), true);
        for n in 0..150_000 {
            let line = format!("error: {} {}: exit status 1\n", word(n), word(7 * n));
            buffer.push(line.as_bytes());
            assert!(buffer.memory() < most, "{} at {n}", buffer.memory());
        }
        assert!(buffer.memory() > most / 3, "{}", buffer.memory());
    }
}

#[test]
fn a_small_limit_gives_the_plain_tail() {
    let input = format!("error: first\n{}", chatter(100));
    for limit in 20..super::super::LEAST_LIMIT {
        let mut plain = TailBuffer::new(budget(limit), false);
        plain.push(input.as_bytes());
        assert_eq!(compact(&input, limit).as_bytes(), plain.finish());
    }
}
