//! Writes records and the steps of a tenant's life as CloudEvents.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::record::{Kind, Millis, Payer, Record, millis_of, next_hour, time_of};
use crate::base::{
    lifecycle::{LifecycleEvent, Step},
    model::Reason,
};

/// A CloudEvent. It is kept as text, so that a later release sends it as it was.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Event {
    /// Its id.
    pub id: String,
    /// All of it.
    pub json: String,
}

pub(crate) fn batch_json(events: &[Event]) -> String {
    let texts = Vec::from_iter(events.iter().map(|event| event.json.as_str()));
    format!("[{}]", texts.join(","))
}

fn cloud_event(kind: &str, id: String, payer: &Payer, time: Millis, mut data: Value) -> Event {
    data["tenant"] = (*payer.tenant).into();
    data["uid"] = (*payer.uid).into();
    data["plan"] = payer.plan.as_deref().unwrap_or_default().into();
    let json = json!({
        "specversion": "1.0",
        "source": "nswatch",
        "type": format!("io.fission.nswatch.{kind}"),
        "id": id,
        "subject": payer.subject(),
        "time": timestamp(time),
        "datacontenttype": "application/json",
        "data": data,
    });
    Event {
        id,
        json: json.to_string(),
    }
}

fn timestamp(moment: Millis) -> String {
    humantime::format_rfc3339_millis(time_of(moment)).to_string()
}

/// Each event has all the fields of its type, since a meter fails on one that lacks its value.
pub(crate) fn event_of(record: &Record, id: String) -> Event {
    let Record {
        payer,
        item,
        start,
        end,
        counts,
        resources,
    } = record;
    let (kind, mut data) = if item.kind == Kind::Calls {
        let mut data = json!({
            "calls": counts.calls.iter().sum::<u64>(),
            "durationMs": counts.duration.as_micros() as f64 / 1000.0,
            "bytesIn": counts.bytes_in,
            "bytesOut": counts.bytes_out,
        });
        for (class, calls) in counts.by_class() {
            data[format!("calls{class}")] = calls.into();
        }
        ("usage", data)
    } else {
        let mut data = json!(resources);
        (data["kind"], data["environment"]) = (json!(item.kind), json!(item.environment));
        ("resources", data)
    };
    data["function"] = json!(item.function);
    (data["start"], data["end"]) = (timestamp(*start).into(), timestamp(*end).into());
    // A meter goes by the time, so the last interval of a month must not fall into the next.
    cloud_event(kind, id, payer, (*end).min(next_hour(*start) - 1), data)
}

/// `is_listed` says that the tenant was found there, and was not seen to join.
pub(crate) fn lifecycle_event(event: &LifecycleEvent, is_listed: bool) -> Event {
    let (tenant, mut version) = (&event.tenant, event.version);
    let mut data = json!({"suspended": tenant.is_suspended()});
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
    cloud_event(
        &kind,
        id,
        &Payer::of(tenant),
        millis_of(tenant.updated_at()),
        data,
    )
}
