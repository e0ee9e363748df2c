//! What keeps a labelled namespace from being provisioned and served.

use nswatch::{
    Result,
    internals::{DesiredState, Meta, survey},
};

use super::{
    context::Doctor,
    finding::{Finding, helm_upgrade, shell_word},
    installation::check_rights,
};
use crate::{
    served::Alive,
    tenant::{Row, State, Tenant},
};
use nswatch::internals::POD_SECURITY_LABEL;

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

pub async fn check(
    doctor: &Doctor<'_>,
    desired: &DesiredState,
    tenants: &[Tenant],
    alive: Option<&Alive<'_>>,
) -> Result<Vec<Finding>> {
    let fingerprints = survey(doctor.cluster, desired, doctor.only).await?;
    // With no provisioner to set the condition, the roles are asked. One that is down is reported as that.
    let asked = alive.filter(|alive| !alive.provisions && alive.lacks_ready.is_none());
    let mut findings = Vec::new();
    let mut sample = None;
    for tenant in tenants {
        let name = &tenant.meta.name;
        let row = Row::new(&tenant.meta, desired, fingerprints.get(name));
        let reported = tenant
            .condition
            .as_ref()
            .filter(|condition| !condition.is_true() && row.withheld().is_none());
        let reported = reported.map(|condition| condition.message.clone());
        findings.extend(match row.state {
            State::Terminating => None,
            State::Refused => {
                let fix = "remove the label, and use a namespace of the tenant's own";
                Some(Finding::new(
                    "protected-namespace",
                    name,
                    format!("it {}", row.detail()),
                    fix,
                ))
            }
            State::Pending => Some(pending(doctor, &row, reported)),
            State::Provisioned if row.withheld().is_some() => None,
            State::Provisioned => {
                sample.get_or_insert(name);
                let cause = asked.map_or(reported, |alive| alive.obstacle(tenant, &row, desired));
                let fix =
                    "mend what the message names; the log of the role that it names says more";
                cause.map(|cause| {
                    Finding::new(
                        "not-served",
                        name,
                        format!("it is provisioned, but {cause}"),
                        fix,
                    )
                })
            }
        });
    }
    // Every tenant is bound to the same ClusterRoles, so one speaks for all.
    if let Some(namespace) = sample {
        for (role, account) in desired.accounts() {
            let (group, resource) = role.probe();
            findings.extend(
                check_rights(doctor, account, namespace, &[("get", group, resource)]).await?,
            );
        }
    }
    Ok(findings)
}

/// `reported` is the message of the tenant's condition, which holds the provisioner's last error.
fn pending(doctor: &Doctor<'_>, row: &Row, reported: Option<String>) -> Finding {
    let Some(reported) = reported else {
        let fix = "run a provisioner (a ported executor, or `nswatch provision`); if one runs, its log says why";
        return Finding::new(
            "not-provisioned",
            &row.name,
            format!("it {}", row.detail()),
            fix,
        );
    };
    let message = format!("the provisioner reports: {reported}");
    let lacks_level = row
        .lacking
        .iter()
        .any(|item| item.starts_with("Pod Security"));
    match reported.split_once("cannot set the Pod Security level") {
        Some((_, refusal)) if lacks_level => {
            let fix = allow_pod_security(refusal, &doctor.fission_namespace);
            Finding::new("pod-security-refused", &row.name, message, fix)
        }
        _ => {
            let fix = "mend what the message names, and see that a provisioner runs: it tries again by itself";
            Finding::new(
                "not-provisioned",
                &row.name,
                format!("it {}; {message}", row.detail()),
                fix,
            )
        }
    }
}

fn allow_pod_security(refusal: &str, fission_namespace: &str) -> String {
    if refusal.contains("rancher.cattle.io") {
        let upgrade = helm_upgrade(fission_namespace, "--set namespaceWebhooks.rancher=true");
        return format!("give the provisioner Rancher's right updatepsa: {upgrade}");
    }
    let named = refusal
        .split_once("this change, list ")
        .and_then(|(_, rest)| {
            let (keys, value) = rest.split_once(" in the nswatch chart's namespaceWebhooks.")?;
            Some((
                keys,
                ["labels", "annotations"]
                    .into_iter()
                    .find(|kind| value.starts_with(kind))?,
            ))
        });
    match named {
        Some((keys, kind)) => {
            let value = shell_word(&format!(
                "namespaceWebhooks.{kind}={{{}}}",
                keys.replace(' ', "")
            ));
            let upgrade = helm_upgrade(fission_namespace, &format!("--set {value}"));
            format!(
                "let the guard accept the webhook's change, keeping any keys that are listed already: {upgrade}"
            )
        }
        None => format!(
            "have whatever refuses let the provisioner set the label {POD_SECURITY_LABEL}, \
             set that label when you create a tenant, or empty the chart's isolation.podSecurity"
        ),
    }
}
