//! The chart's limits that a host applies itself.

use std::{num::NonZeroU32, time::Duration};

use super::chart::ChartSettings;

/// How long a role lets things last in a labelled tenant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TimeLimits {
    /// One build.
    pub build: Duration,
    /// The end of a pod, once its tenant is suspended or has left.
    pub stop: Duration,
    /// The archives of a deleted tenant.
    pub keep_archives: Duration,
}

impl TimeLimits {
    /// What the chart does not say is as in its default values.
    pub(crate) fn of(chart: Option<&ChartSettings>) -> Self {
        let read = |setting: fn(&ChartSettings) -> Option<u32>, default| {
            Duration::from_secs(chart.and_then(setting).unwrap_or(default).into())
        };
        Self {
            build: read(|chart| chart.limits.build_seconds, 1800),
            stop: read(|chart| chart.stop_seconds, 40),
            keep_archives: read(|chart| chart.archives.keep_seconds, 604_800),
        }
    }
}

/// What a tenant's plan, or else the chart, says beyond its calls. `None` is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TenantLimits {
    /// After this long with no call or build, its pools and builders get no pods.
    pub park_after: Option<Duration>,
    /// Further builds wait.
    pub concurrent_builds: Option<NonZeroU32>,
    /// The bytes of its archives.
    pub storage: Option<u64>,
}

impl TenantLimits {
    /// A plan that the chart lacks is not unlimited.
    pub fn of(chart: &ChartSettings, plan: Option<&str>) -> Self {
        let known = plan.and_then(|name| chart.plans.get(name));
        let seconds = known.and_then(|plan| plan.park_after_seconds);
        let seconds = seconds.unwrap_or(chart.idle.park_after_seconds);
        Self {
            park_after: (seconds > 0).then(|| Duration::from_secs(seconds.into())),
            concurrent_builds: known.and_then(|plan| plan.concurrent_builds),
            storage: known.map_or(plan.map(|_| 0), |plan| plan.storage),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plan_overrides_the_chart() {
        let chart = ChartSettings::with(
            r#"{"idle": {"parkAfterSeconds": 900}, "plans": {"plain": {}, "warm": {"parkAfterSeconds": 0},
                "small": {"parkAfterSeconds": 60, "concurrentBuilds": 2, "storage": "1.5Ki"}}}"#,
        );
        for (plan, want) in [
            (None, (Some(900), None, None)),
            (Some("plain"), (Some(900), None, None)),
            (Some("warm"), (None, None, None)),
            (Some("small"), (Some(60), Some(2), Some(1536))),
            (Some("mistyped"), (Some(900), None, Some(0))),
        ] {
            let got = TenantLimits::of(&chart, plan);
            let seconds = got.park_after.map(|time| time.as_secs());
            let builds = got.concurrent_builds.map(u32::from);
            assert_eq!((seconds, builds, got.storage), want, "{plan:?}");
        }
        let off = TenantLimits::of(&ChartSettings::with("{}"), None);
        assert_eq!(off, TenantLimits::default());
    }
}
