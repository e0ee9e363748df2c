//! The state that a manager's threads share, and the one way to change it.

use std::{
    collections::{BTreeMap, BTreeSet},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Condvar, Mutex, PoisonError, atomic::AtomicBool},
    time::{Duration, Instant, SystemTime},
};

use arc_swap::{ArcSwap, ArcSwapOption};
use foldhash::HashMap;
use tokio::sync::{Notify, mpsc, watch};
use tracing::Dispatch;

use super::{
    archives::Archives,
    billing::{Billing, Receiver},
    calls::Calls,
    health::{Health, HealthCheck},
    settings::Settings,
    threads::{Threads, lock},
};
use crate::{
    base::{
        cow_map::CowMap,
        error::{Error, ErrorKind, Result},
        model::{Event, Outcome, Status, SubscriberPhase, SubscriberState, Tenant},
    },
    engine::{
        Engine, Now,
        delivery::{Output, subscriber::SubscriberId},
    },
    settings::{chart::ChartSettings, policy::Policy},
    usage::events::lifecycle_event,
};

/// Something to wait for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Condition {
    /// The first list is in the snapshot or, for a [role](crate::Options::role), was refused.
    Synced,
    /// Every watch is alive.
    Healthy,
    /// No delivery is queued or running. One that is stuck, or waits for a retry, does not count.
    Settled,
    /// The same, for one tenant.
    TenantSettled(String),
    /// The snapshot is no longer that of this generation.
    ChangedSince(u64),
}

pub(crate) enum Notice {
    /// A tenant has joined, changed or left. Deliveries alone would not do: they are coalesced, and
    /// wait for the subscribers that come after the provisioner.
    Touched(Arc<str>),
    /// To be answered once the tenant is provisioned.
    Delivery(u64, Event),
}

/// Where a subscriber's deliveries go. Neither kind of send can block.
pub(crate) enum Inbox {
    Thread(crossbeam_channel::Sender<(u64, Event)>),
    Provisioner(mpsc::UnboundedSender<Notice>),
}

pub(crate) struct State {
    pub engine: Engine,
    pub health: Health,
    pub inboxes: HashMap<SubscriberId, Inbox>,
    /// The registry reflects every namespace up to this resourceVersion.
    pub namespaces_version: u64,
    /// What the host has put in place, to be announced.
    pub features: BTreeSet<String>,
    /// The lifecycle events of this change tell of tenants that were there before.
    pub is_listing: bool,
    awaited: Vec<Condition>,
    alarm: Option<Instant>,
}

impl State {
    pub fn meets(&self, condition: &Condition) -> bool {
        match condition {
            Condition::Synced => self.health.is_synced(),
            Condition::Healthy => self.health.is_healthy(),
            Condition::Settled => self.engine.dispatcher.is_settled(None),
            Condition::TenantSettled(name) => self.engine.dispatcher.is_settled(Some(name)),
            Condition::ChangedSince(generation) => self.engine.generation() != *generation,
        }
    }

    /// Hands out what is due. Returns what should be logged.
    fn flush(&mut self, now: Instant) -> Vec<SubscriberState> {
        for name in self.engine.touched.drain(..) {
            for inbox in self.inboxes.values() {
                if let Inbox::Provisioner(inbox) = inbox {
                    let _ = inbox.send(Notice::Touched(name.clone()));
                }
            }
        }
        let mut troubles = Vec::new();
        while let Some(output) = self.engine.poll_output(now) {
            match output {
                Output::Trouble(state) => troubles.push(state),
                Output::Deliver { to, id, event } => match self.inboxes.get(&to) {
                    Some(Inbox::Thread(inbox)) => drop(inbox.send((id, event))),
                    Some(Inbox::Provisioner(inbox)) => {
                        drop(inbox.send(Notice::Delivery(id, event)))
                    }
                    None => {}
                },
            }
        }
        troubles
    }
}

/// The chart's settings, as far as a call needs to know.
pub(super) enum Enforced {
    Unknown,
    /// The chart is absent, or cannot be read but is known to turn on nothing that refuses a call.
    Nothing,
    Chart(Arc<ChartSettings>),
}

pub(crate) struct Shared {
    pub settings: Settings,
    pub threads: Arc<Threads>,
    pub logs: Dispatch,
    /// Asks the namespace watch to list anew.
    pub relist: Notify,
    pub stop: Notify,
    /// `None` until the chart has been read, for a role or if anything comes from it.
    pub policy: watch::Sender<Option<Policy>>,
    /// Tells the announcer that the state has changed.
    pub changed: Notify,
    pub archives: Archives,
    pub calls: Calls,
    pub billing: Billing,
    /// What fails although tenants are served, by the doctor's name for it.
    pub troubles: Mutex<BTreeMap<String, String>>,
    pub(super) has_billing_callback: AtomicBool,
    // A call reads these three in place of the state, so that it never waits for a watch.
    pub(super) enforced: ArcSwap<Enforced>,
    tenants: ArcSwap<CowMap<Tenant>>,
    /// Why nothing works any more: closed, or a panic. It is set under the state's lock.
    ended: ArcSwapOption<Error>,
    state: Mutex<State>,
    progress: Condvar,
    alarm_moved: Notify,
}

impl Shared {
    pub fn new(settings: Settings, threads: Arc<Threads>, logs: Dispatch) -> Self {
        let waits_for_rights = settings.wait_for_role.is_some();
        let needed = std::iter::once(HealthCheck::Namespaces)
            .chain(waits_for_rights.then_some(HealthCheck::Rights));
        let mut health = Health::new(needed.collect(), Instant::now());
        if settings.provision {
            health.expect(HealthCheck::Profile);
        }
        health.tolerates_refusal = settings.own.role.is_some();
        let policy = Policy::new(&settings.own, None, None);
        let engine = Engine::new(
            policy.delivered_removal(),
            waits_for_rights,
            fastrand::u64(..),
        );
        let state = State {
            engine,
            health,
            inboxes: HashMap::default(),
            namespaces_version: 0,
            features: BTreeSet::new(),
            is_listing: false,
            awaited: Vec::new(),
            alarm: None,
        };
        let is_known = !settings.needs_chart() && settings.own.role.is_none();
        Self {
            policy: watch::Sender::new(is_known.then_some(policy)),
            changed: Notify::new(),
            calls: Calls::new(&settings.fission_namespace),
            billing: Billing::new(),
            troubles: Mutex::default(),
            archives: Archives::default(),
            enforced: ArcSwap::from_pointee(if is_known {
                Enforced::Nothing
            } else {
                Enforced::Unknown
            }),
            tenants: ArcSwap::default(),
            ended: ArcSwapOption::empty(),
            has_billing_callback: AtomicBool::new(false),
            settings,
            threads,
            logs,
            relist: Notify::new(),
            stop: Notify::new(),
            state: Mutex::new(state),
            progress: Condvar::new(),
            alarm_moved: Notify::new(),
        }
    }

    pub fn check_open(&self) -> Result<()> {
        self.ended.load().as_deref().cloned().map_or(Ok(()), Err)
    }

    /// The registry's tenant of this name, without a lock.
    pub fn tenant(&self, name: &str) -> Result<Option<Arc<Tenant>>> {
        self.check_open()?;
        Ok(self.tenants.load().get(name).cloned())
    }

    /// All of them, without a lock.
    pub fn tenants(&self) -> Result<Arc<CowMap<Tenant>>> {
        self.check_open().map(|()| self.tenants.load_full())
    }

    pub fn read<T>(&self, look: impl FnOnce(&State) -> T) -> Result<T> {
        let state = lock(&self.state);
        self.check_open().map(|()| look(&state))
    }

    /// Makes a change, hands out the deliveries that follow, and wakes whoever waits for it.
    /// No code of the host's runs under the lock.
    pub fn update<T>(&self, change: impl FnOnce(&mut State, Now) -> T) -> Result<T> {
        let mut state = lock(&self.state);
        self.check_open()?;
        let now = Now {
            instant: Instant::now(),
            wall: SystemTime::now(),
        };
        let done = catch_unwind(AssertUnwindSafe(|| {
            let result = change(&mut state, now);
            // Before the deliveries, so that whoever hears of a tenant can admit its calls.
            if !state.engine.touched.is_empty() {
                self.tenants
                    .store(Arc::new(state.engine.registry().snapshot()));
            }
            (result, state.flush(now.instant))
        }));
        let (result, troubles) = match done {
            Ok(done) => done,
            Err(payload) => {
                let error = Error::from_panic(&*payload);
                self.ended.store(Some(Arc::new(error.clone())));
                drop(state);
                self.fail(&error);
                return Err(error);
            }
        };
        let met = state.awaited.iter().any(|condition| state.meets(condition));
        let deadline = state.engine.dispatcher.next_deadline();
        let sooner = deadline.is_some_and(|at| state.alarm.is_none_or(|alarm| at < alarm));
        if sooner {
            state.alarm = deadline;
        }
        let lifecycle = state.engine.take_lifecycle();
        let is_listed = std::mem::take(&mut state.is_listing)
            || !state.health.has_listed(HealthCheck::Namespaces);
        drop(state);
        if !lifecycle.is_empty() {
            let events = lifecycle
                .iter()
                .map(|event| lifecycle_event(event, is_listed));
            self.billing
                .change(|delivery| delivery.outbox.sealed.extend(events));
        }
        if sooner {
            self.alarm_moved.notify_one();
        }
        self.changed.notify_one();
        if met {
            self.progress.notify_all();
        }
        for trouble in &troubles {
            tracing::dispatcher::with_default(&self.logs, || log_trouble(trouble));
        }
        Ok(result)
    }

    /// As [`Self::update`], for tasks: an error means that they are about to be dropped.
    pub fn report(&self, change: impl FnOnce(&mut State, Now)) {
        let _ = self.update(change);
    }

    /// The policy in force, once there is one.
    pub async fn policy(&self) -> Policy {
        let mut latest = self.policy.subscribe();
        loop {
            if let Some(policy) = latest.borrow_and_update().clone() {
                return policy;
            }
            // This fails only without a sender, and we hold that.
            let _ = latest.changed().await;
        }
    }

    pub fn report_alive(&self, check: HealthCheck) {
        if self.update(|state, now| state.health.handle_alive(check, now.instant)) == Ok(true) {
            tracing::info!("following {check} again");
        }
    }

    pub fn report_broken(&self, check: HealthCheck, error: &Error) {
        if self.update(|state, _| state.health.handle_broken(check, error)) == Ok(true) {
            tracing::warn!("{error}");
        }
    }

    /// Logs and announces a trouble that begins, and its end.
    pub fn set_trouble(&self, name: &str, cause: Option<&Error>) {
        let mut troubles = lock(&self.troubles);
        let before = match cause {
            Some(cause) => troubles.insert(name.to_owned(), cause.to_string()),
            None => troubles.remove(name),
        };
        drop(troubles);
        match (cause, before) {
            (Some(cause), None) => tracing::warn!("{name}: {cause}"),
            (None, Some(_)) => tracing::info!("{name} is over"),
            _ => return,
        }
        self.changed.notify_one();
    }

    pub fn is_wanted(&self, id: u64) -> Result<bool> {
        self.read(|state| state.engine.dispatcher.is_wanted(id))
    }

    pub fn complete(&self, id: u64, outcome: Outcome) -> Result<()> {
        self.update(|state, now| {
            state
                .engine
                .dispatcher
                .handle_outcome(id, outcome, now.instant)
        })?
    }

    pub fn status(&self) -> Status {
        let state = lock(&self.state);
        let mut status = state.health.status(Instant::now());
        match self.check_open() {
            Err(error) => (status.healthy, status.error) = (false, Some(error)),
            Ok(()) => state.engine.dispatcher.fill_status(&mut status),
        }
        status
    }

    pub fn wait(&self, condition: &Condition, timeout: Duration) -> Result<()> {
        let mut state = lock(&self.state);
        state.awaited.push(condition.clone());
        let unmet = |state: &mut State| self.check_open().is_ok() && !state.meets(condition);
        let (mut state, _) = self
            .progress
            .wait_timeout_while(state, timeout, unmet)
            .unwrap_or_else(PoisonError::into_inner);
        if let Some(position) = state
            .awaited
            .iter()
            .position(|awaited| awaited == condition)
        {
            state.awaited.swap_remove(position);
        }
        self.check_open()?;
        if state.meets(condition) {
            return Ok(());
        }
        let cause = state
            .health
            .problem()
            .map(|problem| problem.to_string())
            .unwrap_or_default();
        let message = match condition {
            Condition::Synced => format!("not synced: {cause}"),
            Condition::Healthy => format!("not healthy: {cause}"),
            Condition::Settled | Condition::TenantSettled(_) => {
                "a delivery is still queued or running".to_owned()
            }
            Condition::ChangedSince(_) => "the snapshot has not changed".to_owned(),
        };
        Err(Error::new(ErrorKind::Timeout, message))
    }

    /// Fires retries and stuck deadlines, for ever.
    pub async fn run_alarm(&self) {
        loop {
            let Ok(Some(at)) = self.read(|state| state.alarm) else {
                self.alarm_moved.notified().await;
                continue;
            };
            if tokio::time::timeout_at(at.into(), self.alarm_moved.notified())
                .await
                .is_err()
            {
                self.report(|state, now| {
                    state.alarm = None;
                    state.engine.dispatcher.handle_timeout(now.instant);
                });
            }
        }
    }

    /// Stops the core after a panic. Subscribers keep what they hold until the host closes it.
    pub fn fail(&self, error: &Error) {
        let state = lock(&self.state);
        if self.check_open().is_ok() {
            self.ended.store(Some(Arc::new(error.clone())));
        }
        drop(state);
        tracing::dispatcher::with_default(&self.logs, || tracing::error!("{error}"));
        self.progress.notify_all();
        self.stop.notify_one();
    }

    /// Ends a subscriber's thread, even after a panic.
    pub fn drop_inbox(&self, id: SubscriberId) {
        lock(&self.state).inboxes.remove(&id);
    }

    pub fn close(&self) {
        let mut state = lock(&self.state);
        self.ended.store(Some(Arc::new(closed())));
        state.inboxes.clear();
        drop(state);
        self.billing.set_receiver(Receiver::Closed);
        self.progress.notify_all();
        self.stop.notify_one();
    }
}

pub(crate) fn closed() -> Error {
    Error::new(ErrorKind::Closed, "the manager is closed")
}

fn log_trouble(state: &SubscriberState) {
    let SubscriberState {
        subscriber,
        tenant,
        failures,
        ..
    } = state;
    let error = state.last_error.as_deref().unwrap_or_default();
    match state.phase {
        SubscriberPhase::Stuck => tracing::warn!("subscriber {subscriber} is stuck on {tenant}"),
        SubscriberPhase::GaveUp => {
            tracing::error!("subscriber {subscriber} gave up on {tenant}: {error}")
        }
        _ => tracing::warn!("subscriber {subscriber} failed on {tenant} (try {failures}): {error}"),
    }
}
