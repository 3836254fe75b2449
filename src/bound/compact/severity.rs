//! How bad one line is: its declared level first, and then what it says.

use super::keywords::Keyword;
use super::level::{self, Level};
use super::mention::{Mention, among, leading_word, number, trailing_word};
use super::tokenizer::{Hit, Tokenizer, hash_bytes, mix};

/// Worst first, which is the order of their claims to room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Declared an error, or a crash.
    Error,
    /// Has no level, and tells of a failure.
    Failure,
    /// Tells of a failure at a lower level, or has no level and may tell of one.
    Suspect,
    Warning,
}

/// What the rest of compaction needs to know of a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    /// Equal for lines that differ only in numbers, ids, times and addresses.
    pub print: u64,
    pub severity: Option<Severity>,
}

pub fn read(line: &[u8], words: &mut Tokenizer) -> Reading {
    words.scan(line, |_| {});
    let severity = judge(line, &words.hits);
    // To merge two errors costs more than to keep two lines apart, so their stems count.
    let print = severity.map_or(words.shape, |severity| {
        mix(words.shape, words.stems() ^ origin(line) ^ severity as u64)
    });
    Reading { print, severity }
}

/// The line number in `main.rs:12`, if the message is on the next line. Nothing else tells one
/// Rust panic from another, or one of klog's `err=<` from the next.
fn origin(line: &[u8]) -> u64 {
    if !matches!(line.trim_ascii_end(), [.., b':'] | [.., b'=', b'<']) {
        return 0;
    }
    let mut places = line.windows(5).enumerate();
    let place =
        places.find(|(_, at)| matches!(at, [b'.', b'a'..=b'z', b'a'..=b'z', b':', b'0'..=b'9']));
    place.map_or(0, |(at, _)| hash_bytes(leading_word(&line[at + 4..]).0))
}

fn judge(line: &[u8], hits: &[Hit]) -> Option<Severity> {
    let text = line.trim_ascii_start();
    let starts = |signs: &[&str]| signs.iter().any(|sign| text.starts_with(sign.as_bytes()));
    let make = starts(&["make"]) && text.windows(6).take(12).any(|stars| stars == b": *** ");
    if make || starts(&["✗", "✘", "✖", "❌"]) {
        return Some(Severity::Error);
    }
    let frame = text.len() < line.len() && starts(&["at ", "File \"", "raise ", "throw "]);
    if frame || hits.iter().all(|hit| hit.keyword == Keyword::Info) {
        return None;
    }
    let mentions = || hits.iter().map(|hit| Mention::new(line, hit));
    let level = level::declared(mentions());
    if level == Some(Level::Error) {
        return Some(Severity::Error);
    }
    let said = mentions().filter_map(|mention| says(&mention)).min();
    match (level, said) {
        (None, said) => said,
        // One program's level around another's: `INFO child: ERROR disk full`.
        (_, Some(Severity::Error)) => Some(Severity::Failure),
        (_, Some(Severity::Failure)) => Some(Severity::Suspect),
        (Some(Level::Warning), _) => Some(Severity::Warning),
        _ => None,
    }
}

/// What a word means in its sentence.
fn says(mention: &Mention) -> Option<Severity> {
    let severity = match mention.keyword {
        Keyword::Info | Keyword::Letter | Keyword::LevelKey | Keyword::Unit => return None,
        Keyword::Phrase => return phrase(mention).then_some(Severity::Failure),
        Keyword::Code => return bad_code(mention).then_some(Severity::Failure),
        Keyword::Thrown => return thrown(mention),
        Keyword::Error | Keyword::Severe
            if mention.shouted() && level::positional(mention).is_some() =>
        {
            Severity::Error
        }
        Keyword::Severe => return None,
        Keyword::Failure if mention.shouted() && mention.is("failed") => Severity::Error,
        Keyword::Error | Keyword::Failure | Keyword::Failures => Severity::Failure,
        // git's `CONFLICT (content)`.
        Keyword::Doubt if mention.shouted() && mention.first => Severity::Failure,
        Keyword::Doubt if mention.is("timeout") && mention.value().is_some() => return None,
        Keyword::Doubt => Severity::Suspect,
        Keyword::Warning => Severity::Warning,
    };
    if mention.denied() || is_topic(mention) {
        None
    } else if !mention.in_name() {
        Some(severity)
    } else {
        // `ERR_CONNECTION_REFUSED` is a code, and `FAIL_FAST=1` is a setting.
        let mut rest = mention
            .after
            .iter()
            .take(40)
            .take_while(|&&byte| byte != b' ');
        (mention.shouted() && !rest.any(|&byte| byte == b'='))
            .then_some(severity.max(Severity::Failure))
    }
}

/// "error handler" and "on failure" speak of errors and report none.
fn is_topic(mention: &Mention) -> bool {
    let nouns = [
        "handler",
        "handlers",
        "rate",
        "budget",
        "count",
        "log",
        "page",
        "pages",
        "policy",
        "threshold",
        "free",
    ];
    among(mention.next(), &nouns)
        || among(mention.previous(), &["on", "if", "ignore"]) && mention.keyword != Keyword::Failure
        // A frame of a Go trace.
        || mention.after.starts_with(b"(") && (mention.word == b"panic" || mention.before.ends_with(b"."))
}

fn thrown(mention: &Mention) -> Option<Severity> {
    let named = mention.after.starts_with(b"(") || mention.before.ends_with(b"/");
    let member = matches!(mention.after, [b'.' | b'_', next, ..] if next.is_ascii_alphabetic());
    if named || member || mention.denied() {
        None
    } else if mention.word[0].is_ascii_lowercase()
        || matches!(
            mention.after,
            [] | [b':' | b'\r' | b'\n', ..] | [b' ', b'(' | b'[', ..]
        )
    {
        Some(Severity::Error)
    } else {
        Some(Severity::Failure)
    }
}

fn phrase(mention: &Mention) -> bool {
    let next = |words: &[&str]| among(mention.next(), words);
    let found = match mention.word[0] | 0x20 {
        b'n' if mention.is("no") => next(&["such", "space", "route", "matches", "permission"]),
        b'n' => {
            among(mention.previous(), &["could", "can", "unable"])
                || mention.first && next(&["ok"])
                || next(&[
                    "found",
                    "exist",
                    "permitted",
                    "allowed",
                    "authorized",
                    "responding",
                    "enough",
                ])
        }
        b'c' => mention.after.starts_with(b"'t"),
        b'o' => mention.after.starts_with(b" of memory"),
        b'r' => mention.after.starts_with(b" by peer"),
        b'a' => mention.after.starts_with(b" in use"),
        _ if mention.is("timed") => next(&["out"]),
        _ => next(&["many", "large", "long"]),
    };
    found && !mention.denied()
}

/// An exit code other than zero, or an HTTP status from 500 on.
fn bad_code(mention: &Mention) -> bool {
    let value = match mention.after {
        // An access log: `"GET / HTTP/1.1" 503`.
        [b'/', _, b'.', _, b'"', b' ', rest @ ..] | [b'/', _, b'.', _, b' ', rest @ ..] => rest,
        [b' ', rest @ ..] => rest,
        _ => mention.value().unwrap_or_default(),
    };
    let Some(code) = number(leading_word(value).0) else {
        return false;
    };
    let (rest, previous) = trailing_word(mention.before);
    let exit = mention.is("exitcode")
        || among(previous, &["exit"])
        || among(trailing_word(rest).1, &["exited"]);
    if exit {
        code != 0
    } else {
        (500..600).contains(&code)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn all(expected: Option<Severity>, lines: &str) {
        let wrong: Vec<_> = lines
            .lines()
            .map(|line| line.strip_prefix("            ").unwrap_or(line))
            .map(|line| {
                (
                    line,
                    read(format!("{line}\n").as_bytes(), &mut Tokenizer::default()),
                )
            })
            .filter(|(_, reading)| reading.severity != expected)
            .map(|(line, reading)| (line, reading.severity))
            .collect();
        assert!(wrong.is_empty(), "not {expected:?}: {wrong:#?}");
    }

    #[test]
    fn declared_errors_and_crashes() {
        all(
            Some(Severity::Error),
            r#"E0301 10:00:00.000001       1 sync.go:9] "Queue is full"
            2031-03-01T10:00:00Z stderr F F0301 10:00:00.1 1 main.go:3] gone
            time="2031-03-01T10:00:00Z" level=error msg="gone"
            ts=1 lvl=crit msg=gone
            trace:7 level=error msg=gone
            {"msg":"INFO: gone","level":"error"}
            {"severity": "CRITICAL", "message": "gone"}
            {"level":50,"msg":"gone"}
            {"levelno":40,"msg":"gone"}
            {"t":1,"s":"E","msg":"gone"}
            {"message":"{\"level\":\"error\",\"msg\":\"go [tailbound: cut] ne\"}"}
            2031-03-01T10:00:00Z	error	sync	gone
            2031-03-01 10:00:00,123 ERROR [main] a.b.Store: gone
            2031-03-01 10:00:00,123 - FATAL [Worker:7] - gone
            2031-03-01 10:00:00, Error                 CSI    gone
            - 1930000000 R01-M0 RAS KERNEL SEVERE gone
            [Sat Mar 01 10:00:00 2031] [error] [client 10.0.0.1] gone
            [Sat Mar 01 10:00:00 2031] [proxy:crit] gone
            [2031-03-01 10:00:00] production.ERROR: gone
            Mar  1 10:00:00 box daemon.err ntpd[7]: gone
            Mar  1 10:00:00 box sshd[7]: fatal: gone
            03-01 10:00:00.123  1700  1801 E Radio: gone
            E/Radio( 1700): gone
            E: gone
            ERRO[0001] gone
            10:00:00 0 ERROR the disk is gone
            npm ERR! code 1
            npm error gone
            Error: UPGRADE FAILED: gone
            Error from server (NotFound): gone
            kapp: Error: gone
            10:00:00AM: fail: reconcile job/migrate (batch/v1) namespace: a
            remote: error: gone
            error: 0/3 nodes are available
            Error: none of the charts match
            error[E0308]: mismatched types
            a.c:3:1: error: gone
            a.ts(3,1): error TS2304: gone
            panic: gone
            fatal error: all goroutines are asleep
            thread 'main' panicked at src/main.rs:2:5:
            Traceback (most recent call last):
            KeyError: 'a'
            Caused by: java.io.IOException: gone
            java.lang.NullPointerException
            --- FAIL: TestSync (0.00s)
            test sync ... FAILED
            make[1]: *** No rule to make target 'a'.  Stop.
            ✗ gone"#,
        );
    }

    #[test]
    fn failures_without_a_level() {
        all(
            Some(Severity::Failure),
            r#"Mar  1 10:00:00 box sshd[7]: Failed password for root
            open /a/b: permission denied
            dial tcp 10.0.0.0 refused
            worker 0 failed to start
            3 errors, 0 warnings
            10 failed, 0 passed
            failed=2 ok=0
            sh: 1: helm: not found
            ls: a: No such file or directory
            could not read from the remote
            the request timed out
            CONFLICT (content): Merge conflict in a
             ! [rejected]        main -> main (non-fast-forward)
            The Service "a" is invalid: spec.ports: Required value
            web-1   0/1   CrashLoopBackOff   4
            net::ERR_CONNECTION_CLOSED
            {"msg":"sync","error":"gone"}
            command ended: exit status 2
            10.0.0.1 "GET / HTTP/1.1" 503 12
            INFO child: ERROR gone"#,
        );
    }

    #[test]
    fn lower_levels() {
        all(
            Some(Severity::Suspect),
            r#"W0301 10:00:00.000001 1 a.go:9] failed to list
            I0301 10:00:00.000001 1 a.go:9] "Retrying" err="gone"
            {"level":"info","msg":"error: gone"}
            Warning  FailedMount  kubelet  gone
            the lease has expired"#,
        );
        all(
            Some(Severity::Warning),
            r#"W0301 10:00:00.000001 1 a.go:9] slow
            {"level":"warn","msg":"slow","error":null}
            {"level":40,"msg":"slow"}
            2031-03-01 10:00:00 WARN slow
            03-01 10:00:00.123  1700  1801 W Radio: slow
            warning: slow
            # Warning: 'bases' is deprecated"#,
        );
    }

    #[test]
    fn no_trouble() {
        all(
            None,
            r#"0 errors, 0 warnings
            Build succeeded with 0 errors
                0 Error(s)
                0 Warning(s)
            test result: ok. 12 passed; 0 failed; 0 ignored
            12 passed 0 failed
            0 tests failed
            Tests run: 4, Failures: 0, Errors: 0
            Failed: 0 Passed: 3
            ok=3 unreachable=0 failed=0 skipped=1
            RX errors 0  dropped 0
            no errors found
            No new errors
            finished without error
            sync done err=<nil>
            error: none
            {"error":null,"errors":[],"err":"","failed":false}
            error_count=0 an error-free run
            wrote /var/log/error.log and src/errors/mod.rs
            configmap/error-pages created
            curl --fail --connect-timeout 5
            FAIL_FAST=1
            registered the error handler
            restart on failure
            INFO the key is missing, so the default applies
            I0301 10:00:00.000001 1 a.go:9] ready timeout=30s
            2031-03-01T10:00:00Z stdout F ready
            plan E is the critical path
                at a.b.ParseError.raise(ParseError.java:3)
            	net/http.(*Scope).err(0xc000, 0x2?)
            command ended: exit status 0
            10.0.0.1 "GET / HTTP/1.1" 200 503"#,
        );
    }
}
