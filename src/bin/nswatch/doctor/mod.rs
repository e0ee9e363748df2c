//! `doctor`: why a tenant is not served. It only reads, and asks the authorizer.

mod context;
mod finding;
mod installation;
mod labels;
mod leftovers;
mod namespaces;
mod routes;
mod tenants;
mod workloads;

use context::Doctor;
use finding::{Finding, print};
use namespaces::Namespaces;
use nswatch::{ErrorKind, internals::load_plan};

use crate::{args::Common, stop::Stop};

impl Doctor<'_> {
    async fn run(&mut self, mut namespaces: Namespaces) {
        let found = workloads::find(self).await;
        let workloads = self.attempt("Fission's workloads", found);
        namespaces.add_static(
            workloads
                .iter()
                .flat_map(|workload| &workload.static_namespaces),
        );
        let Namespaces {
            tenants,
            served,
            findings,
        } = namespaces;
        self.findings.extend(findings);
        self.findings.extend(
            tenants
                .iter()
                .filter(|tenant| tenant.terminating)
                .map(tenants::terminating),
        );
        self.findings.extend(
            workloads
                .iter()
                .filter_map(|workload| workload.check_image(&self.fission_namespace)),
        );
        match load_plan(&self.cluster, &self.fission_namespace).await {
            Ok(plan) => {
                self.record("the guard", installation::check_provisioner(self).await);
                self.record(
                    "the roles' accounts",
                    installation::check_roles(self, &plan, &workloads).await,
                );
                self.record(
                    "provisioning",
                    tenants::check_provisioning(self, &plan, &tenants).await,
                );
            }
            Err(error) if error.kind() == ErrorKind::Config => {
                let fix = format!(
                    "helm upgrade --install nswatch deploy/chart --namespace {}",
                    self.fission_namespace
                );
                self.findings
                    .push(Finding::new("missing-profile", "", error.to_string(), fix));
            }
            Err(error) => self.record("the profile", Err(error)),
        }
        self.record("quotas", tenants::check_quotas(self, &tenants).await);
        self.record("routes", routes::check(self, &served).await);
        self.record("the fork's leftovers", leftovers::check(self).await);
    }
}

pub async fn run(common: &Common, only: Option<&str>) -> Result<(), Stop> {
    let cluster = common.cluster("doctor")?;
    let namespaces = Namespaces::read(&cluster, &common.selector, only).await?;
    let mut doctor = Doctor {
        cluster,
        fission_namespace: common.fission_namespace()?,
        only,
        findings: Vec::new(),
    };
    doctor.run(namespaces).await;
    let printed = print(&doctor.findings, common.output);
    // Findings decide the exit even if the reader has gone.
    if doctor.findings.is_empty() {
        Ok(printed?)
    } else {
        Err(Stop::Findings)
    }
}
