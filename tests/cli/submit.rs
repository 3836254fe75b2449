//! `submit`, with a client that replays what kubectl prints. The end-to-end suite has the real one.

use serde_json::{Value, json};

use crate::support::*;

/// Runs `submit` with a client that refuses more than `most` bytes, and returns the sizes sent.
fn submit(scratch: &Scratch, most: usize, refusal: &str) -> (std::process::Output, Vec<usize>) {
    scratch.write(
        "patch.json",
        json!({"status": {"deploy": {"stdout": lines(0..200_000)}}}).to_string(),
    );
    scratch.write("sizes", "");
    let client = format!(
        r#"size=$(wc -c); echo "$size" >> sizes; [ "$size" -gt {most} ] || exec echo patched; echo "$0" >&2; exit 1"#
    );
    let output = scratch
        .tailbound("submit patch.json -- sh -c")
        .args([&client, refusal])
        .feed("");
    (
        output,
        scratch
            .read("sizes")
            .lines()
            .map(|size| size.parse().unwrap())
            .collect(),
    )
}

#[test]
fn each_refusal_for_size_leads_to_a_smaller_attempt() {
    let scratch = Scratch::new();
    for refusal in [
        "Error from server: etcdserver: request is too large",
        "Error from server: rpc error: code = ResourceExhausted desc = trying to send message larger than max (2307110 vs. 2097152)",
        "Error from server: rpc error: code = ResourceExhausted desc = grpc: received message larger than max (1049132 vs. 724288)",
        "Error from server (RequestEntityTooLarge): Request entity too large: limit is 3145728",
    ] {
        let (output, sizes) = submit(&scratch, 300_000, refusal);
        assert_eq!(
            (output.status.code(), text(&output.stdout), sizes.len()),
            (Some(0), "patched\n".into(), 3)
        );
        let (output, sizes) = submit(&scratch, 0, refusal);
        assert_eq!((output.status.code(), sizes.len()), (Some(3), 8));
    }
}

#[test]
fn nothing_else_is_retried_and_the_reason_is_kept() {
    let scratch = Scratch::new();
    for (refusal, reason, code, exit) in [
        (
            "The Job \"a\" is invalid: spec.selector: field is immutable",
            "Invalid",
            422,
            4,
        ),
        (
            "The ConfigMap \"a\" is invalid: metadata.annotations: Too long: may not be more than 262144 bytes",
            "Invalid",
            422,
            4,
        ),
        (
            "Error from server (Conflict): the object has been modified",
            "Conflict",
            409,
            1,
        ),
        (
            "Error from server (Forbidden): apps \"a\" is forbidden",
            "Forbidden",
            403,
            1,
        ),
        (
            "Error from server (NotFound): apps \"a\" not found",
            "NotFound",
            404,
            1,
        ),
        (
            "The connection to the server was refused",
            "Unknown",
            500,
            1,
        ),
    ] {
        let (output, sizes) = submit(&scratch, 0, refusal);
        let status: Value = serde_json::from_slice(&output.stderr).unwrap();
        assert_eq!(
            [&status["reason"], &status["code"], &status["message"]],
            [&json!(reason), &json!(code), &json!(refusal)]
        );
        assert_eq!((output.status.code(), sizes.len()), (Some(exit), 1));
    }
}
