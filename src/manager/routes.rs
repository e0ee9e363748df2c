//! The Rust API by which a router learns which triggers to serve.

use std::time::Instant;

use serde::Deserialize;
use serde_json::{Value, json};

use super::Manager;
use crate::{
    admission::routes::{ROUTE_RECORD, RouteMode, Standing, TriggerName, World},
    base::{
        error::{Error, Result},
        object::{Object, or_default},
    },
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct News {
    #[serde(deserialize_with = "or_default")]
    removed: Vec<Name>,
    #[serde(deserialize_with = "or_default")]
    triggers: Vec<Trigger>,
    record: Option<String>,
    features: String,
    decide: bool,
    complete: bool,
    can_store: bool,
    follow_sources: bool,
}

#[derive(Deserialize)]
struct Name {
    namespace: String,
    name: String,
}

#[derive(Deserialize)]
struct Trigger {
    object: Object,
    works: bool,
}

impl Manager {
    /// Takes what a router has learned of HTTPTriggers and of the record of their owners, and says
    /// which have lost or gained their route. Both are JSON, as `nsw_judge_routes` describes.
    pub fn judge_routes(&self, news: &str) -> Result<String> {
        let news: News = serde_json::from_str(news)
            .map_err(|error| Error::invalid(format!("the news of routes is invalid: {error}")))?;
        let tenants = self.shared.tenants()?;
        if news.follow_sources {
            self.shared.calls.needs_sources.notify_one();
        }
        let chart = self.shared.chart_to_enforce().unwrap_or_default();
        let (mode, now) = (RouteMode::of(chart.as_deref()), Instant::now());
        let is_current = chart.as_ref().is_some_and(|chart| !chart.is_outdated());
        let mut answer = json!({});
        if mode != RouteMode::Any
            || is_current
                && tenants
                    .values()
                    .any(|it| it.terms.hosts.iter().next().is_some())
        {
            let (namespace, (name, key)) = (&self.shared.settings.fission_namespace, ROUTE_RECORD);
            answer["recordIn"] = json!({"namespace": namespace, "name": name, "key": key});
        }

        let mut table = self.shared.calls.routes();
        for Name { namespace, name } in news.removed {
            let (namespace, name) = (namespace.into(), name.into());
            table.remove(&TriggerName { namespace, name });
        }
        for Trigger { object, works } in &news.triggers {
            table.set(object, *works);
        }
        if let Some(record) = &news.record {
            table.read_record(record, now);
        }
        if !news.decide {
            return Ok(answer.to_string());
        }
        let namespaces = tenants.values().map(|tenant| {
            let (uid, is_static) = (tenant.uid.clone(), !tenant.is_followed());
            (
                tenant.name.clone(),
                Standing {
                    uid,
                    is_static,
                    hosts: tenant.terms.hosts.clone(),
                },
            )
        });
        let world = World {
            mode,
            namespaces: namespaces.collect(),
            login_path: World::login_path_in(&news.features),
        };
        let verdicts = table.decide(world, now).into_iter().map(|(name, loss)| {
            json!({
                "namespace": *name.namespace,
                "name": *name.name,
                "reason": loss.as_ref().map(|loss| loss.reason()),
                "onlyIngress": loss.is_some_and(|loss| loss.is_only_ingress),
            })
        });
        answer["verdicts"] = Value::from_iter(verdicts);
        self.shared.calls.grants.store(table.grants().clone());
        if news.complete {
            table.handle_complete();
        }
        // A router that has lost the chart must not wipe what the others go by.
        if news.can_store && chart.is_some() {
            answer["record"] = table.record_to_store().into();
        }
        Ok(answer.to_string())
    }
}
