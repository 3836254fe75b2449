//! The URL that a clone was made from.
//!
//! It is read without git, which the sidecar's image lacks, so includes and `insteadOf` are not applied.

use std::net::Ipv4Addr;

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
    let (user, address) = rest.split_at(address_start(rest, scheme.is_empty()));
    let is_ssh = matches!(scheme, "" | "ssh://");
    let user = if is_ssh && !user.contains(':') {
        user
    } else {
        ""
    };
    let address = address.split(['?', '#']).next().unwrap_or(address);
    format!("{scheme}{user}{address}")
}

/// Where the host begins in a URL without its scheme. `is_scp` is for the form `host:path`.
///
/// By the standard, that is after the last `@` before the first `/`, and a later `@` belongs to the
/// path. But people paste passwords with `/`, `?` and `@` unescaped. So if what stands there is no
/// host, or a later `@` has a likelier one behind it, the host is looked for further on.
fn address_start(text: &str, is_scp: bool) -> usize {
    let after_last_at = |text: &str| text.rfind('@').map_or(0, |at| at + 1);
    let authority = text.split(['/', '?', '#']).next().unwrap_or(text);
    let (start, last) = (after_last_at(authority), after_last_at(text));
    if start == last {
        return start;
    }
    let (host, port) = match authority[start..].rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => (host, port),
        _ => (&authority[start..], "0"),
    };
    let has_user_or_dot = start > 0 || host.contains('.');
    let is_host = port.parse::<u16>().is_ok() || (is_scp && has_user_or_dot);
    let later_host = text[last..].split_once(['/', ':']).map(|(host, _)| host);
    let is_later_likelier =
        later_host.is_some_and(is_domain) && !host.contains('.') && !text[..last].ends_with("/@");
    if is_host && !is_later_likelier {
        start
    } else {
        last
    }
}

/// Whether this reads as `example.com` or `192.0.2.1`, and not as `v1.2`.
fn is_domain(text: &str) -> bool {
    let ends_in_letters = |(_, end): (&str, &str)| end.bytes().all(|it| it.is_ascii_alphabetic());
    text.rsplit_once('.').is_some_and(ends_in_letters) || text.parse::<Ipv4Addr>().is_ok()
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
            "https://user:123/secret@example.com/a.git",
            "https://user:se@cr/et@example.com/a.git",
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
            "https://example.com/@team/a.git",
            "https://example.com/team/a@v1.2/b.git",
            "http://gitea:3000/team/a@b.git",
            "http://localhost:8000/t/a@v1.2/b.git",
            "http://gitea/@my.team/b.git",
            "http://[::1]/a@b",
            "git@example.com:team/a@b.git",
            "ssh://git@example.com:22/a@b",
        ] {
            assert_eq!(without_credentials(url), url);
        }
        assert_eq!(
            without_credentials("https://user:secret@example.com/a@b.git"),
            "https://example.com/a@b.git"
        );
    }
}
