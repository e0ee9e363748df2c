//! Which namespace an address belongs to, for a storage service that gets no signatures.

use std::net::IpAddr;

use super::requests::owner;
use crate::base::{cow_map::CowMap, object::Object};

pub(crate) struct PodAddresses {
    namespace: Box<str>,
    addresses: Box<[IpAddr]>,
}

impl PodAddresses {
    /// With the pod's UID. A pod that is ending has none, since another may have its address by
    /// now. Nor has one that uses its node's.
    pub fn of(pod: Object) -> (String, Self) {
        let has_ended = pod.metadata.terminating
            || matches!(pod.status["phase"].as_str(), Some("Succeeded" | "Failed"));
        let listed = pod.status["podIPs"].as_array();
        let listed = listed.filter(|_| !has_ended && pod.spec["hostNetwork"] != true);
        let addresses = listed.into_iter().flatten();
        let addresses = addresses.filter_map(|entry| entry["ip"].as_str()?.parse().ok());
        let found = Self {
            addresses: addresses.collect(),
            namespace: pod.metadata.namespace.into(),
        };
        (pod.metadata.uid, found)
    }
}

/// `None` while it may be out of date.
pub(crate) type Mirror<T> = Option<CowMap<(String, T)>>;

#[derive(Clone, Default)]
pub(crate) struct Addresses {
    /// By the pod's UID.
    pub pods: Mirror<PodAddresses>,
    /// Each namespace's UID.
    pub namespaces: Mirror<String>,
}

impl Addresses {
    /// `None` also while pods of two namespaces claim the address.
    pub fn namespace_at(&self, address: IpAddr) -> Option<&str> {
        let address = address.to_canonical();
        let pods = self.pods.as_ref()?.values().map(|entry| &entry.1);
        let mut claims = pods.filter(|pod| pod.addresses.contains(&address));
        let first = &claims.next()?.namespace;
        claims.all(|pod| pod.namespace == *first).then_some(first)
    }

    pub fn owner(&self, namespace: &str) -> Option<String> {
        Some(owner(
            namespace,
            &self.namespaces.as_ref()?.get(namespace)?.1,
        ))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn namespace_at(address: &str, pods: &[Value]) -> Option<String> {
        let pods = pods.iter().cloned();
        let pods = pods.map(|pod| PodAddresses::of(serde_json::from_value(pod).unwrap()));
        let addresses = Addresses {
            pods: Some(pods.collect()),
            namespaces: None,
        };
        let found = addresses.namespace_at(address.parse().unwrap());
        found.map(str::to_owned)
    }

    fn pod(namespace: &str) -> Value {
        json!({
            "metadata": {"namespace": namespace, "uid": namespace},
            "status": {"podIPs": [{"ip": "10.0.0.1"}, {"ip": "fd00::1"}]},
        })
    }

    #[test]
    fn an_address_is_that_of_the_one_live_pod_that_has_it() {
        let acme = Some("acme".to_owned());
        for address in ["10.0.0.1", "::ffff:10.0.0.1", "fd00::1"] {
            assert_eq!(namespace_at(address, &[pod("acme")]), acme);
        }
        assert_eq!(namespace_at("10.0.0.2", &[pod("acme")]), None);
        assert_eq!(namespace_at("10.0.0.1", &[pod("acme"), pod("beta")]), None);
        for (part, field, value) in [
            (
                "metadata",
                "deletionTimestamp",
                json!("2026-01-01T00:00:00Z"),
            ),
            ("status", "phase", json!("Failed")),
            ("spec", "hostNetwork", json!(true)),
        ] {
            let mut other = pod("beta");
            other[part][field] = value;
            assert_eq!(namespace_at("10.0.0.1", &[pod("acme"), other]), acme);
        }
    }
}
