//! Replaces the pods that are older than their ServiceAccount or their tenant's key. The API server
//! refuses the token of a deleted account, and a fetcher with another key refuses its role, so a
//! warm pod would fail every call.

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use tokio::sync::mpsc;

use super::{
    reflector::{Reflector, Update},
    schedule::Next,
    work_queue::WorkQueue,
};
use crate::{
    base::{
        labels::{BUILDER_PODS, FUNCTION_PODS},
        names::is_dns_label,
        object::{Meta, Object},
        roles::Role,
    },
    cluster::{client::Cluster, failure::Failure, query::Query},
    state::shared::Shared,
};

/// An account or a key. Of two, the greater outdates more pods.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct NewCredential {
    pub made: String,
    pub has_replaced_another: bool,
}

struct PodReplacer<'a> {
    shared: &'a Shared,
    cluster: &'a Cluster,
    account: &'static str,
    /// Selects the pods that this role made.
    selector: &'static str,
    due: RefCell<HashMap<Arc<str>, NewCredential>>,
    queue: WorkQueue,
}

pub(crate) async fn follow(
    shared: &Shared,
    cluster: &Cluster,
    mut new_keys: mpsc::UnboundedReceiver<(Arc<str>, NewCredential)>,
) {
    // Fission gives its pods these accounts, whatever the chart calls them.
    let (account, selector) = match shared.settings.own.role {
        Some(Role::Executor) => ("fission-fetcher", FUNCTION_PODS),
        Some(Role::Buildermgr) => ("fission-builder", BUILDER_PODS),
        _ => return,
    };
    let replacer = PodReplacer {
        shared,
        cluster,
        account,
        selector,
        due: RefCell::default(),
        queue: WorkQueue::default(),
    };
    let follow_keys = async {
        // Until then, a tenant with pods may not count as served.
        while shared.read(|state| state.health.has_all_lists()) != Ok(true) {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        while let Some((namespace, key)) = new_keys.recv().await {
            replacer.add(namespace, key);
        }
    };
    tokio::join!(
        follow_keys,
        replacer.watch(),
        replacer.queue.run(|name| replacer.work(name))
    );
}

impl PodReplacer<'_> {
    async fn watch(&self) {
        let query = Query::new("/api/v1", None, "serviceaccounts")
            .named(self.account)
            .whole();
        let extract = |Object { metadata, .. }| {
            let Meta {
                namespace,
                creation_timestamp,
                ..
            } = metadata;
            is_dns_label(&namespace).then(|| (Arc::<str>::from(namespace), creation_timestamp))
        };
        let mut reflector = Reflector::new(self.shared, self.cluster, None, query, extract);
        // When the newest account was made. Times in this format sort as text.
        let (mut newest, mut deleted) = (None::<String>, HashSet::new());
        loop {
            let accounts = match reflector.next().await {
                Update::Listed(accounts) => accounts,
                Update::Applied(account) => vec![account],
                Update::Deleted((namespace, _)) => {
                    deleted.extend(self.is_served(&namespace).then_some(namespace));
                    continue;
                }
            };
            // The first list is no news, or a restart would cost a request for each tenant.
            let before = newest.clone();
            let times = accounts.iter().map(|(_, made)| made).chain(&before);
            newest = Some(times.max().cloned().unwrap_or_default());
            for (namespace, made) in accounts {
                let has_replaced_another = deleted.remove(&namespace);
                if before.as_ref().is_some_and(|before| made >= *before) {
                    self.add(
                        namespace,
                        NewCredential {
                            made,
                            has_replaced_another,
                        },
                    );
                }
            }
        }
    }

    fn add(&self, namespace: Arc<str>, credential: NewCredential) {
        if self.is_served(&namespace) {
            self.queue.add(&namespace);
            let mut due = self.due.borrow_mut();
            let newest = due.remove(&namespace).max(Some(credential));
            due.extend(newest.map(|newest| (namespace, newest)));
        }
    }

    fn is_served(&self, namespace: &str) -> bool {
        self.shared
            .read(|state| state.engine.dispatcher.is_served(namespace))
            == Ok(true)
    }

    async fn work(&self, namespace: Arc<str>) -> Next {
        let Some(credential) = self.due.borrow().get(&namespace).cloned() else {
            return Next::Done;
        };
        if self.is_served(&namespace)
            && let Err(failure) = self.delete_pods(&namespace, &credential).await
        {
            tracing::debug!(
                "{}",
                failure.explain(format_args!("replace the pods in {namespace}"))
            );
            return Next::Retry(failure.retry_after());
        }
        let mut all = self.due.borrow_mut();
        if all.get(&namespace) == Some(&credential) {
            all.remove(&namespace);
        }
        Next::Done
    }

    async fn delete_pods(
        &self,
        namespace: &str,
        credential: &NewCredential,
    ) -> Result<(), Failure> {
        let query = Query::new("/api/v1", Some(namespace), "pods").labelled(self.selector);
        let query = query.with_fields(format!("spec.serviceAccountName={}", self.account));
        let mut pods = self.cluster.list(&query).await?;
        // A pool's warm pods go first, or a call that has lost its pod would be given one of them.
        pods.sort_by_key(|pod| {
            pod.metadata
                .labels
                .get("managed")
                .is_none_or(|is| is != "true")
        });
        for Object { metadata: pod, .. } in pods {
            // Times are in whole seconds, and a new tenant's first pods share theirs with its
            // account.
            let order = pod.creation_timestamp.cmp(&credential.made);
            if !pod.terminating
                && (order.is_lt() || order.is_eq() && credential.has_replaced_another)
            {
                self.cluster
                    .delete(
                        &format!("/api/v1/namespaces/{namespace}/pods/{}", pod.name),
                        &pod.uid,
                    )
                    .await?;
                tracing::info!(
                    "deleted the pod {namespace}/{}, which is older than its ServiceAccount or its key",
                    pod.name
                );
            }
        }
        Ok(())
    }
}
