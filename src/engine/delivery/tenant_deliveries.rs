//! Where every subscriber is with one name, and what each must hear next.

use std::{sync::Arc, time::Instant};

use super::subscriber::{Subscriber, View};
use crate::{
    base::model::{
        Event, EventKind, Phase, Reason, Record, SubscriberPhase, SubscriberState, Tenant,
    },
    engine::registry::Departure,
};

/// What a subscriber has been told.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Stage {
    #[default]
    Absent,
    /// Told `added`, and may hold something even if it failed.
    Adding,
    Holding,
    /// Has confirmed `removed`.
    Releasing,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Work {
    #[default]
    Idle,
    Queued,
    Running,
    Stuck,
    Backoff,
    GaveUp,
}

#[derive(Debug)]
pub(super) struct Failure {
    pub count: u32,
    pub message: String,
    pub retry_at: Instant,
}

#[derive(Debug, Default)]
pub(super) struct Slot {
    pub stage: Stage,
    pub work: Work,
    pub needs_resync: bool,
    /// Set when the tenant that this subscriber holds has gone. It outlives a namesake's arrival.
    pub departure: Option<Arc<Departure>>,
    pub failure: Option<Box<Failure>>,
    pub due_since: Option<Instant>,
}

impl Slot {
    pub fn confirm(&mut self, kind: EventKind) {
        self.failure = None;
        self.due_since = None;
        match kind {
            EventKind::Added => self.stage = Stage::Holding,
            EventKind::Resynced => {}
            EventKind::Removed => self.stage = Stage::Releasing,
            EventKind::Released => *self = Self::default(),
        }
    }

    pub fn begin(&mut self, kind: EventKind) {
        self.needs_resync = false;
        if kind == EventKind::Added {
            self.stage = Stage::Adding;
        }
    }

    pub fn serves(&self) -> bool {
        self.stage == Stage::Holding && self.departure.is_none()
    }

    /// It holds the tenant, but has not confirmed the latest change.
    pub fn is_behind(&self) -> bool {
        self.serves() && (self.needs_resync || self.work != Work::Idle)
    }

    pub fn is_troubled(&self) -> bool {
        self.failure.is_some() || self.work == Work::Stuck
    }
}

#[derive(Debug)]
pub(super) enum Presence {
    /// `has_rights`: this role's rights hold, so the tenant is served.
    Here {
        tenant: Arc<Tenant>,
        has_rights: bool,
    },
    Gone(Arc<Departure>),
}

#[derive(Debug)]
pub(super) struct TenantDeliveries {
    pub presence: Presence,
    /// One for each subscriber, in the same order.
    pub slots: Box<[Slot]>,
}

impl TenantDeliveries {
    pub fn edit_slots(&mut self, edit: impl FnOnce(&mut Vec<Slot>)) {
        let mut slots = std::mem::take(&mut self.slots).into_vec();
        slots.reserve_exact(1);
        edit(&mut slots);
        self.slots = slots.into();
    }

    pub fn tenant(&self) -> &Arc<Tenant> {
        match &self.presence {
            Presence::Here { tenant, .. } => tenant,
            Presence::Gone(departure) => &departure.tenant,
        }
    }

    pub fn is_labelled(&self) -> bool {
        matches!(&self.presence, Presence::Here { tenant, .. } if tenant.is_labelled())
    }

    pub fn is_served(&self) -> bool {
        matches!(
            self.presence,
            Presence::Here {
                has_rights: true,
                ..
            }
        )
    }

    /// What the subscriber at this position must hear next, if its turn has come.
    pub fn next_kind(&self, position: usize, subscribers: &[Subscriber]) -> Option<EventKind> {
        let (slot, subscriber) = (&self.slots[position], &subscribers[position]);
        if let Some(departure) = &slot.departure {
            let mut others = subscribers.iter().zip(&self.slots);
            if others.any(|(other, theirs)| {
                other.after.contains(&position) && theirs.stage != Stage::Absent
            }) {
                return None;
            }
            let removing = departure.announce && slot.stage != Stage::Releasing;
            return Some(if removing {
                EventKind::Removed
            } else {
                EventKind::Released
            });
        }
        let Presence::Here { has_rights, .. } = self.presence else {
            return None;
        };
        if slot.stage == Stage::Holding {
            let mut earlier = subscriber.after.iter().map(|first| &self.slots[*first]);
            let waits = earlier.any(|first| first.is_behind() && first.work != Work::GaveUp);
            return (slot.needs_resync && !waits).then_some(EventKind::Resynced);
        }
        let visible = has_rights || subscriber.view == View::Everything;
        (visible
            && subscriber
                .after
                .iter()
                .all(|first| self.slots[*first].serves()))
        .then_some(EventKind::Added)
    }

    pub fn event(&self, position: usize, kind: EventKind) -> Event {
        let slot = &self.slots[position];
        let attempt = slot
            .failure
            .as_ref()
            .map_or(1, |failure| failure.count.saturating_add(1));
        if let Some(departure) = &slot.departure {
            let (tenant, reason) = (departure.tenant.clone(), Some(departure.reason));
            return Event {
                kind,
                tenant,
                phase: Phase::Deregistering,
                reason,
                attempt,
                generation: 0,
            };
        }
        let phase = if kind == EventKind::Added {
            Phase::Registering
        } else {
            self.settled_phase()
        };
        Event {
            kind,
            tenant: self.tenant().clone(),
            phase,
            reason: self.reason(),
            attempt,
            generation: 0,
        }
    }

    pub fn phase(&self) -> Phase {
        match self.presence {
            Presence::Gone(_) => Phase::Deregistering,
            _ if self.slots.iter().any(Slot::is_troubled) => Phase::Failed,
            Presence::Here {
                has_rights: false, ..
            } => Phase::Discovered,
            _ if self.slots.iter().all(Slot::serves) => self.settled_phase(),
            _ => Phase::Registering,
        }
    }

    fn settled_phase(&self) -> Phase {
        if self.tenant().is_retained() {
            Phase::Retained
        } else {
            Phase::Active
        }
    }

    fn reason(&self) -> Option<Reason> {
        match &self.presence {
            Presence::Here { tenant, .. } => tenant.is_retained().then_some(Reason::Unlabelled),
            Presence::Gone(departure) => Some(departure.reason),
        }
    }

    pub fn state(&self, slot: &Slot, subscriber: &Subscriber) -> SubscriberState {
        let gone = matches!(self.presence, Presence::Gone(_));
        let phase = match slot.work {
            Work::Running => SubscriberPhase::Running,
            Work::Stuck => SubscriberPhase::Stuck,
            Work::GaveUp => SubscriberPhase::GaveUp,
            _ if slot.failure.is_some() => SubscriberPhase::Retrying,
            _ if slot.serves() && !slot.is_behind() => SubscriberPhase::Confirmed,
            _ if gone && slot.stage == Stage::Absent => SubscriberPhase::Released,
            _ => SubscriberPhase::Waiting,
        };
        SubscriberState {
            subscriber: subscriber.name.clone(),
            tenant: self.tenant().name.clone(),
            phase,
            failures: slot.failure.as_ref().map_or(0, |failure| failure.count),
            last_error: slot.failure.as_ref().map(|failure| failure.message.clone()),
        }
    }

    pub fn record(&self, subscribers: &[Subscriber]) -> Record {
        Record {
            tenant: self.tenant().clone(),
            phase: self.phase(),
            reason: self.reason(),
            subscribers: self
                .slots
                .iter()
                .zip(subscribers)
                .map(|(slot, whose)| self.state(slot, whose))
                .collect(),
        }
    }
}
