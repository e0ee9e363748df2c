//! Quotas that refuse a tenant's pods, whether or not Fission has asked for one yet.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::LimitRangeSpec;
use nswatch::{
    Result,
    internals::{Meta, Object, Query, has_default_for, millis},
};

use super::{context::Doctor, finding::Finding};
use crate::{
    fields::{items, text},
    tenant::Tenant,
};

/// The entries of a quota that each of Fission's pods draws on.
const DRAWN_ON: [&str; 8] = [
    "pods",
    "count/pods",
    "cpu",
    "memory",
    "requests.cpu",
    "requests.memory",
    "limits.cpu",
    "limits.memory",
];

pub async fn check(doctor: &Doctor<'_>, tenants: &[Tenant]) -> Result<Vec<Finding>> {
    let mut ranges: HashMap<&str, Vec<LimitRangeSpec>> = tenants
        .iter()
        .map(|tenant| (tenant.meta.name.as_str(), Vec::new()))
        .collect();
    let note = |range: Object| {
        if let Some(known) = ranges.get_mut(range.metadata.namespace.as_str()) {
            known.extend(serde_json::from_value(range.spec).ok());
        }
    };
    doctor
        .each(Query::new("/api/v1", doctor.only, "limitranges"), note)
        .await?;
    let mut findings = Vec::new();
    let check = |quota: Object| {
        if let Some(ranges) = ranges.get(quota.metadata.namespace.as_str()) {
            findings.extend(without_limits(&quota, ranges));
            findings.extend(exhausted(&quota, ranges));
        }
    };
    doctor
        .each(Query::new("/api/v1", doctor.only, "resourcequotas"), check)
        .await?;
    Ok(findings)
}

fn without_limits(quota: &Object, ranges: &[LimitRangeSpec]) -> Option<Finding> {
    let Meta {
        name, namespace, ..
    } = &quota.metadata;
    let entries = quota.spec["hard"].as_object()?.keys().map(String::as_str);
    let bare: Vec<_> = entries
        .filter(|entry| !has_default_for(entry, ranges.iter()))
        .collect();
    let message = format!(
        "the ResourceQuota {name} counts {}, with no default for it, so Fission's pool pods are refused",
        bare.join(", ")
    );
    let fix = "add a LimitRange with Container defaults, or set the chart's isolation.limitRange";
    (!bare.is_empty()).then(|| Finding::new("quota-without-limits", namespace, message, fix))
}

/// What a container that names no resources draws from an entry such as `limits.cpu`.
fn default_for<'a>(entry: &str, ranges: &'a [LimitRangeSpec]) -> Option<&'a str> {
    let (kind, resource) = entry.split_once('.').unwrap_or(("requests", entry));
    ranges
        .iter()
        .flat_map(|range| &range.limits)
        .find_map(|limit| {
            let defaults = if kind == "limits" {
                &limit.default
            } else {
                &limit.default_request
            };
            Some(defaults.as_ref()?.get(resource)?.0.as_str())
        })
}

fn exhausted(quota: &Object, ranges: &[LimitRangeSpec]) -> Option<Finding> {
    // Other scopes may not cover Fission's pods. If they do, the pods' Deployment will say so.
    let covers_all = items(&quota.spec["scopes"])
        .all(|scope| matches!(text(scope), "NotTerminating" | "NotBestEffort"));
    if !covers_all || !quota.spec["scopeSelector"].is_null() {
        return None;
    }
    let full = quota.spec["hard"]
        .as_object()?
        .iter()
        .filter_map(|(entry, hard)| {
            let (hard, used) = (
                text(hard),
                quota.status["used"][entry].as_str().unwrap_or("0"),
            );
            if let Some(default) =
                default_for(entry, ranges).filter(|default| millis(default) > millis(hard))
            {
                return Some(format!(
                    "{entry}: {hard}, less than a container's default of {default}"
                ));
            }
            let is_full = match entry.as_str() {
                "count/deployments.apps" | "count/replicasets.apps" => millis(hard)? == 0,
                entry => DRAWN_ON.contains(&entry) && millis(used)? >= millis(hard)?,
            };
            is_full.then(|| format!("{entry}: {used} of {hard} used"))
        });
    let full: Vec<_> = full.collect();
    let Meta {
        name, namespace, ..
    } = &quota.metadata;
    let message = format!(
        "the ResourceQuota {name} admits no further pod ({})",
        full.join(", ")
    );
    // The provisioner would undo an edit of its own quota.
    let fix = match name.as_str() {
        "nswatch" => "free some of it, or raise the chart's isolation.resourceQuota".to_owned(),
        _ => format!(
            "free some of it, or raise it: kubectl edit resourcequota -n {namespace} {name}"
        ),
    };
    (!full.is_empty()).then(|| Finding::new("quota-exhausted", namespace, message, fix))
}
