//! Shapes of a log's lines.

use super::data::yaml_entry;
use super::{Sign, has_letter, is_number, starts_with_any};
use crate::bound::name::is_among;

pub const LEVELS: &str = "TRACE DEBUG INFO NOTICE WARN WARNING ERROR FATAL CRITICAL SEVERE PANIC \
    DBG INF WRN ERR DEBU ERRO FATA";
const DATE_WORDS: &str = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec \
    Mon Tue Wed Thu Fri Sat Sun T I W E F M";
/// First words, in lower case, beside any that ends in "ing".
const VERBS: &str = "added applied built checked compiled copied created deleted downloaded failed \
    fetched finished fresh generated installed loaded passed processed pulled pushed received \
    removed resolved saved skipped started stopped successfully synced updated uploaded wrote ok \
    pass fail error exception unable cannot step task play traceback npm gcc g++ cc c++ clang \
    clang++ javac rustc libtool";
const NOT_VERBS: &str = "string nothing something anything everything during according following \
    including regarding encoding warning";
const OUTCOMES: &str = "ok done passed failed skipped created configured unchanged deleted applied \
    serverside-applied patched pruned installed complete completed succeeded started finished";
/// Ansible's, behind the name of a host.
const RESULTS: &[&str] = &[" | SUCCESS ", " | CHANGED ", " | FAILED", " | UNREACHABLE!"];
const MARKS: &[&str] = &[
    "+ ",
    "++ ",
    "$ ",
    "~ ",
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
    "##[",
    "::group::",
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
    } else if is_stamped(line) {
        Some(Sign::Stamped)
    } else if has_mark(line) || tells_of_work(line) {
        Some(Sign::Progress)
    } else {
        None
    }
}

/// A sign further on in a line, which counts only if the line does not look like data.
pub fn trailing(line: &str) -> Option<Sign> {
    if let Some((before, rest)) = split_at_clock(line, 80)
        && has_letter(rest)
        && rest.contains(' ')
        // A quoted time is a value.
        && !(before.matches('"').count() == 1 && before.contains(" \""))
    {
        return Some(Sign::Stamped);
    }
    let last = line.trim_end_matches('.').rsplit_once(' ')?.1;
    let is_outcome =
        is_among(&last.to_ascii_lowercase(), OUTCOMES) || last.ends_with("%]") || last == "..";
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
        || behind_later_time(line).is_some()
        || is_among(first, LEVELS)
        || has_mark(line)
        || is_frame(line)
        || is_position(label)
        || is_label(&label.to_ascii_lowercase())
}

fn is_stamped(line: &str) -> bool {
    // A time in a later column may be a table's. A tag, a dash or a level makes it a log's.
    let is_event = |message: &str| {
        let is_entry = line
            .strip_prefix("- ")
            .is_some_and(|item| yaml_entry(item).is_some());
        line.starts_with('[')
            || line.starts_with("- ") && !is_entry
            || message
                .split(' ')
                .take(8)
                .any(|word| is_among(word, LEVELS))
    };
    behind_leading_time(line).is_some()
        || behind_uptime(line).is_some()
        || has_level(line)
        || points_at_source(line)
        || behind_later_time(line).is_some_and(is_event)
}

/// The message behind a time in one of the first 16 columns, which spaces part.
fn behind_later_time(line: &str) -> Option<&str> {
    let mut rest = line;
    for column in 0..16 {
        let (word, behind) = rest.split_once(' ')?;
        rest = behind.trim_start();
        // What follows is a value, a string or a cell.
        if word.contains(['"', '\'', '\t', ',', '{']) && !line.starts_with('[') {
            return None;
        }
        if split_at_clock(word, 36).is_some() || is_dotted_time(word) || is_unix_time(word, column)
        {
            let is_word = |word: &&str| word.len() > 1 && word.contains(char::is_alphabetic);
            let has_words = rest.split(' ').filter(is_word).nth(1).is_some();
            return if has_words { Some(rest) } else { None };
        }
    }
    None
}

/// As in `2026-01-01-10.00.00`.
fn is_dotted_time(word: &str) -> bool {
    let lengths = word.split(|c: char| !c.is_ascii_digit()).map(str::len);
    lengths.take(6).eq([4, 2, 2, 2, 2, 2])
}

/// Seconds since 1970. A whole number in the first column is more often an id.
fn is_unix_time(word: &str, column: usize) -> bool {
    let (seconds, fraction) = word.split_once('.').unwrap_or((word, ""));
    seconds.len() == 10
        && seconds.starts_with('1')
        && is_number(seconds)
        && (is_number(fraction) || fraction.is_empty() && column > 0)
}

/// BuildKit's `#12 DONE` and GitHub's `##[group]` are no comments.
pub fn is_step(line: &str) -> bool {
    line.starts_with("##[")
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

/// What stands before and behind the first `hh:mm:ss` that begins within `within` bytes.
fn split_at_clock(line: &str, within: usize) -> Option<(&str, &str)> {
    let bytes = line.as_bytes();
    let is_digits = |range: std::ops::Range<usize>| {
        bytes
            .get(range)
            .is_some_and(|digits| digits.iter().all(u8::is_ascii_digit))
    };
    let colon = memchr::memchr_iter(b':', &bytes[..bytes.len().min(within)]).find(|&at| {
        at > 0
            && is_digits(at - 1..at)
            && is_digits(at + 1..at + 3)
            && bytes.get(at + 3) == Some(&b':')
            && is_digits(at + 4..at + 6)
    })?;
    Some((&line[..colon], &line[colon + 6..]))
}

/// The message of a line that begins with a time. A row of a table can begin with a time too, but
/// there a delimiter or only numbers follow it.
pub fn behind_leading_time(line: &str) -> Option<&str> {
    let is_tag = |tag: &str| tag.starts_with('[') && !tag.contains([' ', ':']);
    let untagged = match line.split_once("] ") {
        Some((tag, rest)) if is_tag(tag) => rest,
        _ => line,
    };
    let (date, rest) = split_at_clock(untagged, 36)?;
    let mut words = date.split(|c: char| !c.is_alphabetic());
    if date.contains([',', ';', '\t', '"', '\''])
        || date.starts_with(['-', '|'])
        || !words.all(|word| word.is_empty() || is_among(word, DATE_WORDS))
    {
        return None;
    }
    let rest = match rest.as_bytes() {
        [b',', _, _, b'0'..=b'9', b' ' | b']', ..] => &rest[4..],
        _ => rest.trim_start_matches(|c: char| c.is_ascii_digit() || ".:+-Z".contains(c)),
    };
    let is_level = |word: &str| is_among(&word.to_ascii_uppercase(), LEVELS);
    let has_message = match rest.as_bytes().first()? {
        // Windows writes `04:30:30, Info   CBS …`.
        b',' => rest.starts_with(", ") && rest.split(' ').nth(1).is_some_and(is_level),
        b';' => false,
        b'\t' => {
            let mut fields = rest[1..].split('\t');
            let first = fields.next().unwrap_or_default();
            is_level(first) || fields.next_back().unwrap_or(first).contains(' ')
        }
        _ => has_letter(rest),
    };
    if has_message { Some(rest) } else { None }
}

/// The message of a line that begins with the seconds since a start, as the kernel's `[  1.5]`
/// or Java's `[0.045s]`.
pub fn behind_uptime(line: &str) -> Option<&str> {
    let (seconds, message) = line.strip_prefix('[')?.split_once(']')?;
    let seconds = seconds.trim().trim_end_matches('s');
    let is_time = seconds.contains('.') && seconds.parse::<f64>().is_ok() && has_letter(message);
    if is_time { Some(message) } else { None }
}

/// A level among the first words, with a message behind it; or logfmt.
fn has_level(line: &str) -> bool {
    let mut words = line.split_ascii_whitespace().take(6).peekable();
    let mut is_first = true;
    while let Some(word) = words.next() {
        let has_more = words.peek().is_some();
        let inner = word.trim_start_matches(['[', '(', '<']);
        let rest = inner.trim_start_matches(|c: char| c.is_ascii_alphabetic());
        let level = &inner[..inner.len() - rest.len()];
        let is_level = match word.starts_with('[') {
            true => is_among(&level.to_ascii_uppercase(), LEVELS),
            false => level.len() > 2 && is_among(level, LEVELS),
        };
        if is_level
            && (rest.is_empty() || rest.starts_with([':', '[', ']', ')', '>', '|']))
            && has_more
            || is_first && is_level && rest.matches(':').count() > 1
            || has_more && starts_with_any(word, &["level=", "lvl=", "msg=", "ts=", "time="])
        {
            return true;
        }
        // What follows is a value or a string in source code.
        if word.ends_with('=') || word.contains(['"', '\'']) && !word.contains('=') {
            return false;
        }
        is_first = false;
    }
    false
}

/// Whether the line has the form of some tool's progress or diagnostics.
fn has_mark(line: &str) -> bool {
    starts_with_any(line, MARKS)
        || is_ansible_result(line)
        || is_diagnostic(line)
        || is_step(line)
        || is_meter(line)
        || is_tagged(line)
        || is_compilation(line)
}

fn tells_of_work(line: &str) -> bool {
    let mut words = line.split_ascii_whitespace();
    let (first, second) = (words.next().unwrap_or(""), words.next().unwrap_or(""));
    let has_third = words.next().is_some();
    let label = first.strip_suffix(':').map(str::to_ascii_lowercase);
    let is_counter = first.starts_with('[') && first.ends_with(']') && first.contains(['/', '%']);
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
                // As in unzip's `inflating: a/b`.
                || place.ends_with("ing") && is_verb(place) && second.contains('/')
        }
        None => {
            let is_bullet = matches!(first, "-" | "*" | "--" | "•");
            let is_activity = second.starts_with(char::is_uppercase) && second.ends_with("ing");
            // A compiler quotes source so. A table has more bars.
            let is_quote = is_number(first) && second == "|" && line.matches(" | ").count() <= 1;
            is_verb(first) && !line.ends_with(['(', ','])
                || is_bullet && is_activity && is_verb(second)
                || is_counter
                || is_quote
                || is_system_call(line)
        }
    }
}

/// It may open a JSON object, which makes it look like YAML or source.
fn is_ansible_result(line: &str) -> bool {
    let label = line.split_once(": [").map_or("", |(label, _)| label);
    is_among(label, "ok changed skipping failed fatal") && line.contains(" => ")
        || RESULTS.iter().any(|result| line.contains(result))
}

/// As in `main.ts:2:21 - error TS2307: …`.
fn is_diagnostic(line: &str) -> bool {
    line.split_once(" - ").is_some_and(|(place, rest)| {
        starts_with_any(rest, &["error", "warning"]) && is_position(place)
    })
}

/// A word in lower case with which a log begins line after line, before a colon.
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

/// A message behind a tag, such as `[main]`, `[0.045s][gc]`, `[  1.5]` or Valgrind's `==123==`.
fn is_tagged(line: &str) -> bool {
    let Some((tag, message)) = line.split_once(' ') else {
        return false;
    };
    let is_pid = |mark| {
        let inner = tag.strip_prefix(mark).and_then(|it| it.strip_suffix(mark));
        inner.is_some_and(is_number)
    };
    let is_bracketed = tag.len() > 3 && tag.starts_with('[') && tag.ends_with(']');
    is_pid("==")
        || is_pid("--")
        || is_bracketed
            && !tag.contains(['"', '('])
            && message.trim_start().starts_with(char::is_alphanumeric)
            && has_letter(message)
}

/// A linter's `^---^ why` under the line that it quotes.
fn points_at_source(line: &str) -> bool {
    let rest = line.trim_start_matches(['^', '-', '~']);
    starts_with_any(line, &["^-", "^~"]) && (rest.is_empty() || rest.starts_with(' '))
}

/// The progress meters of curl, tqdm and Terraform.
pub fn is_meter(line: &str) -> bool {
    line.contains("--:--")
        || line.ends_with(" bytes data]")
        || line.contains("%|")
        || line.contains("% |#")
        || line.ends_with(" elapsed]")
}

/// As make echoes it, whatever the compiler is called.
fn is_compilation(line: &str) -> bool {
    line.contains(" -c ") && line.contains(" -o ") && !line.contains('$')
}

pub fn is_verb(word: &str) -> bool {
    let word = word.to_ascii_lowercase();
    is_among(&word, VERBS)
        || word.len() > 5
            && word.ends_with("ing")
            && word.bytes().all(|byte| byte.is_ascii_alphabetic())
            && !is_among(&word, NOT_VERBS)
}

/// As in `main.c:12:3` and `main.ts(12,3)`.
fn is_position(place: &str) -> bool {
    place
        .trim_end_matches(')')
        .rsplit_once([':', ','])
        .is_some_and(|(file, line)| file.contains(['.', '/']) && is_number(line))
}

/// As strace prints it.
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
