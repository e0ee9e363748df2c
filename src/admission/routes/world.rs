//! What routes are judged by besides each other: the mode, the tenants' names and the router's own paths.

use std::{
    collections::BTreeMap,
    ops::Bound::{Included, Unbounded},
    sync::Arc,
};

use data_encoding::BASE64;
use serde_json::Value;

use super::claims::{Claim, Kind};
use crate::{base::hosts::Hosts, settings::chart::ChartSettings};

/// Each with whether the paths below it count too.
const ROUTERS_OWN: [(&str, bool); 6] = [
    ("/fission-function/", true),
    ("/_nswatch/", true),
    ("/router-healthz", false),
    ("/readyz", false),
    ("/_version", false),
    ("/auth/login", false),
];

/// The chart's `betweenTenants.routes.mode`.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum RouteMode {
    /// Nothing has an owner.
    #[default]
    Any,
    /// Routes and Ingresses have owners.
    Owned,
    /// The rules keep routes apart, and Ingresses have owners.
    Prefix,
    /// The same, and each tenant has the host of its name and this suffix.
    Host(String),
}

impl RouteMode {
    /// A chart that is older than owners gives the router no right to record them.
    pub fn of(chart: Option<&ChartSettings>) -> Self {
        let chart = chart.filter(|chart| !chart.is_outdated());
        chart.map_or(Self::Any, Self::asked_by)
    }

    /// The mode that a chart names, however old it is.
    pub fn asked_by(chart: &ChartSettings) -> Self {
        match chart.routes.mode.as_str() {
            "" | "any" => Self::Any,
            "prefix" => Self::Prefix,
            "host" => Self::Host(chart.routes.host_suffix.clone()),
            _ => Self::Owned,
        }
    }

    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Any => "any",
            Self::Owned => "owned",
            Self::Prefix => "prefix",
            Self::Host(_) => "host",
        }
    }
}

/// A served namespace.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standing {
    /// The Namespace's, so that a namesake holds nothing.
    pub uid: Box<str>,
    /// It is no tenant by its label, so all its routes are served.
    pub is_static: bool,
    /// What the operator has granted it.
    pub hosts: Hosts,
}

/// See the module.
#[derive(Clone, Debug, Default)]
pub struct World {
    /// The mode in force.
    pub mode: RouteMode,
    /// By name.
    pub namespaces: BTreeMap<Arc<str>, Standing>,
    /// Where Fission's own authentication has its login, if that is on.
    pub login_path: Option<String>,
}

impl World {
    /// Finds the login's path in `config.yaml` of Fission's ConfigMap `feature-config`.
    pub fn login_path_in(features: &str) -> Option<String> {
        let yaml = BASE64.decode(features.trim().as_bytes()).ok()?;
        let features: Value = serde_saphyr::from_str(str::from_utf8(&yaml).ok()?).ok()?;
        let path = features["auth"]["authUriPath"].as_str();
        path.filter(|path| !path.is_empty()).map(str::to_owned)
    }

    pub(super) fn judges(&self, claim: &Claim) -> bool {
        match self.mode {
            _ if claim.kind == Kind::HostPattern => false,
            RouteMode::Any => false,
            RouteMode::Owned => true,
            RouteMode::Prefix | RouteMode::Host(_) => claim.kind != Kind::RoutePath,
        }
    }

    /// Whether the operator has given the claim's host to this namespace, with every path on it.
    pub(super) fn grants(&self, namespace: &str, claim: &Claim) -> bool {
        let RouteMode::Host(suffix) = &self.mode else {
            return false;
        };
        claim.host.name.strip_suffix(suffix) == Some(namespace)
    }

    /// On any host, since we do not know the router's names.
    pub(super) fn routers_own(&self, claim: &Claim) -> Option<&str> {
        let login = self.login_path.as_deref().map(|path| (path, false));
        // Load balancers probe this, by address.
        let home = claim.host.is_suffix.then_some(("/", false));
        let mut own = ROUTERS_OWN.into_iter().chain(login).chain(home);
        let found = own.find(|&(path, is_open)| claim.overlaps_path(path, is_open));
        let found = found.filter(|_| claim.kind == Kind::RoutePath);
        found.map(|(path, _)| path)
    }

    /// Another namespace whose name can be the first segment of a path of this claim.
    pub(super) fn name_in(&self, own: &str, claim: &Claim) -> Option<&Arc<str>> {
        let is_shared = claim.kind == Kind::IngressPath && claim.host.name.is_empty();
        if self.mode != RouteMode::Owned || !(claim.kind == Kind::RoutePath || is_shared) {
            return None;
        }
        let (start, is_whole) = match claim.path.strip_prefix('/') {
            Some(rest) => rest
                .split_once('/')
                .map_or((rest, !claim.is_open), |(first, _)| (first, true)),
            None if claim.path.is_empty() => ("", false),
            None => return None,
        };
        let names = self
            .namespaces
            .range::<str, _>((Included(start), Unbounded));
        names
            .map(|(name, _)| name)
            .take_while(|name| ***name == *start || !is_whole && name.starts_with(start))
            .find(|name| ***name != *own)
    }
}
