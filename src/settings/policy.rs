//! The selector and strategy in force in one process, and where it may delete.
//!
//! A typo must never empty a cluster. So a namespace is a former tenant only if no selector that
//! may have been meant still matches it.

use std::sync::Arc;

use super::chart::ChartSettings;
use crate::base::{
    model::Removal,
    object::Meta,
    roles::{Duty, Role},
    selector::Selector,
};

/// What the host has set. What it has not comes from the chart.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct OwnSettings {
    pub selector: Option<Selector>,
    pub removal: Option<Removal>,
    pub role: Option<Role>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Policy {
    pub selector: Selector,
    pub removal: Removal,
    role: Option<Role>,
    /// `None` if the chart is absent, has no settings, or is not read.
    chart: Option<Arc<ChartSettings>>,
    /// The chart could not be read, so it may disagree.
    is_chart_unknown: bool,
    /// The selectors that this process followed before.
    earlier: Vec<Selector>,
}

impl Policy {
    pub fn new(own: &OwnSettings, chart: Option<ChartSettings>, before: Option<&Self>) -> Self {
        let selector = own
            .selector
            .as_ref()
            .or(chart.as_ref().map(|chart| &chart.selector));
        let selector = selector.cloned().unwrap_or_default();
        let removal = own.removal.or(chart.as_ref().map(|chart| chart.removal));
        let followed = before
            .iter()
            .flat_map(|before| before.earlier.iter().chain([&before.selector]));
        let earlier = followed
            .filter(|earlier| **earlier != selector)
            .cloned()
            .collect();
        let mut policy = Self {
            selector,
            removal: removal.unwrap_or(Removal::DispatchRemove),
            role: own.role,
            chart: chart.map(Arc::new),
            is_chart_unknown: false,
            earlier,
        };
        if policy.is_confirmed() {
            policy.earlier.clear();
        }
        policy
    }

    /// For a role that has set everything itself, and cannot read the chart. It deletes nothing.
    pub fn unchecked(own: &OwnSettings) -> Self {
        Self {
            is_chart_unknown: true,
            ..Self::new(own, None, None)
        }
    }

    /// Whether both make the same namespaces tenants, and let the same ones go.
    pub fn selects_like(&self, other: &Self) -> bool {
        (&self.selector, self.delivered_removal()) == (&other.selector, other.delivered_removal())
            && self.other_selectors(None).eq(other.other_selectors(None))
    }

    /// Adds a selector that an earlier process followed. Returns whether it is news.
    pub fn inherit(&mut self, selector: &Selector) -> bool {
        let is_news = *selector != self.selector && !self.earlier.contains(selector);
        self.earlier.extend(is_news.then(|| selector.clone()));
        is_news
    }

    pub fn chart(&self) -> Option<&ChartSettings> {
        self.chart.as_deref()
    }

    pub fn shared_chart(&self) -> Option<Arc<ChartSettings>> {
        self.chart.clone()
    }

    pub fn is_chart_unknown(&self) -> bool {
        self.is_chart_unknown
    }

    /// Whether the selector in force is the chart's.
    pub fn follows_chart(&self) -> bool {
        self.chart
            .as_ref()
            .is_some_and(|chart| chart.selector == self.selector)
    }

    fn is_confirmed(&self) -> bool {
        self.follows_chart() && self.chart().is_some_and(ChartSettings::is_confirmed)
    }

    /// Whether the bindings and workloads of a former tenant are deleted.
    pub fn deletes(&self) -> bool {
        let mut all = self
            .chart
            .iter()
            .map(|chart| chart.removal)
            .chain([self.removal]);
        !self.is_chart_unknown && all.all(|removal| removal == Removal::DispatchRemove)
    }

    /// The strategy that subscribers get. A role whose subscribers would delete keeps its tenants
    /// if the chart does.
    pub fn delivered_removal(&self) -> Removal {
        if self
            .role
            .is_some_and(|role| role.has(Duty::DeletesWorkloads))
            && !self.deletes()
        {
            Removal::TrackOnly
        } else {
            self.removal
        }
    }

    /// Whether a namespace that has left the selector in force may match another that was meant.
    pub fn has_other_selectors(&self) -> bool {
        self.other_selectors(None).next().is_some()
    }

    /// `recorded` is the selector under which the namespace was provisioned, if that is known.
    pub fn is_former_tenant(&self, namespace: &Meta, recorded: Option<&Selector>) -> bool {
        let mut selectors = self.other_selectors(recorded).chain([&self.selector]);
        !selectors.any(|selector| selector.matches(&namespace.labels))
    }

    fn other_selectors<'a>(
        &'a self,
        recorded: Option<&'a Selector>,
    ) -> impl Iterator<Item = &'a Selector> {
        let charts = self
            .chart
            .iter()
            .flat_map(|chart| chart.previous_selectors.iter().chain([&chart.selector]));
        let all = charts.chain(&self.earlier).chain(recorded);
        all.filter(|other| **other != self.selector && !self.is_confirmed())
    }

    /// Whether the chart leaves provisioning to this process.
    pub fn may_provision(&self) -> bool {
        let mode = self
            .chart
            .as_ref()
            .and_then(|chart| chart.provisioner.as_deref());
        self.role.is_none() || mode.is_none_or(|mode| mode == "executor")
    }

    /// Each setting that differs from the chart's, as a sentence.
    pub fn disagreements(&self) -> Vec<String> {
        let Some(chart) = &self.chart else {
            return Vec::new();
        };
        let pairs = [
            (
                "selector",
                self.selector.to_string(),
                chart.selector.to_string(),
            ),
            (
                "removal strategy",
                self.removal.to_string(),
                chart.removal.to_string(),
            ),
        ];
        let differing = pairs.into_iter().filter(|(_, ours, charts)| ours != charts);
        let sentence = |(what, ours, charts)| {
            format!(
                "this process's {what}, {ours}, disagrees with the chart's, {charts}; nothing is deleted because of that, but change one of them"
            )
        };
        differing.map(sentence).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn chart(selector: &str, confirmed: &str, removal: &str) -> Option<ChartSettings> {
        let settings = json!({"selector": selector, "confirmedSelector": confirmed, "removal": removal, "later": 1});
        Some(serde_json::from_value(settings).unwrap())
    }

    fn labelled(key: &str) -> Meta {
        Meta {
            labels: [(key.to_owned(), "1".to_owned())].into(),
            ..Meta::default()
        }
    }

    #[test]
    fn a_changed_selector_lets_nobody_go_until_it_is_confirmed() {
        let (own, old) = (OwnSettings::default(), Selector::parse("old=1").unwrap());
        let before = Policy::new(&own, chart("old=1", "old=1", "dispatch-remove"), None);
        for (confirmed, is_former) in [
            ("", false),
            ("old=1", false),
            ("new =", false),
            ("new=1", true),
        ] {
            let settings = chart("new=1", confirmed, "dispatch-remove");
            let running = Policy::new(&own, settings.clone(), Some(&before));
            assert_eq!(running.is_former_tenant(&labelled("old"), None), is_former);
            let restarted = Policy::new(&own, settings, None);
            assert_eq!(
                restarted.is_former_tenant(&labelled("old"), Some(&old)),
                is_former
            );
            assert!(running.is_former_tenant(&labelled("neither"), Some(&old)));
        }
    }

    #[test]
    fn an_own_selector_wins_but_spares_the_charts_tenants_even_if_confirmed() {
        let own = OwnSettings {
            selector: "typo=1".parse().ok(),
            ..OwnSettings::default()
        };
        let policy = Policy::new(&own, chart("meant=1", "meant=1", "dispatch-remove"), None);
        assert_eq!(policy.selector.to_string(), "typo=1");
        assert!(!policy.is_former_tenant(&labelled("meant"), None));
        assert_eq!(policy.disagreements().len(), 1);
    }

    #[test]
    fn a_strategy_that_the_chart_does_not_share_deletes_nothing() {
        for (role, delivered) in [
            (Role::Router, Removal::DispatchRemove),
            (Role::Executor, Removal::TrackOnly),
        ] {
            let own = OwnSettings {
                selector: None,
                removal: Some(Removal::DispatchRemove),
                role: Some(role),
            };
            let policy = Policy::new(&own, chart("a=1", "", "track-only"), None);
            assert_eq!(
                (policy.delivered_removal(), policy.deletes()),
                (delivered, false)
            );
            assert!(Policy::new(&own, None, None).deletes());
        }
    }
}
