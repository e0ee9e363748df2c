//! Runs work for names: never twice at once for one name, and again if asked meanwhile.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{StreamExt, future::OptionFuture, stream::FuturesUnordered};
use tokio::{sync::Notify, time::sleep_until};

use crate::base::backoff::Backoff;

/// Quick at first, since the usual failure is authorization that lags by milliseconds.
pub(crate) const RETRY: Backoff = Backoff {
    first: Duration::from_millis(2),
    longest: Duration::from_secs(30),
};

pub(crate) enum Next {
    Done,
    /// After a backoff, and no sooner than this.
    Retry(Duration),
    At(Instant),
}

#[derive(Default)]
struct Entry {
    /// `None` while it runs.
    due: Option<Instant>,
    again: bool,
    failures: u32,
}

#[derive(Default)]
struct Schedule {
    entries: HashMap<Arc<str>, Entry>,
    order: BTreeSet<(Instant, Arc<str>)>,
}

#[derive(Default)]
pub(crate) struct WorkQueue {
    schedule: RefCell<Schedule>,
    added: Notify,
}

impl WorkQueue {
    pub fn add(&self, name: &Arc<str>) {
        let now = Instant::now();
        let Schedule { entries, order } = &mut *self.schedule.borrow_mut();
        let entry = entries.entry(name.clone()).or_insert(Entry {
            due: Some(now),
            ..Entry::default()
        });
        let Some(due) = &mut entry.due else {
            entry.again = true;
            return;
        };
        order.remove(&(*due, name.clone()));
        *due = now.min(*due);
        order.insert((*due, name.clone()));
        self.added.notify_one();
    }

    /// Whether a name is waiting for its turn.
    pub fn has_due(&self) -> bool {
        self.schedule
            .borrow()
            .order
            .first()
            .is_some_and(|(at, _)| *at <= Instant::now())
    }

    /// Calls `work` with each name that is due and its failures so far, for ever.
    pub async fn run<F: Future<Output = Next>>(
        &self,
        concurrency: usize,
        work: impl Fn(Arc<str>, u32) -> F,
    ) {
        self.resume_abandoned();
        let mut running = FuturesUnordered::new();
        let mut rng = fastrand::Rng::new();
        loop {
            while running.len() < concurrency
                && let Some((name, failures)) = self.pop_due()
            {
                let outcome = work(name.clone(), failures);
                running.push(async move { (name, outcome.await) });
            }
            let due = self
                .schedule
                .borrow()
                .order
                .first()
                .map(|(at, _)| *at)
                .filter(|_| running.len() < concurrency);
            tokio::select! {
                Some((name, next)) = running.next() => self.finish(name, &next, &mut rng),
                Some(()) = OptionFuture::from(due.map(|at| sleep_until(at.into()))) => {}
                () = self.added.notified() => {}
            }
            // Work that needs no I/O would otherwise keep the thread from the watches.
            tokio::task::consume_budget().await;
        }
    }

    /// Queues again what an earlier `run` was doing when it was dropped.
    fn resume_abandoned(&self) {
        let Schedule { entries, order } = &mut *self.schedule.borrow_mut();
        for (name, entry) in entries {
            order.insert((*entry.due.get_or_insert_with(Instant::now), name.clone()));
        }
    }

    fn pop_due(&self) -> Option<(Arc<str>, u32)> {
        if !self.has_due() {
            return None;
        }
        let Schedule { entries, order } = &mut *self.schedule.borrow_mut();
        let (_, name) = order.pop_first()?;
        let entry = entries.get_mut(&name)?;
        entry.due = None;
        Some((name, entry.failures))
    }

    fn finish(&self, name: Arc<str>, next: &Next, rng: &mut fastrand::Rng) {
        let now = Instant::now();
        let Schedule { entries, order } = &mut *self.schedule.borrow_mut();
        let Some(entry) = entries.remove(&name) else {
            return;
        };
        let (due, failures) = match next {
            Next::Retry(least) => {
                let failures = entry.failures.saturating_add(1);
                (now + RETRY.delay(failures, rng).max(*least), failures)
            }
            _ if entry.again => (now, 0),
            Next::At(at) => (*at, 0),
            Next::Done => return,
        };
        order.insert((due, name.clone()));
        entries.insert(
            name,
            Entry {
                due: Some(due),
                again: false,
                failures,
            },
        );
    }
}
