//! Keeps every tenant as one plan says. It watches what it wrote, so drift costs no polling and a
//! restart costs no write.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use tokio::sync::Notify;

use super::{
    feed::{Feed, feeds},
    on_demand::fetch_namespace,
    waiters::Waiters,
    writer::{ProvisionError, Writer},
};
use crate::{
    base::{
        model::{Removal, Tenant},
        names::is_dns_label,
        object::{Meta, Object},
    },
    cluster::client::Cluster,
    plan::{
        desired::{ABSENT, Fingerprints, Plan},
        item::Item,
    },
    state::{health::HealthCheck, shared::Shared},
    tasks::{
        reflector::{Reflector, Update},
        work_queue::Next,
    },
};

const CONCURRENT_TENANTS: usize = 4;
/// Earlier failures, about a second's worth, are the usual lag and not worth reporting.
const QUIET_FAILURES: u32 = 8;
const RECHECK: Duration = Duration::from_secs(5);

struct ObservedItem {
    namespace: Arc<str>,
    item: Item,
    fingerprint: u64,
}

struct Reconciler<'a> {
    shared: &'a Shared,
    cluster: &'a Cluster,
    waiters: &'a Waiters,
    plan: Plan,
    fingerprints: RefCell<HashMap<Arc<str>, Fingerprints>>,
    /// Feeds whose first list is not in. Until all are, an object that seems absent may not be.
    unlisted: Cell<usize>,
    listed: Notify,
    revoke_at: RefCell<HashMap<Arc<str>, Instant>>,
}

pub(super) async fn run(shared: &Shared, cluster: &Cluster, waiters: &Waiters, plan: Plan) {
    let feeds = feeds(&plan, None);
    shared.report(|state, now| {
        state.health.forget_provisioned();
        (0..feeds.len()).for_each(|index| state.health.expect(HealthCheck::Provisioned(index)));
        state.health.handle_alive(HealthCheck::Profile, now.instant);
    });
    let reconciler = Reconciler {
        shared,
        cluster,
        waiters,
        plan,
        fingerprints: RefCell::default(),
        unlisted: Cell::new(feeds.len()),
        listed: Notify::new(),
        revoke_at: RefCell::default(),
    };
    let watches = feeds
        .into_iter()
        .enumerate()
        .map(|(index, feed)| reconciler.watch(index, feed));
    tokio::join!(join_all(watches), reconciler.work());
}

impl Reconciler<'_> {
    async fn watch(&self, index: usize, Feed { query, items }: Feed) {
        let extract = |object: Object| {
            let (item, fingerprint) = self.plan.recognise(&items, &object)?;
            let namespace = object.metadata.namespace;
            is_dns_label(&namespace).then(|| ObservedItem {
                namespace: namespace.into(),
                item,
                fingerprint,
            })
        };
        let mut reflector = Reflector::new(
            self.shared,
            self.cluster,
            HealthCheck::Provisioned(index),
            query,
            extract,
        );
        let mut first = true;
        loop {
            match reflector.next().await {
                Update::Applied(seen) => self.see(&seen.namespace, seen.item, seen.fingerprint),
                Update::Deleted(seen) => self.see(&seen.namespace, seen.item, ABSENT),
                Update::Listed(list) => {
                    self.replace(&items, list);
                    if std::mem::take(&mut first) {
                        self.unlisted.set(self.unlisted.get() - 1);
                        self.listed.notify_one();
                    }
                }
            }
        }
    }

    /// Returns whether that is news.
    fn note(&self, namespace: &Arc<str>, item: Item, fingerprint: u64) -> bool {
        let mut all = self.fingerprints.borrow_mut();
        let fingerprints = all.entry(namespace.clone()).or_default();
        let news = fingerprints.get(item) != fingerprint;
        fingerprints.set(item, fingerprint);
        if *fingerprints == Fingerprints::default() {
            all.remove(namespace);
        }
        news
    }

    fn see(&self, namespace: &Arc<str>, item: Item, fingerprint: u64) {
        if self.note(namespace, item, fingerprint) {
            self.waiters.queue.add(namespace);
        }
    }

    fn replace(&self, items: &[Item], list: Vec<ObservedItem>) {
        let mut listed: HashMap<_, _> = self
            .fingerprints
            .borrow()
            .keys()
            .map(|name| (name.clone(), Fingerprints::default()))
            .collect();
        for seen in list {
            listed
                .entry(seen.namespace)
                .or_default()
                .set(seen.item, seen.fingerprint);
        }
        for (namespace, fingerprints) in listed {
            items
                .iter()
                .for_each(|item| self.see(&namespace, *item, fingerprints.get(*item)));
        }
    }

    async fn work(&self) {
        while self.unlisted.get() > 0 {
            self.listed.notified().await;
        }
        self.waiters.open();
        let tenants = self
            .shared
            .read(|state| state.engine.registry().labelled())
            .unwrap_or_default();
        tenants
            .iter()
            .for_each(|tenant| self.waiters.queue.add(&tenant.name));
        self.waiters
            .queue
            .run(CONCURRENT_TENANTS, |name, failures| {
                self.reconcile(name, failures)
            })
            .await;
    }

    async fn reconcile(&self, name: Arc<str>, failures: u32) -> Next {
        // Taken first: whoever asks from now on is owed a run that starts later.
        let answered = self.waiters.answered(&name);
        let tenant = self
            .shared
            .read(|state| state.engine.registry().get(&name).cloned())
            .unwrap_or_default();
        let result = match tenant.filter(|tenant| tenant.is_labelled()) {
            Some(tenant) => self.provision(&tenant).await,
            None => self.retire(&name).await,
        };
        match result {
            Ok(next) => {
                answered.answer(self.shared, &Ok(()));
                next
            }
            Err(failed) if failed.is_final() => {
                answered.answer(self.shared, &Err(failed));
                Next::Done
            }
            Err(failed) if failures < QUIET_FAILURES => {
                tracing::debug!("{}", failed.error);
                Next::Retry(failed.retry_after)
            }
            Err(failed) => {
                if answered.is_empty() {
                    tracing::warn!("{}", failed.error);
                }
                let next = Next::Retry(failed.retry_after);
                answered.answer(self.shared, &Err(failed));
                next
            }
        }
    }

    fn held(&self, name: &str) -> Fingerprints {
        self.fingerprints
            .borrow()
            .get(name)
            .copied()
            .unwrap_or_default()
    }

    async fn provision(&self, tenant: &Tenant) -> Result<Next, ProvisionError> {
        self.revoke_at.borrow_mut().remove(&tenant.name);
        let note = |item, fingerprint| _ = self.note(&tenant.name, item, fingerprint);
        let writer = Writer {
            cluster: self.cluster,
            plan: &self.plan,
            note: &note,
        };
        let written = writer
            .provision(tenant.into(), self.held(&tenant.name))
            .await?;
        if written > 0 {
            tracing::info!("provisioned {} ({written} objects)", tenant.name);
        }
        Ok(Next::Done)
    }

    /// Revokes our bindings in a namespace that is no tenant, once it has had its grace period.
    async fn retire(&self, name: &Arc<str>) -> Result<Next, ProvisionError> {
        let revokes =
            self.shared.settings.removal == Removal::DispatchRemove && !self.plan.protects(name);
        if !revokes || self.held(name).bindings().next().is_none() {
            return Ok(self.let_go(name));
        }
        let (now, grace) = (Instant::now(), self.plan.profile.grace());
        let due = *self
            .revoke_at
            .borrow_mut()
            .entry(name.clone())
            .or_insert(now + grace);
        if now < due {
            return Ok(Next::At(due));
        }
        // Our watch may be behind, and revoking a tenant's rights would be an outage.
        let synced = self
            .shared
            .read(|state| state.health.has_listed(HealthCheck::Namespaces))
            == Ok(true);
        let is_tenant =
            |live: Meta| self.shared.settings.selector.matches(&live.labels) && !live.terminating;
        if !synced
            || fetch_namespace(self.cluster, name)
                .await?
                .is_some_and(is_tenant)
        {
            return Ok(Next::At(now + grace.max(RECHECK)));
        }
        let note = |item, fingerprint| _ = self.note(name, item, fingerprint);
        let writer = Writer {
            cluster: self.cluster,
            plan: &self.plan,
            note: &note,
        };
        writer.revoke(name, self.held(name).bindings()).await?;
        tracing::info!("revoked the RoleBindings of the former tenant {name}");
        Ok(self.let_go(name))
    }

    /// No watch event will ever clear the note of a write that failed.
    fn let_go(&self, name: &str) -> Next {
        self.revoke_at.borrow_mut().remove(name);
        let mut all = self.fingerprints.borrow_mut();
        if let Some(fingerprints) = all.get_mut(name) {
            fingerprints.forget_unknown();
            if *fingerprints == Fingerprints::default() {
                all.remove(name);
            }
        }
        Next::Done
    }
}
