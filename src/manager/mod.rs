//! Owns the state machines and the threads, and is the Rust API.

mod archives;
mod billing;
pub(crate) mod calls;
mod customers;
mod inject;
pub(crate) mod logging;
pub(crate) mod options;
mod routes;
pub(crate) mod rules;
mod runtime;
pub(crate) mod subscription;

use std::{sync::Arc, time::Duration};

use options::Options;
use runtime::FormerTenantsRequest;
use subscription::{Delivery, Subscription};
use tokio::sync::mpsc;

use crate::{
    base::{
        error::{Error, ErrorKind, Result},
        model::{Changes, Record, Source, Status},
        names::check_namespace,
    },
    cluster::{client::Cluster, config::ClusterSource},
    engine::delivery::subscriber::{SubscribeOptions, View},
    keys::Keys,
    state::shared::{Condition, Inbox, Notice, Shared, closed},
    tasks::{
        archives::RecordsRequest,
        provision::{EnsureRequest, PROVISIONER},
    },
};

const LONGEST_CALL: Duration = Duration::from_secs(3600);

/// Follows tenants and tells subscribers. Dropping it closes it.
///
/// Every method may be called from any thread, and from a handler.
pub struct Manager {
    pub(crate) shared: Arc<Shared>,
    /// `None` when there is no cluster.
    ensure_requests: Option<mpsc::UnboundedSender<EnsureRequest>>,
    former_requests: mpsc::UnboundedSender<FormerTenantsRequest>,
    records_requests: mpsc::UnboundedSender<RecordsRequest>,
}

impl Manager {
    /// Checks the options, reads the cluster's configuration and starts to watch. It does not wait
    /// for the cluster: static tenants are served at once, and [`Self::status`] says how it goes.
    pub fn open(options: Options) -> Result<Self> {
        let settings = options.settings()?;
        let static_tenants = options.static_tenants()?;
        let cluster = (options.cluster != ClusterSource::Injected)
            .then(|| {
                let (context, component) =
                    (options.context.as_deref(), options.component.as_deref());
                let mut cluster =
                    Cluster::new(&options.cluster, context, component, options.stale_after)?;
                cluster.waits_when_busy = false;
                Ok::<_, Error>(cluster)
            })
            .transpose()?;
        let threads = Arc::default();
        let (logs, log_thread) = logging::start(options.log, &threads)?;
        let (sender, ensure_requests) = mpsc::unbounded_channel();
        let (former_sender, former_requests) = mpsc::unbounded_channel();
        let (records_sender, records_requests) = mpsc::unbounded_channel();
        let manager = Self {
            shared: Arc::new(Shared::new(settings, threads, logs)),
            ensure_requests: cluster.is_some().then_some(sender),
            former_requests: former_sender,
            records_requests: records_sender,
        };
        manager.bootstrap(&static_tenants)?;
        if cluster.is_none() {
            manager.shared.archives.keys.store(Arc::new(Keys::Off));
            manager.shared.set_unread_chart(false);
        }
        let notices = options
            .provision
            .then(|| manager.subscribe_provisioner())
            .transpose()?;
        let io = cluster.map(|cluster| runtime::Io {
            cluster,
            ensure_requests,
            former_requests,
            records_requests,
            notices,
        });
        runtime::start(&manager.shared, io, log_thread)?;
        Ok(manager)
    }

    fn subscribe_provisioner(&self) -> Result<mpsc::UnboundedReceiver<Notice>> {
        let (inbox, notices) = mpsc::unbounded_channel();
        self.shared.update(|state, now| {
            // Its own queue orders the work, and retries it.
            let options = SubscribeOptions {
                concurrency: usize::MAX,
                retry_min: Duration::from_secs(5),
                ..SubscribeOptions::new(PROVISIONER)
            };
            let id = state
                .engine
                .dispatcher
                .subscribe(&options, View::Everything, now.instant)?;
            state.inboxes.insert(id, Inbox::Provisioner(inbox));
            Ok(notices)
        })?
    }

    /// Registers a handler, which runs on a thread of its own and hears of every tenant that is
    /// there. It has at most one delivery out for each tenant.
    pub fn subscribe(
        &self,
        options: SubscribeOptions,
        handler: impl FnMut(Delivery) + Send + 'static,
    ) -> Result<Subscription> {
        Subscription::start(&self.shared, &options, handler)
    }

    /// Adds static tenants, with the source `env`. If a name is invalid, it adds none.
    pub fn bootstrap(&self, names: &[impl AsRef<str>]) -> Result<()> {
        names
            .iter()
            .try_for_each(|name| check_namespace(name.as_ref()))?;
        self.shared.update(|state, now| {
            for name in names {
                state.engine.observe(now, |registry| {
                    registry.handle_add(name.as_ref(), Source::Env, now.wall)
                });
            }
        })
    }

    /// Gives a tenant the source `manual`, and returns whether the tenant is new. It is idempotent.
    pub fn add(&self, name: &str) -> Result<bool> {
        check_namespace(name)?;
        self.shared.update(|state, now| {
            state.engine.observe(now, |registry| {
                registry.handle_add(name, Source::Manual, now.wall)
            })
        })
    }

    /// Takes the source `manual` from a tenant, or ends a retained one. An unknown name is no
    /// error. A tenant held only by its label or by `env` is a [`ErrorKind::Conflict`].
    pub fn remove(&self, name: &str) -> Result<()> {
        check_namespace(name)?;
        self.shared.update(|state, now| {
            state
                .engine
                .observe(now, |registry| registry.handle_remove(name, now.wall))
        })?
    }

    /// Tells subscribers of a tenant again, and retries at once what has failed.
    pub fn resync(&self, name: &str) -> Result<()> {
        self.shared
            .update(|state, now| state.engine.handle_resync(name, now))?
    }

    /// Resyncs every tenant, and lists the cluster anew.
    pub fn resync_all(&self) -> Result<()> {
        self.shared.relist.notify_one();
        self.shared
            .update(|state, now| state.engine.handle_resync_all(now))?
    }

    /// Whether the namespace is served now.
    pub fn is_tenant(&self, name: &str) -> Result<bool> {
        self.shared
            .read(|state| state.engine.dispatcher.is_served(name))
    }

    /// The names that are served, sorted.
    pub fn snapshot(&self) -> Result<Vec<Arc<str>>> {
        let mut names = self.shared.read(|state| state.engine.dispatcher.served())?;
        names.sort_unstable();
        Ok(names)
    }

    /// How the snapshot has changed, for a caller that keeps a copy. Start from generation 0.
    pub fn changes_since(&self, generation: u64) -> Result<Changes> {
        self.shared
            .read(|state| state.engine.changes_since(generation))
    }

    /// One tenant's record. The last 1,024 removals are remembered.
    pub fn record(&self, name: &str) -> Result<Record> {
        self.shared
            .read(|state| state.engine.dispatcher.record(name))?
    }

    /// Every record, sorted by name.
    pub fn records(&self) -> Result<Vec<Record>> {
        let mut records = self
            .shared
            .read(|state| state.engine.dispatcher.records())?;
        records.sort_unstable_by(|a, b| a.tenant.name.cmp(&b.tenant.name));
        Ok(records)
    }

    /// Health and counters. It works after a close or a panic too, and then reports that.
    pub fn status(&self) -> Status {
        self.shared.status()
    }

    /// Waits for a condition. A timeout's message says what is in the way.
    pub fn wait(&self, condition: &Condition, timeout: Duration) -> Result<()> {
        let on_deliveries = matches!(condition, Condition::Settled | Condition::TenantSettled(_));
        if on_deliveries && self.shared.threads.includes_current() {
            let message =
                "a callback cannot wait for deliveries to settle: wait from another thread";
            return Err(Error::new(ErrorKind::WouldDeadlock, message));
        }
        self.shared.wait(condition, timeout)
    }

    /// Gives a labelled namespace its ServiceAccounts and RoleBindings, and returns once they are
    /// there. It is idempotent, and leaves a static namespace to Fission's chart.
    pub fn ensure_namespace_sa(&self, name: &str, timeout: Duration) -> Result<()> {
        check_namespace(name)?;
        if self.is_static(name)? {
            return Ok(());
        }
        let no_cluster = || {
            Error::new(
                ErrorKind::Refused,
                "a manager fed by injection has no cluster to provision",
            )
        };
        let requests = self.ensure_requests.as_ref().ok_or_else(no_cluster)?;
        let (reply, answer) = crossbeam_channel::bounded(1);
        let _ = requests.send(EnsureRequest {
            name: name.into(),
            timeout: timeout.min(LONGEST_CALL),
            reply,
        });
        self.receive(&answer)
    }

    /// The namespaces that lost their label while this process was down and still hold the
    /// RoleBinding of [`Options::wait_for_role`], so that it may delete what it made there. Call it
    /// once synced. It reads the cluster afresh, and gives none under track-only.
    pub fn former_tenants(&self, timeout: Duration) -> Result<Vec<Arc<str>>> {
        if self.ensure_requests.is_none() {
            return self.shared.read(|_| Vec::new());
        }
        let (reply, answer) = crossbeam_channel::bounded(1);
        let _ = self.former_requests.send(FormerTenantsRequest {
            timeout: timeout.min(LONGEST_CALL),
            reply,
        });
        self.receive(&answer)
    }

    fn is_static(&self, name: &str) -> Result<bool> {
        let tenant = self.shared.tenant(name)?;
        Ok(tenant.is_some_and(|tenant| tenant.sources.contains(Source::Env)))
    }

    /// A request goes unanswered only when the core ends.
    fn receive<T>(&self, answer: &crossbeam_channel::Receiver<Result<T>>) -> Result<T> {
        answer
            .recv()
            .unwrap_or_else(|_| self.shared.check_open().and(Err(closed())))
    }

    /// Feeds one observation, as JSON, to a manager opened on [`ClusterSource::Injected`]:
    ///
    /// | `type` | Other field | Meaning |
    /// |---|---|---|
    /// | `LIST` | `items` | These are all the namespaces. The manager is synced and healthy. |
    /// | `ADDED`, `MODIFIED` | `object` | A namespace is now so, labelled or not. |
    /// | `DELETED` | `object` | It no longer exists. |
    /// | `GRANTED` | `object` | The awaited role has its rights in it. |
    /// | `OUTAGE` | `message` | The manager is unhealthy until the next `LIST`. |
    /// | `SETTINGS` | `settings` | The chart's `settings.json`, or a part of it, is now so. |
    /// | `PANIC` | | The core stops, as after an internal error. |
    pub fn inject(&self, observation: &str) -> Result<()> {
        if self.ensure_requests.is_some() {
            return Err(Error::invalid(
                "this manager follows a cluster: open one for injection instead",
            ));
        }
        inject::inject(&self.shared, observation)
    }

    /// Stops the watch and ends every subscription, without waiting. It is idempotent.
    pub fn close(&self) {
        self.shared.close();
    }

    /// Waits, after a close, until the last handler and the log sink have been dropped.
    pub fn join(&self, timeout: Duration) -> Result<()> {
        self.shared.threads.join(timeout)
    }
}

impl Drop for Manager {
    fn drop(&mut self) {
        self.close();
    }
}
