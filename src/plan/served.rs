//! Whether a tenant is served, and the Namespace condition that says so.

use serde::{Deserialize, Serialize};

use super::{announcement::RoleProcess, desired::Plan};
use crate::base::{
    model::Role,
    object::{Meta, Object},
};

pub(crate) const CONDITION: &str = "FissionServed";
pub(crate) const UNLABELLED: &str = "Unlabelled";
pub(crate) const TERMINATING: &str = "Terminating";
const CAUSES_SHOWN: usize = 3;

/// What the provisioned objects and the roles' announcements say of one tenant.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// It is provisioned, and every live process that should follow it has confirmed it.
    Served,
    /// A process has not yet spoken of this version of the namespace, so a true condition stands.
    Unconfirmed(String),
    /// Something is lacking.
    NotServed {
        /// The condition's reason.
        reason: &'static str,
        /// What is lacking.
        message: String,
    },
}

/// The condition `FissionServed` of a Namespace.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct ServedCondition {
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_transition_time: String,
}

impl ServedCondition {
    /// Whether its status is `True`.
    pub fn is_true(&self) -> bool {
        self.status == "True"
    }
}

/// Reads the condition of a namespace that was listed [whole](crate::internals::Query::whole).
pub fn served_condition(namespace: &Object) -> Option<ServedCondition> {
    let mut conditions = namespace.status["conditions"].as_array()?.iter();
    ServedCondition::deserialize(conditions.find(|condition| condition["type"] == CONDITION)?).ok()
}

/// Judges a labelled namespace, given what [`Plan::lacking`] says of it and the live processes.
pub fn verdict(
    namespace: &Meta,
    lacking: &[String],
    plan: &Plan,
    live: &[&RoleProcess],
) -> Verdict {
    let not_served = |reason, message| Verdict::NotServed { reason, message };
    if namespace.terminating {
        return not_served(TERMINATING, "the namespace is being deleted".to_owned());
    }
    if !lacking.is_empty() {
        return not_served(
            "NotProvisioned",
            format!("it lacks {}", summary(lacking, ", ")),
        );
    }
    let (mut causes, mut behind) = (Vec::new(), Vec::new());
    for (role, _) in plan.accounts() {
        let mut processes = live
            .iter()
            .filter(|process| process.role == role.as_str())
            .peekable();
        // The other roles are optional in Fission, and functions are served without them.
        if processes.peek().is_none() && matches!(role, Role::Executor | Role::Router) {
            causes.push(format!(
                "no {role} is running, or none that announces itself"
            ));
        }
        for process in processes {
            let (pod, word) = (&process.pod, &process.announcement);
            let trouble = if word.error.is_empty() {
                String::new()
            } else {
                format!(": {}", word.error)
            };
            if !word.synced {
                causes.push(format!(
                    "the {role} {pod} has not started to follow tenants{trouble}"
                ));
            } else if !process
                .selector
                .as_ref()
                .is_some_and(|selector| selector.matches(&namespace.labels))
            {
                causes.push(format!(
                    "the {role} {pod} follows {}, which does not match",
                    word.selector
                ));
            } else if let Some(cause) = word.waiting.get(&namespace.name) {
                causes.push(format!("the {role} {pod} has not confirmed it: {cause}"));
            } else if word.more_waiting {
                behind.push(format!("the {role} {pod} has a long backlog of tenants"));
            } else if word.namespaces_version < namespace.version() {
                behind.push(format!(
                    "the {role} {pod} has not confirmed it yet{trouble}"
                ));
            }
        }
    }
    match (causes.as_slice(), behind.as_slice()) {
        ([], []) => Verdict::Served,
        ([], behind) => Verdict::Unconfirmed(summary(behind, "; ")),
        (causes, _) => not_served("NotConfirmed", summary(causes, "; ")),
    }
}

fn summary(items: &[String], separator: &str) -> String {
    match items.split_at_checked(CAUSES_SHOWN) {
        Some((shown, rest @ [_, ..])) => format!(
            "{}{separator}and {} more",
            shown.join(separator),
            rest.len()
        ),
        _ => items.join(separator),
    }
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use serde_json::{Value, json};

    use super::*;
    use crate::plan::{announcement::Holder, profile::Profile};

    /// The verdict with a healthy executor, and one more process that differs from it so.
    fn beside_an_executor(role: &str, difference: &Value) -> String {
        let process = |role: &str, difference: &Value| {
            let mut word = json!({"selector": "a=1", "synced": true, "namespacesVersion": 7});
            word.as_object_mut()
                .unwrap()
                .extend(difference.as_object().unwrap().clone());
            let holder = Holder {
                role: role.to_owned(),
                name: "pod".to_owned(),
                pod_uid: None,
            };
            let lease = holder.lease(&serde_json::from_value(word).unwrap(), UNIX_EPOCH);
            RoleProcess::of(&serde_json::from_value(lease).unwrap()).unwrap()
        };
        let bindings = ["executor", "router", "timer"]
            .map(|role| json!({"role": role, "serviceAccount": role}));
        let profile = json!({"version": 1, "fissionNamespace": "fission", "bindings": bindings});
        let plan = Plan::new(Profile::parse(&profile.to_string()).unwrap());
        let namespace = json!({"name": "acme", "resourceVersion": "7", "labels": {"a": "1"}});
        let live = [&process("executor", &json!({})), &process(role, difference)];
        format!(
            "{:?}",
            verdict(
                &serde_json::from_value(namespace).unwrap(),
                &[],
                &plan,
                &live
            )
        )
    }

    #[test]
    fn a_tenant_is_served_only_once_every_live_process_has_confirmed_it() {
        for (role, difference, start, words) in [
            ("router", json!({}), "Served", ""),
            (
                "router",
                json!({"error": "down", "waiting": {"other": "x"}}),
                "Served",
                "",
            ),
            (
                "router",
                json!({"namespacesVersion": 6}),
                "Unconfirmed",
                "the router pod",
            ),
            (
                "router",
                json!({"waiting": {"acme": "no rights"}}),
                "NotServed",
                "no rights",
            ),
            (
                "router",
                json!({"moreWaiting": true}),
                "Unconfirmed",
                "backlog",
            ),
            (
                "router",
                json!({"selector": "typo=1"}),
                "NotServed",
                "follows typo=1",
            ),
            (
                "router",
                json!({"synced": false, "error": "HTTP 403"}),
                "NotServed",
                "HTTP 403",
            ),
            ("timer", json!({}), "NotServed", "no router is running"),
        ] {
            let verdict = beside_an_executor(role, &difference);
            assert!(
                verdict.starts_with(start) && verdict.contains(words),
                "{difference}: {verdict}"
            );
        }
    }
}
