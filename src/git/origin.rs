//! The URL that a clone was made from.

use super::read_small;
use crate::sys::Dir;

/// The origin of the clone whose working tree is `clone`, fit for a log.
pub fn origin(clone: &Dir) -> Option<String> {
    let config = read_small(&clone.child(c".git").ok()?, c"config").ok()?;
    origin_in(&config).map(|url| without_credentials(&url))
}

/// The origin's URL in the text of a `config`, **with** any credentials.
/// Lines that make no sense are passed over, so a damaged file may still give it.
pub fn origin_in(config: &[u8]) -> Option<String> {
    let mut in_origin = false;
    for line in String::from_utf8_lossy(config).lines().map(str::trim) {
        if line.starts_with('[') {
            in_origin = line.starts_with("[remote \"origin\"]");
        } else if in_origin
            && let Some((key, value)) = line.split_once('=')
            && key.trim_end().eq_ignore_ascii_case("url")
        {
            return Some(unquote(value)).filter(|url| !url.is_empty());
        }
    }
    None
}

fn unquote(value: &str) -> String {
    let mut text = String::new();
    let mut is_quoted = false;
    let mut characters = value.chars();
    while let Some(character) = characters.next() {
        match character {
            '"' => is_quoted = !is_quoted,
            '\\' => text.extend(characters.next()),
            '#' | ';' if !is_quoted => break,
            _ => text.push(character),
        }
    }
    text.trim().to_owned()
}

/// Removes the user, the password and the query, any of which may be a token.
/// An SSH user without a password stays: it is part of the address, and no secret.
pub fn without_credentials(url: &str) -> String {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + 3));
    if scheme == "file://" || url.starts_with('/') {
        return url.to_owned();
    }
    // People paste passwords with `/`, `?` and `@` unescaped, so all up to the last `@` counts.
    let rest = match rest.rsplit_once('@') {
        Some((user, _)) if matches!(scheme, "" | "ssh://") && !user.contains(':') => rest,
        // An `@` in a query: what follows it may be the rest of a token.
        Some((before, _)) if is_before_query(before) => before.rsplit('@').next().unwrap_or(before),
        Some((_, address)) => address,
        None => rest,
    };
    let address = rest.split(['?', '#']).next().unwrap_or(rest);
    format!("{scheme}{address}")
}

/// Whether this reads as `host/path?…`, perhaps after a user, and not as `user:password`.
fn is_before_query(text: &str) -> bool {
    let text = text.rsplit('@').next().unwrap_or(text);
    text.split_once('/').is_some_and(|(host, path)| {
        let port = host.split_once(':').map_or("0", |(_, port)| port);
        path.contains('?') && port.parse::<u16>().is_ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_url_is_that_of_the_origin() {
        let config = "[remote \"fork\"]\n\turl = a\n\
            [remote \"origin\"]\n\tfetch = x\n\turl = \"b#c\" ; d\r\n";
        assert_eq!(origin_in(config.as_bytes()).as_deref(), Some("b#c"));
        assert_eq!(origin_in(b"[remote \"origin\"]\n[lfs]\nurl = a\n"), None);
        assert_eq!(origin_in(b""), None);
    }

    #[test]
    fn credentials_go_and_addresses_stay() {
        for url in [
            "https://user:secret@example.com/a.git",
            "https://secret@example.com/a.git",
            "https://user:se/c?r@et@example.com/a.git",
            "https://example.com/a.git?token=secret",
            "https://user:secret@example.com/a.git?token=sec@ret",
        ] {
            assert_eq!(without_credentials(url), "https://example.com/a.git");
        }
        assert_eq!(
            without_credentials("ssh://git:secret@example.com/a"),
            "ssh://example.com/a"
        );
        for url in [
            "git@example.com:a/b.git",
            "ssh://git@example.com:22/a",
            "file:///srv/a@b",
        ] {
            assert_eq!(without_credentials(url), url);
        }
    }
}
