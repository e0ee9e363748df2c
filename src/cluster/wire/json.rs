//! JSON. serde decodes each object; this only finds where one ends, which serde cannot do on
//! input that has not all arrived.

use serde::Deserialize;
use serde_json::Value;

use super::message::{MAX_OBJECT_BYTES, Page, WatchEvent, malformed, too_large};
use crate::{
    base::object::Object,
    cluster::failure::{ApiStatus, Failure},
};

const ITEMS_DEPTH: usize = 2;

#[derive(Default)]
pub(super) struct ListSplitter {
    /// The list without its items.
    envelope: Vec<u8>,
    item: Vec<u8>,
    depth: usize,
    in_items: bool,
    in_string: bool,
    escaped: bool,
}

impl ListSplitter {
    pub fn push(&mut self, chunk: &[u8], each: &mut dyn FnMut(Object)) -> Result<(), Failure> {
        for &byte in chunk {
            if self.in_items && self.depth == ITEMS_DEPTH {
                match byte {
                    b'{' => {}
                    b']' => self.in_items = false,
                    b',' | b' ' | b'\t' | b'\r' | b'\n' => continue,
                    _ => return Err(malformed("a list item is not an object")),
                }
            }
            if self.in_items {
                &mut self.item
            } else {
                &mut self.envelope
            }
            .push(byte);
            if self.in_string {
                self.in_string = self.escaped || byte != b'"';
                self.escaped = !self.escaped && byte == b'\\';
                continue;
            }
            match byte {
                b'"' => self.in_string = true,
                b'{' | b'[' => {
                    self.depth += 1;
                    self.in_items |=
                        byte == b'[' && self.depth == ITEMS_DEPTH && self.opens_items();
                }
                b'}' | b']' => {
                    self.depth = self
                        .depth
                        .checked_sub(1)
                        .ok_or_else(|| malformed("unbalanced JSON"))?;
                    if self.in_items && self.depth == ITEMS_DEPTH {
                        each(
                            serde_json::from_slice::<Object>(&self.item)
                                .map_err(malformed)?
                                .named()?,
                        );
                        self.item.clear();
                    }
                }
                _ => {}
            }
        }
        if self.item.len().max(self.envelope.len()) > MAX_OBJECT_BYTES {
            Err(too_large())
        } else {
            Ok(())
        }
    }

    fn opens_items(&self) -> bool {
        let before =
            |text: &[u8], end: &[u8]| text.trim_ascii_end().strip_suffix(end).map(<[u8]>::len);
        let key = before(&self.envelope, b"[").and_then(|end| before(&self.envelope[..end], b":"));
        let start = key.and_then(|end| before(&self.envelope[..end], b"\"items\""));
        start.is_some_and(|start| !self.envelope[..start].ends_with(b"\\"))
    }

    pub fn finish(self) -> Result<Page, Failure> {
        #[derive(Deserialize)]
        struct Envelope {
            metadata: Page,
            // Must be there, and by now empty. `deserialize_with` is what makes an `Option`
            // required.
            #[serde(rename = "items", deserialize_with = "Option::deserialize")]
            _items: Option<[(); 0]>,
        }
        serde_json::from_slice::<Envelope>(&self.envelope)
            .map(|envelope| envelope.metadata)
            .map_err(malformed)
    }
}

pub(super) fn event(line: &[u8]) -> Result<WatchEvent, Failure> {
    #[derive(Deserialize)]
    struct Event<T> {
        r#type: String,
        object: T,
    }
    let Event::<Object> { r#type, object } = serde_json::from_slice(line).map_err(malformed)?;
    if r#type == "ERROR" {
        let Event::<Value> { object, .. } = serde_json::from_slice(line).map_err(malformed)?;
        return Err(Failure::Status(status(&object)));
    }
    WatchEvent::new(&r#type, object)
}

pub(super) fn status(value: &Value) -> ApiStatus {
    ApiStatus {
        code: value["code"]
            .as_u64()
            .and_then(|code| code.try_into().ok())
            .unwrap_or_default(),
        message: value["message"].as_str().unwrap_or_default().to_owned(),
        ..ApiStatus::default()
    }
}
