//! Who waits for which tenant to be provisioned, and what is in the way. It outlives a change of
//! profile.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::oneshot;

use super::history::is_deferral;
use crate::{
    base::{
        error::{Error, Result},
        model::{Event, EventKind, Outcome, Source},
    },
    state::shared::Shared,
    tasks::{schedule::Next, work_queue::WorkQueue},
};

/// A failure that passes sooner is the usual lag, and not worth reporting.
const QUIET: Duration = Duration::from_secs(1);

enum Waiter {
    Delivery(u64),
    Caller(oneshot::Sender<Result<()>>),
}

struct Trouble {
    since: Instant,
    reported: Option<Error>,
}

pub(super) struct Waiters<'a> {
    pub queue: WorkQueue,
    shared: &'a Shared,
    waiting: RefCell<HashMap<Arc<str>, Vec<Waiter>>>,
    troubles: RefCell<HashMap<Arc<str>, Trouble>>,
    /// A reconciler has started on the queue.
    pub is_open: Cell<bool>,
}

/// One run for a name. It answers those who waited when it began: whoever asks later is owed a
/// later run.
pub(super) struct Run<'a> {
    waiters: &'a Waiters<'a>,
    name: &'a Arc<str>,
    started: Instant,
    owed: usize,
}

impl<'a> Waiters<'a> {
    pub fn new(shared: &'a Shared) -> Self {
        Self {
            queue: WorkQueue::default(),
            shared,
            waiting: RefCell::default(),
            troubles: RefCell::default(),
            is_open: Cell::new(false),
        }
    }

    pub fn handle_touched(&self, name: &Arc<str>) {
        self.troubles.borrow_mut().remove(name);
        self.queue.add(name);
    }

    pub fn handle_delivery(&self, id: u64, event: &Event) {
        let tenant = &event.tenant;
        // Fission's chart serves a static tenant, so it must not wait for us, even if labelled.
        let waits = tenant.is_labelled()
            && !tenant.sources.contains(Source::Env)
            && matches!(event.kind, EventKind::Added | EventKind::Resynced);
        match self.trouble(&tenant.name) {
            _ if !waits => self.answer(Waiter::Delivery(id), &Ok(())),
            // The queue is retrying within its budget, which a repeated delivery must not get
            // round.
            Some(error) => self.answer(Waiter::Delivery(id), &Err(error)),
            None => self.wait(&tenant.name, Waiter::Delivery(id)),
        }
    }

    pub fn ask(&self, name: &Arc<str>) -> oneshot::Receiver<Result<()>> {
        let (sender, answer) = oneshot::channel();
        self.wait(name, Waiter::Caller(sender));
        answer
    }

    /// Why the runs for a name fail, once that has lasted.
    pub fn trouble(&self, name: &str) -> Option<Error> {
        self.troubles.borrow().get(name)?.reported.clone()
    }

    /// Confirms every delivery, for ever, while another process provisions.
    pub async fn stand_by(&'a self) {
        self.is_open.set(false);
        let confirm = |name| async move {
            self.begin_run(&name).finish(Ok(()));
            Next::Done
        };
        self.queue.run(confirm).await;
    }

    pub fn begin_run(&'a self, name: &'a Arc<str>) -> Run<'a> {
        let waiting = self.waiting.borrow();
        let owed = waiting.get(name).map_or(&[][..], Vec::as_slice);
        for waiter in owed {
            if let Waiter::Delivery(id) = waiter {
                self.shared.report(|state, now| {
                    _ = state.engine.dispatcher.handle_started(*id, now.instant)
                });
            }
        }
        Run {
            waiters: self,
            name,
            started: Instant::now(),
            owed: owed.len(),
        }
    }

    fn wait(&self, name: &Arc<str>, waiter: Waiter) {
        self.waiting
            .borrow_mut()
            .entry(name.clone())
            .or_default()
            .push(waiter);
        self.queue.add(name);
    }

    fn answer(&self, waiter: Waiter, result: &Result<()>) {
        let outcome = match result {
            Ok(()) => Outcome::Done,
            Err(error) if error.is_final() => Outcome::Final(error.to_string()),
            Err(error) => Outcome::Retry(error.to_string()),
        };
        match waiter {
            Waiter::Caller(caller) => drop(caller.send(result.clone())),
            Waiter::Delivery(id) => drop(self.shared.complete(id, outcome)),
        }
    }
}

impl Run<'_> {
    pub fn finish(self, result: Result<()>) {
        let Self {
            waiters,
            name,
            started,
            owed,
        } = self;
        let mut troubles = waiters.troubles.borrow_mut();
        if let Err(error) = &result {
            let trouble = troubles.entry(name.clone()).or_insert(Trouble {
                since: started,
                reported: None,
            });
            let deferred = if is_deferral(error) {
                error.retry_after()
            } else {
                Duration::ZERO
            };
            if !error.is_final() && trouble.since.elapsed() + deferred < QUIET {
                return tracing::debug!("{error}");
            }
            let last = trouble.reported.replace(error.clone());
            if last.is_none_or(|last| last.to_string() != error.to_string()) {
                tracing::warn!("{error}");
            }
        } else if troubles.remove(name).is_some() {
            waiters.shared.report(|state, now| {
                state
                    .engine
                    .dispatcher
                    .handle_provisioned(name, now.instant)
            });
        }
        let mut waiting = waiters.waiting.borrow_mut();
        let Some(mut all) = waiting.remove(name) else {
            return;
        };
        all.drain(..owed)
            .for_each(|waiter| waiters.answer(waiter, &result));
        if !all.is_empty() {
            waiting.insert(name.clone(), all);
        }
    }
}
