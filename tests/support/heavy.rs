use std::fmt::Write;

use serde_json::json;

use super::{Random, Scratch};

/// A log in which every line is a different error, which is the most work for compaction.
pub fn distinct_errors(bytes: usize) -> String {
    let (mut random, mut log) = (Random(1), String::new());
    while log.len() < bytes {
        let mut word =
            || String::from_iter((0..7).map(|_| (b'a' + random.below(26) as u8) as char));
        writeln!(log, "ERROR {} could not {} the {}", word(), word(), word()).unwrap();
    }
    log
}

/// Fills `dir` with `count` logs to compact and twice as many documents, each of `bytes`.
pub fn heavy_files(scratch: &Scratch, dir: &str, count: usize, bytes: usize) {
    let log = distinct_errors(bytes);
    let status = |fields: usize| {
        let field = json!({"stdout": log[..bytes / fields]});
        let status = json!({"steps": vec![field; fields]});
        json!({"apiVersion": "example.test/v1", "kind": "Run", "status": status}).to_string()
    };
    let documents = [status(2), status(40)];
    for n in 0..count {
        scratch.write(format!("{dir}/{n}.log"), &log);
        scratch.write(format!("{dir}/{n}-few.json"), &documents[0]);
        scratch.write(format!("{dir}/{n}-many.json"), &documents[1]);
    }
}
