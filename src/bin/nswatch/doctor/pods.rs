//! Function and builder pods that cannot be made or started.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use nswatch::{
    Result,
    internals::{Object, Query},
};

use super::{context::Doctor, finding::Finding, workloads::refusal};
use crate::pod::{Pod, Trouble};

/// The executor's and buildermgr's labels, on Deployments and pods alike.
const OWNERS: [&str; 2] = ["executorType", "owner=buildermgr"];
/// An environment's image may take a while to pull.
const PATIENCE: Duration = Duration::from_secs(120);

pub async fn check(doctor: &Doctor<'_>, served: &HashSet<String>) -> Result<Vec<Finding>> {
    let mut findings = find(
        doctor,
        served,
        "pods-not-created",
        ("/apis/apps/v1", "deployments"),
        not_created,
    )
    .await?;
    let not_started = |pod| Pod::of(pod)?.trouble(PATIENCE);
    findings.extend(
        find(
            doctor,
            served,
            "pods-not-started",
            ("/api/v1", "pods"),
            not_started,
        )
        .await?,
    );
    Ok(findings)
}

fn not_created(deployment: Object) -> Option<Trouble> {
    let is_wanted = deployment.spec["replicas"] != 0 && !deployment.metadata.terminating;
    refusal(&deployment).filter(|_| is_wanted)
}

/// One finding for each namespace, since its pods mostly share their trouble.
async fn find(
    doctor: &Doctor<'_>,
    served: &HashSet<String>,
    check: &'static str,
    (prefix, resource): (&str, &'static str),
    examine: impl Fn(Object) -> Option<Trouble>,
) -> Result<Vec<Finding>> {
    let mut found = BTreeMap::new();
    for owner in OWNERS {
        let note = |object: Object| {
            if let Some(namespace) = served.get(&object.metadata.namespace)
                && let Some(trouble) = examine(object)
            {
                found.entry(namespace).or_insert((trouble, 0)).1 += 1;
            }
        };
        doctor
            .each(
                Query::new(prefix, doctor.only, resource).labelled(owner),
                note,
            )
            .await?;
    }
    let findings = found
        .into_iter()
        .map(|(namespace, (Trouble { cause, fix }, count))| {
            let message = match count {
                1 => cause,
                _ => format!("{cause} (the first of {count} such {resource})"),
            };
            Finding::new(check, namespace, message, fix)
        });
    Ok(findings.collect())
}
