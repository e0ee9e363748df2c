//! Kubernetes quantities, which the server rewrites: "0.5" comes back as "500m".

use std::collections::BTreeMap;

use k8s_openapi::{api::core::v1::LimitRangeSpec, apimachinery::pkg::api::resource::Quantity};

/// A quantity in thousandths, rounded up as the server rounds. `None` if invalid or negative.
pub fn millis(text: &str) -> Option<u128> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let (number, suffix) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(text.len()),
    );
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let position = |suffixes: &[&str]| {
        suffixes
            .iter()
            .position(|known| *known == suffix)
            .map(|at| at as i32)
    };
    let (binary, decimal) = if let Some(at) = position(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        (10 * (at + 1), 0)
    } else if let Some(at) = position(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        (0, 3 * (at - 3))
    } else {
        (
            0,
            i32::from(suffix.strip_prefix(['e', 'E'])?.parse::<i8>().ok()?),
        )
    };
    let value = digits.checked_mul(1 << binary)?;
    let exponent = decimal + 3 - i32::try_from(fraction.len()).ok()?;
    let scale = 10u128.checked_pow(exponent.unsigned_abs())?;
    if exponent < 0 {
        Some(value.div_ceil(scale))
    } else {
        value.checked_mul(scale)
    }
}

fn amount(quantities: &Option<BTreeMap<String, Quantity>>, resource: &str) -> Option<u128> {
    millis(&quantities.as_ref()?.get(resource)?.0)
}

/// Whether a pod that states no resources gets past this entry of a quota.
pub fn has_default_for<'a>(
    quota_entry: &str,
    ranges: impl Iterator<Item = &'a LimitRangeSpec>,
) -> bool {
    let (side, resource) = quota_entry
        .split_once('.')
        .unwrap_or(("requests", quota_entry));
    if !matches!(side, "requests" | "limits") || !matches!(resource, "cpu" | "memory") {
        return true;
    }
    ranges
        .flat_map(|range| &range.limits)
        .filter(|item| item.type_ == "Container")
        .any(|item| {
            let has = |quantities| amount(quantities, resource).is_some();
            has(&item.default)
                || has(&item.max)
                || (side == "requests" && (has(&item.default_request) || has(&item.min)))
        })
}

#[cfg(test)]
mod tests {
    use super::millis;

    #[test]
    fn spellings_of_one_amount_agree() {
        for (text, want) in [
            ("0.5", 500),
            ("500m", 500),
            (".5", 500),
            ("+2", 2000),
            ("1e3", 1_000_000),
            ("1k", 1_000_000),
            ("1.5Ki", 1_536_000),
            ("1E", 10u128.pow(21)),
            ("1n", 1),
        ] {
            assert_eq!(millis(text), Some(want), "{text}");
        }
        for text in ["", "m", "-1", "1 Gi", "1gi", "1.2.3", "1e", "1e99", "é"] {
            assert_eq!(millis(text), None, "{text}");
        }
    }
}
