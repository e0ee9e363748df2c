//! Reading the fields of an object's JSON, any of which may be absent.

use std::time::Duration;

use serde_json::Value;

/// The API of Fission's objects.
pub const FISSION: &str = "/apis/fission.io/v1";

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The condition of this type in a status, or null.
pub fn condition<'a>(status: &'a Value, kind: &str) -> &'a Value {
    items(&status["conditions"])
        .find(|condition| condition["type"] == kind)
        .unwrap_or(&Value::Null)
}

/// How long ago a timestamp was.
pub fn age(time: &Value) -> Option<Duration> {
    let time = humantime::parse_rfc3339(time.as_str()?).ok()?;
    Some(time.elapsed().unwrap_or_default())
}

/// The numbers in a version such as `v1.24.0`, by which versions can be ordered.
pub fn version_numbers(version: &str) -> Vec<u64> {
    let parts = version.split(|c: char| !c.is_ascii_digit());
    parts.filter_map(|number| number.parse().ok()).collect()
}

/// The labels that an object such as `matchLabels` asks for.
pub fn label_pairs(labels: &Value) -> impl Iterator<Item = (&str, &str)> {
    let pairs = labels.as_object().into_iter().flatten();
    pairs.map(|(key, value)| (key.as_str(), text(value)))
}
