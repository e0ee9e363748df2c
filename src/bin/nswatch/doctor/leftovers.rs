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
    let mut findings = Vec::new();
    // One at a time, since 10,000 tenants have over 100,000 bindings.
    let mut note =
        |binding: Object| findings.extend(cluster_admin(&binding, &doctor.fission_namespace));
    let listed = doctor
        .cluster
        .list_each(&Query::new(RBAC, doctor.only, "rolebindings"), &mut note)
        .await;
    listed.map_err(|failure| failure.explain("list rolebindings"))?;

    let bindings = doctor.list(RBAC, None, "clusterrolebindings").await?;
    findings.extend(
        bindings
            .iter()
            .filter_map(|binding| cluster_admin(binding, &doctor.fission_namespace)),
    );
    for role in doctor.list(RBAC, None, "clusterroles").await? {
        let name = &role.metadata.name;
        if FORK_CLUSTER_ROLES.contains(&name.as_str()) {
            let users = bindings
                .iter()
                .filter(|binding| binding.role_ref.name == *name);
            let users: String = users
                .map(|binding| {
                    format!(
                        " {}",
                        shell_word(&format!("clusterrolebinding/{}", binding.metadata.name))
                    )
                })
                .collect();
            let message =
                format!("the fork's ClusterRole {name} is still there, and the chart replaces it");
            findings.push(Finding::new(
                "fork-cluster-role",
                "",
                message,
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
