//! Kubernetes' protobuf: four magic bytes, then an envelope whose second field is the object.
//!
//! Texts are read as bytes, since an annotation that is not UTF-8 must not fail a whole list.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;

use super::message::{MAX_OBJECT_BYTES, Page, WatchEvent, malformed, too_large};
use crate::{
    base::object::{Meta, Object, Reference},
    cluster::failure::{ApiStatus, Failure},
};

const MAGIC: &[u8] = b"k8s\0";
/// Keys of length-delimited fields 1 and 2.
const FIRST_FIELD: u8 = 1 << 3 | 2;
const SECOND_FIELD: u8 = 2 << 3 | 2;
const LONGEST_VARINT: usize = 10;

/// Any message whose first three fields are length-delimited: a map entry, the envelope, TypeMeta,
/// ListMeta, a RoleRef, a watch event.
#[derive(Clone, Message)]
struct Fields {
    #[prost(bytes = "bytes", tag = 1)]
    first: Bytes,
    #[prost(bytes = "bytes", tag = 2)]
    second: Bytes,
    #[prost(bytes = "bytes", tag = 3)]
    third: Bytes,
}

#[derive(Clone, Message)]
struct ObjectMeta {
    #[prost(bytes = "bytes", tag = 1)]
    name: Bytes,
    #[prost(bytes = "bytes", tag = 3)]
    namespace: Bytes,
    #[prost(bytes = "bytes", tag = 5)]
    uid: Bytes,
    #[prost(bytes = "bytes", tag = 6)]
    resource_version: Bytes,
    #[prost(bytes = "bytes", optional, tag = 9)]
    deletion_timestamp: Option<Bytes>,
    #[prost(message, repeated, tag = 11)]
    labels: Vec<Fields>,
    #[prost(message, repeated, tag = 12)]
    annotations: Vec<Fields>,
}

#[derive(Message)]
struct AnyObject {
    #[prost(message, required, tag = 1)]
    metadata: ObjectMeta,
}

#[derive(Message)]
struct Binding {
    #[prost(message, repeated, tag = 2)]
    subjects: Vec<Subject>,
    #[prost(message, required, tag = 3)]
    role_ref: Fields,
}

#[derive(Message)]
struct Subject {
    #[prost(bytes = "bytes", tag = 1)]
    kind: Bytes,
    #[prost(bytes = "bytes", tag = 3)]
    name: Bytes,
    #[prost(bytes = "bytes", tag = 4)]
    namespace: Bytes,
}

#[derive(Message)]
struct Status {
    #[prost(bytes = "bytes", tag = 3)]
    message: Bytes,
    #[prost(int32, tag = 6)]
    code: i32,
}

fn text(bytes: Bytes) -> String {
    str::from_utf8(&bytes).map_or_else(
        |_| String::from_utf8_lossy(&bytes).into_owned(),
        str::to_owned,
    )
}

/// From `Bytes`, so that fields share its memory rather than copy it.
fn decode<T: Message + Default>(bytes: &Bytes) -> Result<T, Failure> {
    T::decode(bytes.clone()).map_err(malformed)
}

fn is_binding(type_meta: &Bytes) -> Result<bool, Failure> {
    Ok(text(decode::<Fields>(type_meta)?.second).contains("RoleBinding"))
}

fn object(bytes: &Bytes, is_binding: bool) -> Result<Object, Failure> {
    let map = |entries: Vec<Fields>| -> BTreeMap<_, _> {
        // `collect` would sort and copy them once more, which shows in a first sync.
        let mut map = BTreeMap::new();
        map.extend(
            entries
                .into_iter()
                .map(|entry| (text(entry.first), text(entry.second))),
        );
        map
    };
    let meta = decode::<AnyObject>(bytes)?.metadata;
    let metadata = Meta {
        name: text(meta.name),
        namespace: text(meta.namespace),
        uid: text(meta.uid),
        resource_version: text(meta.resource_version),
        terminating: meta.deletion_timestamp.is_some_and(|time| !time.is_empty()),
        labels: map(meta.labels),
        annotations: map(meta.annotations),
        ..Meta::default()
    };
    let mut object = Object {
        metadata,
        ..Object::default()
    };
    if is_binding {
        let Binding { subjects, role_ref } = decode(bytes)?;
        let reference = |kind, name, namespace| Reference {
            kind: text(kind),
            name: text(name),
            namespace: text(namespace),
        };
        object.subjects = subjects
            .into_iter()
            .map(|who| reference(who.kind, who.name, who.namespace))
            .collect();
        object.role_ref = reference(role_ref.second, role_ref.third, Bytes::new());
    }
    Ok(object)
}

fn envelope(bytes: &[u8]) -> Result<Fields, Failure> {
    decode(&Bytes::copy_from_slice(
        bytes
            .strip_prefix(MAGIC)
            .ok_or_else(|| malformed("no protobuf prefix"))?,
    ))
}

pub(super) fn status(bytes: &[u8]) -> Result<ApiStatus, Failure> {
    let Status { message, code } = decode(&envelope(bytes)?.second)?;
    Ok(ApiStatus {
        code: code.try_into().unwrap_or_default(),
        message: text(message),
        ..ApiStatus::default()
    })
}

pub(super) fn event(frame: &Bytes) -> Result<WatchEvent, Failure> {
    let Fields {
        first: kind,
        second: extension,
        ..
    } = decode(frame)?;
    let raw = decode::<Fields>(&extension)?.first;
    if kind == "ERROR" {
        return Err(Failure::Status(status(&raw)?));
    }
    let envelope = envelope(&raw)?;
    WatchEvent::new(
        &text(kind),
        object(&envelope.second, is_binding(&envelope.first)?)?,
    )
}

#[derive(Default)]
pub(super) struct ListSplitter {
    buffer: Vec<u8>,
    seen_magic: bool,
    /// The bytes still to come of the list inside the envelope, once it has begun.
    list_left: Option<usize>,
    is_binding: bool,
    page: Page,
}

impl ListSplitter {
    pub fn push(&mut self, chunk: &[u8], each: &mut dyn FnMut(Object)) -> Result<(), Failure> {
        let mut buffer = std::mem::take(&mut self.buffer);
        buffer.extend_from_slice(chunk);
        let mut used = 0;
        while let Some(length) = self.step(&buffer[used..], each)? {
            used += length;
        }
        buffer.drain(..used);
        self.buffer = buffer;
        Ok(())
    }

    /// Takes one field from the front of `input`, and returns its length; `None` if it is not all
    /// here.
    fn step(
        &mut self,
        input: &[u8],
        each: &mut dyn FnMut(Object),
    ) -> Result<Option<usize>, Failure> {
        if !self.seen_magic {
            let Some(prefix) = input.get(..MAGIC.len()) else {
                return Ok(None);
            };
            self.seen_magic = true;
            return if prefix == MAGIC {
                Ok(Some(MAGIC.len()))
            } else {
                Err(malformed("no protobuf prefix"))
            };
        }
        let Some((&key, mut rest)) = input.split_first() else {
            return Ok(None);
        };
        if key & 0x87 != 2 {
            return Err(malformed("a list holds a field that is not a message"));
        }
        if rest.len() < LONGEST_VARINT && rest.iter().all(|byte| byte & 0x80 != 0) {
            return Ok(None);
        }
        let length = prost::decode_length_delimiter(&mut rest).map_err(malformed)?;
        let header = input.len() - rest.len();
        if key == SECOND_FIELD && self.list_left.is_none() {
            self.list_left = Some(length);
            return Ok(Some(header));
        }
        if length > MAX_OBJECT_BYTES {
            return Err(too_large());
        }
        let Some(value) = &rest.get(..length).map(Bytes::copy_from_slice) else {
            return Ok(None);
        };
        match (self.list_left, key) {
            (None, FIRST_FIELD) => self.is_binding = is_binding(value)?,
            (Some(1..), FIRST_FIELD) => {
                let Fields { second, third, .. } = decode(value)?;
                self.page = Page {
                    resource_version: text(second),
                    next: text(third),
                };
            }
            (Some(1..), SECOND_FIELD) => each(object(value, self.is_binding)?.named()?),
            _ => {}
        }
        if let Some(left @ 1..) = &mut self.list_left {
            *left = left
                .checked_sub(header + length)
                .ok_or_else(|| malformed("an item runs past its list"))?;
        }
        Ok(Some(header + length))
    }

    pub fn finish(self) -> Result<Page, Failure> {
        if self.list_left == Some(0) && self.buffer.is_empty() {
            Ok(self.page)
        } else {
            Err(malformed("the list is cut short"))
        }
    }
}
