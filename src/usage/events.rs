//! Writes usage records and lifecycle events as CloudEvents.

use std::time::SystemTime;

use serde_json::{Value, json};

use super::meter::Interval;
use crate::base::{
    lifecycle::{LifecycleEvent, Step},
    model::Reason,
};

fn cloud_event(kind: &str, id: &str, tenant: &str, time: SystemTime, data: &Value) -> String {
    json!({
        "specversion": "1.0",
        "source": "nswatch",
        "type": format!("io.fission.nswatch.{kind}"),
        "id": id,
        "subject": tenant,
        "time": timestamp(time),
        "datacontenttype": "application/json",
        "data": data,
    })
    .to_string()
}

fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_millis(time).to_string()
}

/// `id` must be this interval's alone, among all processes.
pub(crate) fn usage_events(interval: &Interval, id: u128) -> impl Iterator<Item = String> {
    let records = interval.records.iter().enumerate();
    records.map(move |(index, (account, counts))| {
        let mut data = json!({
            "tenant": &*account.tenant,
            "uid": account.uid,
            "plan": account.plan.as_deref().unwrap_or_default(),
            "function": &*account.function,
            "start": timestamp(interval.start),
            "end": timestamp(interval.end),
            "calls": counts.calls.iter().sum::<u64>(),
            "durationMs": counts.duration.as_micros() as f64 / 1000.0,
            "bytesIn": counts.bytes_in,
            "bytesOut": counts.bytes_out,
        });
        for (class, calls) in counts.by_class() {
            data[format!("calls{class}")] = calls.into();
        }
        let id = format!("{id:032x}-{index}");
        cloud_event("usage", &id, &account.tenant, interval.end, &data)
    })
}

/// `is_listed` says that the tenant was found there, and was not seen to join.
pub(crate) fn lifecycle_event(event: &LifecycleEvent, is_listed: bool) -> String {
    let (tenant, mut version) = (&event.tenant, event.version);
    let mut data = json!({
        "tenant": tenant.name(),
        "uid": tenant.uid(),
        "plan": tenant.plan().unwrap_or_default(),
        "suspended": tenant.is_suspended(),
    });
    let step = match event.step {
        Step::Joined => {
            data["listed"] = is_listed.into();
            "joined"
        }
        Step::PlanChanged => "plan-changed",
        Step::Suspended => "suspended",
        Step::Resumed => "resumed",
        Step::Left(reason) => {
            data["reason"] = reason.as_str().into();
            // A namespace ends once, however late a process learns of it.
            if matches!(
                reason,
                Reason::Terminating | Reason::Deleted | Reason::Recreated
            ) {
                version = 0;
            }
            "left"
        }
    };
    let id = format!("{}-{step}-{version}", tenant.uid());
    let kind = format!("tenant.{step}");
    cloud_event(&kind, &id, tenant.name(), tenant.updated_at(), &data)
}
