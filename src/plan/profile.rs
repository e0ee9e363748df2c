//! The provisioning profile: which roles are bound to whom, and how tenants are confined.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::{
    api::{
        core::v1::{LimitRangeSpec, ResourceQuotaSpec},
        networking::v1::NetworkPolicySpec,
    },
    apimachinery::pkg::api::resource::Quantity,
};
use serde::Deserialize;

use super::quantity::millis;
use crate::base::{
    error::{Error, Result},
    model::Role,
    names,
    object::PodSecurity,
};

const FORMAT_VERSION: u64 = 1;
const LONGEST_GRACE_SECONDS: u64 = 30 * 24 * 3600;

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Binding {
    #[serde(deserialize_with = "role")]
    pub role: Role,
    pub service_account: String,
    #[serde(default)]
    pub in_tenant: bool,
}

fn role<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Role, D::Error> {
    String::deserialize(input)?
        .parse()
        .map_err(serde::de::Error::custom)
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Isolation {
    pub pod_security: Option<PodSecurity>,
    pub network_policy: Option<NetworkPolicySpec>,
    pub resource_quota: Option<ResourceQuotaSpec>,
    pub limit_range: Option<LimitRangeSpec>,
}

/// A valid profile.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct Profile {
    version: u64,
    pub(crate) fission_namespace: String,
    #[serde(default = "default_grace")]
    revoke_after_seconds: u64,
    pub(crate) bindings: Vec<Binding>,
    #[serde(default)]
    pub(crate) isolation: Isolation,
}

fn default_grace() -> u64 {
    30
}

fn refuse(field: impl std::fmt::Display, cause: impl std::fmt::Display) -> Error {
    Error::config(format!(
        "the provisioning profile is invalid: {field}: {cause}"
    ))
}

impl Profile {
    /// Parses and checks a profile. An error names the field.
    pub fn parse(json: &str) -> Result<Self> {
        let value: serde_json::Value = serde_json::from_str(json.trim_start_matches('\u{feff}'))
            .map_err(|error| refuse("it is not JSON", error))?;
        // First, since a later format's fields would otherwise be reported as typos.
        if value["version"] != FORMAT_VERSION {
            let cause = format!(
                "{} is not {FORMAT_VERSION}: use the chart of this release",
                value["version"]
            );
            return Err(refuse("version", cause));
        }
        let mut unknown = None;
        let mut note = |path: serde_ignored::Path<'_>| {
            unknown.get_or_insert(path.to_string().replace(".?", ""));
        };
        let profile: Self =
            serde_path_to_error::deserialize(serde_ignored::Deserializer::new(value, &mut note))
                .map_err(|error| refuse(error.path(), error.inner()))?;
        if let Some(field) = unknown {
            return Err(refuse(field, "there is no such field"));
        }
        profile.check()?;
        profile.isolation.check()?;
        Ok(profile)
    }

    pub(crate) fn grace(&self) -> Duration {
        Duration::from_secs(self.revoke_after_seconds)
    }

    fn check(&self) -> Result<()> {
        names::check_namespace(&self.fission_namespace)
            .map_err(|error| refuse("fissionNamespace", error))?;
        if self.revoke_after_seconds > LONGEST_GRACE_SECONDS {
            return Err(refuse(
                "revokeAfterSeconds",
                format_args!("it must be at most {LONGEST_GRACE_SECONDS}"),
            ));
        }
        if self.bindings.is_empty() {
            return Err(refuse("bindings", "enable at least one role"));
        }
        for (
            index,
            Binding {
                role,
                service_account,
                in_tenant,
            },
        ) in self.bindings.iter().enumerate()
        {
            let refuse =
                |field, cause| Err(refuse(format_args!("bindings[{index}].{field}"), cause));
            if self.bindings[..index]
                .iter()
                .any(|earlier| earlier.role == *role)
            {
                return refuse("role", format!("{role} is listed twice"));
            }
            if !names::is_dns_subdomain(service_account) {
                return refuse(
                    "serviceAccount",
                    format!("{service_account:?} cannot name a ServiceAccount"),
                );
            }
            if *in_tenant != matches!(role, Role::Fetcher | Role::Builder) {
                return refuse(
                    "inTenant",
                    "it must be true for fetcher and builder, and only for them".to_owned(),
                );
            }
        }
        Ok(())
    }
}

type Quantities = Option<BTreeMap<String, Quantity>>;

fn check_quantities(field: &str, quantities: &Quantities) -> Result<()> {
    match quantities
        .iter()
        .flatten()
        .find(|(_, quantity)| millis(&quantity.0).is_none())
    {
        Some((resource, Quantity(text))) => Err(refuse(
            format_args!("isolation.{field}.{resource}"),
            format_args!("{text:?} is not a quantity, such as 500m or 2Gi"),
        )),
        None => Ok(()),
    }
}

fn amount(quantities: &Quantities, resource: &str) -> Option<u128> {
    millis(&quantities.as_ref()?.get(resource)?.0)
}

impl Isolation {
    fn check(&self) -> Result<()> {
        if self.pod_security == Some(PodSecurity::Restricted) {
            return Err(refuse(
                "isolation.podSecurity",
                "restricted would refuse Fission's own pods: use baseline",
            ));
        }
        let types = self
            .network_policy
            .iter()
            .flat_map(|policy| policy.policy_types.iter().flatten());
        if let Some(other) = types
            .into_iter()
            .find(|kind| !matches!(kind.as_str(), "Ingress" | "Egress"))
        {
            return Err(refuse(
                "isolation.networkPolicy.policyTypes",
                format_args!("{other:?} is not Ingress or Egress"),
            ));
        }
        self.check_limit_range()?;
        let Some(quota) = &self.resource_quota else {
            return Ok(());
        };
        check_quantities("resourceQuota.hard", &quota.hard)?;
        match quota
            .hard
            .iter()
            .flatten()
            .find(|(name, _)| !has_default_for(name, self.limit_range.iter()))
        {
            Some((name, _)) => Err(refuse(
                format_args!("isolation.resourceQuota.hard.{name}"),
                "it would refuse Fission's own pods: give isolation.limitRange a Container default for it",
            )),
            None => Ok(()),
        }
    }

    fn check_limit_range(&self) -> Result<()> {
        for (index, item) in self
            .limit_range
            .iter()
            .flat_map(|range| &range.limits)
            .enumerate()
        {
            let field = format!("limitRange.limits[{index}]");
            if !matches!(
                item.type_.as_str(),
                "Container" | "Pod" | "PersistentVolumeClaim"
            ) {
                let cause = format!(
                    "{:?} is not Container, Pod or PersistentVolumeClaim",
                    item.type_
                );
                return Err(refuse(format_args!("isolation.{field}.type"), cause));
            }
            check_quantities(
                &format!("{field}.maxLimitRequestRatio"),
                &item.max_limit_request_ratio,
            )?;
            let rising = [
                ("min", &item.min),
                ("defaultRequest", &item.default_request),
                ("default", &item.default),
                ("max", &item.max),
            ];
            for (position, (name, quantities)) in rising.iter().enumerate() {
                check_quantities(&format!("{field}.{name}"), quantities)?;
                for resource in quantities.iter().flat_map(BTreeMap::keys) {
                    let mut lower = rising[..position].iter();
                    if let Some((lower, _)) = lower
                        .find(|(_, lower)| amount(lower, resource) > amount(quantities, resource))
                    {
                        return Err(refuse(
                            format_args!("isolation.{field}.{name}.{resource}"),
                            format_args!("it is below {lower}"),
                        ));
                    }
                }
            }
        }
        Ok(())
    }
}

/// Whether a pod that states no resources gets past this entry of a quota.
pub fn has_default_for<'a>(
    quota_entry: &str,
    ranges: impl Iterator<Item = &'a LimitRangeSpec>,
) -> bool {
    let (side, resource) = quota_entry
        .split_once('.')
        .unwrap_or(("requests", quota_entry));
    if !matches!(side, "requests" | "limits") || !matches!(resource, "cpu" | "memory") {
        return true;
    }
    ranges
        .flat_map(|range| &range.limits)
        .filter(|item| item.type_ == "Container")
        .any(|item| {
            let has = |quantities| amount(quantities, resource).is_some();
            has(&item.default)
                || has(&item.max)
                || (side == "requests" && (has(&item.default_request) || has(&item.min)))
        })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn parse_with(key: &str, value: Value) -> Result<Profile> {
        let mut profile = json!({"version": 1, "fissionNamespace": "fission", "bindings": [{"role": "router", "serviceAccount": "r"}]});
        profile[key] = value;
        Profile::parse(&profile.to_string())
    }

    #[test]
    fn an_invalid_profile_is_refused_naming_the_field() {
        let limits = |item| json!({"limitRange": {"limits": [item]}});
        for (key, value, field) in [
            ("version", json!(2), "version"),
            ("fissionNamespace", json!("a/b"), "fissionNamespace"),
            ("revokeAfterSeconds", json!(-1), "revokeAfterSeconds"),
            ("revokeAfterSeconds", json!(u64::MAX), "revokeAfterSeconds"),
            ("bindigns", json!([]), "bindigns"),
            ("bindings", json!([]), "bindings"),
            (
                "bindings",
                json!([{"role": "admin", "serviceAccount": "a"}]),
                "bindings[0].role",
            ),
            (
                "bindings",
                json!([{"role": "timer", "serviceAccount": "../a"}]),
                "bindings[0].serviceAccount",
            ),
            (
                "bindings",
                json!([{"role": "fetcher", "serviceAccount": "a"}]),
                "bindings[0].inTenant",
            ),
            (
                "isolation",
                json!({"podSecurity": "strict"}),
                "isolation.podSecurity",
            ),
            (
                "isolation",
                json!({"podSecurity": "restricted"}),
                "isolation.podSecurity",
            ),
            (
                "isolation",
                json!({"networkPolicy": {"ingres": []}}),
                "isolation.networkPolicy.ingres",
            ),
            (
                "isolation",
                json!({"networkPolicy": {"policyTypes": ["In"]}}),
                "isolation.networkPolicy.policyTypes",
            ),
            (
                "isolation",
                json!({"resourceQuota": {"hard": {"pods": "ten"}}}),
                "isolation.resourceQuota.hard.pods",
            ),
            (
                "isolation",
                json!({"resourceQuota": {"hard": {"limits.cpu": "2"}}}),
                "isolation.resourceQuota.hard.limits.cpu",
            ),
            (
                "isolation",
                limits(json!({"type": "container"})),
                "isolation.limitRange.limits[0].type",
            ),
            (
                "isolation",
                limits(
                    json!({"type": "Container", "default": {"cpu": "2"}, "max": {"cpu": "500m"}}),
                ),
                "isolation.limitRange.limits[0].max.cpu",
            ),
        ] {
            let error = parse_with(key, value).unwrap_err().to_string();
            assert!(
                error.contains(&format!("invalid: {field}: ")),
                "{field}: {error}"
            );
        }
    }

    #[test]
    fn a_quota_with_defaults_is_accepted_and_the_grace_period_is_thirty_seconds() {
        let isolation = json!({
            "resourceQuota": {"hard": {"pods": "10", "limits.cpu": "2", "memory": "1Gi"}},
            "limitRange": {"limits": [{"type": "Container", "default": {"cpu": "1"}, "defaultRequest": {"memory": "64Mi"}}]},
        });
        assert_eq!(
            parse_with("isolation", isolation).unwrap().grace(),
            Duration::from_secs(30)
        );
    }
}
