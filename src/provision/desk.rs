//! Who waits for which tenant to be provisioned. It outlives a change of profile.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    sync::Arc,
};

use tokio::sync::oneshot;

use super::writer::Setback;
use crate::{Event, EventKind, Outcome, Result, Source, cluster::work_queue::WorkQueue, manager::shared::Shared};

enum Asker {
    Delivery(u64),
    Caller(oneshot::Sender<Result<()>>),
}

#[derive(Default)]
pub(super) struct Desk {
    pub queue: WorkQueue,
    waiting: RefCell<HashMap<Arc<str>, Vec<Asker>>>,
    /// A reconciler has started on the queue.
    is_open: Cell<bool>,
}

/// Those whom one run answers. If it does not, they wait for the next.
pub(super) struct Askers<'a> {
    desk: &'a Desk,
    name: Arc<str>,
    askers: Vec<Asker>,
}

impl Desk {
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
            self.queue.add(&tenant.name);
            self.wait(&tenant.name, Asker::Delivery(id));
        } else {
            let _ = shared.complete(id, Outcome::Done);
        }
    }

    pub fn ask(&self, name: &Arc<str>) -> oneshot::Receiver<Result<()>> {
        let (sender, answer) = oneshot::channel();
        self.queue.add(name);
        self.wait(name, Asker::Caller(sender));
        answer
    }

    fn wait(&self, name: &Arc<str>, asker: Asker) {
        self.waiting.borrow_mut().entry(name.clone()).or_default().push(asker);
    }

    pub fn askers(&self, name: &Arc<str>) -> Askers<'_> {
        Askers { desk: self, name: name.clone(), askers: self.waiting.borrow_mut().remove(name).unwrap_or_default() }
    }
}

impl Askers<'_> {
    pub fn is_empty(&self) -> bool {
        self.askers.is_empty()
    }

    pub fn answer(mut self, shared: &Shared, result: &Result<(), Setback>) {
        for asker in self.askers.drain(..) {
            match (asker, result) {
                (Asker::Caller(caller), _) => drop(caller.send(result.clone().map_err(|setback| setback.error))),
                (Asker::Delivery(id), Ok(())) => drop(shared.complete(id, Outcome::Done)),
                (Asker::Delivery(id), Err(setback)) => {
                    let outcome = if setback.is_final() { Outcome::Final } else { Outcome::Retry };
                    let _ = shared.complete(id, outcome(setback.error.to_string()));
                }
            }
        }
    }
}

impl Drop for Askers<'_> {
    fn drop(&mut self) {
        self.askers.drain(..).for_each(|asker| self.desk.wait(&self.name, asker));
    }
}
