//! Billing events that no receiver has taken yet, in a process or in a page of the backlog.

use std::collections::{BTreeMap, HashMap, VecDeque, btree_map::Entry};

use serde::{Deserialize, Serialize};

use super::{
    events::{Event, event_of},
    record::{Key, Millis, Record},
};

/// An event that the receiver refuses for good.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Refused {
    /// As it was sent.
    pub event: Event,
    /// The receiver's answer.
    pub cause: String,
}

/// The ids of events that need not be sent again, each with its cause if it was refused.
pub(crate) type Settled = HashMap<String, Option<String>>;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub(crate) struct Outbox {
    /// Never sent, so they have no id and may still grow.
    #[serde(with = "as_list")]
    open: BTreeMap<Key, Record>,
    /// They may have been sent, so they never change.
    pub sealed: VecDeque<Event>,
    pub refused: Vec<Refused>,
}

impl Outbox {
    pub fn waiting(&self) -> usize {
        self.open.len() + self.sealed.len()
    }

    pub fn len(&self) -> usize {
        self.waiting() + self.refused.len()
    }

    pub fn add(&mut self, record: Record) {
        match self.open.entry(record.key()) {
            Entry::Occupied(mut known) => known.get_mut().add(&record),
            Entry::Vacant(place) => drop(place.insert(record)),
        }
    }

    pub fn append(&mut self, mut other: Self) {
        other.open.into_values().for_each(|record| self.add(record));
        self.sealed.append(&mut other.sealed);
        self.refused.append(&mut other.refused);
    }

    /// The first and the last hour that open records are of.
    pub fn open_hours(&self) -> Option<(Millis, Millis)> {
        let hour = |((hour, ..), _): (&Key, _)| *hour;
        (self.open.first_key_value().map(hour)).zip(self.open.last_key_value().map(hour))
    }

    /// Takes out what `other` can add to its own records, and what it has room for besides.
    pub fn take_for(&mut self, other: &Self, capacity: usize) -> Self {
        let mut room = capacity.saturating_sub(other.len());
        let mut share = |wanted: usize| {
            let given = wanted.min(room);
            room -= given;
            given
        };
        let (sealed, refused) = (share(self.sealed.len()), share(self.refused.len()));
        let fits = |key: &Key, _: &mut Record| other.open.contains_key(key) || share(1) == 1;
        Self {
            sealed: self.sealed.drain(..sealed).collect(),
            refused: self.refused.drain(..refused).collect(),
            open: self.open.extract_if(.., fits).collect(),
        }
    }

    /// Turns the oldest records into events, unless earlier ones still wait: while those do, the
    /// receiver may be down, and records that stay open take no more room as they grow.
    /// `id` must never have been given before, in any process.
    pub fn seal(&mut self, most: usize, id: u128) {
        if self.sealed.is_empty() {
            let oldest = std::iter::from_fn(|| self.open.pop_first()).take(most);
            let event = |(index, (_, record))| event_of(&record, format!("{id:032x}-{index}"));
            self.sealed.extend(oldest.enumerate().map(event));
        }
    }

    /// Ends the wait of these events, and takes those that it had out of `settled`.
    pub fn settle(&mut self, settled: &mut Settled) {
        self.sealed.retain(|event| {
            let outcome = settled.remove(&event.id);
            if let Some(Some(cause)) = outcome.clone() {
                let event = event.clone();
                self.refused.push(Refused { event, cause });
            }
            outcome.is_none()
        });
    }

    /// Drops what is over the capacity, the least useful first, and returns how many.
    pub fn truncate(&mut self, capacity: usize) -> usize {
        let excess = self.len().saturating_sub(capacity);
        for _ in 0..excess {
            if self.refused.pop().is_none() && self.open.pop_first().is_none() {
                self.sealed.pop_back();
            }
        }
        excess
    }
}

mod as_list {
    use serde::{Deserializer, Serializer};

    use super::*;

    pub fn serialize<S: Serializer>(
        open: &BTreeMap<Key, Record>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        to.collect_seq(open.values())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<BTreeMap<Key, Record>, D::Error> {
        let records = Vec::<Record>::deserialize(from)?.into_iter();
        Ok(records.map(|record| (record.key(), record)).collect())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn of(calls: impl IntoIterator<Item = (&'static str, u64)>) -> Outbox {
        let mut outbox = Outbox::default();
        for (function, second) in calls {
            outbox.add(Record::of_call(function, second));
        }
        outbox
    }

    #[test]
    fn records_are_merged_but_never_across_an_hour() {
        let mut outbox = of([("f", 10), ("f", 3599), ("f", 3600), ("g", 20)]);
        outbox.seal(10, 7);
        let got = outbox.sealed.iter().map(|event| {
            let event: Value = event.json.parse().unwrap();
            let clock = |time: &Value| time.as_str().unwrap()[11..23].to_owned();
            let (data, time) = (&event["data"], clock(&event["time"]));
            let (start, end) = (clock(&data["start"]), clock(&data["end"]));
            format!("{} {start} {end} {time}", data["calls"])
        });
        let want = [
            "2 00:00:10.000 01:00:00.000 00:59:59.999",
            "1 00:00:20.000 00:00:21.000 00:00:21.000",
            "1 01:00:00.000 01:00:01.000 01:00:01.000",
        ];
        assert_eq!(Vec::from_iter(got), want);
    }

    #[test]
    fn an_event_that_may_have_been_sent_never_changes() {
        let mut outbox = of([("f", 1)]);
        outbox.seal(10, 1);
        let sent = outbox.sealed.clone();
        outbox.append(of([("f", 2), ("f", 3)]));
        outbox.seal(10, 2);
        assert_eq!((&outbox.sealed, outbox.waiting()), (&sent, 2));

        let cause = Some("400".to_owned());
        let mut settled = Settled::from([(sent[0].id.clone(), cause), ("other".to_owned(), None)]);
        outbox.settle(&mut settled);
        assert_eq!((&outbox.refused[0].event, outbox.waiting()), (&sent[0], 1));
        assert_eq!(Vec::from_iter(settled.into_keys()), ["other"]);
    }

    #[test]
    fn a_full_page_still_takes_what_it_can_merge() {
        let (page, mut new) = (of([("f", 1), ("g", 1)]), of([("a", 2), ("b", 2), ("g", 2)]));
        assert_eq!(new.take_for(&page, 2), of([("g", 2)]));
        assert_eq!(new.take_for(&page, 3), of([("a", 2)]));
        assert_eq!(new, of([("b", 2)]));
    }

    #[test]
    fn a_full_outbox_drops_its_oldest_records() {
        let mut outbox = of([("f", 1), ("f", 4000), ("f", 8000)]);
        assert_eq!(outbox.truncate(2), 1);
        assert_eq!(outbox, of([("f", 4000), ("f", 8000)]));
    }
}
