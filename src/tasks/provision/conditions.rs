//! Keeps each tenant's condition `FissionServed` true to the provisioned objects and the roles' word.

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use http::Method;
use serde_json::json;
use tokio::sync::Notify;

use super::{
    history::{WriteHistory, is_deferral},
    inventory::Inventory,
    roster::{Change, Roster},
    waiters::Waiters,
};
use crate::{
    base::{
        error::{Result, printable},
        names::is_dns_label,
        object::{Meta, Object},
    },
    cluster::{client::Cluster, query::Query},
    plan::{
        desired::Plan,
        policy::Policy,
        served::{CONDITION, ServedCondition, Verdict, served_condition, verdict},
    },
    state::shared::Shared,
    tasks::{
        reflector::{Reflector, Update},
        schedule::Next,
        work_queue::WorkQueue,
    },
};

/// How long a tenant may be held back before that is reported.
const HELD_BACK: Duration = Duration::from_secs(5);
/// How long a true condition outlasts a cause, so that a restart or a repair writes nothing.
const GRACE: Duration = Duration::from_secs(30);
const UNLABELLED: &str = "Unlabelled";

/// A namespace that has the label or our condition.
#[derive(Default)]
struct Tracked {
    /// With the resourceVersion at which its labels last changed, which the roles must have reached.
    meta: Meta,
    latest_version: String,
    condition: Option<ServedCondition>,
    /// It lost its label for a moment, so a true condition is from before.
    has_rejoined: bool,
    unserved_since: Option<Instant>,
    is_reported: bool,
    /// So that two replicas which word a cause differently do not write in turn.
    last_message: String,
    /// A new cause replaces a reported one only once it has lasted.
    next_message: String,
    history: WriteHistory,
}

pub(super) struct Conditions<'a> {
    shared: &'a Shared,
    cluster: &'a Cluster,
    waiters: &'a Waiters<'a>,
    plan: &'a Plan,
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
        plan: &'a Plan,
        policy: &'a Policy,
    ) -> Self {
        Self {
            shared,
            cluster,
            waiters,
            plan,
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
            (is_dns_label(&meta.name) && !self.plan.protects(&meta.name))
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
        let name = Arc::from(meta.name.as_str());
        let mut all = self.tracked.borrow_mut();
        let is_labelled = |meta: &Meta| self.policy.selector.matches(&meta.labels);
        if !is_labelled(&meta) && condition.is_none() {
            return drop(all.remove(&name));
        }
        self.queue.add(&name);
        let tracked = all.entry(name).or_default();
        let latest_version = meta.resource_version.clone();
        let old = &tracked.meta;
        if (&old.uid, &old.labels, old.terminating) != (&meta.uid, &meta.labels, meta.terminating) {
            let has_rejoined = tracked.has_rejoined || (old.uid == meta.uid && !is_labelled(old));
            *tracked = Tracked {
                meta,
                has_rejoined,
                ..Tracked::default()
            };
        }
        tracked.has_rejoined &= condition.as_ref().is_some_and(ServedCondition::is_true);
        (tracked.latest_version, tracked.condition) = (latest_version, condition);
    }

    async fn reconcile(&self, name: Arc<str>, inventory: &Inventory<'_>) -> Next {
        self.unconfirmed.borrow_mut().remove(&name);
        let decision = self
            .tracked
            .borrow_mut()
            .get_mut(&name)
            .map(|tracked| self.decide(&name, tracked, inventory));
        match decision {
            None => Next::Done,
            Some(Err(next)) => next,
            Some(Ok(condition)) => match self.write(&name, condition).await {
                Ok(()) => Next::Done,
                Err(error) if is_deferral(&error) => {
                    Next::RetryAt(Instant::now() + error.retry_after())
                }
                Err(error) => {
                    tracing::debug!("{error}");
                    Next::Retry(error.retry_after())
                }
            },
        }
    }

    /// The condition to write now, or when to look again.
    fn decide(
        &self,
        name: &Arc<str>,
        tracked: &mut Tracked,
        inventory: &Inventory<'_>,
    ) -> Result<ServedCondition, Next> {
        let now = Instant::now();
        let is_true = tracked
            .condition
            .as_ref()
            .is_some_and(ServedCondition::is_true);
        let (reason, message) = match self
            .judge(name, &tracked.meta, inventory)
            .ok_or(Next::Done)?
        {
            Verdict::Unconfirmed(message) if !is_true || tracked.has_rejoined => {
                ("NotConfirmed", message)
            }
            Verdict::NotServed { reason, message } => (reason, message),
            _ => {
                (
                    tracked.unserved_since,
                    tracked.is_reported,
                    tracked.has_rejoined,
                ) = (None, false, false);
                (tracked.last_message, tracked.next_message) = Default::default();
                return if is_true {
                    Err(Next::Done)
                } else {
                    Ok(condition("True", "Served", "every role serves it"))
                };
            }
        };
        let wanted = condition("False", reason, &message);
        if is_leaving(&wanted) {
            let differs = tracked
                .condition
                .as_ref()
                .is_some_and(|stored| stored.reason != reason);
            return if differs { Ok(wanted) } else { Err(Next::Done) };
        }
        let has_cause = tracked
            .condition
            .as_ref()
            .is_some_and(|stored| !is_true && !is_leaving(stored));
        if std::mem::replace(&mut tracked.next_message, message) != tracked.next_message
            && has_cause
        {
            tracked.unserved_since = None;
        }
        let wait = match is_true {
            true if tracked.has_rejoined => Duration::ZERO,
            true => GRACE,
            false => HELD_BACK,
        };
        let due = *tracked.unserved_since.get_or_insert(now) + wait;
        let stored = tracked
            .condition
            .as_ref()
            .filter(|stored| stored.reason == reason);
        match stored.is_some_and(|stored| {
            [&stored.message, &tracked.last_message].contains(&&wanted.message)
        }) {
            true => Err(Next::Done),
            false if now < due => Err(Next::At(due)),
            false => Ok(wanted),
        }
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
        let lacking = self.plan.lacking(meta.into(), &inventory.get(name));
        let mut verdict = self
            .roster
            .with_live(|live| verdict(meta, &lacking, self.plan, live));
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

    async fn write(&self, name: &Arc<str>, mut wanted: ServedCondition) -> Result<()> {
        let what = format!("the condition {CONDITION} of {name}");
        let (uid, version, is_news) = {
            let mut all = self.tracked.borrow_mut();
            let Some(tracked) = all.get_mut(name) else {
                return Ok(());
            };
            tracked.history.prune(Instant::now());
            tracked.history.check(&what, Instant::now())?;
            let stored = tracked
                .condition
                .as_ref()
                .filter(|stored| stored.status == wanted.status);
            if let Some(stored) = stored {
                wanted
                    .last_transition_time
                    .clone_from(&stored.last_transition_time);
            }
            let is_held_back = !wanted.is_true() && !is_leaving(&wanted) && !tracked.has_rejoined;
            let is_news = is_held_back
                && stored.is_none_or(is_leaving)
                && !std::mem::replace(&mut tracked.is_reported, true);
            (
                tracked.meta.uid.clone(),
                tracked.latest_version.clone(),
                is_news,
            )
        };
        if is_news {
            self.report(name, &uid, &wanted.message).await;
        }
        let mut stored = json!(wanted);
        stored["type"] = CONDITION.into();
        let patch =
            json!({"metadata": {"resourceVersion": version}, "status": {"conditions": [stored]}});
        let patched = self
            .cluster
            .call(
                Method::PATCH,
                &format!("/api/v1/namespaces/{name}/status"),
                Some(&patch),
            )
            .await;
        patched.map_err(|failure| failure.explain(format_args!("set {what}")))?;
        if let Some(tracked) = self.tracked.borrow_mut().get_mut(name) {
            tracked.history.record(what, Instant::now());
            tracked.last_message.clone_from(&wanted.message);
            if tracked.latest_version == version {
                tracked.condition = Some(wanted);
            }
        }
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

fn condition(status: &str, reason: &str, message: &str) -> ServedCondition {
    ServedCondition {
        status: status.to_owned(),
        reason: reason.to_owned(),
        message: printable(message),
        last_transition_time: timestamp(),
    }
}

fn is_leaving(condition: &ServedCondition) -> bool {
    matches!(condition.reason.as_str(), UNLABELLED | "Terminating")
}
