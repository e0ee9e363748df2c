//! `status NAME`: a tenant's summary, with its quota and what is wrong with its objects.

use std::collections::BTreeMap;

use nswatch::{
    TenantLimits,
    internals::{ChartSettings, Cluster, Object, Query, printable},
};
use serde::Serialize;
use serde_json::json;

use super::summary::{Summary, answer, count, size};
use crate::{
    args::Common,
    doctor,
    fields::{items, text},
    output::{self, Format},
    stop::Stop,
};

const WARNINGS_SHOWN: usize = 20;

#[derive(Serialize)]
struct Share {
    quota: String,
    resource: String,
    used: String,
    hard: String,
}

fn shares(quota: &Object) -> impl Iterator<Item = Share> {
    let hard = quota.status["hard"].as_object().into_iter().flatten();
    hard.map(|(resource, hard)| Share {
        quota: printable(&quota.metadata.name),
        resource: printable(resource),
        used: quota.status["used"][resource]
            .as_str()
            .unwrap_or("0")
            .to_owned(),
        hard: text(hard).to_owned(),
    })
}

/// The latest Warning Event of each of its Fission objects, by the object.
async fn warnings(cluster: &Cluster, name: &str) -> Result<BTreeMap<String, String>, Stop> {
    let path = format!(
        "/api/v1/namespaces/{name}/events?limit=1000&fieldSelector=type%3DWarning%2CinvolvedObject.apiVersion%3Dfission.io%2Fv1"
    );
    let list = cluster
        .get(&path)
        .await
        .map_err(|failure| failure.explain("list events"))?
        .unwrap_or_default();
    let mut events = Vec::from_iter(items(&list["items"]));
    events.sort_by_key(|event| text(&event["lastTimestamp"]));
    let entries = events.into_iter().map(|event| {
        let object = &event["involvedObject"];
        (
            printable(&format!(
                "{} {}",
                text(&object["kind"]),
                text(&object["name"])
            )),
            printable(text(&event["message"])),
        )
    });
    Ok(entries.collect())
}

pub async fn print(
    common: &Common,
    cluster: &Cluster,
    summary: &Summary,
    settings: Option<&ChartSettings>,
) -> Result<(), Stop> {
    let row = &summary.standing.row;
    let quotas = cluster
        .list(&Query::new("/api/v1", Some(&row.name), "resourcequotas"))
        .await;
    let quotas = quotas.map_err(|failure| failure.explain("list resourcequotas"))?;
    let (quota, warnings) = (
        Vec::from_iter(quotas.iter().flat_map(shares)),
        warnings(cluster, &row.name).await?,
    );
    let storage_limit =
        settings.and_then(|settings| TenantLimits::of(settings, row.plan.as_deref()).storage);
    let mut findings = doctor::examine(common, cluster, Some(&row.name))
        .await?
        .findings;
    findings.retain(|finding| finding.namespace == row.name);
    if common.output == Format::Json {
        let mut all = json!(summary);
        (all["storageLimitBytes"], all["quota"]) = (json!(storage_limit), json!(quota));
        (all["warnings"], all["findings"]) = (json!(warnings), json!(findings));
        return Ok(output::line(all)?);
    }
    let word = |it: Option<bool>| {
        it.map_or("unknown", |is| if is { "yes" } else { "no" })
            .to_owned()
    };
    let limit = storage_limit.map(|bytes| format!(" of {}", size(Some(bytes))));
    let detail =
        Some(&summary.detail).filter(|it| summary.standing.served != Some(true) && !it.is_empty());
    for (name, value) in [
        ("Tenant", row.name.clone()),
        ("Plan", row.plan.as_deref().unwrap_or("none").to_owned()),
        (
            "Served",
            answer(summary.standing.served, 0)
                + &detail.map(|it| format!(": {it}")).unwrap_or_default(),
        ),
        ("Parked", word(summary.parked)),
        ("Suspended", word(Some(row.suspended))),
        ("Pods", count(summary.pods)),
        (
            "Storage",
            size(summary.storage_bytes) + &limit.unwrap_or_default(),
        ),
        (
            "Calls",
            format!(
                "{} admitted and {} refused in the last 15 minutes",
                count(summary.recent_calls),
                count(summary.recent_refusals)
            ),
        ),
    ] {
        output::line(format_args!("{:11}{value}", format!("{name}:")))?;
    }
    output::line(if quota.is_empty() {
        "Quota:     none"
    } else {
        "Quota:"
    })?;
    for Share {
        quota,
        resource,
        used,
        hard,
    } in &quota
    {
        output::line(format_args!("  {resource}: {used} of {hard} ({quota})"))?;
    }
    output::line(if warnings.is_empty() {
        "Warnings:  none"
    } else {
        "Warnings of the last hour:"
    })?;
    for (object, message) in warnings.iter().take(WARNINGS_SHOWN) {
        output::line(format_args!("  {object}: {message}"))?;
    }
    if warnings.len() > WARNINGS_SHOWN {
        output::line(format_args!(
            "  and {} more, which --output json shows",
            warnings.len() - WARNINGS_SHOWN
        ))?;
    }
    Ok(findings.iter().try_for_each(|finding| finding.print())?)
}
