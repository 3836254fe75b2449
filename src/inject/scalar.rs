//! Decides what a YAML scalar is to Kubernetes: a string, a number, a boolean or null.
//!
//! Kubernetes reads Go's dialect of YAML 1.1: `on` is true but `oN` is a string, and `0440` is
//! octal but `08` is 8. No crate has this dialect, so it is written out here.

use serde_json::{Value, json};
use serde_saphyr::granit_parser::{Event, ScalarStyle};

/// A longer scalar is taken for a string, so that a log that begins with a digit is not copied.
const LONGEST_NUMBER: usize = 1024;

/// The value of a scalar, unless it is a string.
pub fn typed_scalar(event: &Event) -> Option<Value> {
    let (text, style) = event.scalar()?;
    let may_be_typed = match event.tag() {
        Some(tag) => ["int", "float", "bool", "null"].contains(&tag.suffix()),
        None => matches!(style, ScalarStyle::Plain { .. }),
    };
    if !may_be_typed || text.len() > LONGEST_NUMBER {
        return None;
    }
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Some(json!(true)),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => Some(json!(false)),
        "true" | "True" | "TRUE" => Some(json!(true)),
        "false" | "False" | "FALSE" => Some(json!(false)),
        _ if text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => {
            number(&text.replace('_', "").to_ascii_lowercase())
        }
        _ => None,
    }
}

fn number(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x", digits)) => (16, digits),
        Some(("0o", digits)) => (8, digits),
        Some(("0b", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.chars().all(|c| c.is_digit(radix))
        && let Ok(magnitude) = u64::from_str_radix(digits, radix)
    {
        if !text.starts_with('-') {
            return Some(json!(magnitude));
        }
        if let Some(negative) = 0_i64.checked_sub_unsigned(magnitude) {
            return Some(json!(negative));
        }
    }
    let float = text.parse().ok().filter(|it: &f64| it.is_finite())?;
    // In the JSON that Kubernetes makes of it, `1e3` is the integer 1000.
    if float.fract() == 0.0 && float.abs() < 1e15 {
        return Some(json!(float as i64));
    }
    Some(json!(float))
}
