//! Counts what a process sees: calls as bounded totals, and everything as exact records for each interval.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;

use super::activity::{Activity, ActivityLog};
use super::record::{Counts, HOUR, Item, Millis, Payer, Record, Resources, next_hour};
use crate::base::model::Tenant;

const MAX_FUNCTIONS_PER_TENANT: usize = 100;
const MAX_FUNCTIONS: usize = 2000;
/// Stands for the functions, or the tenants, beyond those bounds. Nothing can have this name.
const OTHER: &str = "(other)";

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
    /// Each tenant that has been called, by its name.
    pub tenants: Vec<(Arc<str>, Activity)>,
    /// The billing events that wait for the receiver.
    pub events_queued: u64,
    /// Those that it has taken.
    pub events_delivered: u64,
    /// Those that a full buffer has dropped.
    pub events_dropped: u64,
}

/// Whom something is billed to, and for what.
pub(crate) type Account = (Payer, Item);

pub(crate) struct Meter {
    totals: BTreeMap<Arc<str>, BTreeMap<Arc<str>, Counts>>,
    functions: usize,
    refusals: BTreeMap<u16, u64>,
    activity: HashMap<Arc<str>, ActivityLog>,
    start: Millis,
    records: HashMap<Account, (Counts, Resources)>,
}

impl Meter {
    pub fn new(now: Millis) -> Self {
        Self {
            totals: BTreeMap::new(),
            functions: 0,
            refusals: BTreeMap::new(),
            activity: HashMap::default(),
            start: now,
            records: HashMap::default(),
        }
    }

    pub fn count(&mut self, account: Account, call: Counts) {
        self.total(&account.0.tenant, &account.1.function).add(call);
        self.records.entry(account).or_default().0.add(call);
    }

    fn total<'a>(&mut self, mut tenant: &'a str, mut function: &'a str) -> &mut Counts {
        let known = self.totals.get(tenant);
        if !known.is_some_and(|known| known.contains_key(function)) {
            let is_full = self.functions >= MAX_FUNCTIONS;
            if is_full || known.is_some_and(|known| known.len() >= MAX_FUNCTIONS_PER_TENANT) {
                function = OTHER;
            }
            if is_full && known.is_none() {
                tenant = OTHER;
            }
        }
        let total = self
            .totals
            .entry(tenant.into())
            .or_default()
            .entry(function.into());
        total.or_insert_with(|| {
            self.functions += 1;
            Counts::default()
        })
    }

    pub fn count_resources(&mut self, account: Account, used: Resources) {
        self.records.entry(account).or_default().1.add(used);
    }

    /// Takes a call that has ended, or the status of its refusal.
    pub fn note(&mut self, tenant: Option<&Tenant>, refusal: Option<u16>, now: Millis) {
        if let Some(status) = refusal {
            *self.refusals.entry(status).or_default() += 1;
        }
        if let Some(tenant) = tenant {
            self.activity
                .entry(tenant.name.clone())
                .or_default()
                .note(refusal, now);
        }
    }

    /// An interval never crosses an hour of the clock.
    pub fn end_interval(&mut self, now: Millis) -> impl Iterator<Item = Record> + use<> {
        let (start, end) = (self.start.min(now), now.min(next_hour(self.start)));
        self.start = end.max(now / HOUR * HOUR);
        let records = std::mem::take(&mut self.records).into_iter();
        records.map(move |((payer, item), (counts, resources))| Record {
            payer,
            item,
            start,
            end,
            counts,
            resources,
        })
    }

    pub fn tenants(&self) -> impl Iterator<Item = &str> {
        self.totals
            .keys()
            .chain(self.activity.keys())
            .map(|name| &**name)
            .filter(|name| *name != OTHER)
    }

    /// Makes room in the totals. The tenant's records stay.
    pub fn forget(&mut self, tenant: &str) {
        self.activity.remove(tenant);
        self.functions -= self.totals.remove(tenant).unwrap_or_default().len();
    }

    pub fn usage(&self, now: Millis) -> Usage {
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
            tenants: self
                .activity
                .iter()
                .map(|(name, log)| (name.clone(), log.activity(now)))
                .collect(),
            ..Usage::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::usage::record::Kind;

    fn count(meter: &mut Meter, tenant: usize, function: usize, status: u32) {
        let account = (
            Payer::named(&format!("t{tenant}")),
            Item::new(Kind::Calls, &format!("f{function}"), ""),
        );
        meter.count(
            account,
            Counts::of_call(status, Duration::from_secs(1), 2, 3),
        );
    }

    #[test]
    fn calls_are_summed_by_class() {
        let mut meter = Meter::new(0);
        for status in [101, 200, 299, 302, 404, 499, 500, 0, 999] {
            count(&mut meter, 0, 0, status);
        }
        let wanted = Counts {
            calls: [1, 2, 1, 2, 3],
            duration: Duration::from_secs(9),
            bytes_in: 18,
            bytes_out: 27,
        };
        assert_eq!(meter.usage(0).functions[0].counts, wanted);
        let records = meter
            .end_interval(HOUR + 5)
            .map(|it| (it.counts, it.start, it.end));
        assert_eq!(Vec::from_iter(records), [(wanted, 0, HOUR)]);
        count(&mut meter, 0, 0, 200);
        let records = meter
            .end_interval(HOUR + 9)
            .map(|it| (it.counts.calls[1], it.start, it.end));
        assert_eq!(Vec::from_iter(records), [(1, HOUR, HOUR + 9)]);
    }

    #[test]
    fn totals_are_bounded_but_lose_no_call_and_records_stay_exact() {
        let mut meter = Meter::new(0);
        for tenant in 0..50 {
            (0..150).for_each(|function| count(&mut meter, tenant, function, 200));
        }
        let totals = meter.usage(0).functions;
        assert_eq!(totals.len(), MAX_FUNCTIONS + 2);
        let calls = totals.iter().map(|total| total.counts.calls[1]);
        assert_eq!(calls.sum::<u64>(), 7500);
        assert_eq!(meter.end_interval(0).count(), 7500);

        meter.forget("t0");
        count(&mut meter, 99, 0, 200);
        assert!(meter.tenants().any(|name| name == "t99"));
    }
}
