//! What the fork needed, and the chart makes needless.

use nswatch::{
    Result,
    internals::{Meta, Object, Query, RBAC},
};

use super::{
    context::Doctor,
    finding::{Finding, shell_word},
};

const FORK_CLUSTER_ROLES: [&str; 3] = [
    "fission-executor-ns-watcher",
    "fission-router-ns-watcher",
    "fission-executor-sa-provisioner",
];

pub async fn check(doctor: &Doctor<'_>) -> Result<Vec<Finding>> {
    let home = &doctor.fission_namespace;
    let bindings = Query::new(RBAC, doctor.only, "rolebindings");
    let mut findings = doctor
        .gather(bindings, |binding| cluster_admin(&binding, home))
        .await?;
    let mut users = FORK_CLUSTER_ROLES.map(|role| (role, String::new()));
    let note = |binding: Object| {
        findings.extend(cluster_admin(&binding, home));
        if let Some((_, users)) = users
            .iter_mut()
            .find(|(role, _)| *role == binding.role_ref.name)
        {
            users.push(' ');
            users.push_str(&shell_word(&format!(
                "clusterrolebinding/{}",
                binding.metadata.name
            )));
        }
    };
    doctor
        .each(Query::new(RBAC, None, "clusterrolebindings"), note)
        .await?;
    for (name, users) in users {
        if doctor
            .finds(Query::new(RBAC, None, "clusterroles").named(name))
            .await?
        {
            findings.push(Finding::new(
                "fork-cluster-role",
                "",
                format!("the fork's ClusterRole {name} is still there, and the chart replaces it"),
                format!("kubectl delete clusterrole/{name}{users}"),
            ));
        }
    }
    Ok(findings)
}

fn cluster_admin(binding: &Object, fission_namespace: &str) -> Option<Finding> {
    if (
        binding.role_ref.kind.as_str(),
        binding.role_ref.name.as_str(),
    ) != ("ClusterRole", "cluster-admin")
    {
        return None;
    }
    let mut accounts = binding
        .subjects
        .iter()
        .filter(|who| who.kind == "ServiceAccount");
    let account = accounts
        .find(|who| who.namespace == fission_namespace || who.name.starts_with("fission-"))?;
    let Meta {
        name, namespace, ..
    } = &binding.metadata;
    let (kind, place) = if namespace.is_empty() {
        ("clusterrolebinding", String::new())
    } else {
        ("rolebinding", format!("-n {namespace} "))
    };
    Some(Finding::new(
        "cluster-admin-binding",
        namespace,
        format!(
            "the {kind} {name} gives cluster-admin to {}/{}",
            account.namespace, account.name
        ),
        format!(
            "once `nswatch status` shows the tenants provisioned: kubectl delete {place}{}",
            shell_word(&format!("{kind}/{name}"))
        ),
    ))
}
