//! Finds the signs of a log in one line: a stamp, a tool's mark, or words that report progress.
//!
//! Marks and words let a stream without times be bounded. Prose and source have some of them too,
//! so a single such line decides nothing.

use super::stamps::{
    LEVELS, behind_later_time, behind_leading_time, has_words, is_stamped, split_at_clock,
};
use super::{Sign, has_letter, is_number, starts_with_any};
use crate::bound::name::is_among;

/// Words that begin a line of progress, in lower case. Any word that ends in "ing" counts too.
const VERBS: &str = "added applied built checked compiled copied created deleted downloaded failed \
    fetched finished fresh generated installed loaded passed processed pulled pushed received \
    removed resolved saved skipped started stopped successfully synced updated uploaded wrote ok \
    pass fail error exception unable cannot step task play traceback npm gcc g++ cc c++ clang \
    clang++ javac rustc libtool";
/// Words that end in "ing", but report no progress.
const NOT_VERBS: &str = "string nothing something anything everything during according following \
    including regarding encoding warning";
/// Words that end a line of progress.
const OUTCOMES: &str = "ok done passed failed skipped created configured unchanged deleted applied \
    serverside-applied patched pruned installed complete completed succeeded started finished";
/// How common tools begin a line of progress.
const MARKS: &[&str] = &[
    "+ ",
    "++ ",
    "=== ",
    "==> ",
    "=> ",
    "--> ",
    "---> ",
    ">>> ",
    "@@ ",
    "--- PASS",
    "--- FAIL",
    "--- SKIP",
    "not ok",
    "> Task",
    "make[",
    "make: ",
    "Get:",
    "Hit:",
    "remote: ",
    "TAP version",
    "goroutine ",
    "* [new ",
    "* TLS",
    "* Connected to ",
    "< HTTP/",
    "│ Error: ",
    "│ Warning: ",
    "✓",
    "✔",
    "✗",
    "✖",
    "►",
];

/// A sign that outranks any sign of data in the line.
pub fn leading(line: &str) -> Option<Sign> {
    if is_warning(line) {
        Some(Sign::Warning)
    } else if is_stamped(line) || points_at_source(line) {
        Some(Sign::Stamped)
    } else if has_mark(line) || has_progress_words(line) {
        Some(Sign::Progress)
    } else {
        None
    }
}

/// A sign further on in a line, which counts only if the line does not look like data.
pub fn trailing(line: &str) -> Option<Sign> {
    if let Some((before, rest)) = split_at_clock(line, 80)
        && (has_words(rest) || rest.contains("] \""))
        // A quoted time is a value.
        && !(before.matches('"').count() == 1 && before.contains(" \""))
        && !before.contains(",'")
    {
        return Some(Sign::Stamped);
    }
    let last = line.trim_end_matches('.').rsplit_once(' ')?.1;
    let is_outcome = is_among(&last.to_ascii_lowercase(), OUTCOMES) || last.ends_with("%]");
    if is_outcome || behind_later_time(line).is_some() {
        return Some(Sign::Progress);
    }
    None
}

/// Whether the line has a sign of a log that is more than an English word.
pub fn has_firm_sign(line: &str) -> bool {
    let label = line.split_once(": ").map_or("", |(label, _)| label);
    let first = line.split([' ', ':']).next().unwrap_or_default();
    is_warning(line)
        || behind_leading_time(line).is_some()
        || is_among(first, LEVELS)
        || has_mark(line)
        || is_frame(line)
        || points_at_source(line)
        || is_position(label)
        || is_label(&label.to_ascii_lowercase())
}

/// Whether the line is a build step, such as BuildKit's `#12 DONE` or GitHub's `##[group]` and
/// `::group::`. It is then no comment.
pub fn is_step(line: &str) -> bool {
    starts_with_any(line, &["##[", "::group::", "::error ", "::warning "])
        || line
            .strip_prefix('#')
            .and_then(|rest| rest.split_once(' '))
            .is_some_and(|(number, _)| is_number(number))
}

fn is_warning(line: &str) -> bool {
    let (first, rest) = line.split_once(' ').unwrap_or((line, ""));
    let is_klog =
        |levels: &[char]| first.len() == 5 && first.strip_prefix(levels).is_some_and(is_number);
    let word = first.trim_matches(['[', ']', ':']).to_ascii_lowercase();
    is_klog(&['W', 'E'])
        || is_klog(&['I']) && rest.contains("throttling")
        || is_among(&word, "warning warn deprecated deprecation") && rest.contains(' ')
}

/// Whether the line has the form of some tool's progress or diagnostics.
pub fn has_mark(line: &str) -> bool {
    starts_with_any(line, MARKS)
        || is_ansible_result(line)
        || is_step(line)
        || is_meter(line)
        || is_tagged(line)
        || is_counted(line)
        || is_served_request(line)
        || line
            .split_once(" - error ")
            .is_some_and(|(place, _)| is_position(place))
}

fn has_progress_words(line: &str) -> bool {
    let mut words = line.split_ascii_whitespace();
    let (first, second) = (words.next().unwrap_or(""), words.next().unwrap_or(""));
    let has_third = words.next().is_some();
    let label = first.strip_suffix(':').map(str::to_ascii_lowercase);
    if second.is_empty()
        || line.ends_with([';', '{'])
        || starts_with_any(second, &["=", ":=", "+="])
    {
        return false;
    }
    match label.as_deref() {
        Some(label) if is_label(label) => has_third,
        // Ansible's results.
        Some("ok" | "changed" | "skipping" | "failed") => second.starts_with('['),
        Some(place) => {
            is_position(place)
                || has_third && is_verb(second)
                || line.ends_with("ing...")
                || place.contains('/') && matches!(second, "OK" | "FAILED")
                || place.contains('/') && words.take(2).any(is_verb)
                || place.ends_with(')') && place.contains("+0x")
                || line.contains(" complete after ")
        }
        None => {
            let is_bullet = matches!(first, "-" | "*" | "--" | "•");
            let is_activity = second.starts_with(char::is_uppercase) && second.ends_with("ing");
            // A compiler quotes source as `12 | code`. A row of a table has more bars.
            let is_quote =
                is_number(first) && second == "|" && has_third && line.matches(" | ").count() <= 1;
            is_verb(first) && !line.ends_with(['(', ','])
                || is_bullet && is_activity && is_verb(second)
                || is_quote
                || is_system_call(line)
        }
    }
}

/// Ansible's result may open a JSON object, and would then look like YAML or source.
fn is_ansible_result(line: &str) -> bool {
    let label = line.split_once(": [").map_or("", |(label, _)| label);
    is_among(label, "ok changed skipping failed fatal") && line.contains(" => ")
        || line.contains(" | ") && line.ends_with(" => {")
}

/// Whether logs use this lower-case word as a label, as in `error: …`.
pub fn is_label(word: &str) -> bool {
    is_among(
        word,
        "error fatal panic warning note info debug hint progress",
    )
}

/// A frame of a stack trace, as Go, Java, Node, Ruby and Python print it.
pub fn is_frame(line: &str) -> bool {
    let place = line.split_once(" +0x").map(|(place, _)| place);
    place.or(line.strip_prefix("at ")).is_some_and(is_position)
        || line.starts_with("from ") && line.contains(":in ")
        || line.starts_with("File \"") && line.contains("\", line ")
}

/// A message behind a tag, such as `[main]`, `[0.045s][gc]` or Valgrind's `==123==`.
fn is_tagged(line: &str) -> bool {
    let Some((tag, message)) = line.split_once(' ') else {
        return false;
    };
    let is_pid = tag.starts_with("==") && is_number(tag.trim_matches('='));
    let is_bracketed = tag.len() > 3 && tag.starts_with('[') && tag.ends_with(']');
    is_pid
        || is_bracketed
            && !tag.contains(['"', '('])
            && message.trim_start().starts_with(char::is_alphanumeric)
            && has_letter(message)
}

/// A message behind a count, such as `[ 12%]` or `[7 / 1,024]`.
fn is_counted(line: &str) -> bool {
    let Some((count, message)) = line.strip_prefix('[').and_then(|it| it.split_once("] ")) else {
        return false;
    };
    count.contains(['/', '%'])
        && count
            .bytes()
            .all(|byte| byte.is_ascii_digit() || b" ,/%".contains(&byte))
        && has_letter(message)
}

/// A request with the status of its answer, as in `GET /a HTTP/1.1 404`.
fn is_served_request(line: &str) -> bool {
    let Some((request, answer)) = line.split_once(" HTTP/") else {
        return false;
    };
    let status = answer.split(' ').nth(1).unwrap_or_default();
    request.contains(" /") && status.len() == 3 && is_number(status)
}

/// Whether it is the `^---^ why` that a linter prints under a line of source.
fn points_at_source(line: &str) -> bool {
    let rest = line.trim_start_matches(['^', '-', '~']);
    starts_with_any(line, &["^-", "^~"]) && (rest.is_empty() || rest.starts_with(' '))
}

/// The progress meters of curl, Docker, tqdm and Terraform.
pub fn is_meter(line: &str) -> bool {
    line.contains("--:--")
        || line.contains(" [==")
        || line.contains("%|")
        || line.ends_with(" elapsed]")
}

pub fn is_verb(word: &str) -> bool {
    let word = word.to_ascii_lowercase();
    is_among(&word, VERBS)
        || word.len() > 5
            && word.ends_with("ing")
            && word.bytes().all(|byte| byte.is_ascii_alphabetic())
            && !is_among(&word, NOT_VERBS)
}

/// A position in a source file, as in `main.c:12:3` and `main.ts(12,3)`.
fn is_position(place: &str) -> bool {
    place
        .trim_end_matches(')')
        .rsplit_once([':', ',', '('])
        .is_some_and(|(file, line)| file.contains(['.', '/']) && is_number(line))
}

/// A system call with its result, as strace prints it.
fn is_system_call(line: &str) -> bool {
    line.rsplit_once(" = ").is_some_and(|(call, result)| {
        call.trim_end().ends_with(')')
            && result.starts_with(|c: char| c.is_ascii_digit() || c == '-' || c == '?')
            && result
                .split(' ')
                .next()
                .is_some_and(|value| value.len() <= 20)
    })
}
