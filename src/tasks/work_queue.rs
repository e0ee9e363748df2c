//! Runs work for names: never twice at once for one name, and again if asked meanwhile.

use std::{cell::RefCell, collections::HashMap, num::NonZeroU32, sync::Arc, time::Instant};

use futures_util::{
    StreamExt,
    future::{OptionFuture, abortable},
    stream::FuturesUnordered,
};
use governor::{Quota, RateLimiter};
use tokio::{sync::Notify, time::sleep_until};

use super::schedule::{Next, Schedule, Step};

/// For all of a queue's names together, at the rate of client-go's work queue.
const RETRY_BUDGET: Quota = Quota::per_second(NonZeroU32::new(10).unwrap());

#[derive(Default)]
pub(crate) struct WorkQueue {
    schedule: RefCell<Schedule>,
    added: Notify,
}

impl WorkQueue {
    pub fn add(&self, name: &Arc<str>) {
        self.schedule
            .borrow_mut()
            .handle_added(name, Instant::now());
        self.added.notify_one();
    }

    /// For news that cannot mend a failure, and so must not cut a backoff short.
    pub fn add_unless_failing(&self, name: &Arc<str>) {
        if !self.schedule.borrow().is_failing(name) {
            self.add(name);
        }
    }

    /// Calls `work` with each name that is due, for ever. A slow run may be dropped, and repeated.
    pub async fn run<F: Future<Output = Next>>(&self, work: impl Fn(Arc<str>) -> F) {
        self.schedule.borrow_mut().handle_abandoned(Instant::now());
        let budget = RateLimiter::direct(RETRY_BUDGET);
        let take_retry = || budget.check().map_err(|spent| spent.earliest_possible());
        let (mut running, mut aborts) = (FuturesUnordered::new(), HashMap::new());
        loop {
            let step = self.schedule.borrow_mut().poll(Instant::now(), take_retry);
            match step {
                Step::Start(name) => {
                    let (run, abort) = abortable(work(name.clone()));
                    aborts.insert(name.clone(), abort);
                    running.push(async move { (name, run.await.ok()) });
                }
                Step::Cancel(name) => aborts[&name].abort(),
                Step::Wait(until) => tokio::select! {
                    Some((name, next)) = running.next() => {
                        aborts.remove(&name);
                        self.schedule.borrow_mut().handle_finished(&name, next, Instant::now());
                    }
                    Some(()) = OptionFuture::from(until.map(|at| sleep_until(at.into()))) => {}
                    () = self.added.notified() => {}
                },
            }
            // Work that needs no I/O would otherwise keep the thread from the watches.
            tokio::task::consume_budget().await;
        }
    }
}
