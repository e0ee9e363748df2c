//! Keeps this process's Lease: its version, settings and health, and the tenants that it has
//! confirmed.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tokio::{
    sync::OnceCell,
    time::{sleep, timeout},
};

use super::schedule::RETRY;
use crate::{
    base::{VERSION, error::Result, labels::ROLE_LABEL, names::is_dns_subdomain, roles::Role},
    cluster::{client::Cluster, failure::Failure, query::Query},
    provisioning::announcement::{
        Announcement, COORDINATION, Holder, MAX_WAITING, RENEW_EVERY, RoleProcess,
    },
    state::{shared::Shared, threads::lock},
};

/// Lets a tenant's rights and confirmations arrive, so that one write tells of them all.
const GATHER: Duration = Duration::from_millis(250);
/// A long announcement is written less often, so that a burst of tenants costs a steady trickle.
const GATHER_PER_WAITING: Duration = Duration::from_millis(5);
const LAST_WRITE: Duration = Duration::from_secs(1);
const MAX_CAUSE_BYTES: usize = 120;

pub(super) fn leases(fission_namespace: &str) -> Query {
    Query::new(COORDINATION, Some(fission_namespace), "leases").labelled(ROLE_LABEL)
}

/// Every process that has announced itself, live or not.
pub async fn list_announcements(
    cluster: &Cluster,
    fission_namespace: &str,
) -> Result<Vec<RoleProcess>> {
    let found = cluster.list(&leases(fission_namespace)).await;
    let found = found
        .map_err(|failure| failure.explain(format_args!("list leases in {fission_namespace}")))?;
    Ok(found.iter().filter_map(RoleProcess::of).collect())
}

pub(crate) struct Announcer<'a> {
    shared: &'a Shared,
    cluster: &'a Cluster,
    holder: OnceCell<Holder>,
}

impl<'a> Announcer<'a> {
    pub fn new(shared: &'a Shared, cluster: &'a Cluster) -> Self {
        Self {
            shared,
            cluster,
            holder: OnceCell::new(),
        }
    }

    /// A failure never makes the process unhealthy: tenants are served without an announcement.
    pub async fn run(&self) {
        if !self.shared.settings.announces {
            return;
        }
        let (mut failures, mut has_warned, mut rng) = (0_u32, false, fastrand::Rng::new());
        loop {
            sleep(GATHER).await;
            let (word, transitions) = (self.current(), self.transitions());
            let Err(failure) = self.publish(&word, SystemTime::now()).await else {
                (failures, has_warned) = (0, false);
                let _ = timeout(RENEW_EVERY, self.news(&word, transitions)).await;
                continue;
            };
            // While the process is unhealthy, that has been said, and is likely the cause.
            if failure.code().is_some()
                && word.error.is_empty()
                && !std::mem::replace(&mut has_warned, true)
            {
                let error = failure.explain("announce this process");
                tracing::warn!(
                    "{error}; until the chart is upgraded or mended, no tenant is reported as served"
                );
            }
            failures = failures.saturating_add(1);
            sleep(RETRY.delay(failures, &mut rng).max(failure.retry_after())).await;
        }
    }

    /// Lets the Lease expire at once, so that new tenants do not wait for a process that has gone.
    pub async fn withdraw(&self) {
        if self.holder.get().is_some() {
            let _ = timeout(LAST_WRITE, self.publish(&self.current(), UNIX_EPOCH)).await;
        }
    }

    fn transitions(&self) -> u64 {
        self.shared
            .read(|state| state.engine.transitions)
            .unwrap_or_default()
    }

    fn current(&self) -> Announcement {
        let settings = &self.shared.settings;
        let mut word = Announcement {
            version: VERSION.to_owned(),
            host_version: settings.host_version.clone(),
            troubles: lock(&self.shared.troubles).clone(),
            ..Announcement::default()
        };
        if let Some(policy) = &*self.shared.policy.borrow() {
            (word.selector, word.removal) =
                (policy.selector.to_string(), policy.removal.to_string());
            word.provisions = settings.provision && policy.may_provision();
        }
        let serves = settings
            .own
            .role
            .is_some_and(|role| role != Role::Storagesvc);
        let _ = self.shared.read(|state| {
            let dispatcher = &state.engine.dispatcher;
            word.synced =
                state.health.has_all_lists() && (!serves || dispatcher.has_host_subscriber());
            word.error = state
                .health
                .problem()
                .map(|error| error.to_string())
                .unwrap_or_default();
            word.features.clone_from(&state.features);
            word.namespaces_version = state.namespaces_version;
            let mut unconfirmed = dispatcher.unconfirmed().filter(|_| serves);
            for (name, mut cause) in unconfirmed.by_ref().take(MAX_WAITING) {
                cause.truncate(cause.floor_char_boundary(MAX_CAUSE_BYTES));
                word.waiting.insert(name.to_string(), cause);
            }
            word.more_waiting = unconfirmed.next().is_some();
        });
        word
    }

    /// Returns when there is something new to say. A later version alone is not, or each write of a
    /// tenant's condition would make every role write.
    async fn news(&self, said: &Announcement, transitions: u64) {
        sleep(GATHER_PER_WAITING.mul_f64(said.waiting.len() as f64)).await;
        loop {
            self.shared.changed.notified().await;
            let now = Announcement {
                namespaces_version: said.namespaces_version,
                ..self.current()
            };
            if now != *said || self.transitions() != transitions {
                return;
            }
            sleep(GATHER).await;
        }
    }

    async fn publish(&self, word: &Announcement, renewed: SystemTime) -> Result<(), Failure> {
        let holder = self.holder.get_or_try_init(|| self.identify()).await?;
        let namespace = &self.shared.settings.fission_namespace;
        let path = format!(
            "{COORDINATION}/namespaces/{namespace}/leases/{}",
            holder.lease_name()
        );
        self.cluster
            .apply(&path, &holder.lease(word, renewed))
            .await
            .map(drop)
    }

    /// A pod's token says which pod it is, so that needs no setting and no right.
    async fn identify(&self) -> Result<Holder, Failure> {
        let (user, settings) = (self.cluster.who_am_i().await?, &self.shared.settings);
        let extra = |key| {
            user["extra"][format!("authentication.kubernetes.io/{key}")][0]
                .as_str()
                .map(str::to_owned)
        };
        // An owner must be in its Lease's namespace.
        let account = format!("system:serviceaccount:{}:", settings.fission_namespace);
        let is_at_home = user["username"]
            .as_str()
            .is_some_and(|name| name.starts_with(&account));
        let pod = extra("pod-name").filter(|name| is_dns_subdomain(name));
        Ok(Holder {
            role: settings
                .own
                .role
                .map_or("provisioner", Role::as_str)
                .to_owned(),
            pod_uid: extra("pod-uid").filter(|_| is_at_home && pod.is_some()),
            name: pod.unwrap_or_else(|| format!("process-{:08x}", fastrand::u32(..))),
        })
    }
}
