//! Moves the events that the receiver does not take at once into the cluster, and follows what is there.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    time::Duration,
};

use tokio::time::sleep;

use super::pages::Pages;
use crate::{
    base::{
        error::{Error, ErrorKind, Result},
        object::Object,
    },
    cluster::client::Cluster,
    state::{
        billing::{Receiver, now, random_id},
        shared::Shared,
    },
    tasks::reflector::{Reflector, Update},
    usage::{
        outbox::Outbox,
        page::{PAGE_EVENTS, PAGES, Page, Summary, page_name},
        record::Millis,
    },
};

pub(super) const TROUBLE: &str = "billing-not-stored";
/// A receiver that answers within this time costs no write.
const PATIENCE: Duration = Duration::from_millis(250);
pub(super) const AFTER_FAILURE: Duration = Duration::from_secs(2);
/// Outlasts a request to the receiver.
pub(super) const CLAIM: Duration = Duration::from_secs(25);

/// Events that have left the outbox, and may or may not be in a page.
struct Move {
    page: String,
    mark: Millis,
    events: Outbox,
    /// A write of them got no answer.
    is_unsure: bool,
}

pub(super) struct Backlog<'a> {
    shared: &'a Shared,
    pages: Pages<'a>,
    sends: bool,
    pub process: String,
    summaries: RefCell<BTreeMap<String, Summary>>,
    moving: RefCell<Option<Move>>,
    last_mark: Cell<Millis>,
    /// The last events could not be stored.
    pub is_failing: Cell<bool>,
}

impl<'a> Backlog<'a> {
    pub fn new(shared: &'a Shared, cluster: &'a Cluster, sends: bool) -> Self {
        let namespace = &shared.settings.fission_namespace;
        Self {
            shared,
            pages: Pages { cluster, namespace },
            sends,
            process: format!("{:016x}", random_id() as u64),
            summaries: RefCell::default(),
            moving: RefCell::default(),
            last_mark: Cell::default(),
            is_failing: Cell::default(),
        }
    }

    pub async fn run(&self) {
        tokio::join!(self.follow(), self.keep());
    }

    /// A page with events that no other router is sending.
    pub fn page_to_send(&self) -> Option<String> {
        let summaries = self.summaries.borrow();
        let free = summaries
            .iter()
            .filter(|(_, page)| page.waiting > 0 && page.is_free_for(&self.process, now()));
        free.min_by_key(|(_, page)| page.since)
            .map(|(name, _)| name.clone())
    }

    pub async fn modify(&self, name: &str, change: impl FnMut(&mut Page) -> bool) -> Result<Page> {
        let page = self.pages.modify(name, change).await?;
        // The watch would tell only later.
        self.note(|all| drop(all.insert(name.to_owned(), page.summary.clone())));
        Ok(page)
    }

    pub fn claim(&self) -> Option<(String, Millis)> {
        Some((self.process.clone(), now() + CLAIM.as_millis() as Millis))
    }

    fn note(&self, change: impl FnOnce(&mut BTreeMap<String, Summary>)) {
        let mut summaries = self.summaries.borrow_mut();
        change(&mut summaries);
        if self.sends {
            let waiting = summaries.values().map(|page| page.waiting).sum();
            self.shared
                .billing
                .change(|delivery| delivery.stored = waiting);
        }
    }

    async fn follow(&self) {
        let extract = |page: Object| Some((page.metadata.name, Summary::of(&page.data)));
        let mut reflector = Reflector::new(
            self.shared,
            self.pages.cluster,
            None,
            self.pages.query(),
            extract,
        );
        loop {
            let update = reflector.next().await;
            self.note(|all| match update {
                Update::Listed(pages) => *all = pages.into_iter().collect(),
                Update::Applied((name, page)) => drop(all.insert(name, page)),
                Update::Deleted((name, _)) => drop(all.remove(&name)),
            });
        }
    }

    async fn keep(&self) {
        let billing = &self.shared.billing;
        let mut changes = billing.changes.subscribe();
        let has_events =
            || billing.read(|it| it.receiver == Receiver::Url && it.outbox.len() + it.moving > 0);
        loop {
            if !has_events() {
                self.shared.set_trouble(TROUBLE, None);
                // This fails only without a sender, and we hold that.
                let _ = changes.changed().await;
                continue;
            }
            if self.sends {
                sleep(PATIENCE).await;
            }
            if has_events() {
                let error = self.store_all().await.err();
                self.is_failing.set(error.is_some());
                billing.changes.send_replace(());
                self.shared.set_trouble(TROUBLE, error.as_ref());
                if let Some(error) = error {
                    sleep(AFTER_FAILURE.max(error.retry_after())).await;
                }
            }
        }
    }

    async fn store_all(&self) -> Result<()> {
        let unsure = self.moving.borrow().as_ref().map(|it| it.page.clone());
        if let Some(name) = unsure {
            self.store(&name).await?;
        }
        for name in (0..PAGES).map(page_name) {
            let (left, hours) = self
                .shared
                .billing
                .read(|it| (it.outbox.len(), it.outbox.open_hours()));
            if left == 0 {
                return Ok(());
            }
            let takes_some = self.summaries.borrow().get(&name).is_none_or(|page| {
                let merges = hours.is_some_and(|(first, _)| page.open_hour >= Some(first));
                merges || page.waiting + page.refused < PAGE_EVENTS
            });
            if takes_some {
                self.store(&name).await?;
            }
        }
        let full = || Error::new(ErrorKind::Limit, "the backlog of billing events is full");
        match self.shared.billing.read(|it| it.outbox.len()) {
            0 => Ok(()),
            _ => Err(full()),
        }
    }

    /// Events leave the outbox only once the page has been read, so that a router can still send
    /// them while the API server is away.
    async fn store(&self, name: &str) -> Result<()> {
        let billing = &self.shared.billing;
        let add = |page: &mut Page| {
            let mut moving = self.moving.borrow_mut();
            let moving = moving.get_or_insert_with(|| {
                self.last_mark.set(now().max(self.last_mark.get() + 1));
                let events = billing.change(|delivery| {
                    let events = delivery.outbox.take_for(&page.events, PAGE_EVENTS);
                    delivery.moving = events.len();
                    events
                });
                Move {
                    page: name.to_owned(),
                    mark: self.last_mark.get(),
                    events,
                    is_unsure: false,
                }
            });
            if moving.events.len() == 0 || page.marks.get(&self.process) == Some(&moving.mark) {
                return false;
            }
            // They may be on their way to the receiver.
            if !moving.events.sealed.is_empty()
                && self.sends
                && page.summary.is_free_for(&self.process, now())
            {
                page.summary.claim = self.claim();
            }
            page.events.append(moving.events.clone());
            page.mark(&self.process, moving.mark);
            true
        };
        let result = self.modify(name, add).await.map(drop);
        let Some(mut moved) = self.moving.take() else {
            return result;
        };
        moved.is_unsure |= result
            .as_ref()
            .is_err_and(|error| !matches!(error.code(), Some(400..500)));
        if result.is_err() && moved.is_unsure {
            self.moving.replace(Some(moved));
            return result;
        }
        billing.change(|delivery| {
            delivery.moving = 0;
            if result.is_err() {
                delivery.outbox.append(moved.events);
            }
        });
        result
    }
}
