//! Whether a tenant is served, and the Namespace condition that says so.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::{
    announcement::{Announcement, RoleProcess},
    desired::DesiredState,
};
use crate::base::{
    labels::{PLAN_LABEL, SUSPENDED_LABEL},
    object::{Meta, Object, or_default},
    roles::Role,
    selector::Selector,
    terms::Terms,
};

pub(crate) const CONDITION: &str = "FissionServed";
pub(crate) const UNLABELLED: &str = "Unlabelled";
pub(crate) const TERMINATING: &str = "Terminating";
/// The condition's reason while a tenant is suspended.
pub const SUSPENDED: &str = "Suspended";
/// The condition's reason while a tenant's label names no plan of the chart.
pub const UNKNOWN_PLAN: &str = "UnknownPlan";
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
    #[serde(deserialize_with = "or_default")]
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

/// The processes of one role that follow the same selector, as far as the slowest has come.
struct Group {
    selector: Option<Selector>,
    namespaces_version: u64,
    /// Why a tenant that they do not select is not served, and why one that they have not reached.
    if_unselected: String,
    if_behind: String,
}

/// The live processes' word, condensed. A role may have a process on every node, and judging a
/// tenant must not take longer for that.
pub struct Confirmations {
    /// What keeps every tenant from being served.
    outages: Vec<String>,
    groups: Vec<Group>,
    plans: BTreeSet<String>,
    /// For each unconfirmed tenant, one cause for each role.
    waiting: HashMap<String, BTreeMap<Role, String>>,
}

impl Confirmations {
    /// Takes the processes of the roles that the profile binds.
    pub fn new(desired: &DesiredState, live: &[&RoleProcess]) -> Self {
        let mut all = Self {
            outages: Vec::new(),
            groups: Vec::new(),
            plans: desired.plan_names().map(str::to_owned).collect(),
            waiting: HashMap::new(),
        };
        for (role, _) in desired.accounts() {
            let processes = live.iter().filter(|process| process.role == role.as_str());
            let mut processes: Vec<_> = processes.collect();
            // The other roles are optional in Fission, and functions are served without them.
            if processes.is_empty() && matches!(role, Role::Executor | Role::Router) {
                all.outages.push(format!(
                    "no {role} is running, or none that announces itself"
                ));
            }
            processes.sort_by_key(|process| reached(&process.announcement));
            let mut selectors = HashSet::new();
            for process in processes {
                let word = &process.announcement;
                all.add(
                    role,
                    process,
                    selectors.insert((word.synced, &word.selector)),
                );
            }
        }
        all
    }

    fn add(&mut self, role: Role, process: &RoleProcess, is_slowest: bool) {
        let (who, word) = (format!("the {role} {}", process.pod), &process.announcement);
        for (tenant, cause) in &word.waiting {
            let causes = self.waiting.entry(tenant.clone()).or_default();
            causes
                .entry(role)
                .or_insert_with(|| format!("{who} has not confirmed it: {cause}"));
        }
        let trouble = if word.error.is_empty() {
            String::new()
        } else {
            format!(": {}", word.error)
        };
        match (is_slowest, word.synced) {
            (false, _) => {}
            (true, false) => self
                .outages
                .push(format!("{who} has not started to follow tenants{trouble}")),
            (true, true) => self.groups.push(Group {
                selector: process.selector.clone(),
                namespaces_version: reached(word),
                if_unselected: format!("{who} follows {}, which does not match", word.selector),
                if_behind: match word.more_waiting {
                    true => format!("{who} has a long backlog of tenants"),
                    false => format!("{who} has not confirmed it yet{trouble}"),
                },
            }),
        }
    }

    /// Judges a labelled namespace, given what [`DesiredState::lacking`] says of it.
    pub fn verdict(&self, namespace: &Meta, lacking: &[String]) -> Verdict {
        let not_served = |reason, message| Verdict::NotServed { reason, message };
        if namespace.terminating {
            return not_served(TERMINATING, "the namespace is being deleted".to_owned());
        }
        let terms = Terms::of(namespace);
        if terms.is_suspended {
            let message = format!("it is suspended until its label {SUSPENDED_LABEL} is removed");
            return not_served(SUSPENDED, message);
        }
        if let Some(plan) = terms.plan.filter(|plan| !self.plans.contains(&**plan)) {
            let message = format!(
                "the chart has no plan {plan}: add plans.{plan}, or change the label {PLAN_LABEL}"
            );
            return not_served(UNKNOWN_PLAN, message);
        }
        if !lacking.is_empty() {
            return not_served(
                "NotProvisioned",
                format!("it lacks {}", summary(lacking, ", ")),
            );
        }
        let (mut causes, mut behind) = (self.outages.clone(), Vec::new());
        for group in &self.groups {
            if !group
                .selector
                .as_ref()
                .is_some_and(|selector| selector.matches(&namespace.labels))
            {
                causes.push(group.if_unselected.clone());
            } else if group.namespaces_version < namespace.version() {
                behind.push(group.if_behind.clone());
            }
        }
        causes.extend(
            self.waiting
                .get(&namespace.name)
                .into_iter()
                .flat_map(BTreeMap::values)
                .cloned(),
        );
        match (causes.as_slice(), behind.as_slice()) {
            ([], []) => Verdict::Served,
            ([], behind) => Verdict::Unconfirmed(summary(behind, "; ")),
            (causes, _) => not_served("NotConfirmed", summary(causes, "; ")),
        }
    }
}

/// The version up to which a tenant that a process does not name is confirmed.
fn reached(word: &Announcement) -> u64 {
    if word.more_waiting {
        0
    } else {
        word.namespaces_version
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
    use crate::{provisioning::announcement::Holder, settings::profile::Profile};

    /// The verdict with a healthy executor, a healthy process of a role, and one that differs so.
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
        let desired = DesiredState::new(Profile::parse(&profile.to_string()).unwrap());
        let namespace = json!({"name": "acme", "resourceVersion": "7", "labels": {"a": "1"}});
        let live = [
            &process("executor", &json!({})),
            &process(role, &json!({})),
            &process(role, difference),
        ];
        format!(
            "{:?}",
            Confirmations::new(&desired, &live)
                .verdict(&serde_json::from_value(namespace).unwrap(), &[])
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
