//! Decides who is told what, and when to retry. Pure: time and the seed are inputs.
//!
//! Call `handle_*`, then [`Dispatcher::poll_output`] until it is empty, and call
//! [`Dispatcher::handle_timeout`] at [`Dispatcher::next_deadline`].
//!
//! Invariant: a slot is in its subscriber's queue exactly while it is `Queued`, in `in_flight`
//! while it is `Running` or `Stuck`, and has a timer while its handler runs or it is in `Backoff`.

mod report;
pub(crate) mod subscriber;
mod tenant_deliveries;

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
    time::Instant,
};

use foldhash::HashMap;
use subscriber::{SubscribeOptions, Subscriber, SubscriberId, View};
use tenant_deliveries::{Failure, Presence, Slot, Stage, TenantDeliveries, Work};

use super::registry::Departure;
use crate::base::{
    error::{Error, ErrorKind, Result, printable},
    model::{Event, EventKind, Outcome, SubscriberState, Tenant},
};

const MAX_SUBSCRIBERS: usize = 256;
const MAX_REMOVED_RECORDS: usize = 1024;

pub(crate) enum Output {
    Deliver {
        to: SubscriberId,
        id: u64,
        event: Event,
    },
    /// A delivery failed, or got stuck.
    Trouble(SubscriberState),
}

struct InFlight {
    subscriber: SubscriberId,
    name: Arc<str>,
    kind: EventKind,
    /// `None` until the handler is called.
    stuck_at: Option<Instant>,
}

pub(crate) struct Dispatcher {
    /// The rules begin to bind a static tenant when it gets the label, so that is news then.
    pub enforces_rules: bool,
    subscribers: Vec<Subscriber>,
    tenants: HashMap<Arc<str>, TenantDeliveries>,
    in_flight: HashMap<u64, InFlight>,
    timers: BTreeSet<(Instant, SubscriberId, Arc<str>)>,
    removed: VecDeque<Arc<Departure>>,
    troubles: VecDeque<Output>,
    last_id: u64,
    rng: fastrand::Rng,
}

impl Dispatcher {
    pub fn new(seed: u64) -> Self {
        Self {
            enforces_rules: false,
            subscribers: Vec::new(),
            tenants: HashMap::default(),
            in_flight: HashMap::default(),
            timers: BTreeSet::new(),
            removed: VecDeque::new(),
            troubles: VecDeque::new(),
            last_id: 0,
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    pub fn reserve(&mut self, total: usize) {
        self.tenants
            .reserve(total.saturating_sub(self.tenants.len()));
    }

    pub fn subscribe(
        &mut self,
        options: &SubscribeOptions,
        view: View,
        now: Instant,
    ) -> Result<SubscriberId> {
        options.check()?;
        let find = |name: &str| {
            self.subscribers
                .iter()
                .position(|known| *known.name == *name)
        };
        if find(&options.name).is_some() {
            let message = format!(
                "a subscriber is named {:?} already: choose another name",
                options.name
            );
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        if self.subscribers.len() >= MAX_SUBSCRIBERS {
            let message = format!(
                "a manager takes at most {MAX_SUBSCRIBERS} subscribers: unsubscribe one first"
            );
            return Err(Error::new(ErrorKind::Limit, message));
        }
        // Naming only those that exist rules out a cycle.
        let after = options.after.iter().map(|name| {
            let message =
                || format!("there is no subscriber {name:?} to come after: subscribe it first");
            find(name).ok_or_else(|| Error::new(ErrorKind::NotFound, message()))
        });
        let after = after.collect::<Result<_>>()?;
        self.last_id += 1;
        let id = SubscriberId(self.last_id);
        self.subscribers
            .push(Subscriber::new(id, options, view, after));
        for deliveries in self.tenants.values_mut() {
            deliveries.edit_slots(|slots| slots.push(Slot::default()));
        }
        self.advance_all(now);
        Ok(id)
    }

    pub fn unsubscribe(&mut self, id: SubscriberId, now: Instant) {
        let Some(position) = self.position(id) else {
            return;
        };
        self.subscribers.remove(position);
        for subscriber in &mut self.subscribers {
            subscriber.after.retain(|first| *first != position);
            subscriber
                .after
                .iter_mut()
                .for_each(|first| *first -= usize::from(*first > position));
        }
        self.in_flight
            .retain(|_, delivery| delivery.subscriber != id);
        self.timers.retain(|(_, whose, _)| *whose != id);
        for deliveries in self.tenants.values_mut() {
            deliveries.edit_slots(|slots| drop(slots.remove(position)));
        }
        self.advance_all(now);
    }

    pub fn handle_joined(&mut self, tenant: Arc<Tenant>, has_rights: bool, now: Instant) {
        let name = tenant.name.clone();
        let presence = Presence::Here { tenant, has_rights };
        if let Some(deliveries) = self.tenants.get_mut(&name) {
            deliveries.presence = presence;
            // The tenant is served again only once a failed removal has been retried.
            for (slot, subscriber) in deliveries.slots.iter_mut().zip(&self.subscribers) {
                wake(slot, subscriber.id, &name, &mut self.timers);
            }
        } else {
            let slots = self.subscribers.iter().map(|_| Slot::default()).collect();
            self.tenants
                .insert(name.clone(), TenantDeliveries { presence, slots });
        }
        self.advance(&name, now);
    }

    /// A tenant that once had its rights stays so: lost rights are repaired, not a removal.
    pub fn handle_changed(&mut self, tenant: Arc<Tenant>, has_rights: bool, now: Instant) {
        let name = tenant.name.clone();
        let Some(deliveries) = self.tenants.get_mut(&name) else {
            return;
        };
        let old = deliveries.tenant();
        let changed = *old != tenant;
        let relabelled = (&old.labels, &old.terms) != (&tenant.labels, &tenant.terms)
            || (self.enforces_rules && old.is_followed() != tenant.is_followed());
        deliveries.presence = Presence::Here {
            tenant,
            has_rights: has_rights || deliveries.is_served(),
        };
        for (slot, subscriber) in deliveries.slots.iter_mut().zip(&self.subscribers) {
            slot.needs_resync |= relabelled || (changed && subscriber.view == View::Everything);
            // What failed under the old labels may work under the new.
            if relabelled {
                wake(slot, subscriber.id, &name, &mut self.timers);
            }
        }
        self.advance(&name, now);
    }

    pub fn handle_left(&mut self, departure: Arc<Departure>, now: Instant) {
        let name = departure.tenant.name.clone();
        let Some(deliveries) = self.tenants.get_mut(&name) else {
            return;
        };
        for (slot, subscriber) in deliveries.slots.iter_mut().zip(&self.subscribers) {
            if slot.stage != Stage::Absent && slot.departure.is_none() {
                wake(slot, subscriber.id, &name, &mut self.timers);
                slot.failure = None;
                slot.due_since = None;
                slot.departure = Some(departure.clone());
            }
        }
        deliveries.presence = Presence::Gone(departure);
        self.advance(&name, now);
    }

    /// Tells subscribers of a tenant again, and retries at once what has failed.
    pub fn handle_resync(&mut self, name: &str, now: Instant) -> Result<()> {
        let deliveries = self
            .tenants
            .get_mut(name)
            .ok_or_else(|| no_such_tenant(name))?;
        let name = deliveries.tenant().name.clone();
        for (slot, subscriber) in deliveries.slots.iter_mut().zip(&self.subscribers) {
            slot.needs_resync = true;
            wake(slot, subscriber.id, &name, &mut self.timers);
        }
        self.advance(&name, now);
        Ok(())
    }

    /// Retries at once a delivery that the provisioner had failed.
    pub fn handle_provisioned(&mut self, name: &Arc<str>, now: Instant) {
        let Some(deliveries) = self.tenants.get_mut(name) else {
            return;
        };
        for (slot, subscriber) in deliveries.slots.iter_mut().zip(&self.subscribers) {
            if subscriber.view == View::Everything {
                wake(slot, subscriber.id, name, &mut self.timers);
            }
        }
        self.advance(name, now);
    }

    /// Starts a delivery's stuck clock, as its handler is called. Returns false if it is no longer
    /// out.
    pub fn handle_started(&mut self, id: u64, now: Instant) -> bool {
        let Some(delivery) = self.in_flight.get_mut(&id) else {
            return false;
        };
        if let Some(subscriber) = self
            .subscribers
            .iter()
            .find(|known| known.id == delivery.subscriber)
            && delivery.stuck_at.is_none()
        {
            let at = *delivery.stuck_at.insert(now + subscriber.stuck_after);
            self.timers
                .insert((at, subscriber.id, delivery.name.clone()));
        }
        true
    }

    pub fn handle_outcome(&mut self, id: u64, outcome: Outcome, now: Instant) -> Result<()> {
        let late = || {
            Error::new(
                ErrorKind::Late,
                format!("delivery {id} was answered already, or its subscriber has left"),
            )
        };
        let InFlight {
            subscriber,
            name,
            kind,
            stuck_at,
        } = self.in_flight.remove(&id).ok_or_else(late)?;
        let position = self.position(subscriber).ok_or_else(late)?;
        let deliveries = self.tenants.get_mut(&name).ok_or_else(late)?;
        let (slot, subscriber) = (
            &mut deliveries.slots[position],
            &mut self.subscribers[position],
        );
        if std::mem::take(&mut slot.work) == Work::Stuck {
            subscriber.stuck -= 1;
        } else {
            subscriber.running -= 1;
            if let Some(at) = stuck_at {
                self.timers.remove(&(at, subscriber.id, name.clone()));
            }
        }
        let (message, is_final) = match outcome {
            Outcome::Done => {
                subscriber
                    .count_delivered(now.saturating_duration_since(slot.due_since.unwrap_or(now)));
                slot.confirm(kind);
                self.advance(&name, now);
                return Ok(());
            }
            Outcome::Retry(message) => (message, false),
            Outcome::Final(message) => (message, true),
        };
        subscriber.failures += 1;
        let count = slot
            .failure
            .as_ref()
            .map_or(1, |failure| failure.count.saturating_add(1));
        let retry_at = now + subscriber.backoff.delay(count, &mut self.rng);
        slot.failure = Some(Box::new(Failure {
            count,
            message: printable(&message),
            retry_at,
        }));
        slot.needs_resync |= kind == EventKind::Resynced;
        slot.work = if is_final {
            Work::GaveUp
        } else {
            Work::Backoff
        };
        self.troubles.push_back(Output::Trouble(
            deliveries.state(&deliveries.slots[position], subscriber),
        ));

        let slot = &mut deliveries.slots[position];
        let leaving = matches!(kind, EventKind::Removed | EventKind::Released);
        if !leaving && slot.departure.is_some() {
            // The tenant went meanwhile, so there is nothing left to add.
            (slot.work, slot.failure) = (Work::Idle, None);
        } else if leaving && is_final {
            // Giving up on a clean-up must not block the next tenant of this name.
            slot.work = Work::Idle;
            slot.confirm(kind);
        } else if !is_final {
            self.timers.insert((retry_at, subscriber.id, name.clone()));
        }
        self.advance(&name, now);
        Ok(())
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.timers.first().map(|(at, ..)| *at)
    }

    pub fn handle_timeout(&mut self, now: Instant) {
        while self.next_deadline().is_some_and(|at| at <= now)
            && let Some((_, id, name)) = self.timers.pop_first()
            && let Some(position) = self.position(id)
            && let Some(deliveries) = self.tenants.get_mut(&name)
        {
            if deliveries.slots[position].work == Work::Running {
                deliveries.slots[position].work = Work::Stuck;
                let subscriber = &mut self.subscribers[position];
                subscriber.running -= 1;
                subscriber.stuck += 1;
                self.troubles.push_back(Output::Trouble(
                    deliveries.state(&deliveries.slots[position], subscriber),
                ));
            } else {
                deliveries.slots[position].work = Work::Idle;
            }
            self.advance(&name, now);
        }
    }

    /// The next thing to do. What a tenant's subscriber hears is decided here, as late as
    /// possible, which coalesces all that happened while it was queued.
    pub fn poll_output(&mut self, now: Instant) -> Option<Output> {
        if let Some(trouble) = self.troubles.pop_front() {
            return Some(trouble);
        }
        let has_turn =
            |whose: &Subscriber| whose.running < whose.concurrency && !whose.queue.is_empty();
        loop {
            let position = self.subscribers.iter().position(has_turn)?;
            let queue = &mut self.subscribers[position].queue;
            let name = queue.pop_front()?;
            if queue.is_empty() {
                queue.shrink_to(64);
            }
            let Some(deliveries) = self.tenants.get_mut(&name) else {
                continue;
            };
            let kind = deliveries.next_kind(position, &self.subscribers);
            let subscriber = &mut self.subscribers[position];
            let Some(kind) = kind.filter(|kind| subscriber.kinds.contains(kind)) else {
                (
                    deliveries.slots[position].work,
                    deliveries.slots[position].due_since,
                ) = (Work::Idle, None);
                self.advance(&name, now);
                continue;
            };
            let event = deliveries.event(position, kind);
            deliveries.slots[position].begin(kind);
            deliveries.slots[position].work = Work::Running;
            subscriber.running += 1;
            self.last_id += 1;
            self.in_flight.insert(
                self.last_id,
                InFlight {
                    subscriber: subscriber.id,
                    name,
                    kind,
                    stuck_at: None,
                },
            );
            return Some(Output::Deliver {
                to: subscriber.id,
                id: self.last_id,
                event,
            });
        }
    }

    /// Queues every subscriber whose turn has come, and forgets the tenant once all have let go.
    fn advance(&mut self, name: &Arc<str>, now: Instant) {
        let Some(deliveries) = self.tenants.get_mut(name) else {
            return;
        };
        let mut position = 0;
        while position < self.subscribers.len() {
            let idle = deliveries.slots[position].work == Work::Idle;
            if idle && let Some(kind) = deliveries.next_kind(position, &self.subscribers) {
                let (slot, subscriber) = (
                    &mut deliveries.slots[position],
                    &mut self.subscribers[position],
                );
                if !subscriber.kinds.contains(&kind) {
                    slot.begin(kind);
                    slot.confirm(kind);
                    // That may have been what an earlier subscriber was waiting for.
                    position = 0;
                    continue;
                }
                slot.work = Work::Queued;
                slot.due_since.get_or_insert(now);
                subscriber.queue.push_back(name.clone());
            }
            position += 1;
        }
        if let Presence::Gone(departure) = &deliveries.presence
            && deliveries
                .slots
                .iter()
                .all(|slot| slot.stage == Stage::Absent && slot.work == Work::Idle)
        {
            if self.removed.len() == MAX_REMOVED_RECORDS {
                self.removed.pop_front();
            }
            self.removed.push_back(departure.clone());
            self.tenants.remove(name);
        }
    }

    fn advance_all(&mut self, now: Instant) {
        self.sorted_names()
            .iter()
            .for_each(|name| self.advance(name, now));
    }

    /// Sorted, so that a run depends on its seed alone.
    pub fn sorted_names(&self) -> Vec<Arc<str>> {
        let mut names: Vec<_> = self.tenants.keys().cloned().collect();
        names.sort_unstable();
        names
    }

    fn position(&self, id: SubscriberId) -> Option<usize> {
        self.subscribers
            .iter()
            .position(|subscriber| subscriber.id == id)
    }
}

/// Ends a slot's wait for a retry.
fn wake(
    slot: &mut Slot,
    id: SubscriberId,
    name: &Arc<str>,
    timers: &mut BTreeSet<(Instant, SubscriberId, Arc<str>)>,
) {
    if let (Work::Backoff | Work::GaveUp, Some(failure)) = (slot.work, &slot.failure) {
        timers.remove(&(failure.retry_at, id, name.clone()));
        slot.work = Work::Idle;
    }
}

fn no_such_tenant(name: &str) -> Error {
    Error::new(
        ErrorKind::NotFound,
        format!("{name:?} is not a tenant: label the namespace, or add it"),
    )
}
