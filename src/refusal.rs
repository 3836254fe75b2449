//! Finds the reason of an API server's refusal in the text that a client printed.
//!
//! Clients and proxies each word a refusal in their own way, so this module is a list of known
//! wordings. An unknown wording gives the reason `Unknown`, which is never retried.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::bound::FieldPath;
use crate::error::{Error, Reason};

/// How the server says that a request is too large. Only the last comes with the code 413. The
/// second is gRPC's: the API server cannot send the message, or etcd cannot receive it.
const TOO_LARGE: [&str; 3] = [
    "etcdserver: request is too large",
    "message larger than max",
    "Request entity too large",
];
/// What comes before an HTTP status code in the complaints of kubectl, curl and wget.
const BEFORE_CODE: [&str; 3] = [
    "responded with the status code ",
    "returned error: ",
    " ERROR ",
];
/// What proxies answer in plain text or as the title of a page, in lower case.
const PHRASES: [(&str, u16); 19] = [
    ("bad request", 400),
    ("unauthorized", 401),
    ("forbidden", 403),
    ("rbac: access denied", 403),
    ("not found", 404),
    ("page not found", 404),
    ("request entity too large", 413),
    ("payload too large", 413),
    ("content too large", 413),
    ("request too long", 413),
    ("request size limit exceeded", 413),
    ("http: request body too large", 413),
    ("too many requests", 429),
    ("internal server error", 500),
    ("bad gateway", 502),
    ("service unavailable", 503),
    ("no healthy upstream", 503),
    ("upstream connect error", 503),
    ("gateway timeout", 504),
];
/// How releases of the API server word a string's `maxLength`.
const BEFORE_LENGTH: [&str; 4] = [
    "may not be more than ",
    "may not be longer than ",
    "must have at most ",
    "should be at most ",
];

/// Kubernetes' `Status` object, the body of a refusal.
#[derive(Deserialize)]
struct ApiStatus {
    kind: String,
    status: String,
    #[serde(default)]
    reason: String,
    #[serde(default)]
    message: String,
    #[serde(default)]
    code: u16,
}

/// The refusal in a `Status` object that curl printed. Headers may come before it, and a code
/// after.
pub fn from_status(reply: &str) -> Option<Error> {
    let mut line_starts = std::iter::once(0).chain(reply.match_indices('\n').map(|it| it.0 + 1));
    let status = line_starts.find_map(|at| failed_status(&reply[at..]))?;
    let reason = Reason::named(&status.reason).unwrap_or_else(|| by_code(status.code));
    Some(typed(Some(reason), status.message))
}

/// The `Status` that `text` starts with, if it reports a failure.
fn failed_status(text: &str) -> Option<ApiStatus> {
    if !text.starts_with('{') {
        return None;
    }
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<ApiStatus>();
    let status = values.next()?.ok()?;
    if status.kind != "Status" || status.status != "Failure" {
        return None;
    }
    Some(status)
}

/// The refusal in what a client printed before it failed.
pub fn from_text(said: &str) -> Error {
    let stated = said.lines().find_map(stated_reason);
    let stated = stated.or_else(|| http_code(said).map(by_code));
    typed(stated, said.trim().to_owned())
}

/// Whether what a client printed is clearly a refusal, whatever its exit code. Plain curl exits
/// with 0 after one, and so does a pipeline that starts with a client.
pub fn is_stated(said: &str) -> bool {
    let is_complaint = |line: &str| {
        let starts = [
            "Error from server",
            "Unable to connect to the server",
            "curl: (",
        ];
        stated_reason(line).is_some() || starts.iter().any(|start| line.starts_with(start))
    };
    said.lines().any(is_complaint) || http_code(said).is_some()
}

/// The refusal for an HTTP status code that stands alone, as curl's `--write-out` prints it.
pub fn from_code(said: &str) -> Option<Error> {
    let code = said
        .rsplit(|c: char| !c.is_ascii_digit())
        .find(|it| it.len() == 3)?;
    let code = failure_code(code)?;
    Some(Error::new(
        by_code(code),
        format!("the server answered {code}"),
    ))
}

/// The fields that an `Invalid` refusal calls too long, each with its limit.
pub fn field_limits(message: &str) -> Vec<(FieldPath, usize)> {
    let limit_at = |(at, words): (usize, &str)| {
        let limit = message[at + words.len()..]
            .split([' ', ',', ']', '\n'])
            .next()?;
        let before = &message[..at];
        let before = before
            .strip_suffix(": Too long: ")
            .or(before.strip_suffix(" in body "))?;
        let path = before.rsplit([' ', '\n']).next()?;
        Some((FieldPath::parse(path.as_bytes()), limit.parse().ok()?))
    };
    let found = BEFORE_LENGTH
        .iter()
        .flat_map(|words| message.match_indices(words));
    found.filter_map(limit_at).collect()
}

fn by_code(code: u16) -> Reason {
    match code {
        502 => Reason::ServiceUnavailable,
        // tailbound uses these codes for reasons of its own, which a server cannot mean.
        424 | 501 | 507 => Reason::Unknown,
        _ => Reason::ALL
            .iter()
            .copied()
            .find(|reason| reason.code() == code)
            .unwrap_or(Reason::Unknown),
    }
}

/// The HTTP status code that `text` starts with, if it is a redirect or an error.
fn failure_code(text: &str) -> Option<u16> {
    let digits = text.split(|c: char| !c.is_ascii_digit()).next()?;
    digits.parse().ok().filter(|code| (300..600).contains(code))
}

/// The code of a failure that a proxy or a client has put in its own words.
fn http_code(said: &str) -> Option<u16> {
    // Of several responses, such as `100 Continue` or a redirect and the real one, the last counts.
    let header = said.lines().rev().find_map(|line| {
        let line = line.strip_prefix("< ").unwrap_or(line);
        Some(line.strip_prefix("HTTP/")?.split_once(' ')?.1)
    });
    if let Some(header) = header {
        return failure_code(header);
    }
    let said = said.trim();
    page_code(said)
        .or_else(|| complaint_code(said))
        .or_else(|| gateway_code(said))
        .or_else(|| phrase_code(said))
}

/// The code in the title or heading of a proxy's HTML error page.
fn page_code(said: &str) -> Option<u16> {
    if !said.starts_with('<') {
        return None;
    }
    let page = said.to_ascii_lowercase();
    ["<title>", "<h1>", "error code:"].iter().find_map(|tag| {
        let text = page.split_once(tag)?.1.split('<').next()?.trim();
        failure_code(text.trim_start_matches("error ")).or_else(|| phrase_code(text))
    })
}

/// The code in a client's own last line, such as curl's `returned error: 413`.
fn complaint_code(said: &str) -> Option<u16> {
    let line = said.lines().last()?;
    // A long line, or one with JSON in it, may be quoting the document.
    if line.len() >= 400 || line.contains(['"', '[']) {
        return None;
    }
    BEFORE_CODE
        .iter()
        .find_map(|words| failure_code(line.split_once(words)?.1))
}

/// The code in an API gateway's own JSON, such as `{"message":"Payload too large"}`.
fn gateway_code(said: &str) -> Option<u16> {
    let reply: Map<String, Value> = serde_json::from_str(said).ok()?;
    let values = |keys: [&'static str; 3]| keys.into_iter().filter_map(|key| reply.get(key));
    let messages = Vec::from_iter(values(["message", "error", "title"]).filter_map(Value::as_str));
    // With a `kind` it is a Kubernetes object, and so a successful reply.
    if messages.is_empty() || reply.contains_key("kind") {
        return None;
    }
    values(["code", "status", "statusCode"])
        .find_map(|code| failure_code(code.to_string().trim_matches('"')))
        .or_else(|| messages.into_iter().find_map(phrase_code))
}

/// The code for a text that is one of [`PHRASES`]. A long phrase may have more words after it.
fn phrase_code(text: &str) -> Option<u16> {
    let text = text[..text.floor_char_boundary(64)].to_ascii_lowercase();
    let text = text.trim_matches(|c: char| !c.is_ascii_alphabetic());
    let is_it = |phrase: &str| text == phrase || phrase.len() > 16 && text.starts_with(phrase);
    let found = PHRASES.iter().find(|(phrase, _)| is_it(phrase));
    found.map(|(_, code)| *code)
}

/// The reason that one line of kubectl's output names.
fn stated_reason(line: &str) -> Option<Reason> {
    if let Some((name, _)) = line
        .strip_prefix("Error from server (")
        .and_then(|rest| rest.split_once(')'))
    {
        return Some(Reason::named(name).unwrap_or(Reason::Unknown));
    }
    let is_invalid = (line.starts_with("The ") && line.contains(" is invalid"))
        || line.starts_with("error: ") && line.contains("\" is invalid");
    if is_invalid {
        return Some(Reason::Invalid);
    }
    if line.starts_with("error: You must be logged in") {
        return Some(Reason::Unauthorized);
    }
    None
}

/// Makes the error, and recognises a refusal for size that came without its reason.
///
/// A message can quote the document, and the document can quote an earlier refusal. So a stated
/// reason wins over the words, and only the last 200 bytes are searched for them.
fn typed(stated: Option<Reason>, message: String) -> Error {
    let last_line = message.lines().last().unwrap_or_default();
    let ending = &last_line[last_line.ceil_char_boundary(last_line.len().saturating_sub(200))..];
    let is_too_large = TOO_LARGE.iter().any(|words| ending.contains(words))
        || ending.contains("responded with the status code 413");
    let reason = match stated {
        None | Some(Reason::InternalError | Reason::Unknown) if is_too_large => {
            Reason::RequestEntityTooLarge
        }
        stated => stated.unwrap_or(Reason::Unknown),
    };
    Error::new(reason, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quoted_refusal_is_not_a_refusal_for_size() {
        let quoted = "The App \"a\" is invalid: status.error: Invalid value: \"etcdserver: \
         request is too large\"";
        assert_eq!(from_text(quoted).reason, Reason::Invalid);
        let echoed = "Error from server: error when applying patch:\n{\"error\":\"Request entity \
         too large\"}\nfor: \"a\": timeout";
        assert_eq!(from_text(echoed).reason, Reason::Unknown);
    }

    #[test]
    fn a_status_without_a_reason_is_typed_by_its_words_or_its_code() {
        let status = |code: u16, message: &str| {
            let body = format!(
                r#"{{"kind":"Status","status":"Failure","code":{code},"message":"{message}"}}"#
            );
            from_status(&body).unwrap().reason
        };
        assert_eq!(
            status(500, "etcdserver: request is too large"),
            Reason::RequestEntityTooLarge
        );
        assert_eq!(
            status(500, "etcdserver: leader changed"),
            Reason::InternalError
        );
        assert_eq!(status(409, "try again"), Reason::Conflict);
        assert!(from_status(r#"{"kind":"Status","status":"Success"}"#).is_none());
    }

    #[test]
    fn a_fields_limit_is_read_in_each_wording() {
        let path = FieldPath::parse(b"/status/conditions/-/message");
        for cause in [
            "status.conditions[0].message: Too long: may not be more than 32768 bytes",
            "\n* status.conditions[3].message: Too long: may not be longer than 32768\n* b: no",
            "[status.conditions[0].message: Too long: must have at most 32768 bytes, b: no]",
            "x: Invalid value: \"…\": status.conditions.message in body should be at most 32768 \
             chars long",
        ] {
            let message = format!("The App \"a\" is invalid: {cause}");
            assert_eq!(field_limits(&message), [(path.clone(), 32768)], "{cause}");
        }
        assert_eq!(
            field_limits("status.a: Too many: 9: must have at most 8 items"),
            []
        );
    }
}
