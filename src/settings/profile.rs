//! The provisioning profile: which roles are bound to whom, and how tenants are confined.

use std::{str::FromStr, time::Duration};

use k8s_openapi::api::{
    core::v1::{LimitRangeSpec, ResourceQuotaSpec},
    networking::v1::NetworkPolicySpec,
};
use serde::Deserialize;

use super::quantity::has_default_for;
use crate::base::{
    error::{Error, Result},
    names,
    object::PodSecurity,
    roles::{Duty, Role},
};

const FORMAT_VERSION: u64 = 1;
const LONGEST_GRACE_SECONDS: u64 = 30 * 24 * 3600;

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Binding {
    #[serde(deserialize_with = "parsed")]
    pub role: Role,
    pub service_account: String,
    #[serde(default)]
    pub in_tenant: bool,
}

/// Reads a field through its `FromStr`.
pub(super) fn parsed<'de, D: serde::Deserializer<'de>, T: FromStr<Err = Error>>(
    input: D,
) -> Result<T, D::Error> {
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
        let version = &value["version"];
        match version.as_u64() {
            Some(FORMAT_VERSION) => {}
            Some(2..) => {
                return Err(refuse(
                    "version",
                    format_args!("{version} is from a later release: use the chart of this one"),
                ));
            }
            _ if !value.is_object() => {
                return Err(refuse("the whole", "it must be one JSON object"));
            }
            _ if version.is_null() => {
                return Err(refuse("version", "it is missing: add \"version\": 1"));
            }
            _ => {
                return Err(refuse(
                    "version",
                    format_args!("it is {version}: write 1, with no quotes or decimal point"),
                ));
            }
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
            if *role == Role::Storagesvc {
                return refuse("role", format!("{role} gets no binding: leave it out"));
            }
            if !names::is_dns_subdomain(service_account) {
                return refuse(
                    "serviceAccount",
                    format!("{service_account:?} cannot name a ServiceAccount"),
                );
            }
            if *in_tenant != role.has(Duty::RunsInTenant) {
                return refuse(
                    "inTenant",
                    "it must be true for fetcher and builder, and only for them".to_owned(),
                );
            }
        }
        Ok(())
    }
}

impl Isolation {
    /// Refuses what Kubernetes would accept, and Fission's pods could not run under. The rest is
    /// for the API server to judge: while it refuses an isolation object, no binding is written.
    fn check(&self) -> Result<()> {
        if self.pod_security == Some(PodSecurity::Restricted) {
            let cause = "restricted would refuse Fission's own pods: use baseline";
            return Err(refuse("isolation.podSecurity", cause));
        }
        let mut entries = self
            .resource_quota
            .iter()
            .flat_map(|quota| &quota.hard)
            .flatten();
        match entries.find(|(name, _)| !has_default_for(name, self.limit_range.iter())) {
            Some((name, _)) => Err(refuse(
                format_args!("isolation.resourceQuota.hard.{name}"),
                "it would refuse Fission's own pods: give isolation.limitRange a Container default for it",
            )),
            None => Ok(()),
        }
    }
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
                json!({"resourceQuota": {"hard": {"limits.cpu": "2"}}}),
                "isolation.resourceQuota.hard.limits.cpu",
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
    fn a_version_is_refused_with_its_true_cause() {
        for (version, cause) in [
            (json!(1.0), "decimal point"),
            (json!("1"), "no quotes"),
            (json!(null), "missing"),
            (json!(2), "later release"),
        ] {
            let error = parse_with("version", version).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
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
