//! Gives back its type to an API server's refusal that a client has flattened to text.

use serde::Deserialize;

use crate::error::{Error, Reason};

/// The server types only the last of these. gRPC's words cover a message that is too large for the
/// API server to send, and one that is too large for an etcd with a lowered limit to receive.
const TOO_LARGE: [&str; 3] = [
    "etcdserver: request is too large",
    "message larger than max",
    "Request entity too large",
];

#[derive(Deserialize)]
struct Status {
    kind: String,
    status: String,
    #[serde(default)]
    reason: String,
    #[serde(default)]
    message: String,
    #[serde(default)]
    code: u16,
}

/// The refusal in a failed `Status` object, as `curl` prints it.
pub fn from_status(body: &[u8]) -> Option<Error> {
    let status = serde_json::from_slice::<Status>(body)
        .ok()
        .filter(|s| s.kind == "Status" && s.status == "Failure")?;
    let by_code = || {
        Reason::ALL
            .iter()
            .copied()
            .find(|reason| reason.code() == status.code)
    };
    Some(typed(
        Reason::named(&status.reason).or_else(by_code),
        status.message,
    ))
}

/// The refusal in what `kubectl` printed.
pub fn from_text(stderr: &str) -> Error {
    typed(
        stderr.lines().find_map(stated_reason),
        stderr.trim().to_owned(),
    )
}

fn stated_reason(line: &str) -> Option<Reason> {
    if let Some((name, _)) = line
        .strip_prefix("Error from server (")
        .and_then(|rest| rest.split_once(')'))
    {
        return Some(Reason::named(name).unwrap_or(Reason::Unknown));
    }
    let is_invalid = (line.starts_with("The ") && line.contains(" is invalid"))
        || line.starts_with("error: ") && line.contains("\" is invalid");
    let is_unauthorized = line.starts_with("error: You must be logged in");
    is_invalid
        .then_some(Reason::Invalid)
        .or(is_unauthorized.then_some(Reason::Unauthorized))
}

/// A message can quote the document, and the document can quote an earlier refusal. So a stated
/// reason wins over the words, and of the words only the last few count.
fn typed(stated: Option<Reason>, message: String) -> Error {
    let last_line = message.lines().last().unwrap_or_default();
    let ending = &last_line[last_line.ceil_char_boundary(last_line.len().saturating_sub(200))..];
    let is_too_large = TOO_LARGE.iter().any(|words| ending.contains(words));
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
        let quoted = r#"The App "a" is invalid: status.error: Invalid value: "etcdserver: request is too large""#;
        assert_eq!(from_text(quoted).reason, Reason::Invalid);
        let echoed = "Error from server: error when applying patch:\n{\"error\":\"Request entity too large\"}\nfor: \"a\": timeout";
        assert_eq!(from_text(echoed).reason, Reason::Unknown);
    }

    #[test]
    fn a_status_without_a_reason_is_typed_by_its_words_or_its_code() {
        let status = |code: u16, message: &str| {
            let body = format!(
                r#"{{"kind":"Status","status":"Failure","code":{code},"message":"{message}"}}"#
            );
            from_status(body.as_bytes()).unwrap().reason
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
        assert!(from_status(br#"{"kind":"Status","status":"Success"}"#).is_none());
    }
}
