//! A subscriber's thread, and the deliveries that it gets.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use crate::{
    base::{
        error::Result,
        model::{Event, Outcome},
    },
    engine::delivery::subscriber::{SubscribeOptions, SubscriberId, View},
    state::{
        shared::{Inbox, Shared},
        threads::{
            Threads, {self},
        },
    },
};

/// An event that awaits its answer, which may come later and from any thread.
/// Dropping it unanswered, as a panic does, is a failure and is retried.
pub struct Delivery {
    shared: Arc<Shared>,
    id: Option<u64>,
    event: Event,
}

impl Delivery {
    /// What happened.
    pub fn event(&self) -> &Event {
        &self.event
    }

    /// False once the tenant of an add or a resync has left, or the subscription has ended. Long
    /// work should then stop and answer, since the removal, and the next tenant of that name, wait
    /// for it.
    pub fn is_wanted(&self) -> bool {
        self.id
            .is_some_and(|id| self.shared.is_wanted(id) == Ok(true))
    }

    /// Answers. After the subscription has ended, this does nothing.
    pub fn complete(mut self, outcome: Outcome) {
        self.answer(outcome);
    }

    /// Leaves the answer to a caller that knows only the number.
    pub(crate) fn into_parts(mut self) -> (u64, Event) {
        (self.id.take().unwrap_or_default(), self.event.clone())
    }

    fn answer(&mut self, outcome: Outcome) {
        if let Some(id) = self.id.take() {
            let _ = self.shared.complete(id, outcome);
        }
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        if self.id.is_some() {
            self.answer(Outcome::Retry(
                "the handler panicked, or dropped the delivery unanswered".to_owned(),
            ));
        }
    }
}

/// A registered subscriber. Dropping this does not unsubscribe it.
#[derive(Clone)]
pub struct Subscription {
    shared: Arc<Shared>,
    id: SubscriberId,
    pub(crate) thread: Arc<Threads>,
}

impl Subscription {
    pub(super) fn start(
        shared: &Arc<Shared>,
        options: &SubscribeOptions,
        mut handler: impl FnMut(Delivery) + Send + 'static,
    ) -> Result<Self> {
        let (inbox, deliveries) = crossbeam_channel::unbounded();
        let id = shared.update(|state, now| {
            let id = state
                .engine
                .dispatcher
                .subscribe(options, View::Served, now.instant)?;
            state.inboxes.insert(id, Inbox::Thread(inbox));
            Ok(id)
        })??;
        let subscription = Self {
            shared: shared.clone(),
            id,
            thread: Arc::default(),
        };
        let core = shared.clone();
        let started = threads::spawn(
            "nswatch-deliver",
            &[&shared.threads, &subscription.thread],
            move || {
                for (number, event) in deliveries {
                    // What was queued before the end is not delivered after it.
                    let is_out = core.update(|state, now| {
                        state.inboxes.contains_key(&id)
                            && state.engine.dispatcher.handle_started(number, now.instant)
                    });
                    if is_out == Ok(true) {
                        let delivery = Delivery {
                            shared: core.clone(),
                            id: Some(number),
                            event,
                        };
                        let _ = catch_unwind(AssertUnwindSafe(|| handler(delivery)));
                    }
                }
            },
        );
        started.inspect_err(|_| subscription.unsubscribe())?;
        Ok(subscription)
    }

    /// Stops deliveries, without waiting. The handler is dropped after its last call.
    pub fn unsubscribe(&self) {
        self.shared.drop_inbox(self.id);
        self.shared
            .report(|state, now| state.engine.dispatcher.unsubscribe(self.id, now.instant));
    }

    /// Waits until the handler has been dropped, after an unsubscribe or a close.
    pub fn join(&self, timeout: Duration) -> Result<()> {
        self.thread.join(timeout)
    }
}
