//! One subscriber's settings, queue and counters.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use crate::base::{
    backoff::Backoff,
    error::{Error, Result, printable},
    model::{EventKind, SubscriberStatus},
};

const LONGEST_SETTING: Duration = Duration::from_secs(365 * 24 * 3600);
const LATENCY_BOUNDS_MICROS: [u64; 13] = [
    100, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 1_000_000, 5_000_000,
    30_000_000,
];

/// Tunes one subscription.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SubscribeOptions {
    /// Unique in the manager; it shows in status, logs and metrics.
    pub name: String,
    /// Subscribers, already registered, that must confirm a tenant before this one hears of it,
    /// or of a change to it. This one lets go before they do.
    pub after: Vec<String>,
    /// The kinds to deliver. The others are confirmed for the subscriber. Default: all four.
    pub kinds: Vec<EventKind>,
    /// How many tenants may have a delivery out at once. Default: 16.
    pub concurrency: usize,
    /// When an unanswered delivery is reported stuck and frees its slot. Default: 30 seconds.
    pub stuck_after: Duration,
    /// The first wait before a retry. Default: 50 ms.
    pub retry_min: Duration,
    /// The longest wait before a retry. Default: 30 seconds.
    pub retry_max: Duration,
}

impl SubscribeOptions {
    /// The defaults, under a name.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            after: Vec::new(),
            kinds: vec![
                EventKind::Added,
                EventKind::Resynced,
                EventKind::Removed,
                EventKind::Released,
            ],
            concurrency: 16,
            stuck_after: Duration::from_secs(30),
            retry_min: Duration::from_millis(50),
            retry_max: Duration::from_secs(30),
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        let name = &self.name;
        if name.is_empty() || name.len() > 128 || *name != printable(name) {
            return Err(Error::invalid(format!(
                "{name:?} cannot name a subscriber: use 1 to 128 bytes of printable text"
            )));
        }
        if self.concurrency == 0 {
            return Err(Error::invalid("concurrency must be at least 1"));
        }
        for (field, value) in [
            ("stuck_after", self.stuck_after),
            ("retry_min", self.retry_min),
            ("retry_max", self.retry_max),
        ] {
            if !(Duration::from_millis(1)..=LONGEST_SETTING).contains(&value) {
                return Err(Error::invalid(format!(
                    "{field} is {value:?}: it must be from 1 ms to a year"
                )));
            }
        }
        if self.retry_min > self.retry_max {
            return Err(Error::invalid(format!(
                "retry_min ({:?}) must not be above retry_max ({:?})",
                self.retry_min, self.retry_max
            )));
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SubscriberId(pub u64);

/// What a subscriber gets to see.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum View {
    /// Tenants in which this role has its rights.
    Served,
    /// Every tenant at once, and every change to it: the provisioner makes those rights.
    Everything,
}

pub(super) struct Subscriber {
    pub id: SubscriberId,
    pub name: Arc<str>,
    pub view: View,
    /// Positions of the subscribers that this one comes after.
    pub after: Vec<usize>,
    pub kinds: Vec<EventKind>,
    pub concurrency: usize,
    pub stuck_after: Duration,
    pub backoff: Backoff,
    pub queue: VecDeque<Arc<str>>,
    pub running: usize,
    pub stuck: usize,
    pub failures: u64,
    delivered: u64,
    latency_counts: [u64; LATENCY_BOUNDS_MICROS.len()],
    latency_sum: Duration,
}

impl Subscriber {
    pub fn new(
        id: SubscriberId,
        options: &SubscribeOptions,
        view: View,
        after: Vec<usize>,
    ) -> Self {
        Self {
            id,
            name: options.name.as_str().into(),
            view,
            after,
            kinds: options.kinds.clone(),
            concurrency: options.concurrency,
            stuck_after: options.stuck_after,
            backoff: Backoff {
                first: options.retry_min,
                longest: options.retry_max,
            },
            queue: VecDeque::new(),
            running: 0,
            stuck: 0,
            failures: 0,
            delivered: 0,
            latency_counts: Default::default(),
            latency_sum: Duration::ZERO,
        }
    }

    pub fn count_delivered(&mut self, latency: Duration) {
        self.delivered += 1;
        self.latency_sum = self.latency_sum.saturating_add(latency);
        for (bound, count) in LATENCY_BOUNDS_MICROS.iter().zip(&mut self.latency_counts) {
            *count += u64::from(latency <= Duration::from_micros(*bound));
        }
    }

    pub fn status(&self) -> SubscriberStatus {
        SubscriberStatus {
            name: self.name.clone(),
            delivered: self.delivered,
            failures: self.failures,
            queued: self.queue.len(),
            running: self.running,
            stuck: self.stuck,
            latency: LATENCY_BOUNDS_MICROS
                .into_iter()
                .map(Duration::from_micros)
                .zip(self.latency_counts)
                .collect(),
            latency_sum: self.latency_sum,
        }
    }
}
