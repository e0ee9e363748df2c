//! Who waits for which tenant to be provisioned. It outlives a change of profile.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    sync::Arc,
};

use tokio::sync::oneshot;

use super::writer::ProvisionError;
use crate::{
    base::{
        error::Result,
        model::{Event, EventKind, Outcome, Source},
    },
    state::shared::Shared,
    tasks::work_queue::WorkQueue,
};

enum Waiter {
    Delivery(u64),
    Caller(oneshot::Sender<Result<()>>),
}

#[derive(Default)]
pub(super) struct Waiters {
    pub queue: WorkQueue,
    waiting: RefCell<HashMap<Arc<str>, Vec<Waiter>>>,

    /// A reconciler has started on the queue.
    is_open: Cell<bool>,
}

/// Those whom one run answers. If it does not, they wait for the next.
pub(super) struct WaitersOfRun<'a> {
    waiters: &'a Waiters,
    name: Arc<str>,
    answered: Vec<Waiter>,
}

impl Waiters {
    pub fn open(&self) {
        self.is_open.set(true);
    }

    pub fn is_open(&self) -> bool {
        self.is_open.get()
    }

    pub fn handle_delivery(&self, shared: &Shared, id: u64, event: &Event) {
        let tenant = &event.tenant;
        // Fission's chart serves a static tenant, so it must not wait for us, even if labelled.
        let waits = tenant.is_labelled() && !tenant.sources.contains(Source::Env);
        if waits && matches!(event.kind, EventKind::Added | EventKind::Resynced) {
            self.request_run(&tenant.name, Waiter::Delivery(id));
        } else {
            let _ = shared.complete(id, Outcome::Done);
        }
    }

    pub fn ask(&self, name: &Arc<str>) -> oneshot::Receiver<Result<()>> {
        let (sender, answer) = oneshot::channel();
        self.request_run(name, Waiter::Caller(sender));
        answer
    }

    fn request_run(&self, name: &Arc<str>, waiter: Waiter) {
        self.queue.add(name);
        self.wait(name, waiter);
    }

    fn wait(&self, name: &Arc<str>, waiter: Waiter) {
        self.waiting
            .borrow_mut()
            .entry(name.clone())
            .or_default()
            .push(waiter);
    }

    pub fn answered(&self, name: &Arc<str>) -> WaitersOfRun<'_> {
        WaitersOfRun {
            waiters: self,
            name: name.clone(),
            answered: self.waiting.borrow_mut().remove(name).unwrap_or_default(),
        }
    }
}

impl WaitersOfRun<'_> {
    pub fn is_empty(&self) -> bool {
        self.answered.is_empty()
    }

    pub fn answer(mut self, shared: &Shared, result: &Result<(), ProvisionError>) {
        for waiter in self.answered.drain(..) {
            match (waiter, result) {
                (Waiter::Caller(caller), _) => {
                    drop(caller.send(result.clone().map_err(|failed| failed.error)))
                }
                (Waiter::Delivery(id), Ok(())) => drop(shared.complete(id, Outcome::Done)),
                (Waiter::Delivery(id), Err(failed)) => {
                    let outcome = if failed.is_final() {
                        Outcome::Final
                    } else {
                        Outcome::Retry
                    };
                    let _ = shared.complete(id, outcome(failed.error.to_string()));
                }
            }
        }
    }
}

impl Drop for WaitersOfRun<'_> {
    fn drop(&mut self) {
        self.answered
            .drain(..)
            .for_each(|waiter| self.waiters.wait(&self.name, waiter));
    }
}
