//! Kinds that fit in half of the limit survive, whatever competes with them.

use super::*;

const LIMIT: usize = 16 << 10;

/// Errors that share little, as many as fit in half of the limit.
fn unlike(form: impl Fn(String) -> String) -> Vec<String> {
    half(|n| {
        form(format!(
            "{} {} after {}",
            word(n % 40),
            word(n + 500),
            word(n + 900)
        ))
    })
}

fn half(line: impl Fn(usize) -> String) -> Vec<String> {
    let mut bytes = 0;
    let lines = (0..).map(|n| line(n) + "\n");
    lines
        .take_while(|line| {
            bytes += line.len();
            bytes <= LIMIT / 2
        })
        .collect()
}

/// Spreads `rare` through `noise`, and requires all of it in the result.
#[track_caller]
fn survive(rare: &[String], noise: impl Fn(usize) -> String) -> String {
    let mut input = String::new();
    for (index, line) in rare.iter().enumerate() {
        let between = 20_000 / rare.len();
        input += &each(between, |n| noise(index * between + n));
        input += line;
    }
    let result = compact(&(input + &chatter(1000)), LIMIT);
    let lost: Vec<_> = rare.iter().filter(|line| !result.contains(*line)).collect();
    assert!(
        lost.is_empty(),
        "{} of {} lost: {lost:?}",
        lost.len(),
        rare.len()
    );
    result
}

#[test]
fn beside_one_error_with_endless_names() {
    let noises: [fn(usize) -> String; 6] = [
        |n| format!("ERROR login refused for {} from 10.0.0.{n}", word(n)),
        |n| format!("{}: ERROR login refused", word(n)),
        |n| format!("ERROR no such file /srv/{}/{}", word(n), word(n % 7)),
        |n| format!("ERROR {} may not read {}", word(n % 30), word(n / 30 % 30)),
        |n| format!("ERROR copy /a/{} /b/{} stopped", word(n), word(n + 1)),
        |n| {
            format!(
                r#"{{"level":"error","user":"{}","host":"{}"}}"#,
                word(n),
                word(n / 3)
            )
        },
    ];
    for noise in noises {
        for level in ["ERROR", "failed to"] {
            let result = survive(&unlike(|text| format!("{level} {text}")), noise);
            assert!(result.contains(&noise(0)));
        }
    }
}

#[test]
fn beside_errors_that_are_all_different() {
    let random = |n| format!("{} {} {}", word(n), word(n * 7 + 1), word(n * 13 + 2));
    let rare = unlike(|text| format!("failed to {text}"));
    survive(&rare, |n| format!("ERROR bad input {}", random(n)));
    let rare = unlike(|text| format!("{text} failed"));
    survive(&rare, |n| format!("{} was denied", random(n + 5000)));
}

#[test]
fn that_differ_in_one_word_beside_warnings_and_a_flood() {
    let rare = half(|n| format!("2031-03-01 10:00:00 ERROR the {} check failed", word(n)));
    survive(&rare, |n| match n % 2 {
        0 => format!("WARN {} is {}", word(n), word(n + 3)),
        _ => format!("2031-03-01 10:00:00 ERROR no user {}", word(n)),
    });
}

#[test]
fn that_differ_from_a_flood_in_their_cause_alone() {
    let line = |n, cause| format!("ERROR sync of {} stopped: {cause}", word(n));
    let rare = ["quota", "timeout", "disk full"].map(|cause| line(3, cause) + "\n");
    let result = survive(&rare, |n| line(n, "conflict"));
    let counts = result
        .lines()
        .filter_map(|line| line.strip_suffix(" times]"));
    let folded: usize = counts
        .map(|count| count["[tailbound: ".len()..].parse::<usize>().unwrap() - 1)
        .sum();
    assert_eq!(folded + result.matches("conflict").count(), 20_000 / 3 * 3);
}

#[test]
fn that_are_short_and_each_need_a_count() {
    let rare = half(|n| format!("error: {} {}", word(n), word(n + 700)));
    let result = survive(&rare, |n| rare[n % rare.len()].trim_end().to_owned());
    assert_eq!(result.matches("x]\n").count(), rare.len());
}

#[test]
fn before_any_context() {
    let rare = unlike(|text| format!("ERROR {text}"));
    let traced = rare
        .iter()
        .map(|line| line.clone() + &each(6, |n| format!("\tat {}", word(n))));
    let result = compact(&(traced.collect::<String>() + &chatter(1000)), LIMIT);
    assert!(rare.iter().all(|line| result.contains(line)));
    assert!(result.contains("\tat "));
}

#[test]
fn that_differ_from_a_flood_in_one_word_beside_its_name() {
    let line = |verb, n| format!("ERROR cannot {} the volume of {}", word(verb), word(n));
    let rare = half(|n| line(n + 1, n + 50_000));
    let result = survive(&rare, |n| line(0, n));
    let (flood, rest) = result.split_once(&rare[0]).unwrap();
    assert!(flood.contains(&(line(0, 0) + "\n[tailbound: 19")));
    assert!(
        !rest.contains(" times]"),
        "a rare line has the flood's count"
    );
}

#[test]
fn beside_the_same_errors_from_other_hosts() {
    let kinds = unlike(|text| format!("ERROR {text}"));
    let mut input = String::new();
    for kind in &kinds[..kinds.len() * 2 / 3] {
        for host in ["north", "south", "east", "west", "rack-7-left"] {
            input += &format!("{host} {kind}");
        }
    }
    input += "north the disk has failed\n";
    let result = compact(&(input + &chatter(1000)), LIMIT);
    assert!(
        kinds[..kinds.len() * 2 / 3]
            .iter()
            .all(|kind| result.contains(kind))
    );
    assert!(result.contains("the disk has failed"));
}
