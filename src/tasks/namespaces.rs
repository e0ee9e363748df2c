//! Feeds the registry from the cluster's namespaces.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::SystemTime,
};

use tokio::time::sleep;

use super::reflector::{Reflector, Update};
use crate::{
    base::{
        error::printable,
        labels::{CUSTOMER_ANNOTATION, HOSTS_ANNOTATION},
        model::{Reason, Tenant},
        names::is_dns_label,
        object::{Meta, Object, PodSecurity},
        roles::Duty,
        terms::Terms,
    },
    cluster::{client::Cluster, failure::Failure, query::Query},
    engine::registry::{Observed, Registry},
    settings::policy::Policy,
    state::{health::HealthCheck, settings::Settings, shared::Shared},
};

/// Keeps the lock's hold short while a long list is applied.
const BATCH: usize = 256;
/// Above this, one list of all namespaces is cheaper than a request for each.
const MAX_SINGLE_LOOKUPS: usize = 16;

pub(crate) fn observed(namespace: &Meta, settings: &Settings) -> Observed {
    let kept = namespace
        .labels
        .iter()
        .filter(|(key, _)| settings.keeps_label(key));
    Observed {
        name: namespace.name.as_str().into(),
        uid: printable(&namespace.uid).into(),
        labels: kept
            .map(|(key, value)| (key.as_str().into(), value.as_str().into()))
            .collect(),
        pod_security: PodSecurity::of(namespace),
        terms: Terms::of(namespace),
        terminating: namespace.terminating,
        version: namespace.version(),
    }
}

/// Why a tenant is not selected, given the namespace that has its name now.
pub(crate) fn reason_for(tenant: &Tenant, namespace: Option<&Meta>) -> Reason {
    match namespace {
        None => Reason::Deleted,
        Some(namespace) if namespace.uid != *tenant.uid => Reason::Recreated,
        Some(namespace) if namespace.terminating => Reason::Terminating,
        Some(_) => Reason::Unlabelled,
    }
}

pub(crate) async fn follow(shared: &Shared, cluster: &Cluster) {
    let mut policies = shared.policy.subscribe();
    let mut policy = shared.policy().await;
    loop {
        let removal = policy.delivered_removal();
        shared.report(|state, now| {
            state
                .engine
                .observe(now, |registry| registry.removal = removal)
        });
        let watcher = NamespaceWatcher {
            shared,
            cluster,
            policy: &policy,
        };
        // A policy that changes who is a tenant needs a new list, and no other does.
        let changed =
            policies.wait_for(|new| new.as_ref().is_some_and(|new| !new.selects_like(&policy)));
        tokio::select! {
            _ = async { tokio::join!(watcher.watch(), watcher.poll_unlabelled()) } => {}
            () = async { drop(changed.await) } => {}
        }
        policy = shared.policy().await;
    }
}

struct NamespaceWatcher<'a> {
    shared: &'a Shared,
    cluster: &'a Cluster,
    policy: &'a Policy,
}

impl NamespaceWatcher<'_> {
    async fn watch(&self) {
        let Self {
            shared,
            cluster,
            policy,
        } = *self;
        let settings = &shared.settings;
        let query = Query::namespaces()
            .labelled(&policy.selector)
            .at_most(settings.max_tenants);
        let extract = |object: Object| {
            is_dns_label(&object.metadata.name).then(|| observed(&object.metadata, settings))
        };
        let mut reflector =
            Reflector::new(shared, cluster, HealthCheck::Namespaces, query, extract)
                .relisting_on(&shared.relist);
        shared.report(|state, _| state.namespaces_version = 0);
        if shared.read(|state| state.health.has_listed(HealthCheck::Namespaces)) == Ok(true) {
            reflector = reflector.never_cached();
        }
        loop {
            let update = reflector.next().await;
            match self.apply(update).await {
                Ok(()) => shared.report(|state, _| state.namespaces_version = reflector.version()),
                Err(failure) => {
                    reflector.restart();
                    reflector.fail("list", &failure).await;
                }
            }
        }
    }

    async fn apply(&self, update: Update<Observed>) -> Result<(), Failure> {
        match update {
            Update::Listed(list) => return self.apply_list(list).await,
            Update::Applied(seen) => {
                self.observe(|registry, now| registry.handle_labelled(seen, now))
            }
            // The event has the old labels, so only a look can tell whether another selector
            // matches.
            Update::Deleted(seen) if !seen.terminating && self.policy.has_other_selectors() => {
                let known = self
                    .shared
                    .read(|state| state.engine.registry().get(&seen.name).cloned());
                self.let_go(known.into_iter().flatten().collect()).await?;
            }
            Update::Deleted(seen) => {
                // Leaving the selector also arrives as a deletion, but of a namespace that is not
                // terminating.
                let reason = if seen.terminating {
                    Reason::Deleted
                } else {
                    Reason::Unlabelled
                };
                self.observe(|registry, now| {
                    registry.version = seen.version;
                    registry.handle_gone(&seen.name, &seen.uid, reason, now)
                });
            }
        }
        Ok(())
    }

    async fn apply_list(&self, list: Vec<Observed>) -> Result<(), Failure> {
        let missing = self.shared.update(|state, _| {
            state.engine.dispatcher.reserve(list.len());
            state.engine.registry().missing_from(&list)
        });
        let mut list = list.into_iter();
        while list.len() > 0 {
            self.observe(|registry, now| {
                list.by_ref()
                    .take(BATCH)
                    .for_each(|seen| registry.handle_labelled(seen, now))
            });
            // Lets a close in, after which nothing more is taken from the list.
            tokio::task::yield_now().await;
        }
        drop(list);
        self.let_go(missing.unwrap_or_default()).await?;
        self.identify_statics().await?;
        self.shared
            .report(|state, _| state.health.handle_listed(HealthCheck::Namespaces));
        Ok(())
    }

    /// The selected watch cannot see an unlabelled namespace go, so ask now and then.
    async fn poll_unlabelled(&self) {
        loop {
            sleep(self.cluster.stale_after).await;
            let retained = self.shared.read(|state| state.engine.registry().retained());
            let looked = async {
                self.let_go(retained.unwrap_or_default()).await?;
                self.identify_statics().await
            };
            if let Err(failure) = looked.await {
                sleep(failure.retry_after()).await;
            }
        }
    }

    /// Bills go by UID, and the watch does not show a static namespace that has no label.
    async fn identify_statics(&self) -> Result<(), Failure> {
        if !self
            .shared
            .settings
            .own
            .role
            .is_some_and(|role| role.has(Duty::Bills))
        {
            return Ok(());
        }
        let statics = (self.shared).read(|state| state.engine.registry().unlabelled_statics());
        let statics = statics.unwrap_or_default();
        let names = statics.iter().map(|tenant| tenant.name()).collect();
        for namespace in look_up(self.cluster, names).await?.values() {
            let seen = observed(namespace, &self.shared.settings);
            self.observe(|registry, now| registry.handle_identified(seen, now));
        }
        Ok(())
    }

    /// Finds out why tenants are not selected, and ends or retains each.
    async fn let_go(&self, tenants: Vec<Arc<Tenant>>) -> Result<(), Failure> {
        let found = look_up(
            self.cluster,
            tenants.iter().map(|tenant| tenant.name()).collect(),
        )
        .await?;
        let policy = self.shared.policy().await;
        for tenant in &tenants {
            let namespace = found.get(tenant.name());
            let reason = reason_for(tenant, namespace);
            let labelled = namespace.filter(|_| reason == Reason::Unlabelled);
            self.observe(|registry, now| {
                registry.version = namespace.map_or(0, Meta::version);
                match labelled {
                    // The watch has seen its label come back meanwhile.
                    Some(_)
                        if tenant.is_retained()
                            && registry
                                .get(tenant.name())
                                .is_some_and(|now| now.is_labelled()) => {}
                    Some(namespace) if !policy.is_former_tenant(namespace, None) => {
                        registry.handle_spared(&tenant.name, &tenant.uid, now)
                    }
                    _ => registry.handle_gone(&tenant.name, &tenant.uid, reason, now),
                }
                if let Some(namespace) = labelled {
                    registry.handle_looked_up(observed(namespace, &self.shared.settings), now);
                }
            });
        }
        Ok(())
    }

    fn observe(&self, change: impl FnOnce(&mut Registry, SystemTime)) {
        self.shared.report(|state, now| {
            state
                .engine
                .observe(now, |registry| change(registry, now.wall))
        });
    }
}

/// Reads namespaces afresh. It lists, since a watcher may have no right to `get`.
pub(super) async fn look_up(
    cluster: &Cluster,
    names: HashSet<&str>,
) -> Result<HashMap<String, Meta>, Failure> {
    let queries = if names.len() > MAX_SINGLE_LOOKUPS {
        vec![Query::namespaces()]
    } else {
        names
            .iter()
            .map(|name| Query::namespaces().named(name))
            .collect()
    };
    let mut found = HashMap::new();
    for query in &queries {
        let mut note = |Object { mut metadata, .. }| {
            if names.contains(metadata.name.as_str()) {
                metadata.annotations.retain(|key, _| {
                    [CUSTOMER_ANNOTATION, HOSTS_ANNOTATION].contains(&key.as_str())
                });
                found.insert(metadata.name.clone(), metadata);
            }
        };
        cluster.list_each(query, &mut note).await?;
    }
    Ok(found)
}
