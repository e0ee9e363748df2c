//! The Rust API for the rules between tenants, and for saying what a host enforces.

use super::Manager;
use crate::{
    base::{
        error::{Error, Result},
        names::is_dns_label,
        object::Object,
        roles::Role,
    },
    settings::limits::{TenantLimits, TimeLimits},
};

const MAX_FEATURES: usize = 32;

/// What the rules between tenants say of one object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ObjectCheck {
    /// Each rule that it breaks, as a sentence.
    pub violations: Vec<String>,
    /// It must not be served.
    pub is_refused: bool,
}

impl Manager {
    /// Judges a Fission object, given its kind, such as `HTTPTrigger`, and its JSON. The rules bind
    /// only tenants that have or had the label. When they change, every tenant is resynced.
    pub fn check_object(&self, kind: &str, json: &str) -> Result<ObjectCheck> {
        let mut object: Object = serde_json::from_str(json).map_err(|error| {
            Error::invalid(format!("the object is not a Kubernetes object: {error}"))
        })?;
        let tenant = self.shared.tenant(&object.metadata.namespace)?;
        let Some(tenant) = tenant.filter(|tenant| tenant.is_followed()) else {
            return Ok(ObjectCheck::default());
        };
        let Some(chart) = self.shared.chart_to_enforce()? else {
            return Ok(ObjectCheck::default());
        };
        // That role subscribes for KEDA's triggers too, with the credential that all tenants share.
        if self.shared.settings.own.role == Some(Role::Kafka)
            && let Some(spec) = object.spec.as_object_mut()
        {
            spec.remove("mqtkind");
        }
        let violations = chart
            .between_tenants
            .violations(kind, &object, &tenant.terms.hosts);
        Ok(ObjectCheck {
            is_refused: chart.between_tenants.enforce && !violations.is_empty(),
            violations,
        })
    }

    /// The chart's time limits, or their defaults while it has not been read.
    pub fn time_limits(&self) -> TimeLimits {
        let chart = self.shared.chart_to_enforce().unwrap_or_default();
        TimeLimits::of(chart.as_deref())
    }

    /// A namespace that never had the label has none. It fails while the chart has not been read.
    pub fn tenant_limits(&self, name: &str) -> Result<TenantLimits> {
        let tenant = self.shared.tenant(name)?;
        let Some(tenant) = tenant.filter(|tenant| tenant.is_followed()) else {
            return Ok(TenantLimits::default());
        };
        let chart = self.shared.chart_to_enforce()?;
        let limits = chart.map(|chart| TenantLimits::of(&chart, tenant.plan()));
        Ok(limits.unwrap_or_default())
    }

    /// Adds to this process's announcement that its host has put something in place, such as
    /// `calls`. `nswatch doctor` reports a role that lacks what the chart has turned on.
    pub fn announce_feature(&self, name: &str) -> Result<()> {
        self.shared.update(|state, _| {
            if !is_dns_label(name) || state.features.len() >= MAX_FEATURES {
                return Err(Error::invalid(format!(
                    "cannot announce {name:?}: a process has up to {MAX_FEATURES} features, named in lower case"
                )));
            }
            state.features.insert(name.to_owned());
            Ok(())
        })?
    }
}
