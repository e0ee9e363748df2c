//! The chart's guard, and the accounts and rights of Fission's roles.

use std::collections::BTreeSet;

use http::Method;
use nswatch::{
    Result, Role,
    internals::{Chart, ChartSettings, Object, Query, RBAC},
};
use serde_json::json;

use super::{
    context::Doctor,
    finding::{Finding, shell_word},
    workloads::Workload,
};

const GUARD: &str = "nswatch-guard";
const PROVISIONER: &str = "nswatch-provisioner";
const RBAC_GROUP: &str = "rbac.authorization.k8s.io";
const REINSTALL: &str = "install the chart again: helm upgrade --install nswatch deploy/chart";

/// A verb, an API group and a resource.
pub type Right<'a> = (&'a str, &'a str, &'a str);

/// A finding that names those of `rights` that a ServiceAccount of Fission's lacks, in a namespace or ("") everywhere.
pub async fn check_rights(
    doctor: &Doctor<'_>,
    account: &str,
    namespace: &str,
    rights: &[Right<'_>],
) -> Result<Option<Finding>> {
    let home = &doctor.fission_namespace;
    let mut lacking = Vec::new();
    for (verb, group, resource) in rights {
        let (kind, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": {
            "user": format!("system:serviceaccount:{home}:{account}"),
            "groups": ["system:authenticated", "system:serviceaccounts", format!("system:serviceaccounts:{home}")],
            "resourceAttributes": {"namespace": namespace, "verb": verb, "group": group, "resource": kind, "subresource": subresource},
        }});
        let answer = doctor
            .cluster
            .call(
                Method::POST,
                "/apis/authorization.k8s.io/v1/subjectaccessreviews",
                Some(&review),
            )
            .await;
        if answer.map_err(|failure| failure.explain("create subjectaccessreviews"))?["status"]["allowed"]
            != true
        {
            lacking.push(format!("{verb} {resource}"));
        }
    }
    let message = format!(
        "the ServiceAccount {home}/{account} may not {}",
        lacking.join(", ")
    );
    Ok((!lacking.is_empty())
        .then(|| Finding::new("missing-permission", namespace, message, REINSTALL)))
}

pub async fn check_provisioner(doctor: &Doctor<'_>, chart: &Chart) -> Result<Vec<Finding>> {
    let mut accounts = BTreeSet::new();
    let note = |binding: Object| {
        if binding.role_ref.name == PROVISIONER {
            let ours = binding
                .subjects
                .into_iter()
                .filter(|who| who.namespace == doctor.fission_namespace);
            accounts.extend(ours.map(|who| who.name));
        }
    };
    doctor
        .each(Query::new(RBAC, None, "clusterrolebindings"), note)
        .await?;
    let mut findings = Vec::new();
    for account in &accounts {
        let mut rights = vec![
            ("create", "", "serviceaccounts"),
            ("create", RBAC_GROUP, "rolebindings"),
        ];
        rights.extend(
            chart
                .settings
                .is_some()
                .then_some(("patch", "", "namespaces/status")),
        );
        findings.extend(check_rights(doctor, account, "", &rights).await?);
    }
    let prefix = "/apis/admissionregistration.k8s.io/v1";
    let policy = Query::new(prefix, None, "validatingadmissionpolicies").named(GUARD);
    let has_policy = doctor.finds(policy).await?;
    let mut is_enforced = false;
    let note = |binding: Object| {
        let actions = binding.spec["validationActions"].as_array();
        is_enforced |= binding.spec["policyName"] == GUARD
            && actions.is_some_and(|all| all.contains(&json!("Deny")));
    };
    doctor
        .each(
            Query::new(prefix, None, "validatingadmissionpolicybindings"),
            note,
        )
        .await?;
    if !(accounts.is_empty() || has_policy && is_enforced) {
        let message = format!(
            "the ValidatingAdmissionPolicy {GUARD} is missing or not enforced, so the provisioner can take a tenant's rights in any namespace"
        );
        findings.push(Finding::new(
            "missing-guard",
            "",
            message,
            format!("{REINSTALL}, on Kubernetes 1.30 or later"),
        ));
    }
    Ok(findings)
}

/// What a role needs where callers must be authenticated.
fn rights_for_callers(role: Role) -> &'static [Right<'static>] {
    match role {
        Role::Router => &[
            ("create", "authentication.k8s.io", "tokenreviews"),
            ("create", "authorization.k8s.io", "subjectaccessreviews"),
        ],
        _ if role.calls_functions() => &[("invoke", "fission.io", "functions")],
        _ => &[],
    }
}

/// Each of these releases needs rights that the one before it does not.
const RELEASES_WITH_NEW_RIGHTS: [u32; 2] = [25, 26];

fn check_release(settings: Option<&ChartSettings>, workloads: &[Workload]) -> Option<Finding> {
    let running = workloads.iter().filter_map(|one| one.release).max()?;
    let granted = settings.and_then(|settings| settings.fission_release);
    let mut lacking = RELEASES_WITH_NEW_RIGHTS.into_iter();
    lacking.find(|release| granted < Some(*release) && *release <= running)?;
    Some(Finding::new(
        "missing-permission",
        "",
        format!(
            "Fission v1.{running} runs, but the nswatch chart grants the rights of an earlier release"
        ),
        format!(
            "helm upgrade nswatch deploy/chart --reuse-values --set fissionVersion=v1.{running}"
        ),
    ))
}

pub async fn check_roles(
    doctor: &Doctor<'_>,
    Chart { desired, settings }: &Chart,
    workloads: &[Workload],
) -> Result<Vec<Finding>> {
    let home = &doctor.fission_namespace;
    let accounts = Query::new("/api/v1", Some(home), "serviceaccounts");
    let existing = doctor
        .gather(accounts, |account| Some(account.metadata.name))
        .await?;
    let mut findings = Vec::from_iter(check_release(settings.as_ref(), workloads));
    for (workload, role) in workloads
        .iter()
        .filter_map(|workload| Some((workload, workload.role()?)))
    {
        let Workload {
            name,
            service_account,
            ..
        } = workload;
        if !desired
            .accounts()
            .any(|bound| bound == (role, service_account))
        {
            findings.push(Finding::new(
                "wrong-service-account",
                "",
                format!("{name} runs as {service_account}, which the chart does not bind for the role {role}"),
                format!(
                    "set the chart's roles.{role}.enabled=true and roles.{role}.serviceAccount={}",
                    shell_word(service_account)
                ),
            ));
        }
    }
    // Fission's chart leaves out the accounts of optional roles that are off.
    let is_needed = |role| {
        matches!(role, Role::Executor | Role::Router)
            || workloads
                .iter()
                .any(|workload| workload.role() == Some(role))
    };
    let mut seen = Vec::new();
    for (role, account) in desired.accounts().filter(|(role, _)| is_needed(*role)) {
        if settings
            .as_ref()
            .is_some_and(|settings| settings.callers.is_authenticated())
        {
            findings.extend(check_rights(doctor, account, "", rights_for_callers(role)).await?);
        }
        if existing.iter().all(|name| name != account) {
            let fix = format!(
                "install Fission, or set the chart's roles.{role}.serviceAccount to the account that the {role} runs as"
            );
            findings.push(Finding::new(
                "missing-service-account",
                "",
                format!("the {role}'s ServiceAccount {home}/{account} does not exist"),
                fix,
            ));
        }
        if !seen.contains(&account) {
            seen.push(account);
            let rights = [
                ("list", "", "namespaces"),
                ("watch", "", "namespaces"),
                ("list", RBAC_GROUP, "rolebindings"),
                ("watch", RBAC_GROUP, "rolebindings"),
            ];
            findings.extend(check_rights(doctor, account, "", &rights).await?);
            if settings.is_some() {
                let rights = [("patch", "coordination.k8s.io", "leases")];
                findings.extend(check_rights(doctor, account, home, &rights).await?);
            }
        }
    }
    Ok(findings)
}
