//! HTTP triggers that lose a clash or would, and Ingresses that have outlived their tenant.

use std::{collections::HashSet, time::Instant};

use nswatch::{
    Result,
    internals::{
        ChartSettings, Clash, HOSTS_ANNOTATION, Loss, Object, Obstacle, Query, ROUTE_RECORD,
        RouteMode, RouteTable, Standing, TriggerName, World,
    },
};

use super::{
    context::Doctor,
    finding::{Finding, shell_word},
    namespaces::Namespaces,
};
use crate::fields::FISSION;

/// What becomes of a trigger that loses.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Refused,
    RefusedAfterUpgrade,
    Served,
}

pub async fn check(
    doctor: &Doctor<'_>,
    namespaces: &Namespaces,
    settings: Option<&ChartSettings>,
) -> Result<Vec<Finding>> {
    let in_force = RouteMode::of(settings);
    let outcome = match settings {
        _ if in_force != RouteMode::Any => Outcome::Refused,
        Some(settings) if !settings.is_outdated() => Outcome::Served,
        _ => Outcome::RefusedAfterUpgrade,
    };
    let mode = settings.map(RouteMode::asked_by);
    let standings = namespaces.uids.iter().map(|(name, uid)| {
        let (uid, is_static) = (uid.as_str().into(), !namespaces.under_rules.contains(name));
        (
            name.as_str().into(),
            Standing {
                uid,
                is_static,
                hosts: namespaces.hosts_of(name),
            },
        )
    });
    let features = config_map(doctor, ("feature-config", "config.yaml")).await?;
    let mut world = World {
        mode: mode
            .filter(|mode| *mode != RouteMode::Any)
            .unwrap_or(RouteMode::Owned),
        namespaces: standings.collect(),
        login_path: World::login_path_in(&features),
    };

    let (mut all, mut statics, now) = (RouteTable::new(0), RouteTable::new(0), Instant::now());
    if outcome != Outcome::RefusedAfterUpgrade {
        all.read_record(&config_map(doctor, ROUTE_RECORD).await?, now);
    }
    let name = |function: Object| Some((function.metadata.namespace, function.metadata.name));
    let functions = doctor.gather(Query::new(FISSION, None, "functions"), name);
    let functions = HashSet::from_iter(functions.await?);
    let rules = settings.map(|settings| match settings.is_outdated() {
        true => settings.between_tenants.upgraded(),
        false => settings.between_tenants.clone(),
    });
    let keep = |trigger: Object| {
        let namespace = &trigger.metadata.namespace;
        let is_bound = namespaces.under_rules.contains(namespace);
        let is_refused = rules.as_ref().is_some_and(|rules| {
            is_bound
                && rules.enforce
                && !rules
                    .violations("HTTPTrigger", &trigger, &namespaces.hosts_of(namespace))
                    .is_empty()
        });
        if namespaces.uids.contains_key(namespace) && !is_refused {
            all.set(&trigger, has_functions(&trigger, &functions));
            if !is_bound {
                statics.set(&trigger, true);
            }
        }
    };
    let triggers = Query::new(FISSION, None, "httptriggers");
    doctor.each(triggers, keep).await?;

    let lost = all.decide(world.clone(), now).into_iter();
    let mut findings =
        Vec::from_iter(lost.filter_map(|(name, loss)| explain(&name, loss?, outcome)));
    findings.extend(all.grants().clashes().map(|Clash { host, loser, holder }| {
        let message = format!("it is granted {host}, but the older grant of {holder} holds where they overlap");
        let fix = format!("take it out of one of the two annotations {HOSTS_ANNOTATION}: kubectl edit namespace {loser}");
        Finding::new("host-granted-twice", &loser, message, fix)
    }));
    // The router leaves static namespaces to each other, so they are judged here as tenants would be.
    world.mode = RouteMode::Owned;
    (world.namespaces.values_mut()).for_each(|standing| standing.is_static = false);
    let clashes = statics.decide(world, now).into_iter();
    findings.extend(clashes.filter_map(|(name, loss)| {
        let loss = loss.filter(|loss| matches!(loss.obstacle, Obstacle::Path(_)))?;
        explain(&name, loss, Outcome::Served)
    }));
    findings.retain(|finding| doctor.only.is_none_or(|name| finding.namespace == name));
    findings.extend(orphans(doctor, namespaces).await?);
    Ok(findings)
}

async fn config_map(doctor: &Doctor<'_>, (name, key): (&str, &str)) -> Result<String> {
    let query = Query::new("/api/v1", Some(&doctor.fission_namespace), "configmaps").named(name);
    let text = |found: Object| found.data[key].as_str().map(str::to_owned);
    Ok(doctor.gather(query.whole(), text).await?.concat())
}

fn has_functions(trigger: &Object, functions: &HashSet<(String, String)>) -> bool {
    let exists =
        |name: &str| functions.contains(&(trigger.metadata.namespace.clone(), name.into()));
    let reference = &trigger.spec["functionref"];
    match reference["functionweights"].as_object() {
        Some(weights) if reference["type"] != "name" => weights.keys().all(|name| exists(name)),
        _ => reference["name"].as_str().is_some_and(exists),
    }
}

fn explain(trigger: &TriggerName, loss: Loss, outcome: Outcome) -> Option<Finding> {
    let (TriggerName { namespace, name }, place) = (trigger, &loss.place);
    let cause = match &loss.obstacle {
        Obstacle::RoutersOwn(path) => format!("overlaps the router's own path {path}"),
        Obstacle::Name(tenant) => format!("could lie under the name of the tenant {tenant}"),
        Obstacle::Path(other) => format!("overlaps {}/{}", other.namespace, other.name),
        Obstacle::Grant(tenant) => format!("is a host that {tenant} is granted"),
        Obstacle::Host(other) => format!("is the host of {}/{}", other.namespace, other.name),
    };
    let part = match loss.is_only_ingress {
        true => "Ingress or HTTPRoute",
        false => "route",
    };
    let (check, effect) = match (outcome, &loss.obstacle) {
        (Outcome::Refused, _) | (_, Obstacle::Grant(_)) => {
            ("refused-route", format!("so it has no {part}"))
        }
        (Outcome::RefusedAfterUpgrade, _) => (
            "route-stops-at-upgrade",
            format!("so it will lose its {part} when the nswatch chart is upgraded"),
        ),
        _ if loss.is_only_ingress => return None,
        (_, Obstacle::Path(_)) => ("route-conflict", "and a call goes to only one".to_owned()),
        (_, Obstacle::RoutersOwn(_)) => (
            "captured-internal-route",
            "so it can take calls that are not meant for it".to_owned(),
        ),
        _ => return None,
    };
    let message = format!("the HTTPTrigger {name} asks for {place}, which {cause}, {effect}");
    let fix = format!(
        "give it a path or a host of its own, such as a path under /{namespace}/: kubectl edit -n {namespace} {}",
        shell_word(&format!("httptriggers.fission.io/{name}"))
    );
    Some(Finding::new(check, namespace, message, fix))
}

async fn orphans(doctor: &Doctor<'_>, namespaces: &Namespaces) -> Result<Vec<Finding>> {
    let (home, mut findings) = (&doctor.fission_namespace, Vec::new());
    for (api, resource) in [
        ("/apis/networking.k8s.io/v1", "ingresses"),
        ("/apis/gateway.networking.k8s.io/v1", "httproutes"),
    ] {
        let orphan = |Object { metadata, .. }| {
            let namespace = metadata.labels.get("triggerNamespace")?;
            let object = shell_word(&format!("{resource}/{}", metadata.name));
            let message = format!(
                "{object} in {home} still holds a host for this namespace, which is not served"
            );
            let fix = format!(
                "a running router deletes it within a minute, or: kubectl delete -n {home} {object}"
            );
            (!namespaces.uids.contains_key(namespace)
                && doctor.only.is_none_or(|name| name == namespace))
            .then(|| Finding::new("orphan-ingress", namespace, message, fix))
        };
        let query = Query::new(api, Some(home), resource).labelled("triggerNamespace");
        findings.extend(doctor.gather(query, orphan).await?);
    }
    Ok(findings)
}
