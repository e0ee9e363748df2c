//! Decodes the API server's answers one object at a time, so that memory stays bounded.
//!
//! `kube::Api` reads a whole page, and a watch line of any length, before it decodes either.

mod json;
pub(crate) mod message;
mod protobuf;
#[cfg(test)]
mod tests;

use super::{
    failure::{ApiStatus, Failure},
    wire::message::{MAX_OBJECT_BYTES, Page, WatchEvent, malformed, too_large},
};
use crate::base::object::Object;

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
        if content_type.starts_with("application/vnd.kubernetes.protobuf") {
            Self::Protobuf
        } else {
            Self::Json
        }
    }
}

impl ApiStatus {
    pub(crate) fn decode(encoding: Encoding, body: &[u8]) -> Self {
        let status = match encoding {
            Encoding::Json => serde_json::from_slice(body)
                .ok()
                .map(|value| json::status(&value)),
            Encoding::Protobuf => protobuf::status(body).ok(),
        };
        // A proxy's error page is no Status, but its start still helps.
        status
            .filter(|status| !status.message.is_empty())
            .unwrap_or_else(|| Self {
                message: String::from_utf8_lossy(&body[..body.len().min(200)])
                    .trim()
                    .to_owned(),
                ..Self::default()
            })
    }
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
        if page.resource_version.is_empty() {
            Err(malformed("the list has no resourceVersion"))
        } else {
            Ok(page)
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
        Self {
            encoding,
            buffer: bytes::BytesMut::new(),
            scanned: 0,
        }
    }

    /// Takes more bytes. Call [`Self::next_event`] until it has none before the next push.
    pub fn push(&mut self, chunk: &[u8]) {
        self.buffer.extend_from_slice(chunk);
    }

    /// The next whole event.
    pub fn next_event(&mut self) -> Result<Option<WatchEvent>, Failure> {
        if self.encoding == Encoding::Protobuf {
            let Some(prefix) = self.buffer.first_chunk() else {
                return Ok(None);
            };
            let length = u32::from_be_bytes(*prefix) as usize;
            if length > MAX_OBJECT_BYTES {
                return Err(too_large());
            }
            let whole = self.buffer.len() >= 4 + length;
            return whole
                .then(|| protobuf::event(&self.buffer.split_to(4 + length).freeze().slice(4..)))
                .transpose();
        }
        while let Some(end) = self.buffer[self.scanned..]
            .iter()
            .position(|byte| *byte == b'\n')
        {
            let line = self
                .buffer
                .split_to(std::mem::take(&mut self.scanned) + end + 1);
            if !line.trim_ascii().is_empty() {
                return json::event(&line).map(Some);
            }
        }
        self.scanned = self.buffer.len();
        if self.scanned > MAX_OBJECT_BYTES {
            Err(too_large())
        } else {
            Ok(None)
        }
    }

    /// Fails if the watch ended inside an event.
    pub fn finish(&self) -> Result<(), Failure> {
        if self.buffer.is_empty() {
            Ok(())
        } else {
            Err(malformed("the watch ended inside an event"))
        }
    }
}
