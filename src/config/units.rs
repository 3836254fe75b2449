//! Parses single values, such as sizes and durations, as operators write them.
//!
//! Case and spaces are forgiven, but a value with two plausible meanings is refused. Each error
//! says which form was expected.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;

pub type Parsed<T> = Result<T, String>;

/// The smallest limit: room for the longest truncation notice and a little text.
pub const LEAST_LIMIT: u64 = 40;
/// The largest limit. As many bytes as the limit are held in memory.
const GREATEST_LIMIT: u64 = 256 << 20;

/// Lower case, without white space.
fn normalize(value: &str) -> String {
    value
        .split_whitespace()
        .collect::<String>()
        .to_ascii_lowercase()
}

/// A number of bytes, such as `1048576`, `1.5Mi` or `500k`.
pub fn size(value: &str) -> Parsed<u64> {
    const EXPECTED: &str = "expected a size such as 1048576, 1Mi, 1.5MiB or 500k";
    if value.ends_with('m') && value[..value.len() - 1].trim().parse::<f64>().is_ok() {
        return Err(
            "`m` is ambiguous, since Kubernetes reads it as a thousandth: write Mi or M".into(),
        );
    }
    let value = normalize(value);
    let digits = value
        .find(|c: char| !c.is_ascii_digit() && c != '.')
        .unwrap_or(value.len());
    let (number, unit) = value.split_at(digits);
    let unit: u128 = match unit.strip_suffix('b').unwrap_or(unit) {
        "" if !number.contains('.') => 1,
        "k" => 1_000,
        "m" => 1_000_000,
        "g" => 1_000_000_000,
        "t" => 1_000_000_000_000,
        "ki" => 1 << 10,
        "mi" => 1 << 20,
        "gi" => 1 << 30,
        "ti" => 1 << 40,
        // Helm prints large numbers so, and Kubernetes accepts them.
        unit if unit.starts_with('e') => {
            let bytes: f64 = value.parse().map_err(|_| EXPECTED)?;
            if bytes.fract() != 0.0 || bytes >= 2f64.powi(53) {
                return Err(EXPECTED.into());
            }
            return Ok(bytes as u64);
        }
        _ => return Err(EXPECTED.into()),
    };
    multiply(number, unit).ok_or_else(|| EXPECTED.into())
}

/// Multiplies a decimal such as `1.5` by `unit`, without the rounding errors of a float.
fn multiply(decimal: &str, unit: u128) -> Option<u64> {
    let (whole, fraction) = decimal.split_once('.').unwrap_or((decimal, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let scale = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    u64::try_from(digits.checked_mul(unit)? / scale).ok()
}

/// Zero is refused: many tools read it as "never", and here it would mean "at once".
pub fn duration(value: &str) -> Parsed<Duration> {
    const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);
    humantime::parse_duration(&normalize(value))
        .ok()
        .filter(|duration| !duration.is_zero() && *duration <= CENTURY)
        .ok_or_else(|| "expected a duration above zero, such as 500ms, 90s or 1h30m".into())
}

pub fn switch(value: &str) -> Parsed<bool> {
    match normalize(value).as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err("expected true or false".into()),
    }
}

pub fn mode(value: &str) -> Parsed<u32> {
    let value = normalize(value);
    u32::from_str_radix(value.strip_prefix("0o").unwrap_or(&value), 8)
        .ok()
        .filter(|mode| *mode <= 0o777)
        .ok_or_else(|| "expected octal permission bits up to 0777, such as 0750".into())
}

pub fn address(value: &str) -> Parsed<SocketAddr> {
    let value = normalize(value);
    let on = |ip: IpAddr, port: &str| Some(SocketAddr::new(ip, port.parse().ok()?));
    match value.split_once(':') {
        Some(("", port)) => on(Ipv6Addr::UNSPECIFIED.into(), port),
        Some(("localhost", port)) => on(Ipv4Addr::LOCALHOST.into(), port),
        _ => value.parse().ok(),
    }
    .ok_or_else(|| "expected an address such as 127.0.0.1:9847, [::1]:9847 or :9847".into())
}

/// The choice that has this name.
pub fn choice<T: Copy>(value: &str, choices: &[(&str, T)]) -> Parsed<T> {
    let value = normalize(value);
    if let Some((_, choice)) = choices.iter().find(|(name, _)| *name == value) {
        return Ok(*choice);
    }
    let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
    Err(format!("expected one of {}", names.join(", ")))
}

/// The items of a list. A comma inside the braces of a glob belongs to the glob.
pub fn list(value: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0u32;
    value
        .split(move |c| {
            match c {
                '{' => depth += 1,
                '}' => depth = depth.saturating_sub(1),
                _ => {}
            }
            c == '\n' || (c == ',' && depth == 0)
        })
        .map(str::trim)
        .filter(|item| !item.is_empty())
}

/// A size that a text is cut to.
pub fn limit(value: &str) -> Parsed<usize> {
    match size(value)? {
        ..LEAST_LIMIT => Err(format!(
            "too small for the notice: expected at least {LEAST_LIMIT} bytes"
        )),
        size @ ..=GREATEST_LIMIT => Ok(size as usize),
        _ => Err(format!(
            "expected at most {}Mi, since this much is held in memory",
            GREATEST_LIMIT >> 20
        )),
    }
}

/// The value of `EXEC_LIVE_BYTES`.
pub fn live_bytes(value: &str, max_bytes: usize) -> Parsed<usize> {
    let most = max_bytes as u64 - LEAST_LIMIT;
    match size(value)? {
        size if size <= most => Ok(size as usize),
        _ => Err(format!(
            "expected at most {most} bytes, which leaves room in MAX_BYTES for the notice"
        )),
    }
}

/// A size that a directory may take.
pub fn budget(value: &str) -> Parsed<u64> {
    match size(value)? {
        0 => Err("expected a size above zero; leave it unset for no budget".into()),
        size => Ok(size),
    }
}

/// The value of `LOG`.
pub fn log_filter(value: &str) -> Parsed<Targets> {
    const EXPECTED: &str =
        "expected a level (off, error, warn, info, debug, trace) or target=level";
    let value = normalize(value);
    // `Targets` would read a misspelled level as the name of a target, and silence the log.
    let is_known = |part: &str| {
        part.contains('=') || part.starts_with("tailbound") || part.parse::<LevelFilter>().is_ok()
    };
    if !value.split(',').all(is_known) {
        return Err(EXPECTED.into());
    }
    value.parse().map_err(|_| EXPECTED.into())
}

/// How much of a volume must stay free.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MinFree {
    Bytes(u64),
    Percent(f64),
}

impl MinFree {
    /// In bytes, on a volume of this size.
    pub fn of(self, volume_size: u64) -> u64 {
        match self {
            MinFree::Bytes(bytes) => bytes,
            MinFree::Percent(percent) => (volume_size as f64 * percent / 100.0) as u64,
        }
    }
}

pub fn min_free(value: &str) -> Parsed<MinFree> {
    let Some(number) = value.strip_suffix('%') else {
        return budget(value).map(MinFree::Bytes);
    };
    match number.trim().parse() {
        Ok(percent) if percent > 0.0 && percent < 100.0 => Ok(MinFree::Percent(percent)),
        _ => Err("expected a size such as 500Mi, or a percentage such as 20%".into()),
    }
}

pub fn names(value: &str) -> Parsed<Vec<String>> {
    Ok(list(value).map(str::to_owned).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes() {
        for value in [
            "1048576",
            "1Mi",
            "1MiB",
            "1 mib",
            "1024KI",
            "1048576B",
            "1.048576e+06",
        ] {
            assert_eq!(size(value), Ok(1 << 20), "{value}");
        }
        assert_eq!(size("1.5Mi"), Ok(1_572_864));
        assert_eq!(size("500k"), Ok(500_000));
        assert_eq!(size("1M"), Ok(1_000_000));
        assert!(size("1m").unwrap_err().contains("ambiguous"));
        for value in [
            "",
            "Mi",
            "-1",
            "1.5",
            "1,5Mi",
            "1.2.3k",
            "1x",
            "99999999999Ti",
            "1e99",
        ] {
            assert!(size(value).is_err(), "{value}");
        }
    }

    #[test]
    fn durations() {
        assert_eq!(duration("500ms"), Ok(Duration::from_millis(500)));
        assert_eq!(duration("1H 30M"), Ok(Duration::from_secs(5400)));
        assert_eq!(duration("1.5h"), Ok(Duration::from_secs(5400)));
        for value in ["30", "0", "0s", "-1s", "soon", "9999999999999h"] {
            assert!(duration(value).is_err(), "{value}");
        }
    }

    #[test]
    fn modes_addresses_and_lists() {
        assert_eq!(mode("750"), Ok(0o750));
        assert!(mode("4755").is_err() && mode("0789").is_err());
        assert_eq!(address(":80").unwrap().to_string(), "[::]:80");
        assert_eq!(address("localhost:80").unwrap().to_string(), "127.0.0.1:80");
        assert_eq!(
            list(" a, *.{b,c},\nd,").collect::<Vec<_>>(),
            ["a", "*.{b,c}", "d"]
        );
    }
}
