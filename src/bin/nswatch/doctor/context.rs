//! What every check is given.

use nswatch::{
    Result,
    internals::{Cluster, Object, Query},
};

use super::finding::Finding;

pub struct Doctor<'a> {
    pub cluster: &'a Cluster,
    pub fission_namespace: String,
    /// The one namespace that was asked about.
    pub only: Option<&'a str>,
    pub findings: Vec<Finding>,
    pub notes: Vec<Finding>,
}

impl Doctor<'_> {
    /// Holds one object at a time, since 10,000 tenants have over 100,000 of some kinds.
    pub async fn each(&self, query: Query, mut each: impl FnMut(Object)) -> Result<()> {
        match self.cluster.list_each(&query, &mut each).await {
            // The cluster does not have that API, so it has no such objects.
            Err(failure) if failure.code() == Some(404) => Ok(()),
            other => {
                other.map_err(|failure| failure.explain(format_args!("list {}", query.resource)))
            }
        }
    }

    /// What `keep` makes of each object.
    pub async fn gather<T>(
        &self,
        query: Query,
        mut keep: impl FnMut(Object) -> Option<T>,
    ) -> Result<Vec<T>> {
        let mut kept = Vec::new();
        self.each(query, |object| kept.extend(keep(object))).await?;
        Ok(kept)
    }

    /// Whether the query matches anything.
    pub async fn finds(&self, query: Query) -> Result<bool> {
        Ok(!self.gather(query, |_| Some(())).await?.is_empty())
    }

    /// A check that could not run is a finding, since silence would read as health.
    pub fn attempt<T>(&mut self, what: &str, result: Result<T>) -> Option<T> {
        result
            .map_err(|error| {
                let fix = "run doctor as a user who may read that, such as a cluster administrator";
                self.findings.push(Finding::new(
                    "check-failed",
                    "",
                    format!("could not check {what}: {error}"),
                    fix,
                ));
            })
            .ok()
    }

    pub fn record(&mut self, what: &str, result: Result<Vec<Finding>>) {
        let findings = self.attempt(what, result);
        self.findings.extend(findings.into_iter().flatten());
    }
}
