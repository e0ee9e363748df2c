//! Feeds the registry from the cluster's namespaces.

use std::{collections::HashMap, sync::Arc};

use super::reflector::{Reflector, Update};
use crate::{
    base::{
        error::printable,
        model::{Reason, Tenant},
        names::is_dns_label,
        object::{Meta, Object, PodSecurity},
    },
    cluster::{client::Cluster, failure::Failure, query::Query},
    engine::registry::Observed,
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
        .filter(|(key, _)| settings.keep_labels.contains(key));
    Observed {
        name: namespace.name.as_str().into(),
        uid: printable(&namespace.uid).into(),
        labels: kept
            .map(|(key, value)| (key.as_str().into(), value.as_str().into()))
            .collect(),
        pod_security: PodSecurity::of(namespace),
        terminating: namespace.terminating,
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
    tokio::join!(watch(shared, cluster), sweep_retained(shared, cluster));
}

async fn watch(shared: &Shared, cluster: &Cluster) {
    let settings = &shared.settings;
    let query = Query::namespaces()
        .labelled(&settings.selector)
        .at_most(settings.max_tenants);
    let extract = |object: Object| {
        is_dns_label(&object.metadata.name).then(|| observed(&object.metadata, settings))
    };
    let mut reflector = Reflector::new(shared, cluster, HealthCheck::Namespaces, query, extract)
        .relisting_on(&shared.relist);
    loop {
        match reflector.next().await {
            Update::Listed(list) => {
                if let Err(failure) = apply_list(shared, cluster, list).await {
                    reflector.restart();
                    reflector.fail("list", &failure).await;
                }
            }
            Update::Applied(seen) => shared.report(|state, now| {
                state
                    .engine
                    .observe(now, |registry| registry.handle_labelled(seen, now.wall));
            }),
            Update::Deleted(seen) => {
                // Leaving the selector also arrives as a deletion, but of a namespace that is not terminating.
                let reason = if seen.terminating {
                    Reason::Deleted
                } else {
                    Reason::Unlabelled
                };
                shared.report(|state, now| {
                    state.engine.observe(now, |registry| {
                        registry.handle_gone(&seen.name, &seen.uid, reason, now.wall)
                    });
                });
            }
        }
    }
}

async fn apply_list(
    shared: &Shared,
    cluster: &Cluster,
    list: Vec<Observed>,
) -> Result<(), Failure> {
    let missing = shared.update(|state, _| {
        state.engine.reserve(list.len());
        state.engine.registry().missing_from(&list)
    });
    let mut list = list.into_iter();
    while list.len() > 0 {
        shared.report(|state, now| {
            state.engine.observe(now, |registry| {
                list.by_ref()
                    .take(BATCH)
                    .for_each(|seen| registry.handle_labelled(seen, now.wall));
            });
        });
        // Lets a close in, after which nothing more is taken from the list.
        tokio::task::yield_now().await;
    }
    drop(list);
    for (tenant, reason) in look_up(cluster, missing.unwrap_or_default()).await? {
        report_gone(shared, &tenant, reason);
    }
    shared.report(|state, _| state.health.handle_listed(HealthCheck::Namespaces));
    Ok(())
}

/// The selected watch cannot see an unlabelled namespace go, so ask now and then.
async fn sweep_retained(shared: &Shared, cluster: &Cluster) {
    loop {
        tokio::time::sleep(cluster.stale_after).await;
        let retained = shared
            .read(|state| state.engine.registry().retained())
            .unwrap_or_default();
        let found = look_up(cluster, retained).await;
        tokio::time::sleep(
            found
                .as_ref()
                .err()
                .map(Failure::retry_after)
                .unwrap_or_default(),
        )
        .await;
        for (tenant, reason) in found.unwrap_or_default() {
            // The label may be back by now. The other reasons are for ever.
            if reason != Reason::Unlabelled {
                report_gone(shared, &tenant, reason);
            }
        }
    }
}

fn report_gone(shared: &Shared, tenant: &Tenant, reason: Reason) {
    shared.report(|state, now| {
        state.engine.observe(now, |registry| {
            registry.handle_gone(&tenant.name, &tenant.uid, reason, now.wall)
        });
    });
}

/// Finds out why tenants are not selected. It lists, since a watcher has no right to `get`.
async fn look_up(
    cluster: &Cluster,
    tenants: Vec<Arc<Tenant>>,
) -> Result<Vec<(Arc<Tenant>, Reason)>, Failure> {
    let queries = if tenants.len() > MAX_SINGLE_LOOKUPS {
        vec![Query::namespaces()]
    } else {
        tenants
            .iter()
            .map(|tenant| Query::namespaces().named(&tenant.name))
            .collect()
    };
    let mut reasons: HashMap<_, _> = tenants
        .iter()
        .map(|tenant| (tenant.name(), (tenant, Reason::Deleted)))
        .collect();
    for query in &queries {
        let mut note = |object: Object| {
            if let Some((tenant, reason)) = reasons.get_mut(object.metadata.name.as_str()) {
                *reason = reason_for(tenant, Some(&object.metadata));
            }
        };
        cluster.list_each(query, &mut note).await?;
    }
    Ok(tenants
        .iter()
        .map(|tenant| (tenant.clone(), reasons[tenant.name()].1))
        .collect())
}
