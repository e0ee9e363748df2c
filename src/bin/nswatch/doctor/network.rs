//! Namespaces that are no tenants, and whose Fission pods a tenant's code can reach.

use std::collections::BTreeSet;

use nswatch::{
    Result,
    internals::{DesiredState, check_namespace, survey},
};

use super::{context::Doctor, finding::Finding, workloads::Workload};
use crate::tenant::Tenant;

pub async fn check(
    doctor: &Doctor<'_>,
    desired: &DesiredState,
    tenants: &[Tenant],
    workloads: &[Workload],
) -> Result<Vec<Finding>> {
    if !desired.confines_pods() || workloads.is_empty() {
        return Ok(Vec::new());
    }
    let named = workloads
        .iter()
        .flat_map(|workload| [&workload.static_namespaces, &workload.working_namespaces]);
    let mut names = BTreeSet::from_iter(named.flatten());
    names.retain(|name| {
        check_namespace(name).is_ok() && tenants.iter().all(|tenant| tenant.meta.name != **name)
    });
    // With one namespace in question, we do not know whether the others have the label.
    names.retain(|name| doctor.only.is_none_or(|only| only == *name));
    names.insert(&doctor.fission_namespace);
    let mut findings = Vec::new();
    for name in names {
        let held = survey(doctor.cluster, desired, Some(name))
            .await?
            .remove(name)
            .unwrap_or_default();
        let lacking = desired.lacking_outside(name, &held);
        if !lacking.is_empty() {
            findings.push(Finding::new(
                "open-to-tenants",
                name,
                format!("tenants' code can reach Fission's pods here, since it lacks {}", lacking.join(", ")),
                "run a provisioner of this release; it writes these in Fission's namespace and wherever a RoleBinding \
                 lets the executor create Deployments, and its log says what refuses it",
            ));
        }
    }
    Ok(findings)
}
