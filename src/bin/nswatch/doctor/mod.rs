//! `doctor`: why a tenant is not served. It only reads, and asks the authorizer.

mod context;
mod finding;
mod installation;
mod labels;
mod leftovers;
mod routes;
mod tenants;
mod workloads;

use context::Doctor;
use finding::{Finding, print};
use nswatch::{
    ErrorKind,
    internals::{Meta, Query, load_plan},
};

use crate::{args::Common, stop::Stop};

impl Doctor<'_> {
    async fn run(&mut self, namespaces: &[Meta]) {
        let found = workloads::find(self).await;
        let workloads = self.attempt("Fission's workloads", found);
        let is_static = |name: &str| {
            workloads
                .iter()
                .any(|workload| workload.static_namespaces.iter().any(|known| known == name))
        };
        let is_labelled = |namespace: &Meta| self.common.selector.matches(&namespace.labels);
        let in_scope = |namespace: &&Meta| self.only.is_none_or(|name| name == namespace.name);
        let tenants: Vec<_> = namespaces
            .iter()
            .filter(in_scope)
            .filter(|namespace| is_labelled(namespace))
            .collect();
        let served: Vec<_> = namespaces
            .iter()
            .filter(|namespace| is_labelled(namespace) || is_static(&namespace.name))
            .collect();
        let others = namespaces
            .iter()
            .filter(in_scope)
            .filter(|namespace| !is_labelled(namespace) && !is_static(&namespace.name));
        let mislabelled: Vec<_> = others
            .filter_map(|namespace| {
                labels::check(namespace, &self.common.selector, self.only.is_some())
            })
            .collect();

        if let Some(name) = self
            .only
            .filter(|name| namespaces.iter().all(|namespace| namespace.name != *name))
        {
            let fix = format!(
                "kubectl create namespace {name}, then label it {}",
                self.common.selector
            );
            self.findings.push(Finding::new(
                "missing-namespace",
                name,
                "the namespace does not exist",
                fix,
            ));
        }
        self.findings.extend(mislabelled);
        self.findings.extend(
            tenants
                .iter()
                .filter(|tenant| tenant.terminating)
                .map(|tenant| tenants::terminating(tenant)),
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
    let namespaces = crate::tenants::namespaces(&cluster, Query::namespaces()).await?;
    let mut doctor = Doctor {
        cluster,
        common,
        fission_namespace: common.fission_namespace()?,
        only,
        findings: Vec::new(),
    };
    doctor.run(&namespaces).await;
    let printed = print(&doctor.findings, common.output);
    // Findings decide the exit even if the reader has gone.
    if doctor.findings.is_empty() {
        Ok(printed?)
    } else {
        Err(Stop::Findings)
    }
}
