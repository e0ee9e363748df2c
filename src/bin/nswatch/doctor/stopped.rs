//! Fission's pods in a namespace that is suspended, being deleted or no longer a tenant.

use std::collections::{BTreeMap, HashSet};

use nswatch::{
    Removal, Result,
    internals::{
        BUILDER_PODS, ChartSettings, FUNCTION_PODS, MADE_BY_LABEL, Object, Query, served_condition,
    },
};

use super::{context::Doctor, finding::Finding, namespaces::Namespaces};
use crate::fields::text;

pub async fn check(
    doctor: &Doctor<'_>,
    namespaces: &Namespaces,
    settings: Option<&ChartSettings>,
) -> Result<Vec<Finding>> {
    let mut stopped = BTreeMap::new();
    let removes = settings.is_some_and(|settings| settings.removal == Removal::DispatchRemove);
    let note = |namespace: Object| {
        let name = &namespace.metadata.name;
        // Only a tenant, present or past, has the condition.
        let was_tenant = served_condition(&namespace).is_some();
        let is_kept = namespaces.served.contains(name) || namespaces.under_rules.contains(name);
        let state = match () {
            () if namespaces.suspended.contains(name) => "suspended",
            () if was_tenant && namespace.metadata.terminating => "being deleted",
            () if was_tenant && removes && !is_kept => "no longer a tenant",
            () => return,
        };
        stopped.insert(name.clone(), (state, BTreeMap::new()));
    };
    let all = Query::namespaces().whole();
    doctor
        .each(
            doctor.only.map_or(all.clone(), |name| all.named(name)),
            note,
        )
        .await?;
    if stopped.is_empty() {
        return Ok(Vec::new());
    }
    // Pods from before the first label have only Fission's own.
    let selectors = [
        MADE_BY_LABEL.to_owned(),
        format!("{FUNCTION_PODS},environmentUid"),
        format!("{FUNCTION_PODS},functionUid"),
        format!("{FUNCTION_PODS}=connector"),
        BUILDER_PODS.to_owned(),
    ];
    let names: HashSet<_> = stopped.keys().cloned().collect();
    for selector in selectors {
        let note = |Object {
                        metadata, status, ..
                    }| {
            // Fission may run the pods of `default` in another namespace.
            let is_defaults = (metadata.labels.get("environmentNamespace"))
                .is_some_and(|home| home == "default" && !names.contains(home));
            let has_ended = matches!(text(&status["phase"]), "Succeeded" | "Failed");
            if let Some((_, pods)) = stopped.get_mut(&metadata.namespace)
                && !has_ended
                && (!is_defaults || metadata.labels.contains_key(MADE_BY_LABEL))
            {
                pods.insert(metadata.name, metadata.terminating);
            }
        };
        doctor
            .each(
                Query::new("/api/v1", doctor.only, "pods").labelled(selector),
                note,
            )
            .await?;
    }
    let finding = |(name, (state, pods)): (String, (_, BTreeMap<String, bool>))| {
        let staying = pods.iter().find(|(_, is_ending)| !**is_ending);
        let (pod, is_ending) = staying.or(pods.first_key_value())?;
        let message = format!(
            "it is {state}, but {} of Fission's pods may still run its code, such as {pod}",
            pods.len()
        );
        let fix = match is_ending {
            true => format!(
                "they are ending, so wait for the chart's removal.stopSeconds; if one stays longer, see: kubectl describe pod -n {name} {pod}"
            ),
            false => format!(
                "see that the executor runs; once it has no RoleBinding there, delete them and their Deployments yourself, as with: kubectl delete deployments,pods -n {name} --selector {MADE_BY_LABEL}"
            ),
        };
        Some(Finding::new("still-running", &name, message, fix))
    };
    Ok(stopped.into_iter().filter_map(finding).collect())
}
