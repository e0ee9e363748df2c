//! What every check is given.

use nswatch::{
    Result,
    internals::{Cluster, Object, Query},
};

use super::finding::Finding;
use crate::args::Common;

pub struct Doctor<'a> {
    pub cluster: Cluster,
    pub common: &'a Common,
    pub fission_namespace: String,
    /// The one namespace that was asked about.
    pub only: Option<&'a str>,
    pub findings: Vec<Finding>,
}

impl Doctor<'_> {
    pub async fn list(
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
    pub fn attempt<T: Default>(&mut self, what: &str, result: Result<T>) -> T {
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

    pub fn record(&mut self, what: &str, result: Result<Vec<Finding>>) {
        let findings = self.attempt(what, result);
        self.findings.extend(findings);
    }
}
