//! `doctor`: why a tenant is not served. It only reads, and asks the authorizer.

mod installation;
mod labels;
mod leftovers;
mod routes;
mod tenants;
mod workloads;

use nswatch::{
    ErrorKind, Result,
    internals::{Cluster, Meta, Object, Query, load_plan, printable},
};
use serde::Serialize;

use crate::{
    args::Common,
    output::{self, BAD, Format, GOOD},
    stop::Stop,
};

#[derive(Debug, Serialize)]
struct Finding {
    check: &'static str,
    /// Empty if it concerns the whole installation.
    namespace: String,
    message: String,
    fix: String,
}

impl Finding {
    fn new(
        check: &'static str,
        namespace: &str,
        message: impl AsRef<str>,
        fix: impl AsRef<str>,
    ) -> Self {
        Self {
            check,
            namespace: printable(namespace),
            message: printable(message.as_ref()),
            fix: printable(fix.as_ref()),
        }
    }
}

/// Quotes a name from the cluster for a command that the reader may paste. RBAC names can hold anything.
fn shell_word(text: &str) -> String {
    if !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_./:=".contains(c))
    {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

struct Doctor<'a> {
    cluster: Cluster,
    common: &'a Common,
    fission_namespace: String,
    /// The one namespace that was asked about.
    only: Option<&'a str>,
    findings: Vec<Finding>,
}

impl Doctor<'_> {
    async fn list(
        &self,
        prefix: &str,
        namespace: Option<&str>,
        resource: &'static str,
    ) -> Result<Vec<Object>> {
        match self
            .cluster
            .list(&Query::new(prefix, namespace, resource))
            .await
        {
            // The cluster does not have that API, so it has no such objects.
            Err(failure) if failure.code() == Some(404) => Ok(Vec::new()),
            other => other.map_err(|failure| failure.explain(format_args!("list {resource}"))),
        }
    }

    /// A check that could not run is a finding, since silence would read as health.
    fn attempt<T: Default>(&mut self, what: &str, result: Result<T>) -> T {
        result.unwrap_or_else(|error| {
            let fix = "run doctor as a user who may read that, such as a cluster administrator";
            self.findings.push(Finding::new(
                "check-failed",
                "",
                format!("could not check {what}: {error}"),
                fix,
            ));
            T::default()
        })
    }

    fn record(&mut self, what: &str, result: Result<Vec<Finding>>) {
        let findings = self.attempt(what, result);
        self.findings.extend(findings);
    }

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

fn print(findings: &[Finding], format: Format) -> std::io::Result<()> {
    if format == Format::Json {
        return output::line(serde_json::json!({"findings": findings}));
    }
    if findings.is_empty() {
        return output::line(format_args!("{GOOD}No problems found.{GOOD:#}"));
    }
    findings.iter().try_for_each(
        |Finding {
             check,
             namespace,
             message,
             fix,
         }| {
            let place = if namespace.is_empty() {
                String::new()
            } else {
                format!(" in {namespace}")
            };
            output::line(format_args!(
                "{BAD}{check}{BAD:#}{place}: {message}\n  fix: {fix}"
            ))
        },
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_in_a_fix_stays_one_word() {
        assert_eq!(super::shell_word("system:a-b"), "system:a-b");
        assert_eq!(super::shell_word("x'; rm -rf ~"), r"'x'\''; rm -rf ~'");
    }
}
