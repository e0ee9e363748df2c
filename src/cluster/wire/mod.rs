//! Decodes the API server's answers one object at a time, so that memory stays bounded.
//!
//! `kube::Api` reads a whole page, and a watch line of any length, before it decodes either.

mod json;
mod protobuf;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::client::Failure;

/// Ten times what etcd stores by default.
pub(crate) const MAX_OBJECT_BYTES: usize = 16 << 20;

pub(crate) fn too_large() -> Failure {
    Failure::TooLarge(format!("one object is over the limit of {} MiB", MAX_OBJECT_BYTES >> 20))
}

fn malformed(cause: impl ToString) -> Failure {
    Failure::Malformed(cause.to_string())
}

/// The two encodings of the Kubernetes API.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// What every server speaks.
    Json,
    /// Several times cheaper for the server.
    Protobuf,
}

impl Encoding {
    pub(crate) fn of(content_type: &str) -> Self {
        if content_type.starts_with("application/vnd.kubernetes.protobuf") { Self::Protobuf } else { Self::Json }
    }
}

fn or_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(input: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or_default())
}

fn is_set<'de, D: Deserializer<'de>>(input: D) -> Result<bool, D::Error> {
    Ok(Option::<serde::de::IgnoredAny>::deserialize(input)?.is_some())
}

/// The metadata that we use.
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
    pub labels: BTreeMap<String, String>,
    #[serde(deserialize_with = "or_default")]
    pub annotations: BTreeMap<String, String>,
}

/// A binding's subject, or its role.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Hash)]
#[serde(default)]
pub struct Reference {
    pub kind: String,
    pub name: String,
    pub namespace: String,
}

/// Any object, with only the fields that we use. Over protobuf, `spec` and `data` are null.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct Object {
    pub metadata: Meta,
    #[serde(deserialize_with = "or_default")]
    pub subjects: Vec<Reference>,
    pub role_ref: Reference,
    pub spec: Value,
    pub data: Value,
}

impl Object {
    /// Picks our fields from an object that was fetched whole.
    pub fn from_json(value: &Value) -> Result<Self, Failure> {
        Self::deserialize(value).map_err(malformed)
    }

    /// Skipping an object that we cannot place could lose a tenant, so it fails its list or watch.
    fn named(self) -> Result<Self, Failure> {
        if self.metadata.name.is_empty() { Err(malformed("an object has no name")) } else { Ok(self) }
    }
}

/// The server's reason for a refusal.
#[derive(Clone, Debug, Default)]
pub struct ApiStatus {
    pub code: u16,
    pub message: String,
    pub retry_after: Duration,
}

impl ApiStatus {
    pub(crate) fn decode(encoding: Encoding, body: &[u8]) -> Self {
        let status = match encoding {
            Encoding::Json => serde_json::from_slice(body).ok().map(|value| json::status(&value)),
            Encoding::Protobuf => protobuf::status(body).ok(),
        };
        // A proxy's error page is no Status, but its start still helps.
        status.filter(|status| !status.message.is_empty()).unwrap_or_else(|| Self {
            message: String::from_utf8_lossy(&body[..body.len().min(200)]).trim().to_owned(),
            ..Self::default()
        })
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

enum ListFormat {
    Json(json::ListSplitter),
    Protobuf(protobuf::ListSplitter),
}

/// Decodes one page of a list from chunks of any size.
pub struct ListDecoder(ListFormat);

impl ListDecoder {
    /// Starts on a page.
    pub fn new(encoding: Encoding) -> Self {
        Self(match encoding {
            Encoding::Json => ListFormat::Json(json::ListSplitter::default()),
            Encoding::Protobuf => ListFormat::Protobuf(protobuf::ListSplitter::default()),
        })
    }

    /// Calls `each` with the objects that this chunk completes.
    pub fn push(&mut self, chunk: &[u8], each: &mut dyn FnMut(Object)) -> Result<(), Failure> {
        match &mut self.0 {
            ListFormat::Json(splitter) => splitter.push(chunk, each),
            ListFormat::Protobuf(splitter) => splitter.push(chunk, each),
        }
    }

    /// Fails unless the page was whole: half a list must never pass for a short one.
    pub fn finish(self) -> Result<Page, Failure> {
        let page = match self.0 {
            ListFormat::Json(splitter) => splitter.finish(),
            ListFormat::Protobuf(splitter) => splitter.finish(),
        }?;
        if page.resource_version.is_empty() { Err(malformed("the list has no resourceVersion")) } else { Ok(page) }
    }
}

/// A change that a watch reports. An `ERROR` event is a [`Failure`].
#[derive(Debug, PartialEq)]
pub enum WatchEvent {
    Applied(Object),
    Deleted(Object),
    Bookmark(Object),
}

impl WatchEvent {
    fn new(kind: &str, object: Object) -> Result<Self, Failure> {
        match kind {
            "ADDED" | "MODIFIED" => object.named().map(Self::Applied),
            "DELETED" => object.named().map(Self::Deleted),
            "BOOKMARK" => Ok(Self::Bookmark(object)),
            // It may have carried a change, which only a new list can recover.
            _ => Err(malformed(format_args!("unknown event type {kind:?}"))),
        }
    }
}

/// Decodes a watch from chunks of any size.
pub struct WatchDecoder {
    encoding: Encoding,
    buffer: bytes::BytesMut,
    /// How much of the buffer is known to hold no line end.
    scanned: usize,
}

impl WatchDecoder {
    /// Starts on a watch.
    pub fn new(encoding: Encoding) -> Self {
        Self { encoding, buffer: bytes::BytesMut::new(), scanned: 0 }
    }

    /// Takes more bytes. Call [`Self::next_event`] until it has none before the next push.
    pub fn push(&mut self, chunk: &[u8]) {
        self.buffer.extend_from_slice(chunk);
    }

    /// The next whole event.
    pub fn next_event(&mut self) -> Result<Option<WatchEvent>, Failure> {
        if self.encoding == Encoding::Protobuf {
            let Some(prefix) = self.buffer.first_chunk() else { return Ok(None) };
            let length = u32::from_be_bytes(*prefix) as usize;
            if length > MAX_OBJECT_BYTES {
                return Err(too_large());
            }
            let whole = self.buffer.len() >= 4 + length;
            return whole.then(|| protobuf::event(&self.buffer.split_to(4 + length).freeze().slice(4..))).transpose();
        }
        while let Some(end) = self.buffer[self.scanned..].iter().position(|byte| *byte == b'\n') {
            let line = self.buffer.split_to(std::mem::take(&mut self.scanned) + end + 1);
            if !line.trim_ascii().is_empty() {
                return json::event(&line).map(Some);
            }
        }
        self.scanned = self.buffer.len();
        if self.scanned > MAX_OBJECT_BYTES { Err(too_large()) } else { Ok(None) }
    }

    /// Fails if the watch ended inside an event.
    pub fn finish(&self) -> Result<(), Failure> {
        if self.buffer.is_empty() { Ok(()) } else { Err(malformed("the watch ended inside an event")) }
    }
}
