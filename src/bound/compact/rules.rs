//! The words and phrases that show a line's severity, as regular expressions.
//!
//! They are a list made from real logs, in English only. A wrong match changes which lines get room
//! first, and never whether the result fits.

use Cue::*;
use LogLevel::{Info, Warning};

/// The log level that a line declares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogLevel {
    Error,
    Warning,
    Info,
}

/// What a match of a rule means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cue {
    /// It only looks like an error, such as `0 errors`.
    Harmless,
    /// A level that counts anywhere in the line, such as `level=error`.
    Field(LogLevel),
    /// A level whose number is below that of a warning.
    LowNumber,
    /// A level that counts only if it is the line's first, such as `[warn]`.
    Label(LogLevel),
    /// A crash, or an error in capitals.
    Error,
    /// A word of failure, such as `denied`.
    Failure,
    /// A word that is sometimes part of a failure, such as `missing`.
    Doubt,
    /// A tool says that its whole run failed.
    RunFailed,
    /// The same, and the line also counts as having the level error.
    Stopped,
    /// A CI runner says that a step failed.
    JobFailed,
    /// A CI runner echoes the command that it starts.
    Command,
}

/// Shorthands. `‹` and `›` are the ends of a word that is not part of a path or a flag.
#[rustfmt::skip]
pub const MACROS: &[(&str, &str)] = &[
    ("{first}", r"^(?:[^A-Za-z]|\d[TZ]|\d[AP]M)*"),
    ("{clause}", r"(?:^\s*|[,;:=(\[|] *|[Ff]ound |✖ )"),
    ("{level}", r"\b(?i:(?:log_?)?level(?:name)?|lvl|severity(?:_?text)?|priority){is}"),
    ("{http}", r#"(?:\b(?i:(?:status_?)?code|status|http)(?:{is}| )|HTTP/\d\.\d"? )"#),
    ("{is}", r#"[\\"']* ?[:=][ \t]*[\\"']*"#),
    ("{bad}", r"(?i:err(?:or)?s?|fail(?:ed|ures?|ing|s)?|warn(?:ings?)?|exceptions?|unreachable)"),
    ("{counted}", r"(?:failed|failing|failures?|errors?|problems?|offenses?)"),
    ("{severe}", r"(?i:err|error|fatal|crit|critical|severe|alert|emerg|panic)"),
    ("{exit}", r"(?i:exit(?:ed|ing)?(?: with)?(?: exit)?[ _]?(?:code|status|value)|{ended}):? ?"),
    ("{ended}", r"exited with|non-zero code|return code(?: was)?"),
    ("‹", r"(?:^|[^\w./-]|\.\.)"),
    ("›", r"(?:[^\w./-]|[./-]\W)"),
];

/// The match that starts first wins, and then the earlier rule. The search goes on behind it.
///
/// Two things to know before you add a rule:
/// - A line without any match is cached as harmless, also for other numbers. So a rule that matches
///   only some numbers (`exit code 1`) needs a `Harmless` rule for the others (`exit code 0`).
/// - A repetition such as `\w+` near the start of a rule multiplies the states of the DFA.
#[rustfmt::skip]
pub const RULES: &[(Cue, &[&str])] = &[
    // Frames of a trace, counts of zero, empty fields, and phrases such as "error rate".
    (Harmless, &[
        r#"^\s+(?:at |File "|raise |throw ).*|‹panic\("#,
        r"(?:{clause}|(?:with|and|passed|succeeded|ok|total) )0 (?:\w+ )?(?:failed|failing)›",
        r"‹0 (?:[a-z]+ )?(?i:errors?\(s\)|errors?|failures?|warnings?|exceptions)›",
        r"‹0 (?:[a-z]+ )?(?:problems?|offenses?)›|✖ \d+ problems? \(0 |‹{exit}-?0",
        r"‹(?i:no|zero|without|not|never|on|if|ignore|expected) {bad}›",
        r"‹(?i:no|zero|without) (?:tests?|any|new|fatal) {bad}›",
        r"‹{bad}(?:\(s\))?{is}(?i:0|null|nil|none|false)(?:[^\w ./:-]| \W| \w+[:=])",
        r#"‹{bad}(?:{is}(?:<nil>|\[\]|\{\})|=0 |s 0›|[ \t]+0\s*\n)"#,
        r#"‹{bad}\\?"?[:=] ?(?:""|''|\\"\\")"#,
        r"‹{bad} (?:handl(?:ers?|ing)|rate|budget|count|log|pages?|policy|threshold|free)›",
        r"‹(?i:timeout){is}|^\s*● Console",
    ]),
    // The start and the end of a run.
    (Command, &[r"^\$ |^##\[group\]Run "]),
    (JobFailed, &[
        r"^##\[error\]|^ERROR: Job failed|^Finished: FAILURE|^Exited with code",
        r#"" (?:failed and )?exited with [1-9]\d*(?:\.\s| during)"#,
    ]),
    (Stopped, &[r"^\s*g?make(?:\[\d+\])?: \*\*\* |^FAIL\s*\n|^FAILED \(|^FAILURE: "]),
    (RunFailed, &[
        r"‹{exit}-?[1-9]|‹Bad exit status|^RPM build errors|‹configure: error|‹ABORTING›",
        r"‹(?i:build|compilation|command|tests?|test run) (?i:failed|failure)›",
        r"‹could not compile |^ninja: build stopped|‹(?i:result): FAIL",
        r"{clause}[1-9]\d* (?:(?:test|spec|check)s? )?{counted}(?:[,.;)]|\s*\n| in | \(| gen| det)",
        r"‹(?i:failures|errors|failed|fail):?[ \t]+[1-9]\d*(?:[,.]\s|\s*\n)",
    ]),
    // Levels. The numbers are those of syslog, bunyan, pino, Python and Monolog.
    (Field(LogLevel::Error), &[r"{level}(?i:er|fatal|crit|d?panic|severe|alert|emerg)"]),
    (Field(Warning), &[r"{level}(?i:warn|wrn)"]),
    (Field(Info), &[
        r"{level}(?i:inf|deb|dbu?g|trace|notice|verb)",
        // A test that did not fail, a probe of a configure step, and an error that make ignores.
        r"^\s*(?:✓|✔|√|ok \d|--- PASS|=== RUN)|‹(?:PASSED|XPASS|XFAIL|SKIPPED)\s",
        r"\.\.\. ?(?:ok\s*\n|ignored|skipped|Passed|Skipped)",
        r"^\s*(?:checking |-- (?:Looking|Performing) )|\(ignored\)",
    ]),
    (Field(LogLevel::Error), &[r#"{level}(?:3|50|60|400|500|550|600)[,}]|"levelno": ?[45]0"#]),
    (Field(Warning), &[r#"{level}(?:4|40|300)[,}]|"levelno": ?30"#]),
    (LowNumber, &[r#"{level}\d+[,}]|"levelno": ?\d"#]),
    (Error, &[
        r"(?:‹|\.)(?:ERR(?:OR?|ORS)?|FATAL?|FTL|CRIT(?:ICAL)?|SEVERE|ALERT)(?:[^\w./=-]|\.\W)",
        r"(?:‹|\.)(?:EMERG|PANIC|BUG|FAIL(?:ED|URES?)?)(?:[^\w./=-]|\.\W)",
    ]),
    // The first of each is a level of one letter: klog, logcat, apt, pytest, Ruby, MongoDB.
    (Label(LogLevel::Error), &[
        r#"‹[EF]\d{4} \d\d:|^[EF](?:[:, ] |/)|{first}(?:[\dZ] [EF][ /!]|\[[EF][\] ])|"s":"[EF]""#,
        r"[\[:<|\t]{severe} *[\]>|\t]|‹{severe}(?:  |:[^:]|\[[A-Z]| [A-Z]+\d+:)",
        r"‹(?i:fail|failure):[^:]|(?:{first}|^npm )(?i:error|fatal|panic)\s",
        r"‹(?:daemon|kern|user|auth|authpriv|cron)\.{severe} ",
    ]),
    (Label(Warning), &[
        r#"‹W\d{4} \d\d:|^W(?:[:, ] |/)|{first}(?:[\dZ] W[ /!]|\[W[\] ])|"s":"W""#,
        r"‹(?i:warn|warning)›|‹WRN›|[a-z]Warning:",
    ]),
    (Label(Info), &[
        r#"‹I\d{4} \d\d:|^[IDV](?:[:, ] |/)|{first}(?:[\dZ] [IDV][ /!]|\[[IDV][\] ])|"s":"[ID]""#,
        r"‹(?:INFO?|NOTICE|DEBUG?|DBG|TRACE|VERBOSE|PASS|SKIP)›",
        r"[\[:<|\t](?i:info|notice|debug|trace) *[\]>|\t]|{first}(?i:info|debug)[: ]",
    ]),
    // Words in the message itself.
    (Error, &[
        r"[a-z\d](?:Error|Exception)(?::|\s*\n| [(\[])|[A-Z](?:Error|Exception):",
        r"‹(?i:traceback|panicked|segfault|segmentation fault|sig(?:segv|abrt|bus))›",
        r"‹(?i:core dumped|undefined reference)›|^\s*(?:✗|✘|✖|✕|×|❌|●)",
    ]),
    (Failure, &[
        r"[a-z](?:Error|Exception|Failed|Failure|BackOff|Exceeded|NotFound)[^\w./(-]",
        r"‹(?:Failed|Err)[A-Z]|\.Failed\s|^CONFLICT |^\s*not ok |{http}5\d\d\W",
        r"(?:‹|[A-Z]_)(?:ERR|ERROR|FAILED)(?:_[A-Z]+)*[^\w=]",
        r"‹E(?:NOENT|ACCES|PERM|NOSPC|CONN[A-Z]+|TIMEDOUT|ADDRINUSE)›",
        r"‹(?i:err(?:ors?|ored|no|code|orcode)?|fatal|panic|fail(?:s|ed|ing|ures?)?)›",
        r"‹(?i:denied|refus(?:ed|ing)|rejected|forbidden|unauthorized|unreachable|unable)›",
        r"‹(?i:can't|couldn't|invalid|abort(?:ed|ing)?|crashed|corrupt(?:ed)?|killed)›",
        r"‹(?i:oom(?:killed)?|malformed|unhandled|uncaught|unsuccessful(?:ly)?|timed out)›",
        r"‹(?i:no (?:such|space|route|matches|permission)|too (?:many|large|long))›",
        r"‹(?i:(?:could|can) not|out of memory|reset by peer|already in use)›",
        r"‹(?i:exceptions?|cannot|deadlock)›",
        r"‹(?i:not (?:found|exist|permitted|allowed|authorized|responding|enough))›",
    ]),
    (Harmless, &[r"{http}\d"]),
    (Doubt, &[
        r"‹(?i:timeout|missing|bad|broken|illegal|exceeded|expired|insufficient|conflict)›",
        r"‹(?i:mismatch|evicted|lost|died|crash|fault|overflow|deprecated|abnormal(?:ly)?)›",
        r"‹(?i:un(?:expected(?:ly)?|supported|recognized|available|healthy|defined|resolved))›",
        r"‹(?i:unknown|unterminated)›",
        // An assertion, a linter's finding, and a diff.
        r"^\s*(?i:expected|actual|received|got|want|assert\w*)›|, (?:want|got|but) ",
        r"[a-z]:\d+:\d+: |^@@ -\d",
    ]),
];
