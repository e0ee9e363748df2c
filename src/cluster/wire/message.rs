//! What both encodings decode to.

use serde::Deserialize;
use serde_json::Value;

use crate::{base::object::Object, cluster::failure::Failure};

/// Ten times what etcd stores by default.
pub(crate) const MAX_OBJECT_BYTES: usize = 16 << 20;

pub(crate) fn too_large() -> Failure {
    Failure::TooLarge(format!(
        "one object is over the limit of {} MiB",
        MAX_OBJECT_BYTES >> 20
    ))
}

pub(super) fn malformed(cause: impl ToString) -> Failure {
    Failure::Malformed(cause.to_string())
}

impl Object {
    /// Picks our fields from an object that was fetched whole.
    pub fn from_json(value: &Value) -> Result<Self, Failure> {
        Self::deserialize(value).map_err(malformed)
    }

    /// Skipping an object that we cannot place could lose a tenant, so it fails its list or watch.
    pub(super) fn named(self) -> Result<Self, Failure> {
        if self.metadata.name.is_empty() {
            Err(malformed("an object has no name"))
        } else {
            Ok(self)
        }
    }
}

/// The end of one page of a list.
#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct Page {
    pub resource_version: String,
    #[serde(rename = "continue")]
    pub next: String,
}

/// A change that a watch reports. An `ERROR` event is a [`Failure`].
#[derive(Debug, PartialEq)]
pub enum WatchEvent {
    Applied(Object),
    Deleted(Object),
    Bookmark(Object),
}

impl WatchEvent {
    pub(super) fn new(kind: &str, object: Object) -> Result<Self, Failure> {
        match kind {
            "ADDED" | "MODIFIED" => object.named().map(Self::Applied),
            "DELETED" => object.named().map(Self::Deleted),
            "BOOKMARK" => Ok(Self::Bookmark(object)),
            // It may have carried a change, which only a new list can recover.
            _ => Err(malformed(format_args!("unknown event type {kind:?}"))),
        }
    }
}
