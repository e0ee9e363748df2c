//! What each namespace holds of the desired state, kept current by watches. So drift costs no
//! polling, and a restart no write.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    sync::Arc,
};

use futures_util::future::join_all;
use tokio::sync::Notify;

use super::feed::{Feed, feeds};
use crate::{
    base::{labels::COPIED_FROM, names::is_dns_label, object::Object},
    cluster::client::Cluster,
    provisioning::{
        desired::{ABSENT, DesiredState, Fingerprints, OUTDATED, UNKNOWN, all_bindings},
        item::Item,
    },
    state::{health::HealthCheck, shared::Shared},
    tasks::reflector::{Reflector, Update},
};

struct ObservedItem {
    namespace: Arc<str>,
    item: Item,
    fingerprint: u64,
    copied_from: Option<Arc<str>>,
}

pub(super) struct Inventory<'a> {
    desired: &'a DesiredState,
    /// Told each namespace in which a watch has seen a change.
    on_change: &'a dyn Fn(&Arc<str>),
    held: RefCell<HashMap<Arc<str>, Fingerprints>>,
    /// Feeds whose first list is not in. Until all are, an object that seems absent may not be.
    unlisted: Cell<usize>,
    listed: Notify,
}

impl<'a> Inventory<'a> {
    pub fn new(desired: &'a DesiredState, on_change: &'a dyn Fn(&Arc<str>)) -> Self {
        let unlisted = Cell::new(feeds(desired, None).len());
        Self {
            desired,
            on_change,
            held: RefCell::default(),
            unlisted,
            listed: Notify::new(),
        }
    }

    pub fn get(&self, namespace: &str) -> Fingerprints {
        self.held
            .borrow()
            .get(namespace)
            .copied()
            .unwrap_or_default()
    }

    pub async fn listed(&self) {
        while self.unlisted.get() > 0 {
            self.listed.notified().await;
        }
    }

    /// Notes a write. A watch event may overtake the write's answer, and then has the last word.
    pub fn note(&self, namespace: &Arc<str>, item: Item, fingerprint: u64) {
        if fingerprint == UNKNOWN || self.get(namespace).get(item) == UNKNOWN {
            self.set(namespace, item, fingerprint);
        }
    }

    /// No watch event will ever clear the note of a write that failed.
    pub fn forget_unknown(&self, namespace: &Arc<str>) {
        self.desired
            .items()
            .chain(all_bindings())
            .for_each(|item| self.note(namespace, item, ABSENT));
    }

    pub async fn follow(&self, shared: &Shared, cluster: &Cluster) {
        let feeds = feeds(self.desired, None);
        shared.report(|state, now| {
            state.health.forget_provisioned();
            (0..feeds.len()).for_each(|index| state.health.expect(HealthCheck::Provisioned(index)));
            state.health.handle_alive(HealthCheck::Profile, now.instant);
        });
        join_all(
            feeds
                .into_iter()
                .enumerate()
                .map(|(index, feed)| self.watch(shared, cluster, index, feed)),
        )
        .await;
    }

    async fn watch(
        &self,
        shared: &Shared,
        cluster: &Cluster,
        index: usize,
        Feed { query, items }: Feed,
    ) {
        let extract = |object: Object| {
            let (item, fingerprint) = self.desired.recognise(&items, &object)?;
            let meta = object.metadata;
            is_dns_label(&meta.namespace).then(|| ObservedItem {
                namespace: meta.namespace.into(),
                item,
                fingerprint,
                copied_from: meta
                    .labels
                    .get(COPIED_FROM)
                    .map(|parent| parent.as_str().into()),
            })
        };
        let mut reflector = Reflector::new(
            shared,
            cluster,
            HealthCheck::Provisioned(index),
            query,
            extract,
        );
        let mut first = true;
        loop {
            match reflector.next().await {
                Update::Applied(seen) => {
                    self.see(&seen.namespace, seen.item, seen.fingerprint);
                    self.see_copy(&seen);
                }
                Update::Deleted(seen) => self.see(&seen.namespace, seen.item, ABSENT),
                Update::Listed(list) => {
                    self.replace(&items, &list);
                    if std::mem::take(&mut first) {
                        self.unlisted.set(self.unlisted.get() - 1);
                        self.listed.notify_one();
                    }
                }
            }
        }
    }

    fn replace(&self, items: &[Item], list: &[ObservedItem]) {
        let mut listed: HashMap<_, _> = self
            .held
            .borrow()
            .keys()
            .map(|name| (name.clone(), Fingerprints::default()))
            .collect();
        for seen in list {
            listed
                .entry(seen.namespace.clone())
                .or_default()
                .set(seen.item, seen.fingerprint);
        }
        for (namespace, held) in listed {
            items
                .iter()
                .for_each(|item| self.see(&namespace, *item, held.get(*item)));
        }
        list.iter().for_each(|seen| self.see_copy(seen));
    }

    /// The original of a copy is from a release that did not forbid copies, so have it written
    /// again.
    fn see_copy(&self, seen: &ObservedItem) {
        if let (Some(parent), Item::Binding(_)) = (&seen.copied_from, seen.item)
            && self.get(parent).get(seen.item) != ABSENT
        {
            self.see(parent, seen.item, OUTDATED);
        }
    }

    fn see(&self, namespace: &Arc<str>, item: Item, fingerprint: u64) {
        if self.get(namespace).get(item) != fingerprint {
            self.set(namespace, item, fingerprint);
            (self.on_change)(namespace);
        }
    }

    fn set(&self, namespace: &Arc<str>, item: Item, fingerprint: u64) {
        let mut all = self.held.borrow_mut();
        let held = all.entry(namespace.clone()).or_default();
        held.set(item, fingerprint);
        if *held == Fingerprints::default() {
            all.remove(namespace);
        }
    }
}
