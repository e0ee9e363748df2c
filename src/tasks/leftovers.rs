//! The namespaces that still hold this role's RoleBinding, but are no tenants of this process:
//! something changed while the role was down.

use std::{collections::HashMap, sync::Arc};

use super::{
    namespaces::{look_up, observed},
    schedule::RETRY,
};
use crate::{
    base::{
        error::Result,
        labels::{ROLE_LABEL, UID_ANNOTATION},
        names::is_dns_label,
        object::{Meta, Object},
        roles::Role,
        selector::Selector,
    },
    cluster::{client::Cluster, query::Query},
    provisioning::item::{RBAC, binding_name, recorded_selector},
    state::shared::Shared,
};

/// One role's RoleBindings. The API server indexes watches by name, so it need not wake one for the
/// other roles'.
pub(super) fn bindings_of(role: Role) -> Query {
    Query::new(RBAC, None, "rolebindings")
        .named(&binding_name(role))
        .labelled(format_args!("{ROLE_LABEL}={role}"))
}

/// Each such namespace as it is now, with the selector under which it was provisioned.
async fn find(
    shared: &Shared,
    cluster: &Cluster,
    role: Role,
) -> Result<Vec<(Meta, Option<Selector>)>> {
    let mut bindings = HashMap::new();
    let mut note = |Object { metadata, .. }| {
        let is_known =
            shared.read(|state| state.engine.registry().get(&metadata.namespace).is_some());
        if is_known == Ok(false) && is_dns_label(&metadata.namespace) {
            bindings.insert(metadata.namespace.clone(), metadata);
        }
    };
    let listed = cluster.list_each(&bindings_of(role), &mut note).await;
    listed.map_err(|failure| failure.explain("list rolebindings"))?;
    let found = look_up(cluster, bindings.keys().map(String::as_str).collect()).await;
    let found = found
        .map_err(|failure| failure.explain("list namespaces"))?
        .into_values();
    // A copy of another tenant's binding does not make a namespace ours to empty.
    let is_ours = |namespace: &Meta| {
        bindings[&namespace.name].annotations.get(UID_ANNOTATION) == Some(&namespace.uid)
    };
    let with_selector = |namespace: Meta| {
        let recorded = recorded_selector(&bindings[&namespace.name]);
        (namespace, recorded)
    };
    Ok(found
        .filter(|namespace| !namespace.terminating && is_ours(namespace))
        .map(with_selector)
        .collect())
}

/// Those in which this role may delete what it made, sorted.
pub(crate) async fn former_tenants(shared: &Shared, cluster: &Cluster) -> Result<Vec<Arc<str>>> {
    let policy = shared
        .policy
        .borrow()
        .clone()
        .filter(|policy| policy.deletes());
    let is_listed = shared.read(|state| state.health.has_all_lists())?;
    let (Some(role), Some(policy), true) = (shared.settings.wait_for_role, policy, is_listed)
    else {
        return Ok(Vec::new());
    };
    let found = find(shared, cluster, role).await?.into_iter();
    let former =
        found.filter(|(namespace, recorded)| policy.is_former_tenant(namespace, recorded.as_ref()));
    let mut names: Vec<Arc<str>> = former.map(|(namespace, _)| namespace.name.into()).collect();
    names.sort_unstable();
    Ok(names)
}

/// Retains the tenants of an earlier label while the chart's new one is unconfirmed, as a process
/// that ran through the change does.
pub(super) async fn retain_unconfirmed(shared: &Shared, cluster: &Cluster, role: Role) {
    let mut failures = 0_u32;
    let found = loop {
        match find(shared, cluster, role).await {
            Ok(found) => break found,
            Err(error) => {
                failures = failures.saturating_add(1);
                tokio::time::sleep(
                    RETRY
                        .delay(failures, &mut fastrand::Rng::new())
                        .max(error.retry_after()),
                )
                .await;
            }
        }
    };
    let policy = shared.policy().await;
    for (namespace, recorded) in found {
        if policy.selector.matches(&namespace.labels)
            || policy.is_former_tenant(&namespace, recorded.as_ref())
        {
            continue;
        }
        shared.policy.send_if_modified(|policy| {
            policy
                .as_mut()
                .zip(recorded)
                .is_some_and(|(policy, recorded)| policy.inherit(&recorded))
        });
        shared.report(|state, now| {
            let seen = observed(&namespace, &shared.settings);
            state
                .engine
                .handle_rights_granted(&seen.name, &seen.uid, now);
            state.engine.observe(now, |registry| {
                if registry.get(&namespace.name).is_none() {
                    registry.handle_labelled(seen, now.wall);
                    registry.handle_spared(&namespace.name, &namespace.uid, now.wall);
                }
            });
        });
    }
}
