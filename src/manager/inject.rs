//! Feeds a manager that has no cluster, for users' own tests.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{
    base::{
        error::{Error, ErrorKind, Result},
        model::Reason,
        names::check_namespace,
        object::{Meta, Object},
    },
    settings::{chart::ChartSettings, policy::Policy},
    state::{health::HealthCheck, shared::Shared},
    tasks::namespaces::{observed, reason_for},
};

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "UPPERCASE")]
enum Injection {
    List { items: Vec<Object> },
    Added { object: Object },
    Modified { object: Object },
    Deleted { object: Object },
    Granted { object: Object },
    Outage { message: String },
    Settings { settings: Map<String, Value> },
    Panic,
}

pub(super) fn inject(shared: &Shared, json: &str) -> Result<()> {
    let injection = serde_json::from_str(json)
        .map_err(|error| Error::invalid(format!("bad observation: {error}")))?;
    match injection {
        Injection::List { items } => list(shared, &items),
        Injection::Added { object } | Injection::Modified { object } => {
            apply(shared, &object.metadata)
        }
        Injection::Deleted { object } => shared.update(|state, now| {
            let Meta { name, uid, .. } = &object.metadata;
            state.engine.observe(now, |registry| {
                registry.handle_gone(name, uid, Reason::Deleted, now.wall)
            });
        }),
        Injection::Granted { object } => shared.update(|state, now| {
            state.engine.handle_rights_granted(
                &object.metadata.name.as_str().into(),
                &object.metadata.uid,
                now,
            );
        }),
        Injection::Settings { settings } => apply_settings(shared, settings),
        Injection::Panic => shared.update(|_, _| panic!("injected")),
        Injection::Outage { message } => shared.update(|state, _| {
            state.health.handle_broken(
                HealthCheck::Namespaces,
                &Error::new(ErrorKind::Cluster, message),
            );
        }),
    }
}

/// The selector and the strategy stay the manager's own.
fn apply_settings(shared: &Shared, mut settings: Map<String, Value>) -> Result<()> {
    shared.check_open()?;
    let own = Policy::new(&shared.settings.own, None, None);
    settings.insert("selector".into(), own.selector.to_string().into());
    settings.insert("removal".into(), own.removal.as_str().into());
    let settings = ChartSettings::deserialize(settings)
        .map_err(|error| Error::invalid(format!("bad settings: {error}")))?;
    shared.set_policy(Policy::new(&shared.settings.own, Some(settings), None));
    Ok(())
}

/// Does the server's part too: a namespace that does not match the selector is no tenant.
fn apply(shared: &Shared, namespace: &Meta) -> Result<()> {
    check_namespace(&namespace.name)?;
    let selector = shared.settings.own.selector.clone().unwrap_or_default();
    shared.update(|state, now| {
        state.engine.observe(now, |registry| {
            if selector.matches(&namespace.labels) {
                registry.handle_labelled(observed(namespace, &shared.settings), now.wall);
            } else if let Some(known) = registry.get(&namespace.name).cloned() {
                registry.version = namespace.version();
                registry.handle_gone(
                    &known.name,
                    &known.uid,
                    reason_for(&known, Some(namespace)),
                    now.wall,
                );
                registry.handle_looked_up(observed(namespace, &shared.settings), now.wall);
            }
        });
    })
}

fn list(shared: &Shared, items: &[Object]) -> Result<()> {
    items
        .iter()
        .try_for_each(|item| check_namespace(&item.metadata.name))?;
    items
        .iter()
        .try_for_each(|item| apply(shared, &item.metadata))?;
    let existing: Vec<_> = items
        .iter()
        .map(|item| observed(&item.metadata, &shared.settings))
        .collect();
    shared.update(|state, now| {
        state.engine.observe(now, |registry| {
            for tenant in registry.missing_from(&existing) {
                registry.handle_gone(&tenant.name, &tenant.uid, Reason::Deleted, now.wall);
            }
        });
        for check in [HealthCheck::Namespaces, HealthCheck::Rights] {
            state.health.handle_listed(check);
            state.health.handle_alive(check, now.instant);
        }
    })
}
