//! Provisioning from fresh reads, for callers that have no running provisioner.

use std::{
    cell::RefCell,
    collections::HashMap,
    time::{Duration, Instant},
};

use super::{
    feed::{feeds, foreign_feeds},
    writer::Writer,
};
use crate::{
    base::{
        error::{Error, ErrorKind, Result},
        object::{Meta, Object},
    },
    cluster::{client::Cluster, query::Query},
    provisioning::desired::{DesiredState, Fingerprints},
    state::shared::Shared,
    tasks::{chart::load_chart, schedule::RETRY},
};

/// Authorization and admission lag by milliseconds. What still fails after this will not pass soon.
const LAG_ALLOWANCE: Duration = Duration::from_secs(3);

/// Reads what one namespace, or each, holds of the desired state.
pub async fn survey(
    cluster: &Cluster,
    desired: &DesiredState,
    namespace: Option<&str>,
) -> Result<HashMap<String, Fingerprints>> {
    let mut found = HashMap::<_, Fingerprints>::new();
    for feed in feeds(desired, namespace) {
        let mut note = |object: Object| {
            if let Some((item, fingerprint)) = desired.recognise(&feed.items, &object) {
                found
                    .entry(object.metadata.namespace)
                    .or_default()
                    .set(item, fingerprint);
            }
        };
        let listed = cluster.list_each(&feed.query, &mut note).await;
        listed.map_err(|failure| failure.explain(format_args!("list {}", feed.query.resource)))?;
    }
    for query in foreign_feeds(desired, namespace) {
        let mut note = |object: Object| {
            if let Some(foreign) = desired.recognise_foreign(query.resource, &object) {
                let Meta {
                    namespace, name, ..
                } = object.metadata;
                let held = found.entry(namespace).or_default();
                held.foreign.insert((query.resource, name), foreign);
            }
        };
        let listed = cluster.list_each(&query, &mut note).await;
        listed.map_err(|failure| failure.explain(format_args!("list {}", query.resource)))?;
    }
    Ok(found)
}

/// The namespace as it is now, rather than as a watch last saw it.
pub(super) async fn fetch_namespace(cluster: &Cluster, name: &str) -> Result<Option<Meta>> {
    let found = cluster.list(&Query::namespaces().named(name)).await;
    Ok(found
        .map_err(|failure| failure.explain("list namespaces"))?
        .pop()
        .map(|object| object.metadata))
}

pub(super) async fn ensure(shared: &Shared, cluster: &Cluster, name: &str) -> Result<()> {
    let started = Instant::now();
    let mut rng = fastrand::Rng::new();
    let mut failures = 0;
    loop {
        let Err(error) = attempt(shared, cluster, name).await else {
            return Ok(());
        };
        if error.is_final() || started.elapsed() > LAG_ALLOWANCE {
            return Err(error);
        }
        failures += 1;
        tokio::time::sleep(RETRY.delay(failures, &mut rng).max(error.retry_after())).await;
    }
}

async fn attempt(shared: &Shared, cluster: &Cluster, name: &str) -> Result<()> {
    let (settings, policy) = (&shared.settings, shared.policy().await);
    let selector = &policy.selector;
    let refuse =
        |cause: &str| Error::new(ErrorKind::Refused, format!("the namespace {name} {cause}"));
    let namespace = fetch_namespace(cluster, name)
        .await?
        .ok_or_else(|| refuse("does not exist: create it"))?;
    if namespace.terminating {
        return Err(refuse(
            "is terminating: wait until it is gone, then create it again",
        ));
    }
    if !selector.matches(&namespace.labels) {
        return Err(refuse(&format!("is not a tenant: label it {selector}")));
    }
    let desired = match &settings.profile {
        Some(profile) => DesiredState::new(profile.clone()).with_settings(policy.chart()),
        None => {
            load_chart(cluster, &settings.fission_namespace)
                .await?
                .desired
        }
    };
    let master = shared.archives.master_to_provision.borrow().clone();
    let desired = desired.with_master(master.flatten()).recording(selector);
    let fingerprints = survey(cluster, &desired, Some(name))
        .await?
        .remove(name)
        .unwrap_or_default();
    Writer {
        cluster,
        desired: &desired,
        namespace: name,
        history: &RefCell::default(),
        note: &|_, _| {},
    }
    .provision((&namespace).into(), &fingerprints)
    .await
    .map(drop)
}
