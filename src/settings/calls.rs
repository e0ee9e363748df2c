//! The chart's settings for calls to functions: who may call, how much, and where usage goes.

use std::{num::NonZeroU32, time::Duration};

use k8s_openapi::api::core::v1::{LimitRangeSpec, ResourceQuotaSpec};
use serde::{Deserialize, Deserializer, de::Error};

use super::quantity::millis;

/// The chart's `callers`.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct CallerSettings {
    mode: String,
    /// What a caller's token must have been made for.
    pub audience: String,
    cache_seconds: u32,
}

impl Default for CallerSettings {
    fn default() -> Self {
        Self {
            mode: "anyone".to_owned(),
            audience: "nswatch".to_owned(),
            cache_seconds: 30,
        }
    }
}

impl CallerSettings {
    /// A mode of a later release is no reason to let everyone in.
    pub fn is_authenticated(&self) -> bool {
        self.mode != "anyone"
    }

    pub(crate) fn cache_time(&self) -> Duration {
        Duration::from_secs(self.cache_seconds.max(1).into())
    }
}

/// One of the chart's `plans`.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct Plan {
    pub(crate) resource_quota: Option<ResourceQuotaSpec>,
    pub(crate) limit_range: Option<LimitRangeSpec>,
    #[serde(flatten)]
    pub(crate) limits: Limits,
    pub(crate) park_after_seconds: Option<u32>,
    pub(crate) concurrent_builds: Option<NonZeroU32>,
    #[serde(deserialize_with = "bytes")]
    pub(crate) storage: Option<u64>,
}

impl Plan {
    /// Whether it limits the rate or the number of calls.
    pub fn limits_calls(&self) -> bool {
        self.limits.is_any()
    }
}

fn bytes<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u64>, D::Error> {
    let parse = |text: String| {
        let bytes = millis(&text).and_then(|millis| u64::try_from(millis / 1000).ok());
        bytes.ok_or_else(|| D::Error::custom("storage must be a quantity, such as 500Mi"))
    };
    Option::deserialize(input)?.map(parse).transpose()
}

/// How much a tenant may be called.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Limits {
    #[serde(deserialize_with = "rate")]
    pub requests_per_second: Option<f64>,
    pub burst: Option<NonZeroU32>,
    pub concurrent_calls: Option<NonZeroU32>,
}

impl Limits {
    pub fn is_any(self) -> bool {
        self.requests_per_second.is_some() || self.concurrent_calls.is_some()
    }
}

fn rate<'de, D: Deserializer<'de>>(input: D) -> Result<Option<f64>, D::Error> {
    match Option::deserialize(input)? {
        Some(rate) if !(1e-6..=1e9).contains(&rate) => Err(D::Error::custom(
            "requestsPerSecond must be from 0.000001 to 1000000000",
        )),
        rate => Ok(rate),
    }
}

/// The chart's `usage`.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct UsageSettings {
    /// Whether calls are counted.
    pub enabled: bool,
    interval_seconds: u32,
    /// Where billing events go, or empty.
    pub url: String,
    /// The Secret that holds the receiver's token, or empty.
    pub token_secret: String,
}

impl Default for UsageSettings {
    fn default() -> Self {
        Self {
            enabled: false,
            interval_seconds: 10,
            url: String::new(),
            token_secret: String::new(),
        }
    }
}

impl UsageSettings {
    pub(crate) fn interval(&self) -> Duration {
        Duration::from_secs(self.interval_seconds.max(1).into())
    }

    /// Whether billing events go to a URL.
    pub fn has_receiver(&self) -> bool {
        self.enabled && !self.url.is_empty()
    }
}
