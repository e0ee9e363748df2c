//! What each process of a role says of itself, on a Lease in Fission's namespace.
//!
//! It names only the tenants that it has not confirmed, and how far it has read. So its size, and
//! the cost of a restart, do not grow with the number of tenants.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::base::{
    labels::{ANNOUNCEMENT_ANNOTATION, ROLE_LABEL},
    object::{Meta, Object},
    selector::Selector,
};

pub(crate) const COORDINATION: &str = "/apis/coordination.k8s.io/v1";
pub(crate) const RENEW_EVERY: Duration = Duration::from_secs(10);
pub(crate) const VALID_FOR: Duration = Duration::from_secs(30);
/// With their causes, this many stay well below the 256 KiB that annotations may take.
pub(crate) const MAX_WAITING: usize = 1000;

/// One process's word. Unknown fields are ignored, so that releases can run side by side.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Announcement {
    /// nswatch's version.
    pub version: String,
    /// Fission's, if the host gave it.
    pub host_version: String,
    /// The selector in force. Empty until the chart has been read.
    pub selector: String,
    /// The strategy in force.
    pub removal: String,
    /// It runs the provisioner, which keeps the condition current.
    pub provisions: bool,
    /// It has its first list of tenants, and a subscriber to serve them.
    pub synced: bool,
    /// Why it is not healthy, or empty.
    pub error: String,
    /// It has seen every namespace that it selects, up to this resourceVersion.
    pub namespaces_version: u64,
    /// The tenants that it has not confirmed, each with the cause.
    pub waiting: BTreeMap<String, String>,
    /// `waiting` is cut short.
    pub more_waiting: bool,
    /// What its host has put in place, such as `calls`. A process that lacks one cannot enforce it.
    pub features: BTreeSet<String>,
    /// What fails although tenants are served, such as `billing-stuck`, each with its cause.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub troubles: BTreeMap<String, String>,
}

/// A process that has announced itself.
#[derive(Clone, Debug)]
pub struct RoleProcess {
    /// A role's name, or `provisioner`.
    pub role: String,
    /// Its pod's name, or a name of its own if it has no pod.
    pub pod: String,
    /// A pod owns its Lease.
    pub in_pod: bool,
    /// By its own clock.
    pub renewed: SystemTime,
    /// What it says.
    pub announcement: Announcement,
    pub(crate) selector: Option<Selector>,
}

impl RoleProcess {
    /// `None` for a Lease that is no announcement.
    pub(crate) fn of(lease: &Object) -> Option<Self> {
        let Meta {
            labels,
            annotations,
            owner_references,
            ..
        } = &lease.metadata;
        let announcement: Announcement =
            serde_json::from_str(annotations.get(ANNOUNCEMENT_ANNOTATION)?).ok()?;
        Some(Self {
            role: labels.get(ROLE_LABEL)?.clone(),
            pod: lease.spec["holderIdentity"].as_str()?.to_owned(),
            in_pod: owner_references.iter().any(|owner| owner.kind == "Pod"),
            renewed: humantime::parse_rfc3339(lease.spec["renewTime"].as_str()?).ok()?,
            selector: announcement.selector.parse().ok(),
            announcement,
        })
    }

    /// Whether its Lease has not expired.
    pub fn is_live(&self, now: SystemTime) -> bool {
        now < self.renewed + VALID_FOR
    }
}

/// Who holds a Lease.
pub(crate) struct Holder {
    pub role: String,
    pub name: String,
    /// Makes the Lease go with the pod.
    pub pod_uid: Option<String>,
}

impl Holder {
    pub fn lease_name(&self) -> String {
        format!("nswatch-{}-{}", self.role, self.name)
    }

    pub fn lease(&self, announcement: &Announcement, now: SystemTime) -> Value {
        let owner = |uid| json!({"apiVersion": "v1", "kind": "Pod", "name": self.name, "uid": uid});
        json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {
                "name": self.lease_name(),
                "labels": {ROLE_LABEL: self.role},
                "annotations": {ANNOUNCEMENT_ANNOTATION: json!(announcement).to_string()},
                "ownerReferences": Vec::from_iter(self.pod_uid.iter().map(owner)),
            },
            "spec": {
                "holderIdentity": self.name,
                "leaseDurationSeconds": VALID_FOR.as_secs(),
                "renewTime": humantime::format_rfc3339_micros(now).to_string(),
            },
        })
    }
}
