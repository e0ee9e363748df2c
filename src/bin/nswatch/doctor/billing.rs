//! Billing events that do not arrive, and limits that do not hold across routers.

use std::{
    collections::BTreeSet,
    time::{Duration, UNIX_EPOCH},
};

use nswatch::{
    Result, Role,
    internals::{ChartSettings, Pages, RoleProcess},
};

use super::{
    context::Doctor,
    finding::{Finding, helm_upgrade},
};

/// Longer than a killed router's claim on a page.
const PATIENCE: Duration = Duration::from_secs(60);
const STUCK: &str = "billing-stuck";
const MEND_RECEIVER: &str = "mend the receiver, or the chart's usage.url and usage.tokenSecret; the events wait meanwhile, and nswatch billing counts them";

/// What a process may announce, with what follows from it and the fix.
const TROUBLES: [(&str, &str, &str); 4] = [
    (STUCK, "delivers no billing event", MEND_RECEIVER),
    (
        "billing-not-stored",
        "would lose its billing events if it stopped",
        "upgrade the chart, and see that the receiver takes events",
    ),
    ("pods-not-billed", "bills no pod", "upgrade the chart"),
    (
        "limit-store-down",
        "holds tenants to their plans by itself",
        "mend the store, or the chart's limits.store",
    ),
];

pub async fn check(doctor: &mut Doctor<'_>, settings: &ChartSettings, processes: &[&RoleProcess]) {
    for (check, effect, fix) in TROUBLES {
        let troubled = processes
            .iter()
            .find_map(|it| Some((it, it.announcement.troubles.get(check)?)));
        if let Some((RoleProcess { role, pod, .. }, cause)) = troubled {
            doctor.findings.push(Finding::new(
                check,
                "",
                format!("the {role} {pod} {effect}: {cause}"),
                fix,
            ));
        }
    }
    let routers = processes
        .iter()
        .filter(|it| it.role == Role::Router.as_str())
        .count();
    let limited = BTreeSet::from_iter(
        settings
            .plans
            .iter()
            .filter(|(_, plan)| plan.limits_calls())
            .map(|(name, _)| name),
    );
    if let Some(plan) = limited
        .first()
        .filter(|_| routers > 1 && settings.limits.store.url.is_empty())
    {
        let message = format!(
            "each of the {routers} routers counts calls by itself, so a plan such as {plan} admits up to {routers} times its limits"
        );
        let fix = helm_upgrade(
            &doctor.fission_namespace,
            "--set limits.store.url=redis://YOUR_VALKEY",
        );
        doctor
            .notes
            .push(Finding::new("limits-per-router", "", message, fix));
    }
    if settings.usage.has_receiver() {
        let found = check_backlog(doctor).await;
        doctor.record("the backlog of billing events", found);
    }
}

async fn check_backlog(doctor: &Doctor<'_>) -> Result<Vec<Finding>> {
    let (cluster, namespace) = (doctor.cluster, &doctor.fission_namespace);
    let (mut waiting, mut refused, mut moved) = (0, 0, 0);
    for (_, page) in (Pages { cluster, namespace }).summaries().await? {
        (waiting, refused) = (waiting + page.waiting, refused + page.refused);
        if page.waiting > 0 {
            moved = moved.max(page.since);
        }
    }
    let mut findings = Vec::new();
    let age = (UNIX_EPOCH + Duration::from_millis(moved))
        .elapsed()
        .unwrap_or_default();
    if waiting > 0 && age > PATIENCE && doctor.findings.iter().all(|it| it.check != STUCK) {
        let message = format!(
            "{waiting} billing event(s) wait, and no router has delivered one for {} s",
            age.as_secs()
        );
        findings.push(Finding::new(STUCK, "", message, MEND_RECEIVER));
    }
    if refused > 0 {
        let message =
            format!("the receiver has refused {refused} billing event(s), which are set aside");
        let fix =
            "read them with nswatch billing, mend the receiver, and run: nswatch billing --resend";
        findings.push(Finding::new("billing-refused", "", message, fix));
    }
    Ok(findings)
}
