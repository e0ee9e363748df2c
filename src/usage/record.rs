//! What a tenant has used within one hour of the clock. Until a record is sent, later ones are added to it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::base::model::Tenant;

/// Milliseconds, since 1970 where they are a moment.
pub(crate) type Millis = u64;
pub(crate) const HOUR: Millis = 3_600_000;

pub(crate) fn millis_of(time: SystemTime) -> Millis {
    time.duration_since(UNIX_EPOCH)
        .map_or(0, |since| since.as_millis() as Millis)
}

pub(crate) fn time_of(moment: Millis) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(moment)
}

pub(crate) fn next_hour(moment: Millis) -> Millis {
    (moment / HOUR + 1) * HOUR
}

/// What some calls add up to.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Counts {
    /// The calls of each status class, from 1xx to 5xx.
    pub calls: [u64; 5],
    /// From their admission to their end.
    pub duration: Duration,
    /// The bytes of their requests' bodies.
    pub bytes_in: u64,
    /// The bytes of their responses' bodies.
    pub bytes_out: u64,
}

impl Counts {
    /// A status that HTTP does not have counts as 5xx.
    pub(crate) fn of_call(status: u32, duration: Duration, bytes_in: u64, bytes_out: u64) -> Self {
        let mut calls = [0; 5];
        calls[if (100..500).contains(&status) {
            status as usize / 100 - 1
        } else {
            4
        }] = 1;
        Self {
            calls,
            duration,
            bytes_in,
            bytes_out,
        }
    }

    /// Each class's name, such as `2xx`, with its calls.
    pub fn by_class(&self) -> impl Iterator<Item = (&'static str, u64)> {
        ["1xx", "2xx", "3xx", "4xx", "5xx"]
            .into_iter()
            .zip(self.calls)
    }

    pub(crate) fn add(&mut self, other: Self) {
        for (sum, calls) in self.calls.iter_mut().zip(other.calls) {
            *sum = sum.saturating_add(calls);
        }
        self.duration = self.duration.saturating_add(other.duration);
        self.bytes_in = self.bytes_in.saturating_add(other.bytes_in);
        self.bytes_out = self.bytes_out.saturating_add(other.bytes_out);
    }
}

/// What a tenant uses besides calls.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Resources {
    pub pod_seconds: f64,
    pub cpu_seconds: f64,
    pub memory_byte_seconds: f64,
    pub build_seconds: f64,
    /// The most that it held.
    pub storage_bytes: u64,
}

impl Resources {
    pub fn add(&mut self, other: Self) {
        self.pod_seconds += other.pod_seconds;
        self.cpu_seconds += other.cpu_seconds;
        self.memory_byte_seconds += other.memory_byte_seconds;
        self.build_seconds += other.build_seconds;
        self.storage_bytes = self.storage_bytes.max(other.storage_bytes);
    }
}

/// Whom something is billed to.
#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub(crate) struct Payer {
    pub tenant: Box<str>,
    pub uid: Box<str>,
    pub plan: Option<Box<str>>,
    pub customer: Option<Box<str>>,
}

impl Payer {
    pub fn of(tenant: &Tenant) -> Self {
        Self {
            tenant: tenant.name().into(),
            uid: tenant.uid.clone(),
            plan: tenant.terms.plan.clone(),
            customer: tenant.terms.customer.clone(),
        }
    }

    /// For a namespace that is no tenant.
    pub fn named(namespace: &str) -> Self {
        Self {
            tenant: namespace.into(),
            ..Self::default()
        }
    }

    /// A meter bills by this, so a later tenant of the same name must not get it.
    pub fn subject(&self) -> &str {
        let own = if self.uid.is_empty() {
            &self.tenant
        } else {
            &self.uid
        };
        self.customer.as_ref().unwrap_or(own)
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    Calls,
    /// A pod that waits for a function.
    Pool,
    Function,
    Builder,
    Connector,
    Build,
    Storage,
}

/// What it was used for.
#[derive(Clone, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub(crate) struct Item {
    pub kind: Kind,
    pub function: Box<str>,
    pub environment: Box<str>,
}

impl Item {
    pub fn new(kind: Kind, function: &str, environment: &str) -> Self {
        Self {
            kind,
            function: function.into(),
            environment: environment.into(),
        }
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Record {
    pub payer: Payer,
    pub item: Item,
    pub start: Millis,
    /// Never past the hour of `start`.
    pub end: Millis,
    pub counts: Counts,
    pub resources: Resources,
}

/// Records with one key can be added up.
pub(crate) type Key = (Millis, Payer, Item);

impl Record {
    pub fn key(&self) -> Key {
        (self.start / HOUR, self.payer.clone(), self.item.clone())
    }

    pub fn add(&mut self, other: &Self) {
        (self.start, self.end) = (self.start.min(other.start), self.end.max(other.end));
        self.counts.add(other.counts);
        self.resources.add(other.resources);
    }

    /// One call, at this second.
    #[cfg(test)]
    pub fn of_call(function: &str, second: u64) -> Self {
        Self {
            payer: Payer::named("acme"),
            item: Item::new(Kind::Calls, function, ""),
            start: second * 1000,
            end: (second + 1) * 1000,
            counts: Counts::of_call(200, Duration::from_millis(1), 2, 3),
            resources: Resources::default(),
        }
    }
}
