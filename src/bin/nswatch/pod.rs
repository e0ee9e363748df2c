//! What a pod's status says of it.

use std::time::Duration;

use nswatch::internals::{Meta, Object};
use serde_json::Value;

use crate::fields::{age, condition, items, text};

/// A container that has restarted this often, and has run for less than [`STEADY`], is in a loop.
const RESTARTS: u64 = 3;
const STEADY: Duration = Duration::from_secs(30);

pub struct Pod {
    pub meta: Meta,
    status: Value,
}

/// What keeps a pod from running, in the cluster's words.
pub struct Trouble {
    pub cause: String,
    pub fix: String,
}

impl Pod {
    /// `None` for a pod that has ended or is being deleted.
    pub fn of(
        Object {
            metadata, status, ..
        }: Object,
    ) -> Option<Self> {
        let has_ended = matches!(text(&status["phase"]), "Succeeded" | "Failed");
        (!has_ended && !metadata.terminating).then_some(Self {
            meta: metadata,
            status,
        })
    }

    fn containers(&self) -> impl Iterator<Item = &Value> {
        items(&self.status["containerStatuses"])
    }

    /// The phase alone says Running for a pod in a crash loop too.
    pub fn is_running(&self) -> bool {
        self.status["phase"] == "Running"
            && self
                .containers()
                .all(|container| container["state"]["running"].is_object())
    }

    /// Whether it runs, and Services send it requests.
    pub fn is_ready(&self) -> bool {
        self.is_running() && condition(&self.status, "Ready")["status"] != "False"
    }

    /// The time since its newest container started or, if none runs, since it got a node.
    pub fn age(&self) -> Duration {
        let running = self
            .containers()
            .filter_map(|container| age(&container["state"]["running"]["startedAt"]));
        let scheduled = || age(&condition(&self.status, "PodScheduled")["lastTransitionTime"]);
        running
            .min()
            .or_else(|| age(&self.status["startTime"]))
            .or_else(scheduled)
            .unwrap_or_default()
    }

    /// An error that the pod reports, or that it is still not ready after `patience`.
    pub fn trouble(&self, patience: Duration) -> Option<Trouble> {
        let Meta {
            name, namespace, ..
        } = &self.meta;
        let describe = format!("kubectl describe pod -n {namespace} {name}");
        let scheduled = condition(&self.status, "PodScheduled");
        if scheduled["reason"] == "Unschedulable" {
            return Some(Trouble {
                cause: format!("the pod {name} has no node: {}", explain(scheduled)),
                fix: format!("add a node that fits it, or ask for less; see {describe}"),
            });
        }
        let mut containers = items(&self.status["initContainerStatuses"]).chain(self.containers());
        if let Some((container, state)) =
            containers.find_map(|container| Some((container, failure(container)?)))
        {
            let (which, image) = (text(&container["name"]), text(&container["image"]));
            let last = &container["lastState"]["terminated"];
            let fix = if text(&state["reason"]).contains("Image") {
                format!(
                    "correct the name of the image {image}, push it, or add a pull secret; see {describe}"
                )
            } else if last.is_object() || state["exitCode"].is_number() {
                let previous = if last.is_object() { " --previous" } else { "" };
                format!(
                    "mend what its log names: kubectl logs -n {namespace} {name} -c {which}{previous}"
                )
            } else {
                format!("mend what the message names; see {describe}")
            };
            let cause = format!(
                "the container {which} of the pod {name} fails: {}",
                explain(state)
            );
            return Some(Trouble { cause, fix });
        }
        (!self.is_ready() && self.age() > patience).then(|| Trouble {
            cause: format!(
                "the pod {name} is not {} after {}s",
                if self.is_running() {
                    "ready"
                } else {
                    "running"
                },
                self.age().as_secs()
            ),
            fix: format!("mend what its events or its log name; see {describe}"),
        })
    }
}

/// The state in which a container fails, if it does.
fn failure(container: &Value) -> Option<&Value> {
    let state = &container["state"];
    let (waiting, ended, last) = (
        &state["waiting"],
        &state["terminated"],
        &container["lastState"]["terminated"],
    );
    let is_looping = container["restartCount"].as_u64() >= Some(RESTARTS)
        && age(&state["running"]["startedAt"]).is_some_and(|age| age < STEADY);
    if !matches!(
        text(&waiting["reason"]),
        "" | "ContainerCreating" | "PodInitializing"
    ) {
        Some(waiting)
    } else if ended.is_object()
        && (ended["exitCode"] != 0 || last.is_object() && container["ready"] != true)
    {
        Some(ended)
    } else {
        Some(last).filter(|last| is_looping && last.is_object())
    }
}

/// A condition or a container's state, as "REASON, exit code N, MESSAGE".
pub fn explain(state: &Value) -> String {
    let code = state["exitCode"]
        .as_i64()
        .map(|code| format!("exit code {code}"));
    let parts = [
        text(&state["reason"]),
        code.as_deref().unwrap_or_default(),
        text(&state["message"]),
    ];
    parts
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join(", ")
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use serde_json::json;

    use super::*;

    fn ago(seconds: u64) -> String {
        humantime::format_rfc3339_seconds(SystemTime::now() - Duration::from_secs(seconds))
            .to_string()
    }

    #[test]
    fn a_pod_in_trouble_is_told_from_one_that_starts_or_has_recovered() {
        let crash = json!({"terminated": {"reason": "Error", "exitCode": 2}});
        let waiting = |reason| json!({"state": {"waiting": {"reason": reason}}});
        let restarted = |count, seconds| json!({"state": {"running": {"startedAt": ago(seconds)}}, "lastState": crash, "restartCount": count});
        for (container, started, want) in [
            (waiting("ContainerCreating"), 5, None),
            (
                waiting("ContainerCreating"),
                500,
                Some("is not running after"),
            ),
            (waiting("ErrImageNeverPull"), 5, Some("push it")),
            (waiting("AReasonOfTheFuture"), 5, Some("AReasonOfTheFuture")),
            (json!({"state": crash}), 5, Some("Error, exit code 2")),
            (restarted(1, 1), 500, None),
            (restarted(5, 1), 500, Some("--previous")),
            (restarted(5, 400), 500, None),
        ] {
            let status = json!({"phase": "Running", "startTime": ago(started), "containerStatuses": [container]});
            let pod = Pod::of(Object {
                status,
                ..Object::default()
            })
            .unwrap();
            let got = pod
                .trouble(Duration::from_secs(100))
                .map(|trouble| trouble.cause + &trouble.fix);
            assert_eq!(got.is_some(), want.is_some(), "{container}: {got:?}");
            assert!(
                got.iter().zip(want).all(|(got, want)| got.contains(want)),
                "{got:?}"
            );
        }
    }
}
