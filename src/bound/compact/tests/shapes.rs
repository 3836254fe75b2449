//! What a result looks like.

use super::*;

#[test]
fn runs_fold_and_the_room_that_is_left_goes_to_the_tail() {
    let phase = |verb| {
        each(250, |n| {
            format!("\x1b[32m{verb}\x1b[0m node-{n} (10.0.0.{n})")
        })
    };
    let input = format!(
        "start\n{}halfway\n{}{}",
        phase("drain"),
        phase("drain"),
        phase("ready")
    );
    let result = compact(&input, 4000);
    let drain = "drain node-0 (10.0.0.0)\n[tailbound: 250 times]\n";
    has(
        &result,
        &format!("dropped]\nstart\n{drain}halfway\n{drain}ready node-0 "),
    );
    assert!(result.len() > 3850 && result.ends_with("\nready node-249 (10.0.0.249)\n"));
}

#[test]
fn a_cycle_folds_into_one_round() {
    let input = each(250, |n| {
        format!("waiting on pod/agent-{n}\n ^ Pending for {n}s")
    });
    let lines = each(500, |n| format!("line {n}"));
    let result = compact(&(input + "waiting on pod/agent-250\n" + &lines), 2000);
    has(
        &result,
        "waiting on pod/agent-0\n[tailbound: 251 times]\n \
         ^ Pending for 0s\n[tailbound: 250 times]\n",
    );
}

#[test]
fn errors_come_in_order_with_counts_and_context() {
    let trace = each(20, |n| format!("\tat store.{}(Store.java:{n})", word(n)));
    let retries = each(30, |n| format!("ERROR retry {n}\nINFO {}", word(n)));
    let panic = "panic: nil map\n\ngoroutine 1 [running]:\nmain.run(0x1)\n\t/src/main.go:9 +0x1d\n";
    let input = format!("WARN slow\nIOException: gone\n{trace}0 errors\n{retries}{panic}");
    let result = compact(&(input + &chatter(500)), 2000);
    let top: String = trace.split_inclusive('\n').take(6).collect();
    let panic = panic.replace("\n\n", "\n");
    has(
        &result,
        &format!(
            "digest follows]\nWARN slow\nIOException: gone\n{top}ERROR retry 0\n\
             [tailbound: 30 times]\n{panic}[tailbound: end of digest]\n"
        ),
    );
}

#[test]
fn a_second_compaction_carries_counts_on() {
    let part = each(40, |n| format!("error: try {n}\n  because\nok {}", word(n))) + &chatter(300);
    let mut result = String::new();
    for pass in 1..=5 {
        result = compact(&(result + &part), 3000);
        let count = 40 * pass;
        has(
            &result,
            &format!(
                "follows]\nerror: try 0\n[tailbound: {count} times]\n  because\n[tailbound: end"
            ),
        );
    }
    let smaller = compact(&result, 500);
    has(&smaller, "error: try 0\n[tailbound: 200 times]\n");
    let (dropped, shown) = accounts(smaller.as_bytes());
    assert_eq!(
        dropped.plus(shown),
        Amount::of_lines(part.repeat(5).as_bytes())
    );
}

#[test]
fn totals_are_a_lower_bound_once_a_head_is_lost() {
    let once = compact(&format!("[output truncated]\n{}", chatter(300)), 2000);
    for result in [compact(&once, 1000), once] {
        assert!(
            result.starts_with("[output truncated]\n[tailbound: at least "),
            "{result}"
        );
    }
}

#[test]
fn a_long_error_keeps_both_its_ends() {
    let long = format!("Error: apply {} cause: no quota\n", "x ".repeat(200_000));
    let result = compact(&(long + &chatter(300)), 2000);
    has(&result, "\nError: apply x x ");
    has(&result, " [tailbound: cut] ");
    has(&result, " x  cause: no quota\n");
}

#[test]
fn a_long_last_line_leaves_room_for_errors_and_takes_the_rest() {
    let result = compact(&format!("fatal: early\n{}end", "z".repeat(100_000)), 2000);
    has(&result, "fatal: early\n[tailbound: end of digest]\nzzz");
    assert!(result.len() > 1980 && result.ends_with("zzzend"));
}

#[test]
fn panics_at_different_lines_keep_their_messages() {
    let panic =
        |line, message| format!("thread 'main' panicked at src/a.rs:{line}:5:\n{message}\n");
    let both = panic(7, "the index is 9") + &panic(31, "the queue is empty");
    has(&compact(&(both.clone() + &chatter(300)), 2000), &both);
}

#[test]
fn explanations_stay_with_their_error_and_the_next_record_does_not() {
    for error in [
        "10:00:00AM: fail: reconcile job/migrate\n10:00:00AM:  ^ Waiting was in vain\n",
        "kapp: Error: Ownership:\n- Resource 'service/web' belongs to another app\n",
        "error[E0308]: mismatched types\n --> a.rs:1:9\n  |\n1 | let a: u8 = b;\n",
        "error: the push was turned down\nhint: pull first\n",
    ] {
        let result = compact(
            &format!("{error}10:00:01AM: ok: reconcile (v1)\n{}", chatter(300)),
            2000,
        );
        has(
            &result,
            &format!("follows]\n{error}[tailbound: end of digest]"),
        );
    }
}
