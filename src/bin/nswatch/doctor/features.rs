//! Roles that are too old to enforce what the chart turns on, or what a tenant's label asks.

use std::collections::{BTreeSet, HashSet};

use nswatch::internals::{ChartSettings, Terms};

use super::{
    finding::{Finding, shell_word},
    roles::PATIENCE,
    workloads::Workload,
};
use crate::{served::Roles, tenant::Tenant};
use nswatch::{Role, TenantLimits, internals::Duty};

type Takes = fn(Role) -> bool;
const ROUTER: Takes = |role| role == Role::Router;
const STORAGE: Takes = |role| role == Role::Storagesvc;
const POD_MAKERS: Takes = |role| matches!(role, Role::Executor | Role::Buildermgr);
const CALLERS: Takes = Role::calls_functions;
const ACTORS: Takes = |role| role.has(Duty::ServesObjects);
/// The router keeps a suspended tenant's routes.
const OTHER_ACTORS: Takes = |role| ACTORS(role) && !ROUTER(role);

/// Something that is asked for, the roles that it takes, and the feature that each must announce.
struct Demand {
    what: String,
    roles: Takes,
    feature: &'static str,
}

fn demands(settings: &ChartSettings, tenants: &[Tenant]) -> Vec<Demand> {
    let value = |is_on: bool, name| is_on.then(|| format!("the chart's {name}"));
    let label = |what, asks: fn(&Terms) -> bool| {
        let asking = |tenant: &&Tenant| !tenant.meta.terminating && asks(&Terms::of(&tenant.meta));
        let first = tenants.iter().find(asking)?;
        Some(format!(
            "the {what} of a tenant such as {}",
            first.meta.name
        ))
    };
    let callers = value(settings.callers.is_authenticated(), "callers.mode");
    let enforce = value(settings.between_tenants.enforce, "betweenTenants.enforce");
    let plans = value(!settings.plans.is_empty(), "plans")
        .or_else(|| label("plan", |terms| terms.plan.is_some()));
    let suspension = label("suspension", |terms| terms.is_suspended);
    let hosts = label("hosts", |terms| terms.hosts != Default::default());
    let names = settings.plans.keys().map(|name| Some(name.as_str()));
    let limits = Vec::from_iter(
        names
            .chain([None])
            .map(|plan| TenantLimits::of(settings, plan)),
    );
    let sets = |name, is_set: fn(&TenantLimits) -> bool| value(limits.iter().any(is_set), name);
    let parking = sets("parkAfterSeconds", |limits| limits.park_after.is_some());
    let builds = sets("concurrentBuilds", |limits| {
        limits.concurrent_builds.is_some()
    });
    let all = [
        (parking, POD_MAKERS, "parking"),
        (builds, |role| role == Role::Buildermgr, "parking"),
        (
            sets("storage", |limits| limits.storage.is_some()),
            STORAGE,
            "storage",
        ),
        (
            value(!settings.is_outdated(), "isolation by default"),
            |role| ACTORS(role) || STORAGE(role),
            "isolation",
        ),
        (
            value(
                !settings.is_outdated() && settings.usage.has_receiver(),
                "usage.url",
            ),
            |role| role.has(Duty::Bills),
            "billing",
        ),
        (
            value(!settings.limits.store.url.is_empty(), "limits.store"),
            ROUTER,
            "billing",
        ),
        (callers.clone(), ROUTER, "calls"),
        (callers, CALLERS, "triggers"),
        (enforce.clone(), ACTORS, "rules"),
        (enforce, CALLERS, "triggers"),
        (plans, ROUTER, "calls"),
        (hosts, ROUTER, "customers"),
        (
            value(settings.usage.enabled, "usage.enabled"),
            ROUTER,
            "calls",
        ),
        (
            value(settings.archives.isolate, "archives.isolate"),
            STORAGE,
            "archives",
        ),
        (suspension.clone(), ROUTER, "calls"),
        (suspension, OTHER_ACTORS, "suspension"),
    ];
    let asked = all.into_iter().filter_map(|(what, roles, feature)| {
        Some(Demand {
            what: what?,
            roles,
            feature,
        })
    });
    asked.collect()
}

/// At most one finding for a role.
pub fn check(
    settings: &ChartSettings,
    tenants: &[Tenant],
    roles: &Roles,
    workloads: &[Workload],
    home: &str,
) -> Vec<Finding> {
    let (demands, none) = (demands(settings, tenants), BTreeSet::new());
    // One that has not started to follow tenants may still be putting its features in place.
    let started = roles
        .alive()
        .processes
        .into_iter()
        .filter(|process| process.announcement.synced);
    let announced = started.map(|process| {
        (
            process.role.as_str(),
            &process.pod,
            &process.announcement.features,
        )
    });
    // A role that is not ported has no Lease.
    let with_lease: HashSet<_> = roles.processes.iter().map(|process| &process.pod).collect();
    let pods = roles.pods.iter().flatten();
    let silent = pods.filter(|(name, pod)| {
        pod.is_running() && pod.age() > PATIENCE && !with_lease.contains(name)
    });
    let silent = silent.filter_map(|(name, pod)| {
        let workload = workloads.iter().find(|workload| workload.owns(pod))?;
        Some((workload.part, name, &none))
    });
    let mut processes: Vec<_> = announced.chain(silent).collect();
    processes.sort_unstable();

    let mut seen = HashSet::new();
    let findings = processes.into_iter().filter_map(|(role, pod, features)| {
        let unmet = demands.iter().filter(|demand| {
            role.parse().is_ok_and(demand.roles) && !features.contains(demand.feature)
        });
        let mut unmet: Vec<_> = unmet.map(|demand| demand.what.as_str()).collect();
        unmet.dedup();
        if unmet.is_empty() || !seen.insert(role) {
            return None;
        }
        let message = format!(
            "the {role} {pod} is too old to honour {}",
            unmet.join(", or ")
        );
        let mut fix =
            "port Fission again with this version of nswatch, and run that image".to_owned();
        if let Some(Workload {
            name, container, ..
        }) = workloads.iter().find(|workload| workload.part == role)
        {
            fix += &format!(
                ": kubectl set image -n {home} {name} {}=YOUR_IMAGE",
                shell_word(container)
            );
        }
        Some(Finding::new("role-too-old", "", message, fix))
    });
    findings.collect()
}
