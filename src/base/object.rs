//! The parts of Kubernetes objects that we read.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::labels::POD_SECURITY_LABEL;

pub(crate) fn or_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    input: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or_default())
}

fn is_set<'de, D: Deserializer<'de>>(input: D) -> Result<bool, D::Error> {
    Ok(Option::<serde::de::IgnoredAny>::deserialize(input)?.is_some())
}

/// The metadata that we use. Over protobuf, it has no creation time and no owners.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct Meta {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    #[serde(rename = "deletionTimestamp", deserialize_with = "is_set")]
    pub terminating: bool,
    #[serde(deserialize_with = "or_default")]
    pub creation_timestamp: String,
    #[serde(deserialize_with = "or_default")]
    pub owner_references: Vec<Reference>,
    #[serde(deserialize_with = "or_default")]
    pub labels: BTreeMap<String, String>,
    #[serde(deserialize_with = "or_default")]
    pub annotations: BTreeMap<String, String>,
}

/// A binding's subject or role, or an object's owner.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Hash)]
#[serde(default)]
pub struct Reference {
    pub kind: String,
    pub name: String,
    pub namespace: String,
}

impl Meta {
    /// The resourceVersion as a number, by which the objects of one resource can be ordered.
    pub fn version(&self) -> u64 {
        self.resource_version.parse().unwrap_or_default()
    }
}

/// Any object, with only the fields that we use. Over protobuf, `spec`, `status` and `data` are
/// null.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct Object {
    pub metadata: Meta,
    #[serde(deserialize_with = "or_default")]
    pub subjects: Vec<Reference>,
    pub role_ref: Reference,
    pub spec: Value,
    pub status: Value,
    pub data: Value,
}

/// A Pod Security level, from the weakest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum PodSecurity {
    Privileged,
    Baseline,
    Restricted,
}

impl PodSecurity {
    pub fn of(namespace: &Meta) -> Option<Self> {
        let label = namespace.labels.get(POD_SECURITY_LABEL)?;
        [Self::Privileged, Self::Baseline, Self::Restricted]
            .into_iter()
            .find(|level| level.as_str() == label)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Privileged => "privileged",
            Self::Baseline => "baseline",
            Self::Restricted => "restricted",
        }
    }
}
