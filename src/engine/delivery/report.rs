//! The read side of delivery: snapshot, records and counters.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    Dispatcher, no_such_tenant,
    subscriber::View,
    tenant_deliveries::{TenantDeliveries, Work},
};
use crate::{
    base::{
        error::Result,
        model::{EventKind, Phase, Record, Status},
    },
    engine::registry::Departure,
};

const MAX_PROBLEMS: usize = 100;

impl Dispatcher {
    pub fn is_served(&self, name: &str) -> bool {
        self.tenants
            .get(name)
            .is_some_and(TenantDeliveries::is_served)
    }

    /// The names that are served, in no order.
    pub fn served(&self) -> Vec<Arc<str>> {
        self.tenants
            .iter()
            .filter(|(_, deliveries)| deliveries.is_served())
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// Whether nothing is queued or running, for one tenant or for all.
    pub fn is_settled(&self, name: Option<&str>) -> bool {
        match name {
            Some(name) => self.tenants.get(name).is_none_or(|deliveries| {
                deliveries
                    .slots
                    .iter()
                    .all(|slot| !matches!(slot.work, Work::Queued | Work::Running))
            }),
            None => self
                .subscribers
                .iter()
                .all(|whose| whose.running == 0 && whose.queue.is_empty()),
        }
    }

    /// False for a delivery that is no longer out, and for an add or resync whose tenant has left.
    pub fn is_wanted(&self, id: u64) -> bool {
        self.in_flight.get(&id).is_some_and(|delivery| {
            let slot = || {
                self.tenants
                    .get(&delivery.name)?
                    .slots
                    .get(self.position(delivery.subscriber)?)
            };
            matches!(delivery.kind, EventKind::Removed | EventKind::Released)
                || slot().is_some_and(|slot| slot.departure.is_none())
        })
    }

    pub fn record(&self, name: &str) -> Result<Record> {
        let removed = || {
            self.removed
                .iter()
                .rfind(|departure| departure.tenant.name() == name)
        };
        match self.tenants.get(name) {
            Some(deliveries) => Ok(deliveries.record(&self.subscribers)),
            None => removed()
                .map(|departure| removed_record(departure))
                .ok_or_else(|| no_such_tenant(name)),
        }
    }

    /// Whether any subscriber is the host's.
    pub fn has_host_subscriber(&self) -> bool {
        self.subscribers
            .iter()
            .any(|subscriber| subscriber.view == View::Served)
    }

    /// The labelled tenants that one of the host's subscribers does not serve as they are now,
    /// each with the cause.
    pub fn unconfirmed(&self) -> impl Iterator<Item = (&Arc<str>, String)> {
        let labelled = self
            .tenants
            .iter()
            .filter(|(_, deliveries)| deliveries.is_labelled());
        labelled.filter_map(|(name, deliveries)| {
            if !deliveries.is_served() {
                return Some((name, "it has no rights there".to_owned()));
            }
            let mut slots = deliveries.slots.iter().zip(&self.subscribers);
            let (slot, subscriber) = slots.find(|(slot, whose)| {
                whose.view == View::Served && (!slot.serves() || slot.is_behind())
            })?;
            let state = deliveries.state(slot, subscriber);
            let error = state
                .last_error
                .map(|error| format!(": {error}"))
                .unwrap_or_default();
            Some((
                name,
                format!("{} is {}{error}", state.subscriber, state.phase),
            ))
        })
    }

    /// Every record, in no order.
    pub fn records(&self) -> Vec<Record> {
        let live = self
            .tenants
            .values()
            .map(|deliveries| deliveries.record(&self.subscribers));
        live.chain(self.last_departures().into_values().map(removed_record))
            .collect()
    }

    pub fn fill_status(&self, status: &mut Status) {
        status.tenants = Phase::ALL.iter().map(|phase| (*phase, 0)).collect();
        status.tenants[Phase::Removed as usize].1 = self.last_departures().len();
        for deliveries in self.tenants.values() {
            status.tenants[deliveries.phase() as usize].1 += 1;
            for (slot, subscriber) in deliveries.slots.iter().zip(&self.subscribers) {
                if slot.is_troubled() && status.problems.len() < MAX_PROBLEMS {
                    status.problems.push(deliveries.state(slot, subscriber));
                }
            }
        }
        status
            .problems
            .sort_unstable_by(|a, b| (&a.tenant, &a.subscriber).cmp(&(&b.tenant, &b.subscriber)));
        status.subscribers = self
            .subscribers
            .iter()
            .map(|subscriber| subscriber.status())
            .collect();
    }

    /// The latest departure of each name that has no tenant now.
    fn last_departures(&self) -> BTreeMap<&str, &Departure> {
        let named = self
            .removed
            .iter()
            .map(|departure| (departure.tenant.name(), &**departure));
        named
            .filter(|(name, _)| !self.tenants.contains_key(*name))
            .collect()
    }
}

fn removed_record(departure: &Departure) -> Record {
    Record {
        tenant: departure.tenant.clone(),
        phase: Phase::Removed,
        reason: Some(departure.reason),
        subscribers: Vec::new(),
    }
}
