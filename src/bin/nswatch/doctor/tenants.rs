//! What is wrong inside a labelled namespace.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::LimitRangeSpec;
use nswatch::{
    Result,
    internals::{Meta, Object, Plan, Query, has_default_for, probe, survey},
};

use super::{
    context::Doctor,
    finding::{Finding, shell_word},
    installation::check_rights,
};
use crate::tenants::{Row, State};

pub fn terminating(tenant: &Meta) -> Finding {
    let name = shell_word(&tenant.name);
    let fix = format!(
        "wait until it is gone, then create it again; if it stays, kubectl describe namespace {name} says why"
    );
    Finding::new(
        "terminating",
        &tenant.name,
        "the namespace is being deleted, so it is not served",
        fix,
    )
}

pub async fn check_provisioning(
    doctor: &Doctor<'_>,
    plan: &Plan,
    tenants: &[Meta],
) -> Result<Vec<Finding>> {
    let fingerprints = survey(&doctor.cluster, plan, doctor.only).await?;
    let mut findings = Vec::new();
    let mut sample = None;
    for tenant in tenants {
        let row = Row::new(tenant, plan, fingerprints.get(&tenant.name));
        let (check, fix) = match row.state {
            State::Pending => (
                "not-provisioned",
                "run a provisioner (a ported executor, or `nswatch provision`); if one runs, its log says why",
            ),
            State::Refused => (
                "protected-namespace",
                "remove the label, and use a namespace of the tenant's own",
            ),
            State::Provisioned => {
                sample.get_or_insert(&tenant.name);
                continue;
            }
            State::Terminating => continue,
        };
        findings.push(Finding::new(
            check,
            &tenant.name,
            format!("it {}", row.detail()),
            fix,
        ));
    }
    // Every tenant is bound to the same ClusterRoles, so one speaks for all.
    if let Some(namespace) = sample {
        for (role, account) in plan.accounts() {
            let (group, resource) = probe(role);
            findings.extend(
                check_rights(doctor, account, namespace, &[("get", group, resource)]).await?,
            );
        }
    }
    Ok(findings)
}

pub async fn check_quotas(doctor: &Doctor<'_>, tenants: &[Meta]) -> Result<Vec<Finding>> {
    let mut ranges: HashMap<&str, Vec<LimitRangeSpec>> = tenants
        .iter()
        .map(|tenant| (tenant.name.as_str(), Vec::new()))
        .collect();
    let note = |range: Object| {
        if let Some(known) = ranges.get_mut(range.metadata.namespace.as_str()) {
            known.extend(serde_json::from_value(range.spec).ok());
        }
    };
    doctor
        .each(Query::new("/api/v1", doctor.only, "limitranges"), note)
        .await?;
    let check = |quota: Object| {
        let Meta {
            name, namespace, ..
        } = &quota.metadata;
        let ranges = ranges.get(namespace.as_str())?;
        let entries = quota.spec["hard"].as_object()?.keys().map(String::as_str);
        let bare: Vec<_> = entries
            .filter(|entry| !has_default_for(entry, ranges.iter()))
            .collect();
        let message = format!(
            "the ResourceQuota {name} counts {}, with no default for it, so Fission's pool pods are refused",
            bare.join(", ")
        );
        let fix =
            "add a LimitRange with Container defaults, or set the chart's isolation.limitRange";
        (!bare.is_empty()).then(|| Finding::new("quota-without-limits", namespace, message, fix))
    };
    doctor
        .gather(Query::new("/api/v1", doctor.only, "resourcequotas"), check)
        .await
}
