//! `doctor`: why a tenant is not served. It only reads, and asks the authorizer.

mod context;
pub mod finding;
mod installation;
mod labels;
mod leftovers;
mod namespaces;
mod pods;
mod processes;
mod quotas;
mod roles;
mod routes;
mod tenants;
mod workloads;

use context::Doctor;
use finding::{Finding, print};
use namespaces::Namespaces;
use nswatch::{
    ErrorKind, Result,
    internals::{Cluster, is_denied, load_chart},
};
use roles::Deployed;

use crate::{args::Common, served::Roles, stop::Stop};

pub async fn run(common: &Common, only: Option<&str>) -> Result<(), Stop> {
    let findings = examine(common, &common.cluster("doctor")?, only).await?;
    let printed = print(&findings, common.output);
    // Findings decide the exit even if the reader has gone.
    if findings.is_empty() {
        Ok(printed?)
    } else {
        Err(Stop::Findings)
    }
}

/// Runs every check. It fails only if the cluster cannot be reached, or its namespaces listed.
pub async fn examine(
    common: &Common,
    cluster: &Cluster,
    only: Option<&str>,
) -> Result<Vec<Finding>> {
    let fission_namespace = common.fission_namespace()?;
    let mut doctor = Doctor {
        cluster,
        fission_namespace,
        only,
        findings: Vec::new(),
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
    let Namespaces { tenants, served } =
        Namespaces::read(&mut doctor, &common.selector(chart), chart, is_static).await?;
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
            tenants::check(&doctor, &chart.plan, &tenants, alive.as_ref()).await,
        );
    }
    doctor.record("quotas", quotas::check(&doctor, &tenants).await);
    doctor.record("the tenants' pods", pods::check(&doctor, &served).await);
    doctor.record("routes", routes::check(&doctor, &served).await);
    doctor.record("the fork's leftovers", leftovers::check(&doctor).await);
    Ok(doctor.findings)
}
