//! Turns observations into transitions. Pure: no I/O, clock or lock.

use std::{collections::VecDeque, sync::Arc, time::SystemTime};

use foldhash::HashSet;

use crate::base::{
    cow_map::CowMap,
    error::{Error, ErrorKind, Result},
    lifecycle::{LifecycleEvent, Step, steps},
    model::{Labels, Reason, Removal, Source, Sources, Tenant},
    object::PodSecurity,
    terms::Terms,
};

/// A namespace that matches the selector, as last seen.
#[derive(Clone, Debug, Default)]
pub(crate) struct Observed {
    pub name: Arc<str>,
    pub uid: Box<str>,
    pub labels: Labels,
    pub pod_security: Option<PodSecurity>,
    pub terms: Terms,
    pub terminating: bool,
    pub version: u64,
}

/// How a tenant went.
#[derive(Debug)]
pub(crate) struct Departure {
    pub tenant: Arc<Tenant>,
    pub reason: Reason,
    /// Subscribers hear `removed` before `released`.
    pub announce: bool,
}

#[derive(Debug)]
pub(crate) enum Transition {
    Joined(Arc<Tenant>),
    Changed(Arc<Tenant>),
    Left(Arc<Departure>),
}

impl Transition {
    pub fn name(&self) -> &Arc<str> {
        match self {
            Self::Joined(tenant) | Self::Changed(tenant) => &tenant.name,
            Self::Left(departure) => &departure.tenant.name,
        }
    }
}

pub(crate) struct Registry {
    pub removal: Removal,
    /// The resourceVersion of the namespace that is being handled.
    pub version: u64,
    /// `None` unless someone drains them.
    pub lifecycle: Option<Vec<LifecycleEvent>>,
    tenants: CowMap<Tenant>,
    transitions: VecDeque<Transition>,
}

impl Registry {
    pub fn new(removal: Removal) -> Self {
        Self {
            removal,
            version: 0,
            lifecycle: None,
            tenants: CowMap::default(),
            transitions: VecDeque::new(),
        }
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Tenant>> {
        self.tenants.get(name)
    }

    fn all(&self) -> impl Iterator<Item = &Arc<Tenant>> {
        self.tenants.values()
    }

    pub fn snapshot(&self) -> CowMap<Tenant> {
        self.tenants.clone()
    }

    /// The oldest change that the `handle_*` calls have made and that was not polled yet.
    pub fn poll_transition(&mut self) -> Option<Transition> {
        self.transitions.pop_front()
    }

    pub fn handle_labelled(&mut self, seen: Observed, now: SystemTime) {
        self.version = seen.version;
        let known = self.get(&seen.name).cloned();
        let recreated = known
            .as_ref()
            .is_some_and(|old| !old.uid.is_empty() && old.uid != seen.uid);
        if seen.terminating {
            if let Some(old) = known {
                let reason = if recreated {
                    Reason::Recreated
                } else {
                    Reason::Terminating
                };
                self.handle_gone(&old.name, &old.uid, reason, now);
            }
            return;
        }
        let mut tenant = Tenant {
            name: seen.name,
            uid: seen.uid,
            labels: seen.labels,
            sources: Sources::default().with(Source::Watcher),
            pod_security: seen.pod_security,
            terms: seen.terms,
            updated_at: now,
        };
        let Some(old) = known else {
            return self.put(tenant);
        };
        tenant.name = old.name.clone();
        tenant.sources = old.sources.with(Source::Watcher);
        if recreated {
            self.leave(&old, Reason::Recreated, now);
        } else if (
            &tenant.uid,
            &tenant.labels,
            tenant.sources,
            tenant.pod_security,
        ) == (&old.uid, &old.labels, old.sources, old.pod_security)
            && tenant.terms == old.terms
        {
            return;
        }
        self.put(tenant);
    }

    /// The namespace with this UID is no longer selected. News of an older namesake is ignored.
    pub fn handle_gone(&mut self, name: &str, uid: &str, reason: Reason, now: SystemTime) {
        let retains = self.removal == Removal::TrackOnly && reason == Reason::Unlabelled;
        self.take_label(name, uid, (!retains).then_some(reason), now);
    }

    /// The namespace is no longer selected, but must be retained under either strategy.
    pub fn handle_spared(&mut self, name: &str, uid: &str, now: SystemTime) {
        self.take_label(name, uid, None, now);
    }

    fn take_label(&mut self, name: &str, uid: &str, leaves: Option<Reason>, now: SystemTime) {
        let Some(old) = self.get(name).filter(|old| *old.uid == *uid).cloned() else {
            return;
        };
        let rest = old.sources.without(Source::Watcher);
        if let Some(reason) = leaves.filter(|_| rest.is_empty()) {
            self.leave(&old, reason, now);
        } else if rest != old.sources {
            let mut tenant = Tenant {
                sources: rest,
                updated_at: now,
                ..(*old).clone()
            };
            if !tenant.is_followed() {
                // Nothing would ever tell us that they have changed.
                let customer = tenant.terms.customer.take();
                (tenant.terms, tenant.labels) = (
                    Terms {
                        customer,
                        ..Terms::default()
                    },
                    Labels::default(),
                );
            }
            self.put(tenant);
        }
    }

    /// A retained tenant is outside the watch, so its labels, plan and suspension come from a look.
    pub fn handle_looked_up(&mut self, seen: Observed, now: SystemTime) {
        let retained = self.get(&seen.name).filter(|old| old.is_retained());
        let differs = |old: &&Arc<Tenant>| old.terms != seen.terms || old.labels != seen.labels;
        if let Some(old) = retained.filter(differs) {
            self.put(Tenant {
                terms: seen.terms,
                labels: seen.labels,
                updated_at: now,
                ..(**old).clone()
            });
        }
    }

    /// Gives a static tenant without the label the UID and the customer that its namespace has now.
    pub fn handle_identified(&mut self, seen: Observed, now: SystemTime) {
        let terms = Terms {
            customer: seen.terms.customer,
            ..Terms::default()
        };
        let is_news = |old: &&Arc<Tenant>| {
            !old.is_followed() && (&old.uid, &old.terms) != (&seen.uid, &terms)
        };
        if let Some(old) = self.get(&seen.name).filter(is_news) {
            self.put(Tenant {
                uid: seen.uid,
                terms,
                updated_at: now,
                ..(**old).clone()
            });
        }
    }

    /// Starts or stops noting lifecycle events. It starts with a join of each tenant that is there.
    pub fn note_lifecycle(&mut self, is_wanted: bool) {
        if is_wanted != self.lifecycle.is_some() {
            let joins = self.all().filter(|tenant| tenant.is_followed());
            let joins = joins.map(|tenant| LifecycleEvent {
                step: Step::Joined,
                tenant: tenant.clone(),
                version: self.version,
            });
            self.lifecycle = is_wanted.then(|| joins.collect());
        }
    }

    /// Ends a retained tenant that this process does not serve.
    pub fn handle_not_served(&mut self, name: &str, now: SystemTime) {
        if let Some(old) = self.get(name).filter(|old| old.is_retained()).cloned() {
            self.leave(&old, Reason::Unlabelled, now);
        }
    }

    /// Gives a tenant the source `env` or `manual`. Returns whether the tenant is new.
    pub fn handle_add(&mut self, name: &str, source: Source, now: SystemTime) -> bool {
        let Some(old) = self.get(name) else {
            self.put(Tenant {
                name: name.into(),
                uid: Box::default(),
                labels: Labels::default(),
                sources: Sources::default().with(source),
                pod_security: None,
                terms: Terms::default(),
                updated_at: now,
            });
            return true;
        };
        if !old.sources.contains(source) {
            self.put(Tenant {
                sources: old.sources.with(source),
                updated_at: now,
                ..(**old).clone()
            });
        }
        false
    }

    /// Takes the source `manual` away, or ends a retained tenant.
    pub fn handle_remove(&mut self, name: &str, now: SystemTime) -> Result<()> {
        let Some(old) = self.get(name).cloned() else {
            return Ok(());
        };
        let rest = old.sources.without(Source::Manual);
        if rest.is_empty() {
            self.leave(&old, Reason::Manual, now);
        } else if rest != old.sources {
            self.put(Tenant {
                sources: rest,
                updated_at: now,
                ..(*old).clone()
            });
        } else {
            let fix = if rest.contains(Source::Env) {
                "is static: take it out of FISSION_RESOURCE_NAMESPACES, or the other static names, and restart"
            } else {
                "is held by its label: remove the label"
            };
            return Err(Error::new(
                ErrorKind::Conflict,
                format!("the tenant {name} {fix}"),
            ));
        }
        Ok(())
    }

    /// The labelled and retained tenants that a complete list lacks. The list cannot say why.
    pub fn missing_from(&self, list: &[Observed]) -> Vec<Arc<Tenant>> {
        let followed = || self.all().filter(|tenant| tenant.is_followed());
        if followed().next().is_none() {
            return Vec::new();
        }
        let listed: HashSet<&str> = list.iter().map(|seen| &*seen.name).collect();
        sorted(followed().filter(|tenant| !listed.contains(tenant.name())))
    }

    pub fn retained(&self) -> Vec<Arc<Tenant>> {
        sorted(self.all().filter(|tenant| tenant.is_retained()))
    }

    pub fn unlabelled_statics(&self) -> Vec<Arc<Tenant>> {
        let is_one =
            |tenant: &&Arc<Tenant>| tenant.sources.contains(Source::Env) && !tenant.is_labelled();
        sorted(self.all().filter(is_one))
    }

    pub fn labelled(&self) -> Vec<Arc<Tenant>> {
        sorted(self.all().filter(|tenant| tenant.is_labelled()))
    }

    fn put(&mut self, tenant: Tenant) {
        let tenant = Arc::new(tenant);
        let old = self.tenants.insert(tenant.clone());
        let old = old.as_deref();
        self.note(&tenant, || steps(old, Some(&tenant), Reason::Unlabelled));
        let transition = match old {
            Some(_) => Transition::Changed(tenant),
            None => Transition::Joined(tenant),
        };
        self.transitions.push_back(transition);
    }

    fn note(&mut self, tenant: &Arc<Tenant>, steps: impl FnOnce() -> Vec<Step>) {
        if let Some(events) = &mut self.lifecycle {
            events.extend(steps().into_iter().map(|step| LifecycleEvent {
                step,
                tenant: tenant.clone(),
                version: self.version,
            }));
        }
    }

    fn leave(&mut self, old: &Tenant, reason: Reason, now: SystemTime) {
        self.tenants.remove(old.name());
        let tenant = Arc::new(Tenant {
            updated_at: now,
            ..old.clone()
        });
        self.note(&tenant, || steps(Some(old), None, reason));
        self.transitions
            .push_back(Transition::Left(Arc::new(Departure {
                tenant,
                reason,
                announce: self.removal == Removal::DispatchRemove || reason == Reason::Manual,
            })));
    }
}

fn sorted<'a>(tenants: impl Iterator<Item = &'a Arc<Tenant>>) -> Vec<Arc<Tenant>> {
    let mut tenants: Vec<_> = tenants.cloned().collect();
    tenants.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    tenants
}
