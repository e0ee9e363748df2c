//! The read side of delivery: snapshot, records and counters.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    Dispatcher, no_such_tenant,
    track::{Track, Work},
};
use crate::{
    base::{
        error::Result,
        model::{EventKind, Phase, Record, Status},
    },
    engine::registry::Farewell,
};

const MAX_PROBLEMS: usize = 100;

impl Dispatcher {
    pub fn is_served(&self, name: &str) -> bool {
        self.tracks.get(name).is_some_and(Track::is_served)
    }

    /// The names that are served, in no order.
    pub fn served(&self) -> Vec<Arc<str>> {
        self.tracks.iter().filter(|(_, track)| track.is_served()).map(|(name, _)| name.clone()).collect()
    }

    /// Whether nothing is queued or running, for one tenant or for all.
    pub fn is_settled(&self, name: Option<&str>) -> bool {
        match name {
            Some(name) => self
                .tracks
                .get(name)
                .is_none_or(|track| track.slots.iter().all(|slot| !matches!(slot.work, Work::Queued | Work::Running))),
            None => self.subscribers.iter().all(|whose| whose.running == 0 && whose.queue.is_empty()),
        }
    }

    /// False for a delivery that is no longer out, and for an add or resync whose tenant has left.
    pub fn is_wanted(&self, id: u64) -> bool {
        self.in_flight.get(&id).is_some_and(|delivery| {
            let slot = || self.tracks.get(&delivery.name)?.slots.get(self.position(delivery.subscriber)?);
            matches!(delivery.kind, EventKind::Removed | EventKind::Released)
                || slot().is_some_and(|slot| slot.farewell.is_none())
        })
    }

    pub fn record(&self, name: &str) -> Result<Record> {
        let removed = || self.removed.iter().rfind(|farewell| farewell.tenant.name() == name);
        match self.tracks.get(name) {
            Some(track) => Ok(track.record(&self.subscribers)),
            None => removed().map(|farewell| removed_record(farewell)).ok_or_else(|| no_such_tenant(name)),
        }
    }

    /// Every record, in no order.
    pub fn records(&self) -> Vec<Record> {
        let live = self.tracks.values().map(|track| track.record(&self.subscribers));
        live.chain(self.last_farewells().into_values().map(removed_record)).collect()
    }

    pub fn fill_status(&self, status: &mut Status) {
        status.tenants = Phase::ALL.iter().map(|phase| (*phase, 0)).collect();
        status.tenants[Phase::Removed as usize].1 = self.last_farewells().len();
        for track in self.tracks.values() {
            status.tenants[track.phase() as usize].1 += 1;
            for (slot, subscriber) in track.slots.iter().zip(&self.subscribers) {
                if slot.is_troubled() && status.problems.len() < MAX_PROBLEMS {
                    status.problems.push(track.state(slot, subscriber));
                }
            }
        }
        status.problems.sort_unstable_by(|a, b| (&a.tenant, &a.subscriber).cmp(&(&b.tenant, &b.subscriber)));
        status.subscribers = self.subscribers.iter().map(|subscriber| subscriber.status()).collect();
    }

    /// The latest farewell of each name that has no tenant now.
    fn last_farewells(&self) -> BTreeMap<&str, &Farewell> {
        let named = self.removed.iter().map(|farewell| (farewell.tenant.name(), &**farewell));
        named.filter(|(name, _)| !self.tracks.contains_key(*name)).collect()
    }
}

fn removed_record(farewell: &Farewell) -> Record {
    Record {
        tenant: farewell.tenant.clone(),
        phase: Phase::Removed,
        reason: Some(farewell.reason),
        subscribers: Vec::new(),
    }
}
