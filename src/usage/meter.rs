//! Counts calls: as bounded totals, and as exact records for each interval.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use foldhash::HashMap;

const MAX_FUNCTIONS_PER_TENANT: usize = 100;
const MAX_FUNCTIONS: usize = 2000;
/// Stands for the functions, or the tenants, beyond those bounds. Nothing can have this name.
const OTHER: &str = "(other)";

/// What some calls add up to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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

    fn add(&mut self, other: Self) {
        for (sum, calls) in self.calls.iter_mut().zip(other.calls) {
            *sum += calls;
        }
        self.duration += other.duration;
        self.bytes_in = self.bytes_in.saturating_add(other.bytes_in);
        self.bytes_out = self.bytes_out.saturating_add(other.bytes_out);
    }
}

/// One function's calls since the manager was opened.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FunctionUsage {
    /// The tenant's name, or `(other)`.
    pub tenant: Arc<str>,
    /// The function's name, or `(other)`.
    pub function: Arc<str>,
    /// What its calls add up to.
    pub counts: Counts,
}

/// A manager's totals.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Usage {
    /// Up to 100 functions of a tenant and 2,000 in all. The rest are summed under `(other)`.
    pub functions: Vec<FunctionUsage>,
    /// The refused calls, by HTTP status.
    pub refusals: BTreeMap<u16, u64>,
    /// The billing events that wait for the receiver.
    pub events_queued: u64,
    /// Those that it has taken.
    pub events_delivered: u64,
    /// Those that a full buffer has dropped.
    pub events_dropped: u64,
}

/// Whom a call is billed to, as of its admission.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Account {
    pub tenant: Arc<str>,
    pub uid: Box<str>,
    pub plan: Option<Box<str>>,
    pub function: Arc<str>,
}

/// The calls that ended in one interval.
pub(crate) struct Interval {
    pub start: SystemTime,
    pub end: SystemTime,
    pub records: HashMap<Account, Counts>,
}

pub(crate) struct Meter {
    totals: BTreeMap<Arc<str>, BTreeMap<Arc<str>, Counts>>,
    functions: usize,
    refusals: BTreeMap<u16, u64>,
    start: SystemTime,
    records: HashMap<Account, Counts>,
}

impl Meter {
    pub fn new(now: SystemTime) -> Self {
        Self {
            totals: BTreeMap::new(),
            functions: 0,
            refusals: BTreeMap::new(),
            start: now,
            records: HashMap::default(),
        }
    }

    pub fn count(&mut self, account: Account, call: Counts) {
        let (mut tenant, mut function) = (account.tenant.clone(), account.function.clone());
        let known = self.totals.get(&tenant);
        if !known.is_some_and(|known| known.contains_key(&function)) {
            let is_full = self.functions >= MAX_FUNCTIONS;
            if is_full || known.is_some_and(|known| known.len() >= MAX_FUNCTIONS_PER_TENANT) {
                function = OTHER.into();
            }
            if is_full && known.is_none() {
                tenant = OTHER.into();
            }
        }
        let total = self.totals.entry(tenant).or_default().entry(function);
        let new = || {
            self.functions += 1;
            Counts::default()
        };
        total.or_insert_with(new).add(call);
        self.records.entry(account).or_default().add(call);
    }

    pub fn count_refusal(&mut self, status: u16) {
        *self.refusals.entry(status).or_default() += 1;
    }

    pub fn end_interval(&mut self, now: SystemTime) -> Interval {
        Interval {
            start: std::mem::replace(&mut self.start, now),
            end: now,
            records: std::mem::take(&mut self.records),
        }
    }

    pub fn tenants(&self) -> impl Iterator<Item = &Arc<str>> {
        self.totals.keys().filter(|name| &***name != OTHER)
    }

    /// Makes room in the totals. The tenant's records stay.
    pub fn forget(&mut self, tenant: &str) {
        self.functions -= self.totals.remove(tenant).unwrap_or_default().len();
    }

    pub fn usage(&self) -> Usage {
        let functions = self.totals.iter().flat_map(|(tenant, functions)| {
            functions.iter().map(|(function, counts)| FunctionUsage {
                tenant: tenant.clone(),
                function: function.clone(),
                counts: *counts,
            })
        });
        Usage {
            functions: functions.collect(),
            refusals: self.refusals.clone(),
            ..Usage::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use super::*;

    fn count(meter: &mut Meter, tenant: usize, function: usize, status: u32) {
        let account = Account {
            tenant: format!("t{tenant}").into(),
            uid: "uid".into(),
            plan: None,
            function: format!("f{function}").into(),
        };
        meter.count(
            account,
            Counts::of_call(status, Duration::from_secs(1), 2, 3),
        );
    }

    #[test]
    fn calls_are_summed_by_class() {
        let mut meter = Meter::new(UNIX_EPOCH);
        for status in [101, 200, 299, 302, 404, 499, 500, 0, 999] {
            count(&mut meter, 0, 0, status);
        }
        let wanted = Counts {
            calls: [1, 2, 1, 2, 3],
            duration: Duration::from_secs(9),
            bytes_in: 18,
            bytes_out: 27,
        };
        assert_eq!(meter.usage().functions[0].counts, wanted);
        let records = meter.end_interval(UNIX_EPOCH).records;
        assert_eq!(Vec::from_iter(records.into_values()), [wanted]);
        assert!(meter.end_interval(UNIX_EPOCH).records.is_empty());
    }

    #[test]
    fn totals_are_bounded_but_lose_no_call_and_records_stay_exact() {
        let mut meter = Meter::new(UNIX_EPOCH);
        for tenant in 0..50 {
            (0..150).for_each(|function| count(&mut meter, tenant, function, 200));
        }
        let totals = meter.usage().functions;
        assert_eq!(totals.len(), MAX_FUNCTIONS + 2);
        let calls = totals.iter().map(|total| total.counts.calls[1]);
        assert_eq!(calls.sum::<u64>(), 7500);
        assert_eq!(meter.end_interval(UNIX_EPOCH).records.len(), 7500);

        meter.forget("t0");
        count(&mut meter, 99, 0, 200);
        assert!(meter.tenants().any(|name| &**name == "t99"));
    }
}
