//! One page of the backlog: the ConfigMaps in which billing events outlast a process.
//!
//! No process owns a page. Each write names the version that it read, so the server puts them in order.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use miniz_oxide::{deflate::compress_to_vec_zlib, inflate::decompress_to_vec_zlib_with_limit};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{outbox::Outbox, record::Millis};
use crate::base::labels::BACKLOG_LABEL;

/// The chart grants the right to write each by its name.
pub const PAGES: usize = 64;
/// Twice as many, with the longest names, stay below the 1 MiB that a ConfigMap may hold.
pub(crate) const PAGE_EVENTS: usize = 2000;
/// It has only marks, the highest of which says how far pods have been billed.
pub(crate) const PODS_PAGE: &str = "nswatch-billing-pods";
const MAX_MARKS: usize = 200;
const MAX_EVENTS_BYTES: usize = 32 << 20;
const SUMMARY_KEY: &str = "summary.json";
const EVENTS_KEY: &str = "events.json.zz";

pub(crate) fn page_name(index: usize) -> String {
    format!("nswatch-billing-{index}")
}

/// What can be known of a page without unpacking it.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Summary {
    /// The events that wait for the receiver.
    pub waiting: usize,
    /// Those that are set aside.
    pub refused: usize,
    /// When they began to wait, or one was last delivered, in milliseconds since 1970.
    pub since: Millis,
    /// The last hour that it has open records of.
    pub(crate) open_hour: Option<Millis>,
    /// Who sends its events, and until when. It only spares the receiver repeats.
    pub(crate) claim: Option<(String, Millis)>,
}

impl Summary {
    /// Takes a ConfigMap's `data`.
    pub(crate) fn of(data: &Value) -> Self {
        let text = data[SUMMARY_KEY].as_str().unwrap_or_default();
        serde_json::from_str(text).unwrap_or_default()
    }

    pub(crate) fn is_free_for(&self, process: &str, now: Millis) -> bool {
        (self.claim.as_ref()).is_none_or(|(holder, until)| holder == process || *until <= now)
    }
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub(crate) struct Page {
    #[serde(skip)]
    pub summary: Summary,
    pub events: Outbox,
    /// The time of each process's last addition. After a write with no answer, it tells that
    /// process whether the write was made.
    pub marks: BTreeMap<String, Millis>,
}

impl Page {
    pub fn mark(&mut self, process: &str, mark: Millis) {
        self.marks.insert(process.to_owned(), mark);
        if self.marks.len() > MAX_MARKS {
            let oldest = self.marks.values().min().copied();
            self.marks.retain(|_, mark| Some(*mark) != oldest);
        }
    }

    pub fn decode(config_map: &Value) -> Result<Self, String> {
        let Some(text) = config_map["binaryData"][EVENTS_KEY].as_str() else {
            return Ok(Self::default());
        };
        let packed = BASE64_STANDARD
            .decode(text)
            .map_err(|error| error.to_string())?;
        let json = decompress_to_vec_zlib_with_limit(&packed, MAX_EVENTS_BYTES);
        let json = json.map_err(|error| error.to_string())?;
        Ok(Self {
            summary: Summary::of(&config_map["data"]),
            ..serde_json::from_slice(&json).map_err(|error| error.to_string())?
        })
    }

    /// A ConfigMap with no content, which leaves that of one that exists as it is.
    pub fn blank(name: &str) -> Value {
        let metadata = json!({"name": name, "labels": {BACKLOG_LABEL: "true"}});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
    }

    pub fn encode(&mut self, mut config_map: Value, now: Millis) -> Value {
        let summary = &mut self.summary;
        if summary.waiting == 0 || self.events.waiting() < summary.waiting {
            summary.since = now;
        }
        (summary.waiting, summary.refused) = (self.events.waiting(), self.events.refused.len());
        summary.open_hour = self.events.open_hours().map(|(_, last)| last);
        let packed = compress_to_vec_zlib(&serde_json::to_vec(self).unwrap_or_default(), 3);
        config_map["data"] = json!({SUMMARY_KEY: json!(self.summary).to_string()});
        config_map["binaryData"] = json!({EVENTS_KEY: BASE64_STANDARD.encode(packed)});
        config_map
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::usage::record::Record;

    #[test]
    fn twice_a_page_of_the_longest_names_fits_a_config_map_and_opens_whole() {
        let (mut page, mut rng) = (Page::default(), fastrand::Rng::with_seed(1));
        let mut name =
            || String::from_iter((0..63).map(|_| rng.alphanumeric().to_ascii_lowercase()));
        for _ in 0..2 * PAGE_EVENTS {
            let mut record = Record::of_call(&name(), 1);
            (record.payer.tenant, record.item.environment) = (name().into(), name().into());
            record.payer.customer = Some(name().into());
            record.resources.cpu_seconds = 0.25;
            page.events.add(record);
        }
        page.events.seal(PAGE_EVENTS, 1);
        let config_map = page.encode(Page::blank("p"), 5);
        let bytes = config_map["binaryData"].to_string().len() / 4 * 3;
        assert!(bytes < 1 << 20, "{bytes}");
        assert!(Page::decode(&config_map) == Ok(page));
    }
}
