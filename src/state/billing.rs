//! The meter and the outbox, as threads share them. A call takes only the meter's lock, and nothing
//! slow is done under that.

use std::{
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    time::{Duration, SystemTime},
};

use aws_lc_rs::rand::{self, SystemRandom};
use tokio::sync::watch;

use super::threads::lock;
use crate::{
    base::error::{Error, ErrorKind, Result},
    usage::{
        events::Event,
        meter::{Meter, Usage},
        outbox::{Outbox, Settled},
        record::{Millis, millis_of},
    },
};

const MAX_EVENTS: usize = 50_000;
/// How long a flush waits for the delivery of events that are safe in the backlog.
const FLUSH_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Receiver {
    #[default]
    None,
    Url,
    Callback,
    Closed,
}

#[derive(Default)]
pub(crate) struct Delivery {
    pub outbox: Outbox,
    pub receiver: Receiver,
    /// The events that are being written to the backlog.
    pub moving: usize,
    /// Those that wait there, whoever wrote them.
    pub stored: usize,
    pub delivered: u64,
    dropped: u64,
    /// Why the last delivery failed.
    pub error: Option<Error>,
}

impl Delivery {
    /// What a crash would lose.
    pub fn at_risk(&self) -> usize {
        self.outbox.waiting() + self.moving
    }

    fn has_receiver(&self) -> bool {
        matches!(self.receiver, Receiver::Url | Receiver::Callback)
    }
}

pub(crate) struct Billing {
    meter: Mutex<Meter>,
    delivery: Mutex<Delivery>,
    /// The delivery has changed: for threads, and for tasks.
    changed: Condvar,
    pub changes: watch::Sender<()>,
}

impl Billing {
    pub fn new() -> Self {
        Self {
            meter: Mutex::new(Meter::new(now())),
            delivery: Mutex::default(),
            changed: Condvar::new(),
            changes: watch::Sender::new(()),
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

    pub fn read<T>(&self, look: impl FnOnce(&Delivery) -> T) -> T {
        look(&lock(&self.delivery))
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut Delivery) -> T) -> T {
        let mut delivery = lock(&self.delivery);
        let result = change(&mut delivery);
        delivery.dropped += delivery.outbox.truncate(MAX_EVENTS) as u64;
        drop(delivery);
        self.changed.notify_all();
        self.changes.send_replace(());
        result
    }

    pub fn has_receiver(&self) -> bool {
        self.read(Delivery::has_receiver)
    }

    /// Queues the records of what has been counted since the last time.
    pub fn end_interval(&self) {
        // Under this lock, or a flush could miss records that another thread has just taken.
        self.change(|delivery| {
            let records = self.meter().end_interval(now());
            if delivery.receiver != Receiver::None {
                records.for_each(|record| delivery.outbox.add(record));
            }
        });
    }

    /// The oldest events. They stay until they are settled.
    pub fn batch(&self, size: usize) -> Vec<Event> {
        let outbox = &mut lock(&self.delivery).outbox;
        outbox.seal(size, random_id());
        outbox.sealed.iter().take(size).cloned().collect()
    }

    /// Rests, and then blocks until there is a batch for the callback. `None` after the close.
    pub fn wait_for_batch(&self, rest: Duration, size: usize) -> Option<Vec<Event>> {
        let is_open = |delivery: &mut Delivery| delivery.receiver != Receiver::Closed;
        let rested = self
            .changed
            .wait_timeout_while(lock(&self.delivery), rest, is_open);
        let (delivery, _) = rested.unwrap_or_else(PoisonError::into_inner);
        let is_idle = |delivery: &mut Delivery| is_open(delivery) && delivery.outbox.waiting() == 0;
        let waited = self.changed.wait_while(delivery, is_idle);
        let goes_on = is_open(&mut waited.unwrap_or_else(PoisonError::into_inner));
        goes_on.then(|| self.batch(size))
    }

    /// Notes how a delivery went. `settled` keeps the events that are in the backlog by now.
    pub fn handle_sent(&self, sent: usize, result: &Result<()>, settled: &mut Settled) {
        let before = self.change(|delivery| {
            delivery.outbox.settle(settled);
            delivery.delivered += if result.is_ok() { sent as u64 } else { 0 };
            std::mem::replace(&mut delivery.error, result.clone().err())
        });
        match (result, before) {
            (Ok(()), Some(_)) => tracing::info!("delivering billing events again"),
            (Err(error), None) => tracing::warn!("{error}; billing events wait"),
            _ => {}
        }
    }

    pub fn flush(&self, timeout: Duration) -> Result<()> {
        self.end_interval();
        let mut delivery = lock(&self.delivery);
        let patience = FLUSH_PATIENCE.min(timeout / 2);
        for (time, awaits_stored) in [(patience, true), (timeout - patience, false)] {
            let waits = |it: &mut Delivery| {
                it.has_receiver() && (it.at_risk() > 0 || awaits_stored && it.stored > 0)
            };
            let waited = self.changed.wait_timeout_while(delivery, time, waits);
            (delivery, _) = waited.unwrap_or_else(PoisonError::into_inner);
        }
        let cause = delivery.error.as_ref().map(|error| format!(": {error}"));
        match delivery.at_risk() {
            0 => Ok(()),
            left => Err(Error::new(
                ErrorKind::Timeout,
                format!(
                    "{left} billing events were not delivered{}",
                    cause.unwrap_or_default()
                ),
            )),
        }
    }

    pub fn usage(&self) -> Usage {
        let usage = self.meter().usage(now());
        self.read(|delivery| Usage {
            events_queued: (delivery.at_risk() + delivery.stored) as u64,
            events_delivered: delivery.delivered,
            events_dropped: delivery.dropped,
            ..usage
        })
    }
}

pub(crate) fn now() -> Millis {
    millis_of(SystemTime::now())
}

/// From the system, since `fastrand` seeds itself with the clock and could repeat in another pod.
pub(crate) fn random_id() -> u128 {
    let bytes = rand::generate(&SystemRandom::new());
    bytes.map_or_else(
        |_| fastrand::u128(..),
        |bytes| u128::from_le_bytes(bytes.expose()),
    )
}
