//! Joins the registry to delivery, holding back tenants in which this role has no rights yet.
//! Pure, like both of them.

pub(crate) mod delivery;
pub(crate) mod registry;
#[cfg(test)]
mod scenarios;
#[cfg(test)]
mod simulation;

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::{Instant, SystemTime},
};

use crate::{
    base::{
        error::Result,
        lifecycle::LifecycleEvent,
        model::{Changes, Removal, Source, Tenant},
    },
    engine::{
        delivery::{Dispatcher, Output},
        registry::{Registry, Transition},
    },
};

const MIN_JOURNAL: usize = 1024;

/// Both clocks: one for deadlines, one for what users see.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Now {
    pub instant: Instant,
    pub wall: SystemTime,
}

pub(crate) struct Engine {
    registry: Registry,
    pub dispatcher: Dispatcher,
    /// For each namespace where this role's rights hold, the UID that they were granted for.
    /// `None` when tenants do not wait for rights.
    rights: Option<HashMap<Arc<str>, Box<str>>>,
    /// The names that last entered or left the snapshot; the newest is `generation`.
    journal: VecDeque<Arc<str>>,
    generation: u64,
    served: usize,
    /// The names whose tenant has joined, changed, left or been resynced since this was last
    /// drained.
    pub touched: Vec<Arc<str>>,
    /// How often any tenant has joined, changed or left.
    pub transitions: u64,
}

impl Engine {
    pub fn new(removal: Removal, waits_for_rights: bool, seed: u64) -> Self {
        Self {
            registry: Registry::new(removal),
            dispatcher: Dispatcher::new(seed),
            rights: waits_for_rights.then(HashMap::new),
            journal: VecDeque::new(),
            generation: 1,
            served: 0,
            touched: Vec::new(),
            transitions: 0,
        }
    }

    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    pub fn take_lifecycle(&mut self) -> Vec<LifecycleEvent> {
        let events = self.registry.lifecycle.as_mut();
        events.map(std::mem::take).unwrap_or_default()
    }

    /// Changes the registry, and passes on what comes of it.
    pub fn observe<T>(&mut self, now: Now, change: impl FnOnce(&mut Registry) -> T) -> T {
        let result = change(&mut self.registry);
        while let Some(transition) = self.registry.poll_transition() {
            let name = transition.name().clone();
            self.apply(transition, now.instant);
            // Nothing is kept of a tenant that lost its label before it was ever served.
            if !self.dispatcher.is_served(&name) {
                self.registry.handle_not_served(&name, now.wall);
            }
            self.touched.push(name);
            self.transitions += 1;
        }
        result
    }

    pub fn has_rights(&self, name: &str, uid: &str) -> bool {
        self.rights
            .as_ref()
            .is_none_or(|rights| rights.get(name).is_some_and(|granted| **granted == *uid))
    }

    pub fn handle_rights_granted(&mut self, name: &Arc<str>, uid: &str, now: Now) {
        let Some(rights) = &mut self.rights else {
            return;
        };
        let tenant = self.registry.get(name).cloned();
        rights.insert(
            tenant.as_ref().map_or(name, |tenant| &tenant.name).clone(),
            uid.into(),
        );
        if let Some(tenant) = tenant {
            self.apply(Transition::Changed(tenant), now.instant);
        }
    }

    /// Forgets the rights in the namespaces that `keep` refuses. Whoever is served stays so.
    pub fn retain_rights(&mut self, keep: impl Fn(&str) -> bool) {
        self.rights
            .iter_mut()
            .for_each(|rights| rights.retain(|name, _| keep(name)));
    }

    pub fn handle_rights_lost(&mut self, name: &str) {
        self.rights
            .iter_mut()
            .for_each(|rights| drop(rights.remove(name)));
    }

    pub fn handle_resync(&mut self, name: &str, now: Now) -> Result<()> {
        self.dispatcher.handle_resync(name, now.instant)?;
        self.touched.push(name.into());
        Ok(())
    }

    pub fn handle_resync_all(&mut self, now: Now) -> Result<()> {
        self.dispatcher
            .sorted_names()
            .iter()
            .try_for_each(|name| self.handle_resync(name, now))
    }

    pub fn poll_output(&mut self, now: Instant) -> Option<Output> {
        let mut output = self.dispatcher.poll_output(now)?;
        if let Output::Deliver { event, .. } = &mut output {
            event.generation = self.generation;
        }
        Some(output)
    }

    pub fn generation(&self) -> u64 {
        self.generation
    }

    pub fn changes_since(&self, generation: u64) -> Changes {
        let missed = self
            .generation
            .checked_sub(generation)
            .and_then(|count| usize::try_from(count).ok());
        let Some(start) = missed.and_then(|count| self.journal.len().checked_sub(count)) else {
            let joined = self.dispatcher.served();
            return Changes {
                generation: self.generation,
                whole: true,
                joined,
                left: Vec::new(),
            };
        };
        let (joined, left) = self
            .journal
            .range(start..)
            .cloned()
            .partition(|name| self.dispatcher.is_served(name));
        Changes {
            generation: self.generation,
            whole: false,
            joined,
            left,
        }
    }

    fn may_be_served(&self, tenant: &Tenant) -> bool {
        !tenant.sources.without(Source::Watcher).is_empty()
            || self.has_rights(&tenant.name, &tenant.uid)
    }

    fn apply(&mut self, transition: Transition, now: Instant) {
        let name = transition.name().clone();
        let was_served = self.dispatcher.is_served(&name);
        match transition {
            Transition::Joined(tenant) => {
                let has_rights = self.may_be_served(&tenant);
                self.dispatcher.handle_joined(tenant, has_rights, now);
            }
            Transition::Changed(tenant) => {
                let has_rights = self.may_be_served(&tenant);
                self.dispatcher.handle_changed(tenant, has_rights, now);
            }
            Transition::Left(departure) => self.dispatcher.handle_left(departure, now),
        }
        if self.dispatcher.is_served(&name) == was_served {
            return;
        }
        self.served = if was_served {
            self.served - 1
        } else {
            self.served + 1
        };
        self.generation += 1;
        // A reader that falls further behind than this is better off with the whole snapshot.
        while self.journal.len() >= (self.served / 4).max(MIN_JOURNAL) {
            self.journal.pop_front();
        }
        self.journal.push_back(name);
    }
}
