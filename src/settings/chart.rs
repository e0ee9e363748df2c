//! The chart's ConfigMap: the provisioning profile, and the settings that every role shares.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};

use super::{
    calls::{CallerSettings, Plan, UsageSettings},
    profile::{Binding, Profile, parsed},
};
use crate::{
    base::{
        error::{Error, Result},
        model::Removal,
        object::Object,
        roles::Role,
        selector::Selector,
    },
    rules::{Routes, Rules},
};

pub(crate) const CONFIG_MAP: &str = "nswatch";
const PROFILE_KEY: &str = "profile.json";
const SETTINGS_KEY: &str = "settings.json";

/// The chart's settings. Unknown fields are ignored, so that a chart may be newer than an image.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct ChartSettings {
    /// 1 in release 0.2.
    #[serde(default)]
    version: u32,
    /// The tenants' label.
    #[serde(deserialize_with = "parsed")]
    pub selector: Selector,
    /// What happens when the label goes.
    #[serde(deserialize_with = "parsed")]
    pub removal: Removal,
    /// The selector that the operator last confirmed.
    #[serde(default, deserialize_with = "optional_selector")]
    pub confirmed_selector: Option<Selector>,
    /// Earlier labels that Helm knows of, while the present one is unconfirmed.
    #[serde(default, deserialize_with = "selectors")]
    pub previous_selectors: Vec<Selector>,
    /// Who provisions: `executor`, `separate` or `none`.
    #[serde(default)]
    pub provisioner: Option<String>,
    /// The minor number of the release of Fission whose rights the chart grants.
    #[serde(default)]
    pub fission_release: Option<u32>,
    /// Where a tenant's routes must be.
    #[serde(default)]
    pub routes: Routes,
    /// What a tenant's objects may name.
    #[serde(default)]
    pub between_tenants: Rules,
    /// Who may call functions.
    #[serde(default)]
    pub callers: CallerSettings,
    /// What a customer gets.
    #[serde(default)]
    customer: Option<CustomerSettings>,
    /// The plans, by name.
    #[serde(default)]
    pub plans: BTreeMap<String, Plan>,
    /// Whether calls are counted, and where the counts go.
    #[serde(default)]
    pub usage: UsageSettings,
    /// How archives are kept apart.
    #[serde(default)]
    pub archives: ArchiveSettings,
    /// What one tenant may have.
    #[serde(default)]
    pub limits: LimitSettings,
    /// How the pods that Fission makes are confined.
    #[serde(default)]
    pub fission_pods: FissionPods,
    #[serde(default)]
    pub(super) stop_seconds: Option<u32>,
    #[serde(default)]
    pub(super) idle: IdleSettings,
}

/// The chart's `limits`. Its admission policy alone holds objects to their sizes.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct LimitSettings {
    /// The most objects of each resource.
    pub objects: BTreeMap<String, u32>,
    pub(super) build_seconds: Option<u32>,
    /// Where all routers count calls.
    pub store: StoreSettings,
}

/// The chart's `limits.store`.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct StoreSettings {
    /// Empty if each router counts by itself.
    pub url: String,
    pub(crate) password_secret: String,
    pub(crate) ca_secret: String,
}

/// The chart's `isolation.fissionPods`.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct FissionPods {
    /// NetworkPolicies confine them.
    pub network_policy: bool,
    /// More rules for traffic into them.
    pub extra_ingress: Vec<serde_json::Value>,
    /// More rules for traffic out of them.
    pub extra_egress: Vec<serde_json::Value>,
    /// The API server's ports, where the network plugin lets no rule name its address.
    pub api_server_ports: Vec<u16>,
}

/// The chart's `idle`.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct IdleSettings {
    pub park_after_seconds: u32,
}

/// The chart's `customer`.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
struct CustomerSettings {
    service_account: String,
}

/// The chart's `archives`.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct ArchiveSettings {
    /// Archives are kept apart even where no key proves who asks.
    pub isolate: bool,
    /// Each tenant gets a key of its own.
    pub keys: bool,
    pub(super) keep_seconds: Option<u32>,
}

/// A mistyped confirmation confirms nothing, and is no reason to refuse the rest.
fn optional_selector<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Selector>, D::Error> {
    Ok(Option::<String>::deserialize(input)?.and_then(|text| text.parse().ok()))
}

fn selectors<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Selector>, D::Error> {
    let texts = Option::<Vec<String>>::deserialize(input)?.unwrap_or_default();
    texts
        .iter()
        .map(|text| text.parse().map_err(serde::de::Error::custom))
        .collect()
}

impl ChartSettings {
    /// `None` for the ConfigMap of release 0.1, which has no settings.
    pub(crate) fn of(config_map: &Object) -> Result<Option<Self>> {
        let parse = |text: &str| {
            let json = &mut serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
            serde_path_to_error::deserialize(json).map_err(|error| {
                Error::config(format!("{SETTINGS_KEY} of the ConfigMap {CONFIG_MAP} is invalid: {error}; install the chart again"))
            })
        };
        config_map.data[SETTINGS_KEY]
            .as_str()
            .map(parse)
            .transpose()
    }

    /// The defaults, with the fields of this JSON.
    #[cfg(test)]
    pub(crate) fn with(json: &str) -> Self {
        let mut settings: serde_json::Value = json.parse().unwrap();
        settings["selector"] = "a=b".into();
        settings["removal"] = "track-only".into();
        Self::deserialize(settings).unwrap()
    }

    /// The account in each tenant for which its customer may make tokens. The chart of 0.2 lets
    /// the provisioner make it only while callers are authenticated.
    pub(crate) fn customer_account(&self) -> Option<&str> {
        let is_made = !self.is_outdated() || self.callers.is_authenticated();
        Some(&self.customer.as_ref().filter(|_| is_made)?.service_account)
    }

    /// That account may invoke the tenant's functions.
    pub(crate) fn caller(&self) -> Option<Binding> {
        self.customer_account().map(|account| Binding {
            role: Role::Caller,
            service_account: account.to_owned(),
            in_tenant: true,
        })
    }

    /// Whether this is the chart of release 0.2, which isolates tenants only if asked to, and
    /// leaves no marker when it is uninstalled.
    pub fn is_outdated(&self) -> bool {
        self.version < 2
    }

    /// Whether namespaces that have only an earlier label may be let go.
    pub fn is_confirmed(&self) -> bool {
        self.confirmed_selector.as_ref() == Some(&self.selector)
    }
}

pub(crate) fn profile_in(config_map: Option<&Object>, fission_namespace: &str) -> Result<Profile> {
    let text = config_map.and_then(|config_map| config_map.data[PROFILE_KEY].as_str());
    Profile::parse(text.ok_or_else(|| {
        Error::config(format!(
            "there is no {PROFILE_KEY} in a ConfigMap {fission_namespace}/{CONFIG_MAP}: install the nswatch chart, \
             or name the namespace that it is in"
        ))
    })?)
}
