//! Replaces the pods whose ServiceAccount was deleted and made again. Their token names the old
//! account, so the API server refuses it, and a warm pod would fail every call.

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    sync::Arc,
};

use super::{
    reflector::{Reflector, Update},
    schedule::Next,
    work_queue::WorkQueue,
};
use crate::{
    base::{
        model::Role,
        names::is_dns_label,
        object::{Meta, Object},
    },
    cluster::{client::Cluster, failure::Failure, query::Query},
    state::shared::Shared,
};

#[derive(Clone, PartialEq)]
struct NewAccount {
    made: String,
    /// Its predecessor was seen to go.
    was_deleted: bool,
}

struct PodReplacer<'a> {
    shared: &'a Shared,
    cluster: &'a Cluster,
    account: &'static str,
    /// Selects the pods that this role made.
    selector: &'static str,
    accounts: RefCell<HashMap<Arc<str>, NewAccount>>,
    queue: WorkQueue,
}

pub(crate) async fn follow(shared: &Shared, cluster: &Cluster) {
    // Fission gives its pods these accounts, whatever the chart calls them.
    let (account, selector) = match shared.settings.own.role {
        Some(Role::Executor) => ("fission-fetcher", "executorType"),
        Some(Role::Buildermgr) => ("fission-builder", "owner=buildermgr"),
        _ => return,
    };
    let replacer = PodReplacer {
        shared,
        cluster,
        account,
        selector,
        accounts: RefCell::default(),
        queue: WorkQueue::default(),
    };
    tokio::join!(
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
                let was_deleted = deleted.remove(&namespace);
                if before.as_ref().is_some_and(|before| made >= *before)
                    && self.is_served(&namespace)
                {
                    self.queue.add(&namespace);
                    self.accounts
                        .borrow_mut()
                        .insert(namespace, NewAccount { made, was_deleted });
                }
            }
        }
    }

    fn is_served(&self, namespace: &str) -> bool {
        self.shared
            .read(|state| state.engine.dispatcher.is_served(namespace))
            == Ok(true)
    }

    async fn work(&self, namespace: Arc<str>) -> Next {
        let Some(account) = self.accounts.borrow().get(&namespace).cloned() else {
            return Next::Done;
        };
        if self.is_served(&namespace)
            && let Err(failure) = self.delete_pods(&namespace, &account).await
        {
            tracing::debug!(
                "{}",
                failure.explain(format_args!("replace the pods in {namespace}"))
            );
            return Next::Retry(failure.retry_after());
        }
        let mut all = self.accounts.borrow_mut();
        if all.get(&namespace) == Some(&account) {
            all.remove(&namespace);
        }
        Next::Done
    }

    async fn delete_pods(&self, namespace: &str, account: &NewAccount) -> Result<(), Failure> {
        let query = Query::new("/api/v1", Some(namespace), "pods").labelled(self.selector);
        let query = query.with_fields(format!("spec.serviceAccountName={}", self.account));
        for Object { metadata: pod, .. } in self.cluster.list(&query).await? {
            // Times are in whole seconds, and a new tenant's first pods share theirs with its
            // account.
            let order = pod.creation_timestamp.cmp(&account.made);
            if !pod.terminating && (order.is_lt() || order.is_eq() && account.was_deleted) {
                self.cluster
                    .delete(
                        &format!("/api/v1/namespaces/{namespace}/pods/{}", pod.name),
                        &pod.uid,
                    )
                    .await?;
                tracing::info!(
                    "deleted the pod {namespace}/{}, whose ServiceAccount was made anew",
                    pod.name
                );
            }
        }
        Ok(())
    }
}
