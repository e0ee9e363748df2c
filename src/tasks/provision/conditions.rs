//! Keeps each tenant's condition `FissionServed` true to the provisioned objects and the roles'
//! word.

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Instant, SystemTime},
};

use http::Method;
use serde_json::json;
use tokio::sync::Notify;

use super::{
    condition_state::{ConditionState, Decision},
    history::{WriteHistory, retry},
    inventory::Inventory,
    roster::{Change, Roster},
    waiters::Waiters,
};
use crate::{
    base::{
        error::Result,
        names::is_dns_label,
        object::{Meta, Object},
    },
    cluster::{client::Cluster, query::Query},
    provisioning::{
        desired::DesiredState,
        served::{CONDITION, ServedCondition, UNLABELLED, Verdict, served_condition},
    },
    settings::policy::Policy,
    state::shared::Shared,
    tasks::{
        reflector::{Reflector, Update},
        schedule::Next,
        work_queue::WorkQueue,
    },
};

#[derive(Default)]
struct Tracked {
    state: ConditionState,
    history: WriteHistory,
}

pub(super) struct Conditions<'a> {
    shared: &'a Shared,
    cluster: &'a Cluster,
    waiters: &'a Waiters<'a>,
    desired: &'a DesiredState,
    policy: &'a Policy,
    queue: WorkQueue,
    roster: Roster,
    tracked: RefCell<HashMap<Arc<str>, Tracked>>,
    /// The tenants that wait for nothing but a role's word.
    unconfirmed: RefCell<HashSet<Arc<str>>>,
}

impl<'a> Conditions<'a> {
    pub fn new(
        shared: &'a Shared,
        cluster: &'a Cluster,
        waiters: &'a Waiters<'a>,
        desired: &'a DesiredState,
        policy: &'a Policy,
    ) -> Self {
        Self {
            shared,
            cluster,
            waiters,
            desired,
            policy,
            queue: WorkQueue::default(),
            roster: Roster::default(),
            tracked: RefCell::default(),
            unconfirmed: RefCell::default(),
        }
    }

    pub fn look_at(&self, name: &str) {
        if let Some((name, _)) = self.tracked.borrow().get_key_value(name) {
            self.queue.add_unless_failing(name);
        }
    }

    pub async fn run(&self, inventory: &Inventory<'_>) {
        let has_roster = Notify::new();
        let on_change = |change: Change<'_>| match change {
            Change::Processes => {
                has_roster.notify_one();
                self.tracked
                    .borrow()
                    .keys()
                    .for_each(|name| self.queue.add_unless_failing(name));
            }
            Change::Tenants(word) => {
                word.waiting.keys().for_each(|name| self.look_at(name));
                self.unconfirmed
                    .borrow()
                    .iter()
                    .for_each(|name| self.queue.add_unless_failing(name));
            }
        };
        // Under a chart that lets us read no Leases, this never starts.
        let work = async {
            has_roster.notified().await;
            tokio::join!(
                self.watch(),
                self.queue.run(|name| self.reconcile(name, inventory))
            );
        };
        tokio::join!(
            self.roster.follow(self.shared, self.cluster, on_change),
            work
        );
    }

    /// Of every namespace, since a label may have gone while no provisioner ran.
    async fn watch(&self) {
        let extract = |object: Object| {
            let condition = served_condition(&object);
            let Meta {
                name,
                uid,
                resource_version,
                terminating,
                labels,
                ..
            } = object.metadata;
            let meta = Meta {
                name,
                uid,
                resource_version,
                terminating,
                labels,
                ..Meta::default()
            };
            (is_dns_label(&meta.name) && !self.desired.protects(&meta.name))
                .then_some((meta, condition))
        };
        let mut reflector = Reflector::new(
            self.shared,
            self.cluster,
            None,
            Query::namespaces().whole(),
            extract,
        );
        loop {
            match reflector.next().await {
                Update::Listed(all) => {
                    let names: HashSet<_> =
                        all.iter().map(|(meta, _)| meta.name.as_str()).collect();
                    self.tracked
                        .borrow_mut()
                        .retain(|name, _| names.contains(&**name));
                    all.into_iter()
                        .for_each(|(meta, condition)| self.see(meta, condition));
                }
                Update::Applied((meta, condition)) => self.see(meta, condition),
                Update::Deleted((meta, _)) => {
                    drop(self.tracked.borrow_mut().remove(meta.name.as_str()))
                }
            }
        }
    }

    fn see(&self, meta: Meta, condition: Option<ServedCondition>) {
        let (name, selector) = (Arc::from(meta.name.as_str()), &self.policy.selector);
        let mut all = self.tracked.borrow_mut();
        if !selector.matches(&meta.labels) && condition.is_none() {
            return drop(all.remove(&name));
        }
        self.queue.add(&name);
        let tracked = all.entry(name).or_default();
        if tracked.state.handle_seen(meta, condition, selector) {
            tracked.history = WriteHistory::default();
        }
    }

    async fn reconcile(&self, name: Arc<str>, inventory: &Inventory<'_>) -> Next {
        self.unconfirmed.borrow_mut().remove(&name);
        let decided = self.with_tracked(&name, |Tracked { state, .. }| {
            let verdict = self.judge(&name, &state.meta, inventory)?;
            Some((
                state.decide(verdict, Instant::now()),
                state.meta.uid.clone(),
                state.latest_version.clone(),
            ))
        });
        match decided.flatten() {
            None | Some((Decision::Keep, ..)) => Next::Done,
            Some((Decision::LookAgain(at), ..)) => Next::At(at),
            Some((Decision::Write { condition, is_news }, uid, version)) => {
                if is_news {
                    self.report(&name, &uid, &condition.message).await;
                }
                let Err(error) = self.write(&name, &version, condition).await else {
                    return Next::Done;
                };
                tracing::debug!("{error}");
                retry(&error)
            }
        }
    }

    fn with_tracked<T>(&self, name: &str, change: impl FnOnce(&mut Tracked) -> T) -> Option<T> {
        self.tracked.borrow_mut().get_mut(name).map(change)
    }

    /// `None` for a tenant that is retained while a change of label is unconfirmed.
    fn judge(&self, name: &Arc<str>, meta: &Meta, inventory: &Inventory<'_>) -> Option<Verdict> {
        let selector = &self.policy.selector;
        if !selector.matches(&meta.labels) {
            let is_spared =
                self.policy.follows_chart() && !self.policy.is_former_tenant(meta, None);
            let message =
                format!("its labels do not match {selector}, which the provisioner follows");
            return (!is_spared).then_some(Verdict::NotServed {
                reason: UNLABELLED,
                message,
            });
        }
        let lacking = self.desired.lacking(meta.into(), &inventory.get(name));
        let mut verdict = self.roster.verdict(self.desired, meta, &lacking);
        if let (Verdict::NotServed { message, .. }, Some(error)) =
            (&mut verdict, self.waiters.trouble(name))
        {
            *message = format!("{message}: {error}");
        }
        if lacking.is_empty() && verdict != Verdict::Served {
            self.unconfirmed.borrow_mut().insert(name.clone());
        }
        Some(verdict)
    }

    async fn write(&self, name: &str, version: &str, mut condition: ServedCondition) -> Result<()> {
        let what = format!("the condition {CONDITION} of {name}");
        let checked = self.with_tracked(name, |Tracked { history, .. }| {
            history.prune(Instant::now());
            history.check(&what, Instant::now())
        });
        checked.transpose()?;
        if condition.last_transition_time.is_empty() {
            condition.last_transition_time = timestamp();
        }
        let mut stored = json!(condition);
        stored["type"] = CONDITION.into();
        let patch =
            json!({"metadata": {"resourceVersion": version}, "status": {"conditions": [stored]}});
        let path = format!("/api/v1/namespaces/{name}/status");
        let patched = self.cluster.call(Method::PATCH, &path, Some(&patch)).await;
        patched.map_err(|failure| failure.explain(format_args!("set {what}")))?;
        self.with_tracked(name, |Tracked { state, history }| {
            history.record(what, Instant::now());
            state.handle_written(condition, version);
        });
        Ok(())
    }

    /// An Event that cannot be written is dropped, as Kubernetes' own are.
    async fn report(&self, name: &str, uid: &str, message: &str) {
        tracing::warn!("{name} is not served: {message}");
        let event = json!({
            "metadata": {"generateName": "nswatch-"},
            "involvedObject": {"apiVersion": "v1", "kind": "Namespace", "name": name, "namespace": name, "uid": uid},
            "type": "Warning",
            "reason": "NotServed",
            "message": message,
            "source": {"component": "nswatch"},
            "firstTimestamp": timestamp(),
            "lastTimestamp": timestamp(),
            "count": 1,
        });
        if let Err(failure) = self
            .cluster
            .call(
                Method::POST,
                &format!("/api/v1/namespaces/{name}/events"),
                Some(&event),
            )
            .await
        {
            tracing::debug!(
                "{}",
                failure.explain(format_args!("create an Event in {name}"))
            );
        }
    }
}

fn timestamp() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now()).to_string()
}
