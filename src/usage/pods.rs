//! Adds up the time of the pods that Fission runs, and what they request.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::record::{Counts, Item, Kind, Millis, Payer, Record, Resources, millis_of, next_hour};
use crate::{
    base::{labels::FUNCTION_PODS, object::Object},
    settings::quantity::millis,
};

/// A stretch of a pod's life, over which it served one thing.
#[derive(Clone, Debug)]
pub(crate) struct Span {
    pub tenant: String,
    /// Kept, since a tenant's last pods outlast it.
    pub payer: Option<Payer>,
    item: Item,
    cores: f64,
    memory_bytes: f64,
    from: Millis,
    until: Option<Millis>,
}

impl Span {
    /// With the pod's UID. `None` until a node has taken the pod. Fission may run the pods of
    /// `default` in the namespaces `elsewhere`.
    pub fn of(pod: &Object, elsewhere: &[String]) -> Option<(String, Self)> {
        let Object {
            metadata,
            spec,
            status,
            ..
        } = pod;
        let label = |key: &str| metadata.labels.get(key).map_or("", String::as_str);
        let (function, environment) = (label("functionName"), label("environmentName"));
        let item = match (label(FUNCTION_PODS), function) {
            ("connector", _) => Item::new(Kind::Connector, "", ""),
            _ if !metadata.labels.contains_key(FUNCTION_PODS) => {
                Item::new(Kind::Builder, "", label("envName"))
            }
            (_, "") => Item::new(Kind::Pool, "", environment),
            _ => Item::new(Kind::Function, function, environment),
        };
        let homes = ["environmentNamespace", "envNamespace", "functionNamespace"];
        let is_defaults =
            elsewhere.contains(&metadata.namespace) && homes.map(label).contains(&"default");
        let from = moment(&status["startTime"])?;
        let span = Self {
            tenant: if is_defaults {
                "default"
            } else {
                &metadata.namespace
            }
            .to_owned(),
            payer: None,
            item,
            cores: requested(spec, "cpu"),
            memory_bytes: requested(spec, "memory"),
            from,
            until: matches!(status["phase"].as_str(), Some("Succeeded" | "Failed"))
                .then(|| finished(status).unwrap_or(from)),
        };
        Some((metadata.uid.clone(), span))
    }
}

fn moment(text: &Value) -> Option<Millis> {
    humantime::parse_rfc3339(text.as_str()?).ok().map(millis_of)
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn finished(status: &Value) -> Option<Millis> {
    let containers = each(&status["containerStatuses"]);
    let ends = containers.filter_map(|it| moment(&it["state"]["terminated"]["finishedAt"]));
    let changes = each(&status["conditions"]).filter_map(|it| moment(&it["lastTransitionTime"]));
    ends.max().or(changes.max())
}

/// What the scheduler reserves.
fn requested(spec: &Value, resource: &str) -> f64 {
    let of = |it: &Value| millis(it["resources"]["requests"][resource].as_str()?);
    let (mut sidecars, mut peak) = (0_u128, 0);
    for container in each(&spec["initContainers"]) {
        let with_it = sidecars.saturating_add(of(container).unwrap_or(0));
        peak = peak.max(with_it);
        if container["restartPolicy"] == "Always" {
            sidecars = with_it;
        }
    }
    let running = each(&spec["containers"])
        .filter_map(of)
        .fold(sidecars, u128::saturating_add);
    of(spec).unwrap_or(running.max(peak)) as f64 / 1000.0
}

#[derive(Default)]
pub(crate) struct PodMeter {
    present: HashMap<String, Span>,
    past: Vec<Span>,
}

impl PodMeter {
    pub fn handle_applied(&mut self, uid: String, mut new: Span, now: Millis) {
        if let Some(old) = self.present.remove(&uid) {
            (new.from, new.payer) = (old.from, new.payer.or(old.payer.clone()));
            if (&old.item, old.cores, old.memory_bytes) != (&new.item, new.cores, new.memory_bytes)
            {
                new.from = new.until.unwrap_or(now).max(old.from);
                self.past.push(Span {
                    until: Some(new.from),
                    ..old
                });
            }
        }
        self.present.insert(uid, new);
    }

    pub fn handle_deleted(&mut self, uid: String, mut last: Span, now: Millis) {
        last.until = last.until.or(Some(now));
        self.handle_applied(uid.clone(), last, now);
        self.past.extend(self.present.remove(&uid));
    }

    /// A pod that went unseen is billed no further, since nobody knows when it went.
    pub fn handle_listed(&mut self, all: Vec<(String, Span)>, now: Millis) {
        let all = HashMap::<_, _>::from_iter(all);
        self.present.retain(|uid, _| all.contains_key(uid));
        for (uid, span) in all {
            self.handle_applied(uid, span, now);
        }
    }

    /// Brings each pod's plan and subject up to date, and says whether anyone pays for a pod.
    pub fn update_payers(
        &mut self,
        payer_of: impl Fn(&str) -> Option<Payer>,
        after: Millis,
    ) -> bool {
        for span in self.present.values_mut() {
            span.payer = payer_of(&span.tenant).or(span.payer.take());
        }
        let is_due = |span: &Span| span.payer.is_some() && span.until.is_none_or(|end| end > after);
        self.present.values().chain(&self.past).any(is_due)
    }

    /// Forgets what ended by then, and the pods that a former tenant has kept.
    pub fn forget(&mut self, until: Millis, is_tenant: impl Fn(&str) -> bool) {
        self.past.retain(|span| span.until > Some(until));
        for span in self
            .present
            .values_mut()
            .filter(|span| !is_tenant(&span.tenant))
        {
            span.payer = None;
        }
    }

    pub fn records(&self, mut start: Millis, until: Millis) -> Vec<Record> {
        let mut records = Vec::new();
        while start < until {
            let end = next_hour(start).min(until);
            let mut sums = BTreeMap::<_, Resources>::new();
            for span in self.present.values().chain(&self.past) {
                let time = span
                    .until
                    .unwrap_or(end)
                    .min(end)
                    .saturating_sub(span.from.max(start));
                if let Some(payer) = span.payer.as_ref().filter(|_| time > 0) {
                    let seconds = time as f64 / 1000.0;
                    sums.entry((payer, &span.item)).or_default().add(Resources {
                        pod_seconds: seconds,
                        cpu_seconds: seconds * span.cores,
                        memory_byte_seconds: seconds * span.memory_bytes,
                        ..Resources::default()
                    });
                }
            }
            records.extend(sums.into_iter().map(|((payer, item), resources)| Record {
                payer: payer.clone(),
                item: item.clone(),
                start,
                end,
                counts: Counts::default(),
                resources,
            }));
            start = end;
        }
        records
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(function: &str, phase: &str) -> Span {
        let asks = |cpu, memory| json!({"resources": {"requests": {"cpu": cpu, "memory": memory}}});
        let pod = json!({
            "metadata": {"namespace": "acme", "labels": {"executorType": "poolmgr", "environmentName": "go", "functionName": function}},
            "spec": {"containers": [asks("250m", "1Ki"), asks("0.25", "1Ki"), {}], "initContainers": [asks("100m", "4Ki")]},
            "status": {"phase": phase, "startTime": "1970-01-01T00:59:00Z",
                "containerStatuses": [{"state": {"terminated": {"finishedAt": "1970-01-01T01:00:30Z"}}}]},
        });
        let (_, span) = Span::of(&serde_json::from_value(pod).unwrap(), &[]).unwrap();
        Span {
            payer: Some(Payer::named("acme")),
            ..span
        }
    }

    fn seconds(meter: &PodMeter, from: u64, until: u64) -> Vec<(Kind, f64)> {
        let records = meter.records(from * 1000, until * 1000).into_iter();
        records
            .map(|it| (it.item.kind, it.resources.pod_seconds))
            .collect()
    }

    #[test]
    fn a_pods_time_is_split_by_what_it_serves_and_by_the_hour() {
        let mut meter = PodMeter::default();
        meter.handle_applied("1".into(), pod("", "Running"), 3_541_000);
        meter.handle_applied("1".into(), pod("hello", "Running"), 3_580_000);
        meter.handle_applied("1".into(), pod("hello", "Failed"), 3_632_000);
        meter.handle_deleted("1".into(), pod("hello", "Failed"), 3_640_000);
        let want = [
            (Kind::Pool, 40.0),
            (Kind::Function, 20.0),
            (Kind::Function, 30.0),
        ];
        assert_eq!(seconds(&meter, 0, 4000), want);
        assert_eq!(seconds(&meter, 3610, 3615), [(Kind::Function, 5.0)]);
        let pool = meter.records(0, 3_580_000)[0].resources;
        assert_eq!(
            (pool.cpu_seconds, pool.memory_byte_seconds),
            (20.0, 40.0 * 4096.0)
        );
        meter.forget(3_630_000, |_| true);
        assert!(!meter.update_payers(|_| None, 0));
    }

    #[test]
    fn a_former_tenant_pays_for_its_last_interval_and_no_more() {
        let mut meter = PodMeter::default();
        meter.handle_listed(vec![("1".into(), pod("", "Running"))], 3_541_000);
        assert!(meter.update_payers(|_| None, 0));
        assert_eq!(seconds(&meter, 3550, 3560), [(Kind::Pool, 10.0)]);
        meter.forget(3_560_000, |_| false);
        assert_eq!(seconds(&meter, 3560, 3570), []);
    }
}
