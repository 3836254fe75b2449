//! Checks what must hold of the parsers and cutters for any input.
//!
//! `tests/fuzz` feeds these checks from libFuzzer, and the tests below from a seed. They live in
//! the crate to reach its private parts, and are compiled only for tests and fuzzing.

use std::io::Cursor;
use std::path::Path;

use serde_json::Value;

use crate::bound::{
    Budget, Classifier, Fitted, Fitter, HEAD, Kind, Limits, Measure, Name, Notice, Stream,
    TailBuffer, TrailingManifests, Verdict, YamlSizes,
};
use crate::config::{Input, PREFIX, SPECS, Settings};
use crate::{git, refusal};

/// The first byte picks a check, the next three its settings, and the rest is the input.
pub fn check(data: &[u8]) {
    let Some((&[which, size, flags, piece], input)) = data.split_first_chunk() else {
        return;
    };
    let (limit, piece, compact) = (
        40 + usize::from(size) * 8,
        1 + usize::from(piece),
        flags & 1 != 0,
    );
    let measure = if flags & 2 != 0 {
        Measure::Json
    } else {
        Measure::Raw
    };
    let budget = Budget {
        limit,
        measure,
        notice: if flags & 4 != 0 {
            Notice::JsonLines
        } else {
            Notice::Text
        },
    };
    match which % 7 {
        0 => text(input, budget, compact, piece),
        1 => stream(
            input,
            budget,
            usize::from(flags >> 3).min(limit - 40),
            piece,
        ),
        2 => document(
            input,
            Limits {
                object: limit,
                fields: ["other".into()][..usize::from(flags >> 5 & 1)].into(),
                field: (limit >> (flags >> 6)).max(40),
                compact,
            },
            piece,
        ),
        3 => manifest(input, piece),
        4 => words(input, size),
        5 => kind(input, size, piece),
        _ => drop(git::find_in_index(&mut Cursor::new(input), b"a")),
    }
}

/// The first line is the name. A few inputs are repeated until they are longer than the head.
fn kind(input: &[u8], size: u8, piece: usize) {
    let line_end = memchr::memchr(b'\n', input).unwrap_or(0);
    let (name, content) = input.split_at(line_end);
    let (name, content) = (Name::of(name), content.get(1..).unwrap_or_default());
    let times = if size == 0 {
        1 + HEAD / content.len().max(64)
    } else {
        1
    };
    let content = content.repeat(times);
    let mut classifier = Classifier::new(name);
    content
        .chunks(piece)
        .for_each(|piece| _ = classifier.push(piece));
    assert_eq!(
        classifier.finish(),
        Kind::of(name, &content),
        "the pieces made a difference"
    );
}

fn text(input: &[u8], budget: Budget, compact: bool, piece: usize) {
    let bound = |input: &[u8], piece: usize| {
        let mut tail_buffer = TailBuffer::new(budget, compact);
        input
            .chunks(piece)
            .for_each(|piece| tail_buffer.push(piece));
        tail_buffer.finish()
    };
    let bounded = bound(input, piece);
    assert!(budget.fits(&bounded));
    assert_eq!(
        bounded,
        bound(input, usize::MAX),
        "the pieces made a difference"
    );
    assert_eq!(
        bounded,
        bound(&bounded, piece),
        "a second pass made a difference"
    );
    assert!(str::from_utf8(input).is_err() || str::from_utf8(&bounded).is_ok());
    if budget.fits(input) {
        assert_eq!(bounded, input);
    } else {
        let tail = bounded
            .strip_prefix(budget.notice.bytes())
            .expect("the notice");
        assert!(compact || input.ends_with(tail));
    }
}

fn stream(input: &[u8], budget: Budget, live: usize, piece: usize) {
    let (mut stream, mut out) = (Stream::new(Name::Other, budget, false, live), Vec::new());
    input
        .chunks(piece)
        .try_for_each(|piece| stream.push(piece, &mut out))
        .expect("a vector takes all");
    stream.flush(&mut out).expect("a vector takes all");
    let is_json = serde_json::from_slice::<Value>(input).is_ok();
    if is_json || budget.fits(input) || Kind::of(Name::Other, input) != Kind::Text {
        return assert_eq!(out, input);
    }
    // Two things may come on top of the limit: manifests at the end, and a start that passed
    // because it looked like data.
    let mut manifests = TrailingManifests::default();
    manifests.push(input);
    let manifests = &input[input.len() - manifests.finish()..];
    let log = out.strip_suffix(manifests).expect("the manifests, whole");
    let passed = log.iter().zip(input).take_while(|(a, b)| a == b).count();
    let mut classifier = Classifier::new(Name::Other);
    let looked_like_data = input.chunks(piece).any(|piece| {
        classifier.push(piece);
        classifier.looks_like_data()
    });
    assert!(budget.fits(if looked_like_data {
        &log[passed..]
    } else {
        log
    }));
}

fn document(input: &[u8], limits: Limits, piece: usize) {
    let fit = |input: &[u8], piece: usize| {
        let mut fitter = Fitter::new(limits.clone());
        input.chunks(piece).for_each(|piece| _ = fitter.push(piece));
        fitter.finish()
    };
    let parsed = serde_json::from_slice::<Value>(input);
    let Fitted {
        bytes,
        encoded,
        changed,
        ..
    } = match fit(input, piece) {
        Verdict::Document(Ok(fitted)) => fitted,
        Verdict::Document(Err(error)) => {
            return assert!(parsed.is_err() || error.reason.code() == 413, "{error}");
        }
        Verdict::Several | Verdict::Trailer => return assert!(parsed.is_err()),
        Verdict::Manifest(_) => return,
    };
    assert!(encoded <= limits.object && changed == (bytes != input));
    let Verdict::Document(Ok(again)) = fit(&bytes, usize::MAX) else {
        panic!("the result is no document that fits")
    };
    assert!(!again.changed && again.encoded <= encoded);
    // Go accepts invalid UTF-8 and a byte order mark, which this parser does not.
    let lossy = String::from_utf8_lossy(input);
    assert!(
        serde_json::from_str::<serde::de::IgnoredAny>(lossy.trim_start_matches('\u{feff}')).is_ok()
    );
    if let Ok(before) = parsed {
        same_but_for_strings(
            &before,
            &serde_json::from_slice(&bytes).expect("JSON"),
            limits.compact,
        );
    }
}

fn same_but_for_strings(before: &Value, after: &Value, compact: bool) {
    let each = |(before, after)| same_but_for_strings(before, after, compact);
    match (before, after) {
        (Value::String(before), Value::String(after)) if before != after => {
            let tail = after
                .as_bytes()
                .strip_prefix(Notice::Text.bytes())
                .expect("the notice");
            assert!(compact || before.as_bytes().ends_with(tail));
        }
        (Value::Array(before), Value::Array(after)) if before.len() == after.len() => {
            before.iter().zip(after).for_each(each)
        }
        (Value::Object(before), Value::Object(after)) if before.keys().eq(after.keys()) => {
            before.values().zip(after.values()).for_each(each);
        }
        _ => assert_eq!(before, after),
    }
}

fn manifest(input: &[u8], piece: usize) {
    let mut sizes = YamlSizes::listing_over(0);
    input.chunks(piece).for_each(|piece| sizes.push(piece));
    for object in sizes.finish() {
        assert!(object.encoded <= 8 * input.len() as u64);
        assert!(!object.to_string().contains(char::is_control));
    }
}

/// As the value of a setting, and as a client's complaint.
fn words(input: &[u8], setting: u8) {
    let (words, name) = (
        String::from_utf8_lossy(input),
        SPECS[usize::from(setting) % SPECS.len()].name,
    );
    let variables = [(format!("{PREFIX}{name}"), words.as_ref().into())].into();
    let settings = Settings::load(
        &Input {
            variables,
            ..Input::default()
        },
        Path::new("/cwd"),
    );
    assert!(
        settings
            .problems
            .iter()
            .all(|problem| problem.message.contains(name))
    );
    assert!(
        settings
            .roots
            .iter()
            .all(|root| root.path.is_absolute() && root.path != Path::new("/"))
    );
    assert_eq!(refusal::from_text(&words).message, words.trim());
    // These must only not panic.
    drop([refusal::from_status(&words), refusal::from_code(&words)]);
    drop(refusal::field_limits(&words));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    const PIECES: &[&[u8]] = &[
        b"\n",
        b"\r\n",
        b"\r",
        b"  ",
        b"- ",
        b"---\n",
        b"kind: Pod\n",
        b"apiVersion: v1\n",
        b"items:\n",
        b"a: |\n",
        b"a: \"",
        b"Error: no 7\n",
        b"a line that is long enough to matter\n",
        b"\x1b[31m",
        b"<",
        b"\\",
        b"\"",
        b"\xff",
        b"\xe2\x80\xa8",
        b"\xf0\x9f",
        b"\xf0\x9f\x98\x80",
        b"1",
        b".",
        b"Mi",
        b"m",
        b",",
        b"/",
        b"..",
        b"{",
        b"}",
        b"[output truncated]\n",
        b"12:00:00 INFO ",
        b"{\"msg\":\"a\"}\n",
        b"<a>",
        b"DIRC\0\0\0\x04\0\0\0\x01",
    ];
    const IN_STRINGS: &[&str] = &[
        "plain words ",
        "\\n",
        "\\u003c",
        "<",
        "é",
        "\\ud83d\\ude00",
        "\\ud800",
        "\\\\",
        "Error: a\\n",
    ];
    const KEYS: &[&str] = &[
        "status",
        "stdout",
        "message",
        "apiVersion",
        "kind",
        "metadata",
        "other",
    ];

    fn json() -> impl Strategy<Value = String> {
        let string = prop::collection::vec(prop::sample::select(IN_STRINGS), 0..60)
            .prop_map(|parts| format!("\"{}\"", parts.concat()));
        prop_oneof![4 => string, 1 => Just("-1.5e3".to_owned())].prop_recursive(3, 12, 5, |value| {
            let member = (prop::sample::select(KEYS), value.clone())
                .prop_map(|(key, value)| format!("\"{key}\": {value}"));
            let object = prop::collection::vec(member, 0..5)
                .prop_map(|members| format!("{{{}}}", members.join(",")));
            let array = prop::collection::vec(value, 0..4)
                .prop_map(|items| format!("[{}]", items.join(",\n")));
            prop_oneof![4 => object, 1 => array]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 3000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn they_hold_for_soup(
            settings: [u8; 4],
            pieces in prop::collection::vec(prop::sample::select(PIECES), 0..300),
        ) {
            super::check(&[&settings[..], &pieces.concat()].concat());
        }

        #[test]
        fn they_hold_for_json(which in 1..3u8, settings: [u8; 3], json in json()) {
            super::check(&[&[which][..], &settings, json.as_bytes()].concat());
        }
    }
}
