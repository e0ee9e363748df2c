//! Keeps billing events, in order and to a bound, until a receiver has taken them.

use std::collections::VecDeque;

const MAX_EVENTS: usize = 50_000;
const BATCH_EVENTS: usize = 200;

/// Events as one JSON array.
pub(crate) struct Batch {
    pub json: String,
    /// The number of the event after its last.
    end: u64,
}

/// Events are numbered from 0. Each has been delivered or dropped, or is still queued.
#[derive(Default)]
pub(crate) struct Outbox {
    events: VecDeque<String>,
    pub delivered: u64,
    pub dropped: u64,
}

impl Outbox {
    pub fn push(&mut self, event: String) {
        if self.events.len() == MAX_EVENTS {
            self.events.pop_front();
            self.dropped += 1;
        }
        self.events.push_back(event);
    }

    pub fn queued(&self) -> u64 {
        self.events.len() as u64
    }

    /// The number of the oldest queued event, or of the next one if there is none.
    pub fn first(&self) -> u64 {
        self.delivered + self.dropped
    }

    /// The oldest events. They stay until [`Self::confirm`].
    pub fn batch(&self) -> Option<Batch> {
        let events = Vec::from_iter(self.events.iter().take(BATCH_EVENTS).map(String::as_str));
        (!events.is_empty()).then(|| Batch {
            json: format!("[{}]", events.join(",")),
            end: self.first() + events.len() as u64,
        })
    }

    pub fn confirm(&mut self, batch: &Batch) {
        // Some of it may have been dropped while it was on its way.
        let taken = batch.end.saturating_sub(self.first());
        self.events.drain(..taken as usize);
        self.delivered += taken;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbers(batch: &Batch) -> Vec<usize> {
        serde_json::from_str(&batch.json).unwrap()
    }

    #[test]
    fn a_batch_comes_again_until_it_is_confirmed() {
        let mut outbox = Outbox::default();
        (0..2).for_each(|number| outbox.push(number.to_string()));
        let batch = outbox.batch().unwrap();
        outbox.push("2".to_owned());
        assert_eq!(numbers(&outbox.batch().unwrap()), [0, 1, 2]);
        outbox.confirm(&batch);
        outbox.confirm(&batch);
        assert_eq!(numbers(&outbox.batch().unwrap()), [2]);
    }

    #[test]
    fn a_full_buffer_drops_the_oldest_and_confirms_only_what_was_sent() {
        let mut outbox = Outbox::default();
        (0..MAX_EVENTS).for_each(|number| outbox.push(number.to_string()));
        let batch = outbox.batch().unwrap();
        (0..50).for_each(|_| outbox.push("0".to_owned()));
        outbox.confirm(&batch);
        assert_eq!((outbox.dropped, outbox.delivered), (50, 150));
        assert_eq!(numbers(&outbox.batch().unwrap())[0], BATCH_EVENTS);
    }
}
