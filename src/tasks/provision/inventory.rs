//! What each namespace holds of the desired state, kept current by watches. So drift costs no
//! polling, and a restart no write.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    sync::Arc,
};

use futures_util::future::join_all;
use tokio::sync::Notify;

use super::feed::{Feed, feeds, foreign_feeds};
use crate::{
    base::{labels::COPIED_FROM, names::is_dns_label, object::Object},
    cluster::{client::Cluster, query::Query},
    provisioning::{
        desired::{
            ABSENT, DesiredState, Fingerprints, Foreign, Foreigners, OUTDATED, UNKNOWN,
            all_bindings,
        },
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

struct ObservedForeigner {
    namespace: Arc<str>,
    name: String,
    /// `None` if it means nothing to us, though it may have before.
    meaning: Option<Foreign>,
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
        let unlisted = Cell::new(feeds(desired, None).len() + foreign_feeds(desired, None).len());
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
            .cloned()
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
        let (feeds, foreign) = (feeds(self.desired, None), foreign_feeds(self.desired, None));
        let own = feeds.len();
        shared.report(|state, now| {
            state.health.forget_provisioned();
            (0..own + foreign.len())
                .for_each(|index| state.health.expect(HealthCheck::Provisioned(index)));
            state.health.handle_alive(HealthCheck::Profile, now.instant);
        });
        let feeds = (0..)
            .zip(feeds)
            .map(|(index, feed)| self.watch(shared, cluster, index, feed));
        let foreign = (own..)
            .zip(foreign)
            .map(|(index, query)| self.watch_foreign(shared, cluster, index, query));
        tokio::join!(join_all(feeds), join_all(foreign));
    }

    async fn watch_foreign(&self, shared: &Shared, cluster: &Cluster, index: usize, query: Query) {
        let resource = query.resource;
        let extract = |object: Object| {
            is_dns_label(&object.metadata.namespace).then(|| ObservedForeigner {
                meaning: self.desired.recognise_foreign(resource, &object),
                namespace: object.metadata.namespace.into(),
                name: object.metadata.name,
            })
        };
        let check = HealthCheck::Provisioned(index);
        let mut reflector = Reflector::new(shared, cluster, check, query, extract);
        let mut first = true;
        loop {
            let (seen, exists) = match reflector.next().await {
                Update::Applied(seen) => (seen, true),
                Update::Deleted(seen) => (seen, false),
                Update::Listed(list) => {
                    self.replace_foreign(resource, list);
                    self.count_list(&mut first);
                    continue;
                }
            };
            self.see_foreign(&seen.namespace, |all| {
                match seen.meaning.filter(|_| exists) {
                    Some(meaning) => drop(all.insert((resource, seen.name), meaning)),
                    None => drop(all.remove(&(resource, seen.name))),
                }
            });
        }
    }

    fn replace_foreign(&self, resource: &'static str, list: Vec<ObservedForeigner>) {
        let mut listed = HashMap::<_, Foreigners>::new();
        for (namespace, held) in self.held.borrow().iter() {
            if !held.foreign.is_empty() {
                listed.entry(namespace.clone()).or_default();
            }
        }
        for seen in list {
            if let Some(meaning) = seen.meaning {
                listed
                    .entry(seen.namespace)
                    .or_default()
                    .insert((resource, seen.name), meaning);
            }
        }
        for (namespace, found) in listed {
            self.see_foreign(&namespace, |all| {
                all.retain(|(known, _), _| *known != resource);
                all.extend(found);
            });
        }
    }

    fn see_foreign(&self, namespace: &Arc<str>, change: impl FnOnce(&mut Foreigners)) {
        let before = self.get(namespace).foreign;
        let mut after = before.clone();
        change(&mut after);
        if after != before {
            self.edit(namespace, |held| held.foreign = after);
            (self.on_change)(namespace);
        }
    }

    fn count_list(&self, is_first: &mut bool) {
        if std::mem::take(is_first) {
            self.unlisted.set(self.unlisted.get() - 1);
            self.listed.notify_one();
        }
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
                    self.count_list(&mut first);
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
        self.edit(namespace, |held| held.set(item, fingerprint));
    }

    fn edit(&self, namespace: &Arc<str>, change: impl FnOnce(&mut Fingerprints)) {
        let mut all = self.held.borrow_mut();
        let held = all.entry(namespace.clone()).or_default();
        change(held);
        if *held == Fingerprints::default() {
            all.remove(namespace);
        }
    }
}
