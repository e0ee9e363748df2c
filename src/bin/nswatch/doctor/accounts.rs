//! Accounts that the chart gives each tenant, and that Fission does not use.

use nswatch::{
    Result, Role,
    internals::{DesiredState, Object, Query},
};

use super::{
    context::Doctor,
    finding::{Finding, helm_upgrade},
};
use crate::tenant::Tenant;

/// Each role with stock Fission's name for its account, and the label of its Deployments.
const STOCK: [(Role, &str, &str); 2] = [
    (Role::Fetcher, "fission-fetcher", "executorType"),
    (Role::Builder, "fission-builder", "owner=buildermgr"),
];

/// A fork may rename them, so only a Deployment shows which name this Fission uses.
pub async fn check(
    doctor: &Doctor<'_>,
    desired: &DesiredState,
    tenants: &[Tenant],
) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for (role, stock, label) in STOCK {
        let Some(given) = desired.account_of(role).filter(|given| *given != stock) else {
            continue;
        };
        let uses_stock = |Object { metadata, spec, .. }| {
            (spec["template"]["spec"]["serviceAccountName"] == stock
                && tenants
                    .iter()
                    .any(|tenant| tenant.meta.name == metadata.namespace))
            .then_some(metadata)
        };
        let query = Query::new("/apis/apps/v1", doctor.only, "deployments").labelled(label);
        if let Some(first) = doctor.gather(query, uses_stock).await?.first() {
            findings.push(Finding::new(
                "wrong-service-account",
                &first.namespace,
                format!(
                    "deployment/{} runs as {stock}, but the chart gives each tenant {given}",
                    first.name
                ),
                helm_upgrade(
                    &doctor.fission_namespace,
                    &format!("--set roles.{role}.serviceAccount={stock}"),
                ),
            ));
        }
    }
    Ok(findings)
}
