//! `doctor`: why a tenant is not served. It only reads, and asks the authorizer.

mod accounts;
mod archives;
mod billing;
mod context;
mod features;
pub mod finding;
mod installation;
mod labels;
mod leftovers;
mod namespaces;
mod network;
mod objects;
mod pods;
mod processes;
mod quotas;
mod registry;
mod roles;
mod routes;
mod stopped;
mod tenants;
mod terms;
mod workloads;

use context::Doctor;
use finding::{Diagnosis, Finding};
use namespaces::Namespaces;
use nswatch::{
    ErrorKind, Result,
    internals::{ChartSettings, Cluster, Rules, is_denied, load_chart},
};
use roles::Deployed;

use crate::{args::Common, served::Roles, stop::Stop};

pub async fn run(common: &Common, only: Option<&str>) -> Result<(), Stop> {
    let diagnosis = examine(common, &common.cluster("doctor")?, only).await?;
    let printed = diagnosis.print(common.output);
    // Findings decide the exit even if the reader has gone.
    if diagnosis.findings.is_empty() {
        Ok(printed?)
    } else {
        Err(Stop::Findings)
    }
}

/// Runs every check. It fails only if the cluster cannot be reached, or its namespaces listed.
pub async fn examine(common: &Common, cluster: &Cluster, only: Option<&str>) -> Result<Diagnosis> {
    let fission_namespace = common.fission_namespace()?;
    let mut doctor = Doctor {
        cluster,
        fission_namespace,
        only,
        findings: Vec::new(),
        notes: Vec::new(),
    };
    let chart = match load_chart(cluster, &doctor.fission_namespace).await {
        Err(error) if error.kind() == ErrorKind::Config => {
            let fix = format!(
                "helm upgrade --install nswatch deploy/chart --namespace {}",
                doctor.fission_namespace
            );
            doctor
                .findings
                .push(Finding::new("missing-profile", "", error.to_string(), fix));
            None
        }
        Err(error) if !is_denied(&error) => return Err(error),
        other => doctor.attempt("the profile", other),
    };
    let chart = chart.as_ref();

    let Deployed { workloads, roles } = roles::check(&mut doctor, chart).await;
    let alive = roles.as_ref().map(Roles::alive);
    if let Some(alive) = &alive {
        let findings = processes::check(alive, chart, &doctor.fission_namespace);
        doctor.findings.extend(findings);
    }
    let is_static = workloads
        .iter()
        .flat_map(|workload| workload.static_namespaces.clone())
        .collect();
    let namespaces =
        Namespaces::read(&mut doctor, &common.selector(chart), chart, &is_static).await?;
    let tenants = &namespaces.tenants;
    let settings = chart.and_then(|chart| chart.settings.as_ref());
    if let Some((settings, roles)) = settings.zip(roles.as_ref()) {
        let findings = features::check(
            settings,
            tenants,
            roles,
            &workloads,
            &doctor.fission_namespace,
        );
        doctor.findings.extend(findings);
    }
    if let Some((settings, alive)) = settings.zip(alive.as_ref()) {
        billing::check(&mut doctor, settings, &alive.processes).await;
    }
    let dying = tenants.iter().filter(|tenant| tenant.meta.terminating);
    doctor
        .findings
        .extend(dying.map(|tenant| tenants::terminating(&tenant.meta)));
    if let Some(chart) = chart {
        doctor.record(
            "the guard",
            installation::check_provisioner(&doctor, chart).await,
        );
        doctor.record(
            "the roles' accounts",
            installation::check_roles(&doctor, chart, &workloads).await,
        );
        doctor.record(
            "provisioning",
            tenants::check(&doctor, &chart.desired, tenants, alive.as_ref()).await,
        );
        doctor.record(
            "the NetworkPolicies",
            network::check(&doctor, &chart.desired, tenants, &workloads).await,
        );
        doctor.record(
            "the pods' accounts",
            accounts::check(&doctor, &chart.desired, tenants).await,
        );
        doctor.findings.extend(quotas::check_plans(&chart.desired));
        archives::check(
            &mut doctor,
            chart,
            tenants,
            &is_static,
            &workloads,
            alive.as_ref(),
        )
        .await;
    }
    let active = terms::check(&mut doctor, chart.map(|chart| &chart.desired), tenants);
    let found = quotas::check(&mut doctor, &active).await;
    doctor.record("quotas", found);
    let only_static = is_static.iter().filter(|name| {
        namespaces.served.contains(*name) && tenants.iter().all(|tenant| tenant.meta.name != **name)
    });
    let with_pods = active
        .iter()
        .map(|tenant| &tenant.meta.name)
        .chain(only_static)
        .cloned()
        .collect();
    doctor.record("the tenants' pods", pods::check(&doctor, &with_pods).await);
    doctor.record(
        "the pods of stopped tenants",
        stopped::check(&doctor, &namespaces, settings).await,
    );
    if let Some(settings) = settings {
        registry::check(&mut doctor, &namespaces, settings).await;
    }
    let rules = settings.map(|settings| &settings.between_tenants);
    if chart.is_some() {
        // The chart of release 0.1 has no settings.
        let none = Rules::default();
        let rules = rules.unwrap_or(&none);
        let is_outdated = settings.is_none_or(ChartSettings::is_outdated);
        let upgraded = is_outdated.then(|| rules.upgraded());
        let found = objects::check(
            &doctor,
            rules,
            upgraded.as_ref(),
            &namespaces,
            alive.as_ref(),
        )
        .await;
        doctor.record("the tenants' objects", found);
        doctor
            .notes
            .extend(settings.and_then(objects::note_turned_off));
    }
    doctor.record(
        "routes",
        routes::check(&doctor, &namespaces, settings).await,
    );
    doctor.record("the fork's leftovers", leftovers::check(&doctor).await);
    Ok(Diagnosis {
        findings: doctor.findings,
        notes: doctor.notes,
    })
}
