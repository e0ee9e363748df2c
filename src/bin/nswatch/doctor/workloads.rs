//! The parts of Fission that are deployed, known by their arguments.

use std::collections::BTreeMap;

use nswatch::{
    Result, Role,
    internals::{CHART_LABEL, Chart, Meta, Object, Query},
};
use serde_json::Value;

use super::context::Doctor;
use crate::{
    fields::{condition, items, label_pairs, text},
    pod::{Pod, Trouble},
};

pub const PROVISIONER: &str = "provisioner";
/// The one part that follows no namespace, and so does not announce itself.
pub const WEBHOOK: &str = "webhook";

/// The part that an argument makes fission-bundle, or nswatch, play.
fn part_for(argument: &str) -> Option<&'static str> {
    match argument {
        "--webhookPort" => Some(WEBHOOK),
        "provision" => Some(PROVISIONER),
        _ => (Role::ALL.iter())
            .find_map(|role| (role.argument()? == argument).then(|| role.as_str())),
    }
}

pub struct Workload {
    /// Such as `deployment/router`.
    pub name: String,
    /// As in an announcement.
    pub part: &'static str,
    pub service_account: String,
    pub static_namespaces: Vec<String>,
    /// Fission's `functionNamespace` and `builderNamespace`.
    pub working_namespaces: Vec<String>,
    /// Fission's `internalAuth` is on, so it holds the master key.
    pub has_master_key: bool,
    /// The minor number of Fission's release, if its chart made this.
    pub release: Option<u32>,
    pub container: String,
    /// The number of pods that it should have, once its controller has said.
    pub wanted: Option<u64>,
    pub is_rolling_out: bool,
    pub refusal: Option<Trouble>,
    selector: BTreeMap<String, String>,
}

pub async fn find(doctor: &Doctor<'_>, chart: Option<&Chart>) -> Result<Vec<Workload>> {
    let mut found = Vec::new();
    for (kind, resource) in [("deployment", "deployments"), ("daemonset", "daemonsets")] {
        let query = Query::new("/apis/apps/v1", Some(&doctor.fission_namespace), resource);
        found.extend(
            doctor
                .gather(query, |object| workload(kind, &object))
                .await?,
        );
    }
    // Fission's chart cannot leave every role out, so an unused one is scaled to 0, and disabled in ours.
    let is_disabled =
        |role| chart.is_some_and(|chart| chart.desired.accounts().all(|(bound, _)| bound != role));
    found
        .retain(|workload| workload.wanted != Some(0) || !workload.role().is_some_and(is_disabled));
    Ok(found)
}

fn part(container: &Value) -> Option<&'static str> {
    let words = || {
        items(&container["command"])
            .chain(items(&container["args"]))
            .map(text)
    };
    let is_ours =
        || text(&container["name"]) == PROVISIONER || words().any(|word| word.ends_with("nswatch"));
    let mut flags = words().filter_map(|word| word.split('=').next());
    let part = flags.find_map(part_for)?;
    Some(part).filter(|part| *part != PROVISIONER || is_ours())
}

fn workload(kind: &str, object: &Object) -> Option<Workload> {
    let Object { spec, status, .. } = object;
    let pod = &spec["template"]["spec"];
    let (container, part) =
        items(&pod["containers"]).find_map(|container| Some((container, part(container)?)))?;
    let lists_namespaces = |variable: &&Value| {
        matches!(
            text(&variable["name"]),
            "FISSION_DEFAULT_NAMESPACE" | "FISSION_RESOURCE_NAMESPACES"
        )
    };
    let lists = items(&container["env"])
        .filter(lists_namespaces)
        .map(|variable| text(&variable["value"]));
    let count = |field: &str| status[field].as_u64().unwrap_or_default();
    let selector = label_pairs(&spec["selector"]["matchLabels"]);
    Some(Workload {
        name: format!("{kind}/{}", object.metadata.name),
        part,
        service_account: pod["serviceAccountName"]
            .as_str()
            .unwrap_or("default")
            .to_owned(),
        static_namespaces: lists
            .flat_map(|list| list.split(','))
            .map(str::to_owned)
            .collect(),
        working_namespaces: items(&container["env"])
            .filter(|variable| {
                matches!(
                    text(&variable["name"]),
                    "FISSION_FUNCTION_NAMESPACE" | "FISSION_BUILDER_NAMESPACE"
                )
            })
            .map(|variable| text(&variable["value"]).to_owned())
            .collect(),
        has_master_key: items(&container["env"])
            .any(|variable| variable["name"] == "FISSION_INTERNAL_AUTH_SECRET"),
        release: (object.metadata.labels.get(CHART_LABEL)).and_then(|chart| {
            chart
                .strip_prefix("fission-all-1.")?
                .split('.')
                .next()?
                .parse()
                .ok()
        }),
        container: container["name"].as_str()?.to_owned(),
        wanted: spec["replicas"]
            .as_u64()
            .or(status["desiredNumberScheduled"].as_u64()),
        is_rolling_out: count("updatedReplicas") < count("replicas")
            || count("updatedNumberScheduled") < count("currentNumberScheduled"),
        refusal: refusal(object),
        selector: selector
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .collect(),
    })
}

/// Why a Deployment cannot make its pods, if it says so.
pub fn refusal(deployment: &Object) -> Option<Trouble> {
    let failure = condition(&deployment.status, "ReplicaFailure");
    let progress = condition(&deployment.status, "Progressing");
    let said = match () {
        () if failure["status"] == "True" => failure,
        () if progress["reason"] == "ReplicaSetCreateError" => progress,
        () => return None,
    };
    let Meta {
        name, namespace, ..
    } = &deployment.metadata;
    Some(Trouble {
        cause: format!(
            "deployment/{name} cannot make its pods: {}",
            text(&said["message"])
        ),
        fix: format!(
            "lift the refusal that the message names, such as a quota or a Pod Security level; \
             Kubernetes tries again within minutes, or at once after: kubectl rollout restart -n {namespace} deployment/{name}"
        ),
    })
}

impl Workload {
    /// `None` for a part that gets no binding in tenants.
    pub fn role(&self) -> Option<Role> {
        self.part
            .parse()
            .ok()
            .filter(|role| *role != Role::Storagesvc)
    }

    pub fn owns(&self, pod: &Pod) -> bool {
        !self.selector.is_empty()
            && self
                .selector
                .iter()
                .all(|(key, value)| pod.meta.labels.get(key) == Some(value))
    }
}
