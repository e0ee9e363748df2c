//! The things that we keep in a tenant, and how they are named and marked.

use super::network::NetworkPolicy;
use crate::base::{
    labels::{DEFAULT_SELECTOR, SELECTOR_ANNOTATION},
    object::Meta,
    roles::Role,
    selector::Selector,
};

/// The API prefix of RBAC objects.
pub const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

pub(crate) fn binding_name(role: Role) -> String {
    format!("nswatch-{role}")
}

/// The selector under which one of our bindings was made, unless that has been garbled.
pub fn recorded_selector(binding: &Meta) -> Option<Selector> {
    Selector::parse(recorded_text(binding)).ok()
}

pub(crate) fn recorded_text(binding: &Meta) -> &str {
    binding
        .annotations
        .get(SELECTOR_ANNOTATION)
        .map_or(DEFAULT_SELECTOR, String::as_str)
}

/// One thing that we keep in a tenant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Item {
    Binding(Role),
    Account(Role),
    /// The policy for the whole namespace.
    NetworkPolicy,
    /// A policy for some of Fission's pods.
    PodPolicy(NetworkPolicy),
    ResourceQuota,
    /// The quota on the number of objects.
    ObjectQuota,
    LimitRange,
    /// The tenant's key for Fission's internal authentication.
    Key,
}

/// Where the API serves an item's kind.
pub(crate) struct Kind {
    pub prefix: &'static str,
    pub resource: &'static str,
    pub name: &'static str,
}

impl Item {
    pub const COUNT: usize = 8 + NetworkPolicy::ALL.len() + Role::ALL.len();

    pub fn index(self) -> usize {
        match self {
            Self::NetworkPolicy => 0,
            Self::ResourceQuota => 1,
            Self::LimitRange => 2,
            Self::Key => 3,
            Self::Account(Role::Caller) => 6,
            Self::Account(role) => 4 + usize::from(role == Role::Builder),
            Self::ObjectQuota => 7,
            Self::PodPolicy(policy) => 8 + policy as usize,
            Self::Binding(role) => 8 + NetworkPolicy::ALL.len() + role as usize,
        }
    }

    pub fn kind(self) -> Kind {
        let (prefix, resource, name) = match self {
            Self::Binding(_) => (RBAC, "rolebindings", "RoleBinding"),
            Self::Account(_) => ("/api/v1", "serviceaccounts", "ServiceAccount"),
            Self::NetworkPolicy | Self::PodPolicy(_) => (
                "/apis/networking.k8s.io/v1",
                "networkpolicies",
                "NetworkPolicy",
            ),
            Self::ResourceQuota | Self::ObjectQuota => {
                ("/api/v1", "resourcequotas", "ResourceQuota")
            }
            Self::LimitRange => ("/api/v1", "limitranges", "LimitRange"),
            Self::Key => ("/api/v1", "secrets", "Secret"),
        };
        Kind {
            prefix,
            resource,
            name,
        }
    }

    /// Whether the later stages must wait for it. Functions are served without the others.
    pub fn is_required(self) -> bool {
        !matches!(
            self,
            Self::Account(Role::Builder | Role::Caller) | Self::Key | Self::ObjectQuota
        ) && self.stage() != WriteStage::OtherRoles
    }

    pub fn stage(self) -> WriteStage {
        match self {
            Self::NetworkPolicy
            | Self::PodPolicy(_)
            | Self::ResourceQuota
            | Self::LimitRange
            | Self::Key => WriteStage::Isolation,
            Self::Account(_) | Self::Binding(Role::Fetcher | Role::Executor) => {
                WriteStage::ColdStart
            }
            // It takes three writes, which a first call should not wait for.
            Self::Binding(Role::Router) | Self::ObjectQuota => WriteStage::Router,
            Self::Binding(_) => WriteStage::OtherRoles,
        }
    }
}

/// Items that are written together. The isolation objects come before any pod can start, and the
/// router's binding after the executor's, so that no request comes before the executor can act.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WriteStage {
    Isolation,
    ColdStart,
    OtherRoles,
    Router,
}

impl WriteStage {
    pub const ALL: [Self; 4] = [
        Self::Isolation,
        Self::ColdStart,
        Self::OtherRoles,
        Self::Router,
    ];
}
