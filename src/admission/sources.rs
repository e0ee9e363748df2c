//! Who may call a function at `/fission-function/`, which is no route that its owner made.
//!
//! Such a call carries no proof, so it is judged by the pod that has its source address. One that
//! has come through a NodePort or a gateway has the address of that, and is refused.

use std::{collections::HashMap, net::IpAddr, sync::Arc};

use crate::base::{cow_map::CowMap, object::Object};

/// The label `svc` that Fission's chart gives the pods of the roles that call functions.
const TRIGGER_ROLES: [&str; 4] = ["timer", "kubewatcher", "mqtrigger", "mcp"];

/// Where a call to `/fission-function/` comes from.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct DirectCall<'a> {
    /// The connection's peer.
    pub address: Option<IpAddr>,
    /// Where the pods of the namespace `default` run, if elsewhere.
    pub default_pod_namespace: Option<&'a str>,
    /// The caller has waited long enough for a new pod's address to be reported.
    pub has_waited: bool,
}

impl DirectCall<'_> {
    /// A call that has not waited yet.
    pub fn new(address: Option<IpAddr>) -> Self {
        Self {
            address,
            default_pod_namespace: None,
            has_waited: false,
        }
    }
}

#[derive(Clone, PartialEq)]
pub(crate) struct Pod {
    uid: Arc<str>,
    namespace: Arc<str>,
    has_role_label: bool,
    /// It still makes calls, but another pod may have its address by now.
    is_ending: bool,
    /// It may be running, with an address that has not been reported.
    is_starting: bool,
    addresses: Vec<String>,
}

impl Pod {
    pub fn of(pod: Object) -> Self {
        let has_ended = matches!(pod.status["phase"].as_str(), Some("Succeeded" | "Failed"));
        let has_own = !has_ended && pod.spec["hostNetwork"] != true;
        let listed = pod.status["podIPs"].as_array().filter(|_| has_own);
        let listed = listed.into_iter().flatten();
        let addresses = listed.filter_map(|entry| Some(key(entry["ip"].as_str()?.parse().ok()?)));
        let addresses = Vec::from_iter(addresses);
        let labels = &pod.metadata.labels;
        let role = labels.get("svc").map_or("", String::as_str);
        Self {
            // A customer chooses the labels of a function's pods, but for this one.
            has_role_label: TRIGGER_ROLES.contains(&role) && !labels.contains_key("executorType"),
            is_ending: pod.metadata.terminating,
            is_starting: has_own && addresses.is_empty() && pod.spec["nodeName"].is_string(),
            uid: pod.metadata.uid.into(),
            namespace: pod.metadata.namespace.into(),
            addresses,
        }
    }
}

fn key(address: IpAddr) -> String {
    address.to_canonical().to_string()
}

/// The pods at each address. A clone is a snapshot.
#[derive(Clone, Default)]
pub(crate) struct Sources {
    at: CowMap<(String, Vec<Pod>)>,
    starting: usize,
}

/// Keeps [`Sources`] as pods come and go.
#[derive(Default)]
pub(crate) struct Pods {
    by_uid: HashMap<Arc<str>, Pod>,
    pub sources: Sources,
}

impl Pods {
    pub fn insert(&mut self, pod: Pod) {
        if self.by_uid.get(&pod.uid) == Some(&pod) {
            return;
        }
        self.remove(&pod);
        self.edit(&pod, |pods| pods.push(pod.clone()));
        self.sources.starting += usize::from(pod.is_starting);
        self.by_uid.insert(pod.uid.clone(), pod);
    }

    pub fn remove(&mut self, pod: &Pod) {
        if let Some(known) = self.by_uid.remove(&pod.uid) {
            self.edit(&known, |pods| pods.retain(|other| other.uid != known.uid));
            self.sources.starting -= usize::from(known.is_starting);
        }
    }

    fn edit(&mut self, pod: &Pod, change: impl Fn(&mut Vec<Pod>)) {
        let at = &mut self.sources.at;
        for address in &pod.addresses {
            let mut pods = at.get(address).map_or(Vec::new(), |entry| entry.1.clone());
            change(&mut pods);
            match pods.is_empty() {
                true => at.remove(address),
                false => drop(at.insert(Arc::new((address.clone(), pods)))),
            }
        }
    }
}

/// Whose function is called, and what it takes to judge the caller.
pub(crate) struct Callee<'a> {
    pub namespace: &'a str,
    pub fission_namespace: &'a str,
    pub is_static: &'a dyn Fn(&str) -> bool,
}

impl Callee<'_> {
    /// `None` while it cannot tell. `sources` is `None` until the pods have been listed.
    pub fn admits(&self, call: DirectCall<'_>, sources: Option<&Sources>) -> Option<bool> {
        let Some(address) = call.address.map(|address| address.to_canonical()) else {
            return Some(false);
        };
        // A port-forward arrives so. Istio's sidecar comes from 127.0.0.6, and must not count.
        if address.is_loopback() {
            return Some(address.is_ipv6() || address == IpAddr::from([127, 0, 0, 1]));
        }
        let sources = sources?;
        let pods = sources.at.get(&key(address)).map_or(&[][..], |at| &at.1);
        let is_live = pods.iter().any(|pod| !pod.is_ending);
        let mut senders = pods.iter().filter(|pod| pod.is_ending != is_live);
        let may_call = !pods.is_empty() && senders.all(|pod| self.is_open_to(pod, call));
        let is_final = may_call || is_live || call.has_waited || sources.starting == 0;
        is_final.then_some(may_call)
    }

    fn is_open_to(&self, pod: &Pod, call: DirectCall<'_>) -> bool {
        let is_neighbour = |namespace: &str| {
            namespace == self.namespace
                || (self.is_static)(namespace) && (self.is_static)(self.namespace)
        };
        pod.has_role_label && *pod.namespace == *self.fission_namespace
            || is_neighbour(&pod.namespace)
            || call.default_pod_namespace == Some(&pod.namespace) && is_neighbour("default")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pod(namespace: &str, changes: &[(&str, &str, Value)]) -> Pod {
        let mut pod = json!({
            "metadata": {"namespace": namespace, "uid": namespace},
            "spec": {"nodeName": "node"},
            "status": {"podIPs": [{"ip": "10.0.0.1"}, {"ip": "fd00::1"}]},
        });
        for (part, field, value) in changes {
            pod[part][field] = value.clone();
        }
        Pod::of(serde_json::from_value(pod).unwrap())
    }

    fn admits(namespace: &str, address: &str, pods: &Pods, has_waited: bool) -> Option<bool> {
        let callee = Callee {
            namespace,
            fission_namespace: "fission",
            is_static: &|name| ["default", "static"].contains(&name),
        };
        let call = DirectCall {
            address: address.parse().ok(),
            default_pod_namespace: Some("functions"),
            has_waited,
        };
        callee.admits(call, Some(&pods.sources))
    }

    #[test]
    fn a_function_is_open_to_its_own_pods_and_the_trigger_roles() {
        let timer = || ("metadata", "labels", json!({"svc": "timer"}));
        let posing = (
            "metadata",
            "labels",
            json!({"svc": "timer", "executorType": "poolmgr"}),
        );
        let ending = || {
            (
                "metadata",
                "deletionTimestamp",
                json!("2026-01-01T00:00:00Z"),
            )
        };
        for (case, (callee, at_address, want)) in [
            ("acme", vec![pod("acme", &[])], true),
            ("acme", vec![pod("beta", &[])], false),
            ("acme", vec![pod("static", &[])], false),
            ("acme", vec![], false),
            ("acme", vec![pod("fission", &[timer()])], true),
            ("acme", vec![pod("fission", &[timer(), ending()])], true),
            ("acme", vec![pod("fission", &[])], false),
            ("acme", vec![pod("fission", &[posing])], false),
            ("acme", vec![pod("beta", &[timer()])], false),
            ("acme", vec![pod("acme", &[]), pod("beta", &[])], false),
            (
                "acme",
                vec![pod("acme", &[ending()]), pod("beta", &[])],
                false,
            ),
            (
                "acme",
                vec![pod("acme", &[]), pod("beta", &[ending()])],
                true,
            ),
            (
                "acme",
                vec![pod("acme", &[("status", "phase", json!("Failed"))])],
                false,
            ),
            (
                "acme",
                vec![pod("acme", &[("spec", "hostNetwork", json!(true))])],
                false,
            ),
            ("static", vec![pod("default", &[])], true),
            ("static", vec![pod("functions", &[])], true),
            ("static", vec![pod("acme", &[])], false),
            ("static", vec![pod("gateway", &[])], false),
        ]
        .into_iter()
        .enumerate()
        {
            let mut pods = Pods::default();
            at_address.into_iter().for_each(|pod| pods.insert(pod));
            for address in ["10.0.0.1", "::ffff:10.0.0.1", "fd00::1"] {
                assert_eq!(
                    admits(callee, address, &pods, false),
                    Some(want),
                    "case {case}"
                );
            }
        }
        let none = Pods::default();
        for (address, want) in [
            ("127.0.0.1", true),
            ("::1", true),
            ("127.0.0.6", false),
            ("", false),
        ] {
            assert_eq!(
                admits("acme", address, &none, false),
                Some(want),
                "{address}"
            );
        }
    }

    #[test]
    fn an_unknown_address_waits_only_while_a_pod_may_have_it() {
        let mut pods = Pods::default();
        pods.insert(pod("acme", &[("status", "podIPs", Value::Null)]));
        assert_eq!(admits("acme", "10.0.0.1", &pods, false), None);
        assert_eq!(admits("acme", "10.0.0.1", &pods, true), Some(false));
        pods.insert(pod("acme", &[]));
        assert_eq!(admits("acme", "10.0.0.1", &pods, false), Some(true));
        pods.remove(&pod("acme", &[]));
        assert_eq!(admits("acme", "10.0.0.1", &pods, false), Some(false));
    }
}
