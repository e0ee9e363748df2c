//! What the routers and the storage service say of each tenant, in their metrics.

use std::{collections::HashMap, time::Duration};

use futures_util::future::try_join_all;
use http::Request;
use nswatch::{Role, internals::Cluster};

use crate::{forward::Forwarder, served::Alive};

/// Fission's own, which unlike ours cannot be moved or turned off.
const METRICS_PORT: u16 = 8080;
const PATIENCE: Duration = Duration::from_secs(5);

/// The metrics of each pod of a role.
pub struct Gauges(Vec<String>);

impl Gauges {
    /// `None` unless each of its pods answers, since a part would pass for the whole.
    pub async fn of(
        role: Role,
        feature: &str,
        cluster: &Cluster,
        home: &str,
        alive: Option<&Alive<'_>>,
    ) -> Option<Self> {
        let processes = Vec::from_iter(
            alive?
                .processes
                .iter()
                .filter(|it| it.role == role.as_str()),
        );
        if processes.is_empty()
            || !processes
                .iter()
                .all(|it| it.in_pod && it.announcement.features.contains(feature))
        {
            return None;
        }
        let forwarder = &Forwarder::new(cluster, home).await.ok()?;
        let scrapes = processes.iter().map(|process| async {
            match forwarder
                .ask(
                    (&process.pod, METRICS_PORT),
                    Request::get("/metrics"),
                    PATIENCE,
                )
                .await
            {
                Ok((200, text)) => Ok(String::from_utf8_lossy(&text).into_owned()),
                _ => Err(()),
            }
        });
        try_join_all(scrapes).await.ok().map(Self)
    }

    /// Takes a metric whose only label is `tenant`, and how to combine the pods' values.
    pub fn by_tenant(&self, metric: &str, combine: fn(u64, u64) -> u64) -> HashMap<&str, u64> {
        let (start, mut all) = (format!("{metric}{{tenant=\""), HashMap::new());
        let samples = self.0.iter().flat_map(|text| text.lines());
        for (tenant, value) in
            samples.filter_map(|line| line.strip_prefix(&start)?.split_once("\"} "))
        {
            let known = all.entry(tenant).or_default();
            *known = combine(*known, value.parse::<f64>().unwrap_or_default() as u64);
        }
        all
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_pods_values_are_combined() {
        let text = "# HELP a A.\na{tenant=\"x\"} 1.5e+06\nab{tenant=\"x\"} 7\na{tenant=\"y\"} 2\n";
        let gauges = super::Gauges(vec![text.into(); 2]);
        assert_eq!(
            gauges.by_tenant("a", u64::saturating_add),
            [("x", 3_000_000), ("y", 4)].into()
        );
    }
}
