//! Tells from a container's resources whether it lets its pod be Guaranteed.
//!
//! Quantities are compared as rounded floats. That is exact for any size that a node can have.

use serde_json::Value;

use super::fields::text;

/// A pod is Guaranteed if this holds for each container. A missing request equals the limit.
pub fn is_guaranteed(container: &Value) -> bool {
    let resources = &container["resources"];
    ["cpu", "memory"].iter().all(|resource| {
        let limit = quantity(&resources["limits"][resource]);
        let request = &resources["requests"][resource];
        limit > Some(0) && (request.is_null() || quantity(request) == limit)
    })
}

/// A quantity of Kubernetes in thousandths, so that `1`, `"1"` and `1000m` are equal.
fn quantity(value: &Value) -> Option<u128> {
    let mut number = value.as_f64().or_else(|| text(value).parse().ok());
    let mut units = vec![("m".to_owned(), 0.001), ("k".to_owned(), 1000.0)];
    for (power, letter) in (1..).zip("KMGTPE".chars()) {
        units.push((format!("{letter}"), 1000_f64.powi(power)));
        units.push((format!("{letter}i"), 1024_f64.powi(power)));
    }
    for (unit, factor) in units {
        if let Some(digits) = text(value).strip_suffix(&unit) {
            number = Some(digits.parse::<f64>().ok()? * factor);
        }
    }
    Some((number? * 1000.0).round() as u128)
}
