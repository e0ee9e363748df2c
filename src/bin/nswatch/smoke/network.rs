//! A NetworkPolicy that cuts off the pod of the smoke test's second function.

use std::{collections::BTreeMap, time::Duration};

use http::{Method, StatusCode};
use nswatch::{
    Result,
    internals::{Claim, Cluster, Object, Query, is_denied},
};
use serde_json::json;

use super::function::{NAME, SEALED};
use crate::{
    fields::{items, text},
    pod::Pod,
    poll::{self, Obstacle},
};

pub const NOT_ENFORCED: &str = "the cluster does not enforce NetworkPolicies: the router reached a pod that one cuts off. \
    So a tenant's code can reach other tenants' pods, the executor and link-local addresses. Use a network plugin that \
    enforces them, or accept that with the chart's isolation.fissionPods.networkPolicy=false";

const NETWORKING: &str = "/apis/networking.k8s.io/v1";
const ENVIRONMENT_LABEL: &str = "environmentName";
/// For the provisioner to take the pod out of its own policies.
const HANDOVER: Duration = Duration::from_secs(10);
/// A plugin may learn of a pod only after it has started.
const PLUGIN_LAG: Duration = Duration::from_secs(3);
/// A ready pod that is not cut off answers well within this.
const SILENCE: Duration = Duration::from_secs(4);

pub struct Seal<'a> {
    pub cluster: &'a Cluster,
    pub namespace: &'a str,
}

impl Seal<'_> {
    /// Creates the policy, or says why it would show nothing here.
    pub async fn apply(&self) -> Result<Option<String>> {
        match self.try_apply().await {
            Err(error) if is_denied(&error) => Ok(Some(error.to_string())),
            other => other,
        }
    }

    async fn try_apply(&self) -> Result<Option<String>> {
        let Some(model) = self.pods_of(NAME).await?.pop() else {
            return Ok(Some(format!(
                "the function has no pod in {}",
                self.namespace
            )));
        };
        // Either direction keeps the function from being loaded.
        let spec = json!({"podSelector": {"matchLabels": {ENVIRONMENT_LABEL: SEALED}}, "policyTypes": ["Ingress", "Egress"]});
        let policy = json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": SEALED}, "spec": spec});
        let created = self
            .cluster
            .call(Method::POST, &self.policies(), Some(&policy))
            .await;
        created.map_err(|failure| failure.explain("create networkpolicies"))?;

        let mut labels = model.metadata.labels;
        labels.insert(ENVIRONMENT_LABEL.to_owned(), SEALED.to_owned());
        let closed = poll::until(HANDOVER, async || self.is_closed(&labels).await).await;
        Ok(closed
            .err()
            .map(|(Obstacle::Passing(cause, _) | Obstacle::Lasting(cause))| cause))
    }

    /// Policies add to each other, so ours says nothing while others open both directions.
    async fn is_closed(&self, labels: &BTreeMap<String, String>) -> Result<(), Obstacle> {
        let mut policies = self
            .list(Query::new(
                NETWORKING,
                Some(self.namespace),
                "networkpolicies",
            ))
            .await?;
        policies.retain(|policy| Claim::of(&policy.spec).selects(labels));
        let opener = |rules: &str| {
            let opens = |policy: &&Object| {
                items(&policy.spec[rules]).next().is_some()
                    && items(&policy.spec["policyTypes"])
                        .any(|name| text(name).eq_ignore_ascii_case(rules))
            };
            policies
                .iter()
                .find(opens)
                .map(|policy| &policy.metadata.name)
        };
        match opener("ingress").zip(opener("egress")) {
            Some((ingress, egress)) => Err(Obstacle::passing(format!(
                "the policy {ingress} lets calls in, and {egress} lets them out"
            ))),
            None => Ok(()),
        }
    }

    pub async fn holds_a_ready_pod(&self) -> Result<(), Obstacle> {
        let pods = self.pods_of(SEALED).await?;
        if !pods
            .into_iter()
            .filter_map(Pod::of)
            .any(|pod| pod.is_ready())
        {
            return Err(Obstacle::passing("the second function has no ready pod"));
        }
        tokio::time::sleep(PLUGIN_LAG).await;
        Ok(())
    }

    pub async fn lift(&self) -> Result<()> {
        let path = format!("{}/{SEALED}", self.policies());
        match self.cluster.call(Method::DELETE, &path, None).await {
            Err(failure) if failure.code() != Some(404) => {
                Err(failure.explain("delete networkpolicies"))
            }
            _ => Ok(()),
        }
    }

    fn policies(&self) -> String {
        format!("{NETWORKING}/namespaces/{}/networkpolicies", self.namespace)
    }

    async fn pods_of(&self, environment: &str) -> Result<Vec<Object>> {
        let pods = Query::new("/api/v1", Some(self.namespace), "pods");
        self.list(pods.labelled(format_args!("{ENVIRONMENT_LABEL}={environment}")))
            .await
    }

    async fn list(&self, query: Query) -> Result<Vec<Object>> {
        let listed = self.cluster.list(&query).await;
        listed.map_err(|failure| failure.explain(format_args!("list {}", query.resource)))
    }
}

/// Whether a call reaches the function. A refusal by the router says neither yes nor no.
pub async fn answers(
    call: impl Future<Output = Result<(StatusCode, String), Obstacle>>,
) -> Result<bool, Obstacle> {
    match tokio::time::timeout(SILENCE, call).await.ok().transpose()? {
        Some((StatusCode::OK, _)) => Ok(true),
        Some((status, body)) if !status.is_server_error() => Err(Obstacle::passing(format!(
            "the second function's route answered HTTP {}: {body}",
            status.as_u16()
        ))),
        _ => Ok(false),
    }
}
