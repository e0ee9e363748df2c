//! Fission's `packageRegistry`, which keeps built code where the storage service cannot guard it.

use std::collections::{BTreeMap, BTreeSet};

use nswatch::{
    Result, Role,
    internals::{ChartSettings, Object, Query, is_denied},
};
use serde_json::Value;

use super::{
    context::Doctor,
    finding::{Finding, helm_upgrade, shell_word},
    namespaces::Namespaces,
};
use crate::fields::{items, text};

pub async fn check(doctor: &mut Doctor<'_>, namespaces: &Namespaces, settings: &ChartSettings) {
    let deployments = Query::new(
        "/apis/apps/v1",
        Some(&doctor.fission_namespace),
        "deployments",
    );
    // The check of the roles reports a failure of this list.
    let found = doctor
        .gather(deployments, |deployment| registry_of(&deployment.spec))
        .await;
    let Some(registry) = found.unwrap_or_default().pop() else {
        return;
    };
    let message = "Fission pushes builds to a registry, where only each tenant's credentials keep its code from the others";
    let fix = "give each tenant push and pull Secrets that open only PREFIX/NAMESPACE/, as docs/archives.md says";
    doctor
        .notes
        .push(Finding::new("package-registry", "", message, fix));

    let known = settings.between_tenants.registries();
    let values =
        |names: [&str; 2]| BTreeSet::from_iter(names.iter().filter_map(|name| registry.get(*name)));
    for prefix in values(["REPOSITORY_PREFIX", "PUBLISHED_PREFIX"]) {
        let prefix = prefix.trim_end_matches('/');
        if known
            .iter()
            .all(|known| known.trim_end_matches('/') != prefix)
        {
            let message = format!(
                "betweenTenants.images.registries lacks {prefix}, so a tenant's Package may name another's image there"
            );
            let value = shell_word(&format!(
                "betweenTenants.images.registries[{}]={prefix}",
                known.len()
            ));
            let fix = helm_upgrade(&doctor.fission_namespace, &format!("--set {value}"));
            doctor
                .findings
                .push(Finding::new("open-registry", "", message, fix));
        }
    }
    for secret in values(["PUSH_SECRET", "PULL_SECRET"]) {
        match shared_credentials(doctor, namespaces, secret).await {
            // The note above is then all that can be said.
            Err(error) if is_denied(&error) => {}
            other => doctor.record("the registry's credentials", other),
        }
    }
}

/// The builder manager's variables `PACKAGE_REGISTRY_*` that are set, if the registry is on.
fn registry_of(deployment: &Value) -> Option<BTreeMap<String, String>> {
    let is_builder = |container: &&Value| {
        items(&container["args"]).any(|word| word.as_str() == Role::Buildermgr.argument())
    };
    let container = items(&deployment["template"]["spec"]["containers"]).find(is_builder)?;
    let variables = items(&container["env"]).filter_map(|variable| {
        let name = text(&variable["name"]).strip_prefix("PACKAGE_REGISTRY_")?;
        let value = text(&variable["value"]).trim();
        (!value.is_empty()).then(|| (name.to_owned(), value.to_owned()))
    });
    Some(variables.collect::<BTreeMap<_, _>>())
        .filter(|all| all.get("ENABLED").is_some_and(|is| is == "true"))
}

async fn shared_credentials(
    doctor: &Doctor<'_>,
    namespaces: &Namespaces,
    secret: &str,
) -> Result<Vec<Finding>> {
    let mut holders = BTreeMap::<String, Vec<String>>::new();
    let note = |Object { metadata, data, .. }| {
        if namespaces.served.contains(&metadata.namespace) {
            holders
                .entry(data.to_string())
                .or_default()
                .push(metadata.namespace);
        }
    };
    doctor
        .each(Query::new("/api/v1", None, "secrets").named(secret), note)
        .await?;
    let mut findings = Vec::new();
    for all in holders.values().filter(|all| all.len() > 1) {
        let is_asked = |name: &&String| {
            namespaces.under_rules.contains(*name) && doctor.only.is_none_or(|only| only == *name)
        };
        if let Some(name) = all.iter().find(is_asked) {
            let message = format!(
                "its Secret {secret} is the same in {} other namespace(s), so its functions can reach their code in the registry",
                all.len() - 1
            );
            let fix = "give each tenant credentials that open only its own repositories";
            findings.push(Finding::new(
                "shared-registry-credential",
                name,
                message,
                fix,
            ));
        }
    }
    Ok(findings)
}
