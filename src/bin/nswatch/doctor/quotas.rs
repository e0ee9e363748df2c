//! Quotas that refuse a tenant's pods, whether or not Fission has asked for one yet.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::LimitRangeSpec;
use nswatch::{
    Result,
    internals::{DesiredState, Meta, Mutation, Object, Query, Terms, has_default_for, millis},
};

use serde_json::Value;

use super::{context::Doctor, finding::Finding};
use crate::{
    fields::{items, label_pairs, text},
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

pub async fn check(doctor: &mut Doctor<'_>, tenants: &[&Tenant]) -> Result<Vec<Finding>> {
    let mut notes = Vec::new();
    let mut ranges: HashMap<&str, (&Meta, Vec<LimitRangeSpec>)> = tenants
        .iter()
        .map(|tenant| (tenant.meta.name.as_str(), (&tenant.meta, Vec::new())))
        .collect();
    let note = |range: Object| {
        if let Some((_, known)) = ranges.get_mut(range.metadata.namespace.as_str()) {
            let mutation = Mutation::of_limit_range(&range);
            notes.extend(mutation.map(|mutation| mutated("LimitRange", &range, &mutation)));
            known.extend(serde_json::from_value(range.spec).ok());
        }
    };
    doctor
        .each(Query::new("/api/v1", doctor.only, "limitranges"), note)
        .await?;
    let mut findings = Vec::new();
    let check = |quota: Object| {
        if let Some((tenant, ranges)) = ranges.get(quota.metadata.namespace.as_str()) {
            let mutation = Mutation::of_quota(&quota);
            notes.extend(mutation.map(|mutation| mutated("ResourceQuota", &quota, &mutation)));
            findings.extend(without_limits(&quota, ranges));
            findings.extend(exhausted(&quota, ranges, tenant));
        }
    };
    doctor
        .each(Query::new("/api/v1", doctor.only, "resourcequotas"), check)
        .await?;
    doctor.notes.extend(notes);
    Ok(findings)
}

fn mutated(kind: &str, object: &Object, Mutation { asked, stored }: &Mutation) -> Finding {
    let Meta {
        name, namespace, ..
    } = &object.metadata;
    let message = format!(
        "a mutating webhook has changed the {kind} {name}: the chart asks for {asked}, and {stored} is in force"
    );
    let fix = "exempt the object from that webhook, and then delete it, so that the provisioner writes it anew";
    Finding::new("changed-by-webhook", namespace, message, fix)
}

/// The chart's plans that would admit no pod, whether or not a tenant has them yet.
pub fn check_plans(desired: &DesiredState) -> Vec<Finding> {
    let mut names: Vec<_> = desired.plan_names().collect();
    names.sort_unstable();
    let findings = names.into_iter().filter_map(|name| {
        let (quota, range) = desired.limits_of_plan(name);
        let ranges =
            Vec::from_iter(range.and_then(|range| serde_json::from_value(range.clone()).ok()));
        let bare = without_default(quota?, &ranges);
        let mut causes = full_entries(quota?, &Value::Null, &ranges);
        causes.extend(
            bare.iter()
                .map(|entry| format!("{entry}: no default for a container")),
        );
        let message = format!("the plan {name} admits no pod ({})", causes.join(", "));
        let fix =
            format!("correct the chart's plans.{name}.resourceQuota or plans.{name}.limitRange");
        (!causes.is_empty()).then(|| Finding::new("unusable-plan", "", message, fix))
    });
    findings.collect()
}

/// The entries of a quota that a container which names no resources is refused by.
fn without_default<'a>(quota: &'a Value, ranges: &[LimitRangeSpec]) -> Vec<&'a str> {
    let entries = label_pairs(&quota["hard"]).map(|(entry, _)| entry);
    entries
        .filter(|entry| !has_default_for(entry, ranges.iter()))
        .collect()
}

fn without_limits(quota: &Object, ranges: &[LimitRangeSpec]) -> Option<Finding> {
    let Meta {
        name, namespace, ..
    } = &quota.metadata;
    let bare = without_default(&quota.spec, ranges);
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
        .filter(|limit| limit.type_ == "Container")
        .find_map(|limit| {
            // As the API server fills them in, which it has not yet done for a plan.
            let sources = [&limit.default_request, &limit.default, &limit.max];
            let mut sources = sources.into_iter().skip(usize::from(kind == "limits"));
            sources.find_map(|amounts| Some(amounts.as_ref()?.get(resource)?.0.as_str()))
        })
}

/// The entries of a quota that leave no room for another pod, each with its amounts.
fn full_entries(quota: &Value, used: &Value, ranges: &[LimitRangeSpec]) -> Vec<String> {
    // Other scopes may not cover Fission's pods. If they do, the pods' Deployment will say so.
    let covers_all = items(&quota["scopes"])
        .all(|scope| matches!(text(scope), "NotTerminating" | "NotBestEffort"));
    if !covers_all || !quota["scopeSelector"].is_null() {
        return Vec::new();
    }
    let full = label_pairs(&quota["hard"]).filter_map(|(entry, hard)| {
        let used = used[entry].as_str().unwrap_or("0");
        if let Some(default) =
            default_for(entry, ranges).filter(|default| millis(default) > millis(hard))
        {
            return Some(format!(
                "{entry}: {hard}, less than a container's default of {default}"
            ));
        }
        let is_full = match entry {
            "count/deployments.apps" | "count/replicasets.apps" => millis(hard)? == 0,
            entry => DRAWN_ON.contains(&entry) && millis(used)? >= millis(hard)?,
        };
        is_full.then(|| format!("{entry}: {used} of {hard} used"))
    });
    full.collect()
}

fn exhausted(quota: &Object, ranges: &[LimitRangeSpec], tenant: &Meta) -> Option<Finding> {
    let full = full_entries(&quota.spec, &quota.status["used"], ranges);
    let Meta {
        name, namespace, ..
    } = &quota.metadata;
    let message = format!(
        "the ResourceQuota {name} admits no further pod ({})",
        full.join(", ")
    );
    // The provisioner would undo an edit of its own quota.
    let fix = match (name.as_str(), Terms::of(tenant).plan) {
        ("nswatch", Some(plan)) => format!(
            "free some of it, give the tenant another plan, or raise the chart's plans.{plan}.resourceQuota"
        ),
        ("nswatch", None) => {
            "free some of it, or raise the chart's isolation.resourceQuota".to_owned()
        }
        ("nswatch-objects", _) => {
            "delete some pods, or raise the chart's limits.objects.pods".to_owned()
        }
        _ => format!(
            "free some of it, or raise it: kubectl edit resourcequota -n {namespace} {name}"
        ),
    };
    (!full.is_empty()).then(|| Finding::new("quota-exhausted", namespace, message, fix))
}
