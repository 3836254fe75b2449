//! Tells a JSON record of a log from one of a data set, by its keys.
//!
//! The record is scanned and not parsed, so a broken one, or the start of a long one, works too.
//! Only the keys at its top level count, so a logger that nests its fields is missed.

use super::{Format, Sign};
use crate::bound::name::is_among;

pub const TIMES: &str = "time ts timestamp t asctime date datetime eventtime timemillis instant \
    realtime_timestamp requestreceivedtimestamp time_local time_iso8601 start_time startutc";
pub const LEVEL_KEYS: &str =
    "level lvl severity levelname loglevel log_level log.level severitytext l s";
pub const MESSAGES: &str = "msg message log line event stream textpayload short_message m mt";
/// Keys that mark an event only if the record has a time too.
const EVENTS: &str = "action method request stage logger caller output error err step path uri";

/// The sign of a line that starts a JSON object. It may be broken, or only the start of a long one.
pub fn sign(line: &str, expects_log: bool) -> Sign {
    let members = members(line);
    let has = |keys: &str| members.iter().any(|(key, _)| is_among(key, keys));
    let has_text = |keys: &str| {
        let is_text = |value: &str| value.starts_with('"');
        members
            .iter()
            .any(|(key, value)| is_among(key, keys) && is_text(value))
    };
    let has_level = members.iter().any(|(key, value)| {
        let word = value
            .split('"')
            .nth(1)
            .unwrap_or_default()
            .to_ascii_lowercase();
        is_among(key, LEVEL_KEYS) && is_among(&word, "trace debug info warn warning error fatal")
    });
    let is_log = if has("apiversion") && !has_level {
        let is_audit = |value: &str| value.starts_with("\"audit.k8s.io");
        members
            .iter()
            .any(|(key, value)| key == "apiversion" && is_audit(value))
    } else if has("location locations rule ruleid") && !has(TIMES) {
        // A linter's report has messages and levels too.
        expects_log
    } else {
        let has_message = has_text(MESSAGES);
        // An HTTP status is a number. The status of an order or a job is a word.
        let is_code = |value: &str| value.trim_start_matches('"').starts_with(char::is_numeric);
        let has_code = members
            .iter()
            .any(|(key, value)| key == "status" && is_code(value));
        let is_event = (has(EVENTS) || has_code) && !has("id name");
        let is_short = members.len() <= 3 && !has("id name kind");
        expects_log
            || has(TIMES) && (has_message || has(LEVEL_KEYS) || is_event)
            || has_message && (has(LEVEL_KEYS) || has("msg event") || is_short)
            || has_level && !has("id ruleid name")
            || has("request method") && has("status") && !has("id name")
            // A bare counter, like a line of `seq`.
            || matches!(&members[..], [(key, value)] if key != "id" && is_bare_number(value))
    };
    if is_log {
        Sign::Record
    } else {
        Sign::Data(Format::Json)
    }
}

pub fn has_time_or_level(line: &str) -> bool {
    let is_stamp = |key: &str| is_among(key, TIMES) || is_among(key, LEVEL_KEYS);
    members(line).iter().any(|(key, _)| is_stamp(key))
}

fn is_bare_number(value: &str) -> bool {
    value
        .strip_suffix('}')
        .is_some_and(|number| number.trim().parse::<f64>().is_ok())
}

/// The keys at the top level, in lower case and without marks such as `@`, each with the rest of
/// the line from its value on.
pub fn members(line: &str) -> Vec<(String, &str)> {
    let mut members = Vec::new();
    let mut depth = 0;
    let mut string_start = None;
    let mut is_escaped = false;
    for (at, byte) in line.bytes().enumerate() {
        match (string_start, byte) {
            (Some(_), _) if is_escaped => is_escaped = false,
            (Some(_), b'\\') => is_escaped = true,
            (Some(start), b'"') => {
                string_start = None;
                if depth == 1
                    && let Some(value) = line[at + 1..].trim_start().strip_prefix(':')
                {
                    let key: &str = &line[start..at];
                    let key = key.trim_start_matches(['@', '_']).to_ascii_lowercase();
                    members.push((key, value.trim_start()));
                }
            }
            (None, b'"') => string_start = Some(at + 1),
            (None, b'{' | b'[') => depth += 1,
            (None, b'}' | b']') => depth -= 1,
            _ => {}
        }
    }
    members
}
