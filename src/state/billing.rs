//! The meter and the outbox, as threads share them. A call takes only the meter's lock, and nothing
//! slow is done under that.

use std::{
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    time::{Duration, SystemTime},
};

use aws_lc_rs::rand::{
    SystemRandom, {self},
};
use tokio::sync::Notify;

use super::threads::lock;
use crate::{
    base::{
        backoff::Backoff,
        error::{Error, ErrorKind, Result},
    },
    usage::{
        events::usage_events,
        meter::{Meter, Usage},
        outbox::{Batch, Outbox},
    },
};

/// Short at most, so that a router that is shutting down gets several tries.
const RETRY: Backoff = Backoff {
    first: Duration::from_millis(100),
    longest: Duration::from_secs(2),
};

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Receiver {
    #[default]
    None,
    Url,
    Callback,
    Closed,
}

#[derive(Default)]
struct Delivery {
    outbox: Outbox,
    receiver: Receiver,
    failures: u32,
    last_error: String,
}

pub(crate) struct Billing {
    meter: Mutex<Meter>,
    delivery: Mutex<Delivery>,
    /// Events were queued or delivered, or the receiver has changed.
    changed: Condvar,
    /// The same, for the task that sends to a URL.
    pub queued: Notify,
}

impl Billing {
    pub fn new() -> Self {
        Self {
            meter: Mutex::new(Meter::new(SystemTime::now())),
            delivery: Mutex::default(),
            changed: Condvar::new(),
            queued: Notify::new(),
        }
    }

    pub fn meter(&self) -> MutexGuard<'_, Meter> {
        lock(&self.meter)
    }

    /// A callback outranks the URL, and is there until the close. Returns the receiver before.
    pub fn set_receiver(&self, new: Receiver) -> Receiver {
        self.change(|delivery| {
            let old = delivery.receiver;
            if matches!(old, Receiver::None | Receiver::Url) || new == Receiver::Closed {
                delivery.receiver = new;
            }
            old
        })
    }

    fn change<T>(&self, change: impl FnOnce(&mut Delivery) -> T) -> T {
        let result = change(&mut lock(&self.delivery));
        self.changed.notify_all();
        self.queued.notify_one();
        result
    }

    pub fn queue(&self, events: impl Iterator<Item = String>) {
        self.change(|delivery| events.for_each(|event| delivery.outbox.push(event)));
    }

    /// Queues the records of the calls that have ended since the last time.
    pub fn end_interval(&self) {
        // Under this lock, or a flush could miss records that another thread has just taken.
        self.change(|delivery| {
            let interval = self.meter().end_interval(SystemTime::now());
            if delivery.receiver != Receiver::None && !interval.records.is_empty() {
                usage_events(&interval, random_id()).for_each(|event| delivery.outbox.push(event));
            }
        });
    }

    pub fn batch_for(&self, receiver: Receiver) -> Option<Batch> {
        let delivery = lock(&self.delivery);
        (delivery.receiver == receiver).then(|| delivery.outbox.batch())?
    }

    /// Blocks until there is a batch for the callback. `None` after the close.
    pub fn wait_for_batch(&self, rest: Duration) -> Option<Batch> {
        let is_open = |delivery: &mut Delivery| delivery.receiver != Receiver::Closed;
        let rested = self
            .changed
            .wait_timeout_while(lock(&self.delivery), rest, is_open);
        let (delivery, _) = rested.unwrap_or_else(PoisonError::into_inner);
        let is_idle = |delivery: &mut Delivery| is_open(delivery) && delivery.outbox.queued() == 0;
        drop(self.changed.wait_while(delivery, is_idle));
        self.batch_for(Receiver::Callback)
    }

    /// Notes how a delivery went, and returns how long to rest before the next.
    pub fn handle_sent(&self, batch: &Batch, result: Result<()>) -> Duration {
        let failures_before = self.change(|delivery| {
            let before = delivery.failures;
            match &result {
                Ok(()) => {
                    delivery.outbox.confirm(batch);
                    (delivery.failures, delivery.last_error) = (0, String::new());
                }
                Err(error) => {
                    (delivery.failures, delivery.last_error) =
                        (before.saturating_add(1), format!(": {error}"));
                }
            }
            before
        });
        match (&result, failures_before) {
            (Ok(()), 1..) => tracing::info!("delivering billing events again"),
            (Err(error), 0) => tracing::warn!("{error}; billing events wait in the buffer"),
            _ => {}
        }
        result.err().map_or(Duration::ZERO, |error| {
            let delay = RETRY.delay(failures_before.saturating_add(1), &mut fastrand::Rng::new());
            delay.max(error.retry_after())
        })
    }

    pub fn flush(&self, timeout: Duration) -> Result<()> {
        self.end_interval();
        let delivery = lock(&self.delivery);
        let end = delivery.outbox.first() + delivery.outbox.queued();
        let waits = |delivery: &mut Delivery| {
            matches!(delivery.receiver, Receiver::Url | Receiver::Callback)
                && delivery.outbox.first() < end
        };
        let waited = self.changed.wait_timeout_while(delivery, timeout, waits);
        let (delivery, _) = waited.unwrap_or_else(PoisonError::into_inner);
        match end.saturating_sub(delivery.outbox.first()) {
            0 => Ok(()),
            left => Err(Error::new(
                ErrorKind::Timeout,
                format!(
                    "{left} billing events were not delivered{}",
                    delivery.last_error
                ),
            )),
        }
    }

    pub fn usage(&self) -> Usage {
        let usage = self.meter().usage();
        let outbox = &lock(&self.delivery).outbox;
        Usage {
            events_queued: outbox.queued(),
            events_delivered: outbox.delivered,
            events_dropped: outbox.dropped,
            ..usage
        }
    }
}

/// From the system, since `fastrand` seeds itself with the clock and could repeat in another pod.
fn random_id() -> u128 {
    let bytes = rand::generate(&SystemRandom::new());
    bytes.map_or_else(
        |_| fastrand::u128(..),
        |bytes| u128::from_le_bytes(bytes.expose()),
    )
}
