//! Which namespaces are tenants, read in one pass that keeps nothing of the others.

use std::collections::HashSet;

use nswatch::{
    Result,
    internals::{Cluster, Meta, Object, Query, Selector},
};

use super::{finding::Finding, labels};

#[derive(Default)]
pub struct Namespaces {
    /// The labelled ones that were asked about.
    pub tenants: Vec<Meta>,
    /// Every labelled or static one, asked about or not.
    pub served: HashSet<String>,
    /// About those that are not served.
    pub findings: Vec<Finding>,
}

impl Namespaces {
    pub async fn read(cluster: &Cluster, selector: &Selector, only: Option<&str>) -> Result<Self> {
        let (mut found, mut missing) = (Self::default(), only);
        let mut note = |Object { mut metadata, .. }| {
            let is_asked = only.is_none_or(|name| name == metadata.name);
            missing = missing.filter(|_| !is_asked);
            if selector.matches(&metadata.labels) {
                found.served.insert(metadata.name.clone());
                metadata.annotations.clear();
                found.tenants.extend(is_asked.then_some(metadata));
            } else if is_asked {
                found
                    .findings
                    .extend(labels::check(&metadata, selector, only.is_some()));
            }
        };
        let listed = cluster.list_each(&Query::namespaces(), &mut note).await;
        listed.map_err(|failure| failure.explain("list namespaces"))?;
        if let Some(name) = missing {
            let fix = format!("kubectl create namespace {name}, then label it {selector}");
            let message = "the namespace does not exist";
            found
                .findings
                .push(Finding::new("missing-namespace", name, message, fix));
        }
        Ok(found)
    }

    /// Static namespaces are served without a label.
    pub fn add_static<'a>(&mut self, names: impl Iterator<Item = &'a String>) {
        self.served.extend(names.cloned());
        self.findings.retain(|finding| {
            finding.check == "missing-namespace" || !self.served.contains(&finding.namespace)
        });
    }
}
