//! The cause of the failure that ended a run survives, whatever else went wrong on the way.

use super::*;

const LIMIT: usize = 4 << 10;
const TRACE: &str = "Fatal Python error: Segmentation fault\n\n\
    Current thread (most recent call first):\n  File \"sort.py\", line 54 in argsort\n";
const STEP_FAILED: &str = "##[error]Process completed with exit code 1.\n";

/// More errors than any digest holds, none like another, as a configure step makes them.
fn probes() -> String {
    each(400, |n| {
        let words = (0..3 + n % 5).map(|at| word(1000 + 8 * n + at));
        format!("error: {}", words.collect::<Vec<_>>().join(" "))
    })
}

fn clean_up() -> String {
    each(500, |n| format!("removed /tmp/{}", word(n)))
}

#[test]
fn before_harmless_errors_and_clean_up() {
    for verdict in [STEP_FAILED, "make: *** [test] Error 139\n", "1 failed\n"] {
        let failure = format!("{TRACE}{verdict}");
        let log = [probes(), chatter(5000), failure.clone(), clean_up()].concat();
        let result = compact(&log, LIMIT);
        has(&result, &failure);
        has(&result, probes().lines().next().unwrap());
    }
}

#[test]
fn with_no_word_of_trouble_in_it() {
    let cause = "$ check-format\nThese files need formatting:\nsrc/a.js\nsrc/b.js\n";
    let failure = format!("{cause}The command \"check-format\" exited with 1.\n");
    let log = [probes(), failure.clone(), clean_up()].concat();
    has(&compact(&log, LIMIT), &failure);
}

#[test]
fn behind_a_runners_times() {
    let stamp = |line| format!("2031-03-01T10:00:00.1234567Z {line}\n");
    let log = [probes(), format!("{TRACE}{STEP_FAILED}"), clean_up()].concat();
    let result = compact(&log.lines().map(stamp).collect::<String>(), LIMIT);
    has(&result, &TRACE.lines().map(stamp).collect::<String>());
}

#[test]
fn far_above_the_verdict_with_the_line_that_names_its_file() {
    let findings = each(200, |n| format!("  {n}:5  warning  {} is unused", word(n)));
    let error = "  201:1  error  frob is not defined\n";
    let log = format!("{}src/invoice.js\n{findings}{error}", chatter(500));
    let result = compact(&(log + &chatter(300) + "✖ 201 problems (1 error)\n"), LIMIT);
    has(&result, "\nsrc/invoice.js\n");
    has(&result, error);
}

#[test]
fn when_it_follows_the_verdict() {
    let failure = format!("  1 failing\n{}", each(20, |n| format!("  -{}", word(n))));
    let log = [chatter(500), failure.clone(), clean_up()].concat();
    has(&compact(&log, LIMIT), &failure);
}

#[test]
fn for_each_command_that_failed() {
    let failed = |name| format!("{name} is out of date\nThe command \"{name}\" exited with 1.\n");
    let [lint, docs] = ["lint", "docs"].map(failed);
    let log = [probes(), lint.clone(), chatter(500), docs.clone()].concat();
    let result = compact(&(log + &clean_up()), LIMIT);
    has(&result, &lint);
    has(&result, &docs);
}

#[test]
fn the_first_error_is_that_of_the_command_that_failed() {
    let step = format!("$ build\nerror: no module frob\n{}", chatter(9000));
    let log = [probes(), step, TRACE.into(), STEP_FAILED.into()].concat();
    has(&compact(&log, LIMIT), "error: no module frob\n");
}

#[test]
fn a_verdict_takes_no_room_from_errors_that_fit() {
    let errors = probes();
    let errors = &errors[..errors[..8 << 10].rfind('\n').unwrap()];
    let log = format!("{errors}\n{}exit status 1\n", chatter(9000));
    let result = compact(&log, 16 << 10);
    errors.lines().for_each(|error| has(&result, error));
}

#[test]
fn a_run_that_went_on_leaves_the_room_to_its_end() {
    let log = chatter(500) + "hook: exit status 1\n" + &each(3000, word);
    let result = compact(&log, LIMIT);
    has(&result, "hook: exit status 1\n");
    let (_, tail) = result.split_once("end of digest]\n").unwrap();
    assert!(tail.len() > LIMIT * 3 / 4, "{result}");
}

#[test]
fn when_a_tool_quotes_a_crash_long_after_its_verdict() {
    let log = format!("a script ended: exit status 1\n{}{TRACE}", chatter(100));
    has(
        &compact(&[probes(), log, clean_up()].concat(), LIMIT),
        TRACE,
    );
}

#[test]
fn when_it_is_the_one_unusual_line_among_tests_that_passed() {
    let passed = each(300, |n| format!("test {} has passed", word(n)));
    let cause = "length 3 exceeds capacity 2\n";
    let log = format!("{passed}{cause}{passed}1 failed\n");
    has(&compact(&log, LIMIT), cause);
}
