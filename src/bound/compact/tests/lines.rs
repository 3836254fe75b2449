//! How single lines are read.

use crate::bound::compact::analyzer::Analyzer;
use crate::bound::compact::severity::{RunVerdict, Severity};

#[track_caller]
fn all(expected: Option<Severity>, lines: &str) {
    let wrong: Vec<_> = lines
        .lines()
        .map(|line| line.strip_prefix("        ").unwrap_or(line))
        .map(|line| {
            (
                line,
                Analyzer::default().analyze(format!("{line}\n").as_bytes()),
            )
        })
        .filter(|(_, analysis)| analysis.severity != expected)
        .map(|(line, analysis)| (line, analysis.severity))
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
        # fail 0
        checking for error_at_line... yes
        10.0.0.1 "GET / HTTP/1.1" 200 503"#,
    );
}

#[test]
fn verdicts_depend_on_their_numbers_whatever_was_read_before() {
    for (form, verdict) in [
        ("command ended: exit status N", RunVerdict::Run),
        ("Child return code was: N", RunVerdict::Run),
        ("=== N failed, 239 passed in 1.5s ===", RunVerdict::Run),
        ("240 examples, N failure", RunVerdict::Run),
        ("Tests run: 240,  Failures: N", RunVerdict::Run),
        ("12 files inspected, N offenses detected", RunVerdict::Run),
        ("# fail N", RunVerdict::Run),
        ("The command \"rake\" exited with N.", RunVerdict::Job),
    ] {
        let mut analyzer = Analyzer::default();
        for (number, expected) in [("0", None), ("1", Some(verdict)), ("0", None)] {
            let line = form.replace('N', number) + "\n";
            assert_eq!(
                analyzer.analyze(line.as_bytes()).verdict,
                expected,
                "{line}"
            );
        }
    }
}

#[test]
fn a_line_is_not_taken_for_one_that_differs_in_a_letter() {
    let mut analyzer = Analyzer::default();
    for indent in 0..8 {
        let mut read = |text| analyzer.analyze(format!("{:indent$}{text}\n", "").as_bytes());
        assert_eq!(read("7 add request").severity, None);
        assert_eq!(read("7 bad request").severity, Some(Severity::Suspect));
        assert_ne!(read("disk sda 1f").kind, read("disk sdb 1f").kind);
        assert_eq!(read("disk sda 1f").kind, read("disk sda 20").kind);
    }
}
