//! Follows the chart's ConfigMap, for the settings and the provisioning profile.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::watch;

use super::reflector::{Reflector, Update};
use crate::{
    base::{
        error::{Error, Result},
        object::Object,
    },
    cluster::{client::Cluster, query::Query},
    provisioning::desired::DesiredState,
    settings::{
        chart::{CONFIG_MAP, ChartSettings, profile_in},
        policy::Policy,
        profile::Profile,
    },
    state::{health::HealthCheck, shared::Shared},
};

const RECHECK: Duration = Duration::from_secs(5);
const TO_FINISH: &str =
    "If the chart is gone for good, delete the ClusterRoleBinding nswatch-installed";

/// What the chart's ConfigMap holds.
pub struct Chart {
    /// From the provisioning profile.
    pub desired: DesiredState,
    /// `None` with the chart of release 0.1.
    pub settings: Option<ChartSettings>,
}

fn query(fission_namespace: &str) -> Query {
    Query::new("/api/v1", Some(fission_namespace), "configmaps").named(CONFIG_MAP)
}

async fn fetch(cluster: &Cluster, fission_namespace: &str) -> Result<Option<Object>> {
    let found = cluster.list(&query(fission_namespace)).await;
    Ok(found
        .map_err(|failure| failure.explain(format_args!("list configmaps in {fission_namespace}")))?
        .pop())
}

/// Reads the chart's profile and settings.
pub async fn load_chart(cluster: &Cluster, fission_namespace: &str) -> Result<Chart> {
    let config_map = fetch(cluster, fission_namespace).await?;
    let profile = profile_in(config_map.as_ref(), fission_namespace)?;
    let settings = config_map.as_ref().map_or(Ok(None), ChartSettings::of)?;
    Ok(Chart {
        desired: DesiredState::new(profile).with_settings(settings.as_ref()),
        settings,
    })
}

/// Runs `work` with one of the chart's settings, and starts it anew whenever that changes.
pub(super) async fn while_set(
    shared: &Shared,
    setting: fn(&ChartSettings) -> bool,
    work: impl AsyncFn(bool),
) {
    let read = |policy: &Policy| policy.chart().is_some_and(setting);
    let mut policies = shared.policy.subscribe();
    loop {
        let is_on = read(&shared.policy().await);
        let changed = policies.wait_for(|policy| policy.as_ref().map(read) != Some(is_on));
        tokio::select! {
            () = work(is_on) => return,
            _ = changed => {}
        }
    }
}

/// What cannot be read is reported, and the last good settings and profile stay in force.
pub(crate) async fn follow(
    shared: &Shared,
    cluster: &Cluster,
    profiles: &watch::Sender<Option<Profile>>,
) {
    if !shared.settings.reads_chart() {
        return;
    }
    let namespace = &shared.settings.fission_namespace;
    let mut reflector =
        Reflector::new(shared, cluster, None, query(namespace), Some).never_cached();
    let mut reader = Reader {
        shared,
        cluster,
        profiles,
        seemed_absent: false,
    };
    loop {
        match reflector.step().await {
            Ok(None) => {}
            Ok(Some(update)) => {
                let config_map = match update {
                    Update::Listed(mut found) => found.pop(),
                    Update::Applied(config_map) => Some(config_map),
                    Update::Deleted(_) => None,
                };
                if !reader.handle_read(config_map.as_ref()).await {
                    // Whether the chart is there is not known yet, and no event would tell.
                    reflector.restart();
                    tokio::time::sleep(RECHECK).await;
                }
            }
            Err((verb, failure)) => {
                reader
                    .handle_failed(
                        failure.explain(format_args!("{verb} configmaps in {namespace}")),
                    )
                    .await;
                // One small object, whose health only a list can restore.
                reflector.restart();
                reflector.rest(&failure).await;
            }
        }
    }
}

/// A right that opens nothing, by which the chart says something to a role that cannot read it.
fn marker(verb: &str) -> Value {
    json!({"group": "nswatch.fission.io", "resource": "settings", "verb": verb})
}

struct Reader<'a> {
    shared: &'a Shared,
    cluster: &'a Cluster,
    profiles: &'a watch::Sender<Option<Profile>>,
    seemed_absent: bool,
}

impl Reader<'_> {
    /// Returns false if the ConfigMap is missing from a chart that has settings, or may have.
    async fn handle_read(&mut self, config_map: Option<&Object>) -> bool {
        let namespace = &self.shared.settings.fission_namespace;
        let settings = config_map.and_then(|it| ChartSettings::of(it).transpose());
        let has_settings = settings.is_some();
        let settings = match settings {
            Some(settings) => {
                self.seemed_absent = false;
                settings.map(Some)
            }
            None if self.has_no_settings().await => Ok(None),
            None => Err(Error::config(format!(
                "the ConfigMap {namespace}/{CONFIG_MAP} or its settings are missing: install the nswatch chart again, \
                 or name the namespace that it is in. {TO_FINISH}"
            ))),
        };
        let is_known = has_settings || settings.is_ok();
        self.apply(settings).await;
        if self.needs_profile() {
            match profile_in(config_map, namespace) {
                Ok(profile) if self.profiles.borrow().as_ref() == Some(&profile) => {
                    self.shared.report_alive(HealthCheck::Profile)
                }
                Ok(profile) => drop(self.profiles.send_replace(Some(profile))),
                Err(error) => self.shared.report_broken(HealthCheck::Profile, &error),
            }
        }
        is_known
    }

    async fn handle_failed(&mut self, error: Error) {
        // The chart of release 0.1 lets only the provisioner read its ConfigMap.
        let means_defaults = error.is_forbidden() && self.has_no_settings().await;
        self.apply(if means_defaults {
            Ok(None)
        } else if error.is_forbidden() {
            Err(Error::config(format!("{error}. {TO_FINISH}")))
        } else {
            Err(error.clone())
        })
        .await;
        if means_defaults && self.needs_profile() {
            self.shared.report_broken(HealthCheck::Profile, &error);
        }
    }

    fn needs_profile(&self) -> bool {
        self.shared.settings.provision && self.shared.settings.profile.is_none()
    }

    /// A chart with settings grants the marker `read`, which outlasts it until an operator deletes
    /// that too. Settings are given up only on a second no, as a server that is starting says no to
    /// all, and never those of a chart that leaves no marker.
    async fn has_no_settings(&mut self) -> bool {
        let seems_absent = matches!(self.cluster.may(marker("read")).await, Ok(false));
        let seemed_absent = std::mem::replace(&mut self.seemed_absent, seems_absent);
        let policy = self.shared.policy.borrow();
        let last = policy.as_ref().and_then(Policy::chart);
        seems_absent && last.is_none_or(|last| seemed_absent && !last.is_outdated())
    }

    async fn apply(&self, settings: Result<Option<ChartSettings>>) {
        let shared = self.shared;
        let before = shared.policy.borrow().clone();
        let settings = match settings {
            Ok(settings) => settings,
            Err(error) => {
                // Asked before the error is reported, since the role may start then.
                if before.as_ref().is_none_or(Policy::is_chart_unknown) && error.needs_operator() {
                    let enforces = self.cluster.may(marker("enforce")).await;
                    shared.set_unread_chart(!matches!(enforces, Ok(false)));
                }
                if before.is_none() && shared.settings.needs_chart() {
                    // Without a policy no list is made, so this is what the first one waits for.
                    return shared.report_broken(HealthCheck::Namespaces, &error);
                }
                if before.is_none() {
                    shared
                        .policy
                        .send_replace(Some(Policy::unchecked(&shared.settings.own)));
                }
                return shared.report_broken(HealthCheck::Chart, &error);
            }
        };
        shared.report_alive(HealthCheck::Chart);
        let policy = Policy::new(&shared.settings.own, settings, before.as_ref());
        if before.as_ref() == Some(&policy) {
            return;
        }
        if shared.settings.needs_chart() {
            tracing::info!(
                "following {}, with the strategy {}",
                policy.selector,
                policy.removal
            );
        }
        policy
            .disagreements()
            .iter()
            .for_each(|sentence| tracing::warn!("{sentence}"));
        shared.set_policy(policy);
    }
}
