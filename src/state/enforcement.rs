//! Puts the chart's settings in force, and says which are.

use std::sync::{Arc, atomic::Ordering};

use super::{
    billing::Receiver,
    shared::{Enforced, Shared, closed},
};
use crate::{
    base::{
        error::{Error, ErrorKind, Result},
        roles::Role,
    },
    settings::{calls::UsageSettings, chart::ChartSettings, policy::Policy},
};

impl Shared {
    pub fn set_policy(&self, policy: Policy) {
        let rules = |policy: &Policy| policy.chart().map(|chart| chart.between_tenants.clone());
        let new_rules = rules(&policy);
        let has_url = policy
            .chart()
            .is_some_and(|chart| chart.usage.has_receiver());
        let enforced = policy
            .shared_chart()
            .map_or(Enforced::Nothing, Enforced::Chart);
        self.enforced.store(Arc::new(enforced));
        let before = self.policy.send_replace(Some(policy));
        self.billing.set_receiver(if has_url {
            Receiver::Url
        } else {
            Receiver::None
        });
        let is_billed = self.has_billing_callback()
            || (has_url && self.settings.own.role == Some(Role::Router));
        self.report(|state, now| {
            state
                .engine
                .observe(now, |registry| registry.note_lifecycle(is_billed));
            state.is_listing |= is_billed;
            state.engine.dispatcher.enforces_rules =
                new_rules.as_ref().is_some_and(|rules| rules.enforce);
            if before.is_some_and(|before| rules(&before) != new_rules) {
                let _ = state.engine.handle_resync_all(now);
            }
        });
    }

    /// Says whether a chart that has never been read may turn on something that refuses a call.
    pub fn set_unread_chart(&self, may_enforce: bool) {
        let enforced = if may_enforce {
            Enforced::Unknown
        } else {
            Enforced::Nothing
        };
        self.enforced.store(Arc::new(enforced));
    }

    /// `None` if the chart is absent or turns nothing on, and an error if that is not known.
    pub fn chart_to_enforce(&self) -> Result<Option<Arc<ChartSettings>>> {
        match &**self.enforced.load() {
            Enforced::Chart(chart) => Ok(Some(chart.clone())),
            Enforced::Nothing => Ok(None),
            Enforced::Unknown => Err(Error::config(
                "it has not read the nswatch chart's settings",
            )),
        }
    }

    pub fn usage_settings(&self) -> UsageSettings {
        let chart = self.chart_to_enforce().unwrap_or_default();
        chart.map(|chart| chart.usage.clone()).unwrap_or_default()
    }

    /// Returns the chart's settings once they meet a condition.
    pub async fn wait_for_chart(&self, meets: impl Fn(&ChartSettings) -> bool) -> ChartSettings {
        let mut latest = self.policy.subscribe();
        loop {
            let chart = latest
                .borrow_and_update()
                .as_ref()
                .and_then(Policy::shared_chart);
            if let Some(chart) = chart.filter(|chart| meets(chart)) {
                return ChartSettings::clone(&chart);
            }
            // This fails only without a sender, and we hold that.
            let _ = latest.changed().await;
        }
    }

    pub fn has_billing_callback(&self) -> bool {
        self.has_billing_callback.load(Ordering::Relaxed)
    }

    pub fn use_billing_callback(&self) -> Result<()> {
        match self.billing.set_receiver(Receiver::Callback) {
            Receiver::Closed => return Err(closed()),
            Receiver::Callback => {
                return Err(Error::new(
                    ErrorKind::Conflict,
                    "this manager has a billing callback already",
                ));
            }
            Receiver::None | Receiver::Url => {
                self.has_billing_callback.store(true, Ordering::Relaxed)
            }
        }
        self.update(|state, now| {
            state
                .engine
                .observe(now, |registry| registry.note_lifecycle(true));
            state.is_listing = true;
        })
    }
}
