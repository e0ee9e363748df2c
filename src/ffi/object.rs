//! Lays events, records and status out for the accessors.

use std::{
    collections::BTreeMap,
    ffi::c_char,
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

use super::codes::*;
use crate::{
    admission::triggers::TriggerCall,
    base::model::{
        Changes, Event, EventKind, Phase, Reason, Record, Status, SubscriberState,
        SubscriberStatus, Tenant,
    },
    manager::rules::ObjectCheck,
    usage::meter::{FunctionUsage, Usage},
};

/// An event, a record, a status or a part of one. It never changes. Read it with `nsw_get_*`.
/// A later release may add fields, and values to a field that is a name.
pub struct nsw_object {
    fields: Vec<(nsw_field, Value)>,
    /// Every text of this object, each ended by a NUL.
    texts: Vec<u8>,
}

pub(super) enum Value {
    Number(u64),
    /// An offset into the object's texts.
    Text(usize),
    Texts(Vec<usize>),
    Objects(Vec<nsw_object>),
}

pub(super) const EVENT_KINDS: [(nsw_event_kind, EventKind); 4] = [
    (NSW_EVENT_ADDED, EventKind::Added),
    (NSW_EVENT_RESYNCED, EventKind::Resynced),
    (NSW_EVENT_REMOVED, EventKind::Removed),
    (NSW_EVENT_RELEASED, EventKind::Released),
];

impl nsw_object {
    pub(super) fn new() -> Self {
        Self {
            fields: Vec::new(),
            texts: Vec::new(),
        }
    }

    pub(super) fn field(&self, field: nsw_field) -> Option<&Value> {
        self.fields
            .iter()
            .find(|(known, _)| *known == field)
            .map(|(_, value)| value)
    }

    pub(super) fn text_at(&self, offset: usize) -> *const c_char {
        self.texts[offset..].as_ptr().cast()
    }

    fn store(&mut self, text: &str) -> usize {
        let offset = self.texts.len();
        self.texts.extend_from_slice(text.as_bytes());
        self.texts.push(0);
        offset
    }

    fn with(mut self, field: nsw_field, value: Value) -> Self {
        self.fields.push((field, value));
        self
    }

    pub(super) fn number(self, field: nsw_field, number: impl TryInto<u64>) -> Self {
        self.with(field, Value::Number(number.try_into().unwrap_or(u64::MAX)))
    }

    fn duration(self, field: nsw_field, duration: Duration) -> Self {
        self.number(field, duration.as_nanos())
    }

    pub(super) fn text(mut self, field: nsw_field, text: &str) -> Self {
        let offset = self.store(text);
        self.with(field, Value::Text(offset))
    }

    fn texts(mut self, field: nsw_field, texts: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let offsets = texts
            .into_iter()
            .map(|text| self.store(text.as_ref()))
            .collect();
        self.with(field, Value::Texts(offsets))
    }

    pub(super) fn objects(self, field: nsw_field, objects: impl Iterator<Item = Self>) -> Self {
        self.with(field, Value::Objects(objects.collect()))
    }
}

fn tenant(tenant: &Tenant, phase: Phase, reason: Option<Reason>) -> nsw_object {
    let label = |(key, value)| {
        nsw_object::new()
            .text(NSW_FIELD_NAME, key)
            .text(NSW_FIELD_VALUE, value)
    };
    nsw_object {
        fields: Vec::with_capacity(13),
        texts: Vec::with_capacity(160),
    }
    .text(NSW_FIELD_NAME, tenant.name())
    .text(NSW_FIELD_UID, tenant.uid())
    .duration(
        NSW_FIELD_TIME,
        tenant
            .updated_at()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default(),
    )
    .text(NSW_FIELD_PHASE, phase.as_str())
    .text(NSW_FIELD_REASON, reason.map_or("", Reason::as_str))
    .texts(
        NSW_FIELD_SOURCES,
        tenant.sources().iter().map(|source| source.as_str()),
    )
    .objects(NSW_FIELD_LABELS, tenant.labels().map(label))
    .text(NSW_FIELD_PLAN, tenant.plan().unwrap_or_default())
    .number(NSW_FIELD_SUSPENDED, tenant.is_suspended())
}

pub(super) fn event(event: &Event, delivery: u64) -> nsw_object {
    let kind = EVENT_KINDS
        .iter()
        .find(|(_, kind)| *kind == event.kind)
        .map_or(0, |(code, _)| *code);
    tenant(&event.tenant, event.phase, event.reason)
        .number(NSW_FIELD_KIND, kind)
        .number(NSW_FIELD_DELIVERY, delivery)
        .number(NSW_FIELD_ATTEMPT, event.attempt)
        .number(NSW_FIELD_GENERATION, event.generation)
}

fn state(state: &SubscriberState) -> nsw_object {
    nsw_object::new()
        .text(NSW_FIELD_SUBSCRIBER, &state.subscriber)
        .text(NSW_FIELD_TENANT, &state.tenant)
        .text(NSW_FIELD_PHASE, state.phase.as_str())
        .number(NSW_FIELD_FAILURES, state.failures)
        .text(
            NSW_FIELD_ERROR,
            state.last_error.as_deref().unwrap_or_default(),
        )
}

pub(super) fn records(records: &[Record]) -> nsw_object {
    let record = |record: &Record| {
        tenant(&record.tenant, record.phase, record.reason)
            .objects(NSW_FIELD_SUBSCRIBERS, record.subscribers.iter().map(state))
    };
    nsw_object::new().objects(NSW_FIELD_RECORDS, records.iter().map(record))
}

pub(super) fn snapshot(names: &[Arc<str>]) -> nsw_object {
    nsw_object::new().texts(NSW_FIELD_TENANTS, names)
}

pub(super) fn changes(changes: &Changes) -> nsw_object {
    snapshot(&changes.joined)
        .texts(NSW_FIELD_LEFT, &changes.left)
        .number(NSW_FIELD_WHOLE, changes.whole)
        .number(NSW_FIELD_GENERATION, changes.generation)
}

fn counters(subscriber: &SubscriberStatus) -> nsw_object {
    let bucket = |(bound, count): &(Duration, u64)| {
        nsw_object::new()
            .duration(NSW_FIELD_BOUND, *bound)
            .number(NSW_FIELD_COUNT, *count)
    };
    nsw_object::new()
        .text(NSW_FIELD_NAME, &subscriber.name)
        .number(NSW_FIELD_DELIVERED, subscriber.delivered)
        .number(NSW_FIELD_FAILURES, subscriber.failures)
        .number(NSW_FIELD_QUEUED, subscriber.queued)
        .number(NSW_FIELD_RUNNING, subscriber.running)
        .number(NSW_FIELD_STUCK, subscriber.stuck)
        .objects(NSW_FIELD_LATENCY, subscriber.latency.iter().map(bucket))
        .duration(NSW_FIELD_LATENCY_SUM, subscriber.latency_sum)
}

pub(super) fn status(status: &Status) -> nsw_object {
    let phase = |(phase, count): &(Phase, usize)| {
        nsw_object::new()
            .text(NSW_FIELD_PHASE, phase.as_str())
            .number(NSW_FIELD_COUNT, *count)
    };
    nsw_object::new()
        .number(NSW_FIELD_SYNCED, status.synced)
        .number(NSW_FIELD_HEALTHY, status.healthy)
        .text(
            NSW_FIELD_ERROR,
            &status
                .error
                .as_ref()
                .map(ToString::to_string)
                .unwrap_or_default(),
        )
        .duration(NSW_FIELD_STALENESS, status.staleness)
        .number(NSW_FIELD_RELISTS, status.relists)
        .objects(NSW_FIELD_PHASES, status.tenants.iter().map(phase))
        .objects(
            NSW_FIELD_SUBSCRIBERS,
            status.subscribers.iter().map(counters),
        )
        .objects(NSW_FIELD_PROBLEMS, status.problems.iter().map(state))
}

pub(super) fn trigger_call(call: &TriggerCall) -> nsw_object {
    nsw_object::new()
        .text(NSW_FIELD_TOKEN, call.token.as_deref().unwrap_or_default())
        .number(NSW_FIELD_FOLLOWS_REDIRECTS, call.follows_redirects)
}

pub(super) fn object_check(check: &ObjectCheck) -> nsw_object {
    nsw_object::new()
        .texts(NSW_FIELD_VIOLATIONS, &check.violations)
        .number(NSW_FIELD_REFUSED, check.is_refused)
}

pub(super) fn usage(usage: &Usage) -> nsw_object {
    let count = |name: &str, count: u64| {
        nsw_object::new()
            .text(NSW_FIELD_NAME, name)
            .number(NSW_FIELD_COUNT, count)
    };
    let record = |FunctionUsage {
                      tenant,
                      function,
                      counts,
                  }: &FunctionUsage| {
        nsw_object::new()
            .text(NSW_FIELD_TENANT, tenant)
            .text(NSW_FIELD_NAME, function)
            .objects(
                NSW_FIELD_CALLS,
                counts.by_class().map(|(class, calls)| count(class, calls)),
            )
            .duration(NSW_FIELD_DURATION, counts.duration)
            .number(NSW_FIELD_BYTES_IN, counts.bytes_in)
            .number(NSW_FIELD_BYTES_OUT, counts.bytes_out)
    };
    let by_status = |refusals: &BTreeMap<u16, u64>| {
        Vec::from_iter(
            refusals
                .iter()
                .map(|(status, calls)| count(&status.to_string(), *calls)),
        )
    };
    let activity = usage.tenants.iter().map(|(tenant, it)| {
        nsw_object::new()
            .text(NSW_FIELD_TENANT, tenant)
            .objects(NSW_FIELD_REFUSALS, by_status(&it.refusals).into_iter())
            .number(NSW_FIELD_RECENT_CALLS, it.recent_calls)
            .number(NSW_FIELD_RECENT_REFUSALS, it.recent_refusals)
    });
    nsw_object::new()
        .objects(NSW_FIELD_RECORDS, usage.functions.iter().map(record))
        .objects(NSW_FIELD_REFUSALS, by_status(&usage.refusals).into_iter())
        .objects(NSW_FIELD_ACTIVITY, activity)
        .number(NSW_FIELD_QUEUED, usage.events_queued)
        .number(NSW_FIELD_DELIVERED, usage.events_delivered)
        .number(NSW_FIELD_DROPPED, usage.events_dropped)
}
