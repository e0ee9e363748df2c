//! A manager's configuration.

use std::time::Duration;

use super::logging::LogSink;
use crate::{
    base::{
        error::{Error, Result, printable},
        labels::DEFAULT_SELECTOR,
        model::Removal,
        names,
        roles::{Duty, Role},
        selector::Selector,
    },
    cluster::config::ClusterSource,
    settings::{policy::OwnSettings, profile::Profile},
    state::settings::{ALL_LABELS, Settings, fission_namespace},
};

/// Configures a [`Manager`](super::Manager). Start from `Options::default()`.
#[non_exhaustive]
pub struct Options {
    /// Where the cluster is.
    pub cluster: ClusterSource,
    /// The kubeconfig context. Default: the current one.
    pub context: Option<String>,
    /// Picks the tenants, on the server. Default: [`DEFAULT_SELECTOR`].
    pub selector: String,
    /// The keys of the labels that tenants carry, or `*` for all.
    /// Default: none, which saves most of the memory.
    pub keep_labels: Vec<String>,
    /// Default: track-only.
    pub removal: Removal,
    /// Leaves `FISSION_DEFAULT_NAMESPACE` and `FISSION_RESOURCE_NAMESPACES` unread. Otherwise they
    /// name static tenants, and as in stock Fission `default` is one when both are empty.
    pub ignore_env: bool,
    /// More tenants with the source `env`.
    pub static_namespaces: Vec<String>,
    /// Hides each labelled tenant until this role's RoleBinding is there and its rights hold.
    pub wait_for_role: Option<Role>,
    /// Runs the provisioner, as the subscriber [`PROVISIONER`](crate::PROVISIONER).
    pub provision: bool,
    /// Where the chart's ConfigMap is. Default: `$NSWATCH_FISSION_NAMESPACE`, else the pod's own
    /// namespace, else `fission`.
    pub fission_namespace: Option<String>,
    /// A provisioning profile, as JSON, in place of the ConfigMap's.
    pub profile: Option<String>,
    /// The longest silence of the API server before the manager is unhealthy and connects again.
    /// From 2 seconds to an hour. Default: 45 seconds.
    pub stale_after: Duration,
    /// The longest list of tenants that is accepted. Default: 250,000.
    pub max_tenants: usize,
    /// Goes into the User-Agent.
    pub component: Option<String>,
    /// Gets the logs, on a thread of their own. Default: the caller's `tracing` subscriber.
    pub log: Option<LogSink>,
    /// Takes the selector from the chart, and follows its changes, in place of [`Self::selector`].
    /// A chart that is absent or has no settings means the default selector.
    pub selector_from_chart: bool,
    /// The same for [`Self::removal`]. A chart that is absent or has no settings means
    /// dispatch-remove.
    pub removal_from_chart: bool,
    /// Says that this process is that role of Fission. It then announces itself, and deletes
    /// nothing where it disagrees with the chart. It also counts as synced once its first list is
    /// refused, so that static namespaces are served without the chart.
    pub role: Option<Role>,
    /// Announces this process even without a role. A provisioner that announces itself also keeps
    /// each tenant's condition `FissionServed`.
    pub announce: bool,
    /// The host's own version, to be announced.
    pub host_version: Option<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            cluster: ClusterSource::Default,
            context: None,
            selector: DEFAULT_SELECTOR.to_owned(),
            keep_labels: Vec::new(),
            removal: Removal::TrackOnly,
            ignore_env: false,
            static_namespaces: Vec::new(),
            wait_for_role: None,
            provision: false,
            fission_namespace: None,
            profile: None,
            stale_after: Duration::from_secs(45),
            max_tenants: 250_000,
            component: None,
            log: None,
            selector_from_chart: false,
            removal_from_chart: false,
            role: None,
            announce: false,
            host_version: None,
        }
    }
}

impl Options {
    pub(super) fn settings(&self) -> Result<Settings> {
        if let Some(key) = self
            .keep_labels
            .iter()
            .find(|key| *key != ALL_LABELS && !names::is_label_key(key))
        {
            return Err(Error::invalid(format!(
                "keep_labels: {key:?} is not a label key, such as example.com/plan, or * for all"
            )));
        }
        if !(Duration::from_secs(2)..=Duration::from_secs(3600)).contains(&self.stale_after) {
            let stale_after = self.stale_after;
            return Err(Error::invalid(format!(
                "stale_after is {stale_after:?}: it must be from 2 s to an hour"
            )));
        }
        if self.max_tenants == 0 {
            return Err(Error::invalid("max_tenants must be at least 1"));
        }
        if self.provision && self.cluster == ClusterSource::Injected {
            return Err(Error::invalid(
                "a manager fed by injection has no cluster to provision",
            ));
        }
        if let Some(role) = self.role.filter(|role| role.has(Duty::RunsInTenant)) {
            return Err(Error::invalid(format!(
                "role: {role} runs in tenants, and does not follow them"
            )));
        }
        if self.wait_for_role == Some(Role::Storagesvc) {
            return Err(Error::invalid(
                "wait_for_role: storagesvc gets no RoleBinding to wait for: leave it unset",
            ));
        }
        if self.announce && self.role.is_none() && !self.provision {
            return Err(Error::invalid("announce needs a role, or provision"));
        }
        let selector = Selector::parse(&self.selector)?;
        Ok(Settings {
            own: OwnSettings {
                selector: (!self.selector_from_chart).then_some(selector),
                removal: (!self.removal_from_chart).then_some(self.removal),
                role: self.role,
            },
            announces: self.announce || self.role.is_some(),
            host_version: printable(self.host_version.as_deref().unwrap_or_default()),
            keep_labels: self.keep_labels.clone(),
            wait_for_role: self.wait_for_role,
            provision: self.provision,
            fission_namespace: fission_namespace(self.fission_namespace.as_deref())?,
            profile: self.profile.as_deref().map(Profile::parse).transpose()?,
            max_tenants: self.max_tenants,
        })
    }

    pub(super) fn static_tenants(&self) -> Result<Vec<String>> {
        let mut tenants = if self.ignore_env {
            Vec::new()
        } else {
            names::from_environment()?
        };
        tenants.extend_from_slice(&self.static_namespaces);
        Ok(tenants)
    }
}
