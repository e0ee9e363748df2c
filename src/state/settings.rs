//! A manager's options, once they are checked.

use crate::{
    base::{
        error::{Error, Result},
        names::check_namespace,
        roles::Role,
    },
    settings::{policy::OwnSettings, profile::Profile},
};

const NAMESPACE_VARIABLE: &str = "NSWATCH_FISSION_NAMESPACE";
const POD_NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

/// What the manager's tasks need of the options, checked.
pub(crate) struct Settings {
    pub own: OwnSettings,
    pub announces: bool,
    pub host_version: String,
    pub keep_labels: Vec<String>,
    pub wait_for_role: Option<Role>,
    pub provision: bool,
    pub fission_namespace: String,
    pub profile: Option<Profile>,
    pub max_tenants: usize,
}

impl Settings {
    /// Whether the selector or the strategy is the chart's, so that no tenant is known before that
    /// is read.
    pub fn needs_chart(&self) -> bool {
        self.own.selector.is_none() || self.own.removal.is_none()
    }

    pub fn reads_chart(&self) -> bool {
        self.needs_chart() || self.own.role.is_some() || (self.provision && self.profile.is_none())
    }
}

/// The namespace of the chart's ConfigMap.
pub fn fission_namespace(named: Option<&str>) -> Result<String> {
    let variable = || {
        std::env::var(NAMESPACE_VARIABLE)
            .ok()
            .filter(|name| !name.is_empty())
    };
    let pod = || {
        std::fs::read_to_string(POD_NAMESPACE_FILE)
            .ok()
            .map(|name| name.trim().to_owned())
    };
    let name = named
        .map(str::to_owned)
        .or_else(variable)
        .or_else(pod)
        .unwrap_or_else(|| "fission".to_owned());
    check_namespace(&name)
        .map_err(|error| Error::invalid(format!("Fission's namespace: {error}")))?;
    Ok(name)
}

/// Stands for every key in [`Settings::keep_labels`].
pub(crate) const ALL_LABELS: &str = "*";

impl Settings {
    pub fn keeps_label(&self, key: &str) -> bool {
        self.keep_labels
            .iter()
            .any(|it| it == key || it == ALL_LABELS)
    }
}
