//! Which tenants are parked: those that may be, and have no pod of Fission's.

use std::collections::HashMap;

use nswatch::{
    Result, TenantLimits,
    internals::{BUILDER_PODS, ChartSettings, Cluster, FUNCTION_PODS, Object, Query},
};

use crate::{
    pod::Pod,
    tenant::{Row, State},
};

/// How many function and builder pods each namespace has that are not ending.
pub async fn count_pods(cluster: &Cluster, only: Option<&str>) -> Result<HashMap<String, u64>> {
    let mut counts = HashMap::new();
    for selector in [FUNCTION_PODS, BUILDER_PODS] {
        let mut count = |pod: Object| {
            if let Some(pod) = Pod::of(pod) {
                *counts.entry(pod.meta.namespace).or_default() += 1;
            }
        };
        let query = Query::new("/api/v1", only, "pods").labelled(selector);
        let listed = cluster.list_each(&query, &mut count).await;
        listed.map_err(|failure| failure.explain("list pods"))?;
    }
    Ok(counts)
}

/// `None` if that depends on its pods, and they could not be counted.
pub fn is_parked(row: &Row, settings: Option<&ChartSettings>, pods: Option<u64>) -> Option<bool> {
    let limits = settings.map(|settings| TenantLimits::of(settings, row.plan.as_deref()));
    let may_park = limits.is_some_and(|limits| limits.park_after.is_some());
    match may_park && row.state == State::Provisioned && row.withheld().is_none() {
        true => pods.map(|pods| pods == 0),
        false => Some(false),
    }
}
