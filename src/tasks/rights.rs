//! Tells the engine in which tenants this process's role has its rights.

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::json;

use super::{
    leftovers::{bindings_of, retain_unconfirmed},
    reflector::{Reflector, Update},
    schedule::Next,
    work_queue::WorkQueue,
};
use crate::{
    base::{labels::UID_ANNOTATION, names::is_dns_label, object::Object, roles::Role},
    cluster::client::Cluster,
    provisioning::item::{binding_name, recorded_text},
    state::{health::HealthCheck, shared::Shared},
};

/// By then the authorizer has had its time, so lag is not the cause.
const WARN_AFTER: Duration = Duration::from_secs(3);

struct Binding {
    namespace: Arc<str>,
    tenant_uid: Box<str>,
    /// The selector under which it was made.
    selector: Box<str>,
}

struct Unconfirmed {
    tenant_uid: Box<str>,
    /// `None` once the warning has been given.
    warn_at: Option<Instant>,
}

struct RightsWatcher<'a> {
    shared: &'a Shared,
    cluster: &'a Cluster,
    role: Role,
    /// Bindings that the authorizer has not been seen to honour yet.
    unconfirmed: RefCell<HashMap<Arc<str>, Unconfirmed>>,
    reviews: WorkQueue,
}

pub(crate) async fn follow(shared: &Shared, cluster: &Cluster) {
    let Some(role) = shared.settings.wait_for_role else {
        return;
    };
    let watcher = RightsWatcher {
        shared,
        cluster,
        role,
        unconfirmed: RefCell::default(),
        reviews: WorkQueue::default(),
    };
    tokio::join!(
        watcher.watch(),
        watcher.reviews.run(|name| watcher.review(name))
    );
}

impl RightsWatcher<'_> {
    async fn watch(&self) {
        let query = bindings_of(self.role);
        let extract = |mut object: Object| {
            let tenant_uid = object
                .metadata
                .annotations
                .remove(UID_ANNOTATION)
                .unwrap_or_default()
                .into();
            let selector = recorded_text(&object.metadata).into();
            let namespace = object.metadata.namespace;
            is_dns_label(&namespace).then(|| Binding {
                namespace: namespace.into(),
                tenant_uid,
                selector,
            })
        };
        let mut reflector = Reflector::new(
            self.shared,
            self.cluster,
            HealthCheck::Rights,
            query,
            extract,
        );
        loop {
            match reflector.next().await {
                Update::Listed(bindings) => {
                    self.retain_earlier_tenants(&bindings).await;
                    self.replace(bindings);
                }
                Update::Applied(binding) => self.confirm(binding),
                Update::Deleted(binding) => {
                    self.unconfirmed.borrow_mut().remove(&binding.namespace);
                    self.shared
                        .report(|state, _| state.engine.handle_rights_lost(&binding.namespace));
                }
            }
        }
    }

    /// At start, if the chart's selector has changed, and only then, this costs requests.
    async fn retain_earlier_tenants(&self, bindings: &[Binding]) {
        let is_first = self
            .shared
            .read(|state| state.health.has_listed(HealthCheck::Rights))
            == Ok(false);
        if is_first && self.shared.settings.own.role.is_some() {
            let policy = self.shared.policy().await;
            let selector = policy.selector.to_string();
            let has_changed = policy.has_other_selectors()
                || bindings.iter().any(|binding| *binding.selector != selector);
            if has_changed && policy.follows_chart() {
                retain_unconfirmed(self.shared, self.cluster, self.role).await;
            }
        }
    }

    fn replace(&self, bindings: Vec<Binding>) {
        let bound: HashSet<_> = bindings
            .iter()
            .map(|binding| binding.namespace.clone())
            .collect();
        self.unconfirmed.borrow_mut().clear();
        self.shared
            .report(|state, _| state.engine.retain_rights(|name| bound.contains(name)));
        // What was there before we started has had its time, and a restart should cost no request
        // per tenant.
        let trusted = self
            .shared
            .read(|state| state.health.has_listed(HealthCheck::Rights))
            == Ok(false);
        for binding in bindings {
            if trusted {
                self.grant(&binding.namespace, &binding.tenant_uid);
            } else {
                self.confirm(binding);
            }
        }
        self.shared
            .report(|state, _| state.health.handle_listed(HealthCheck::Rights));
    }

    fn confirm(
        &self,
        Binding {
            namespace,
            tenant_uid,
            ..
        }: Binding,
    ) {
        if self
            .shared
            .read(|state| state.engine.has_rights(&namespace, &tenant_uid))
            == Ok(false)
        {
            self.reviews.add(&namespace);
            self.unconfirmed.borrow_mut().insert(
                namespace,
                Unconfirmed {
                    tenant_uid,
                    warn_at: Some(Instant::now() + WARN_AFTER),
                },
            );
        }
    }

    fn grant(&self, namespace: &Arc<str>, tenant_uid: &str) {
        self.shared.report(|state, now| {
            state
                .engine
                .handle_rights_granted(namespace, tenant_uid, now)
        });
    }

    /// The authorizer learns of a binding a little after a watch does, so ask it.
    async fn review(&self, namespace: Arc<str>) -> Next {
        let Some(uid) = self
            .unconfirmed
            .borrow()
            .get(&namespace)
            .map(|binding| binding.tenant_uid.clone())
        else {
            return Next::Done;
        };
        let (group, resource) = self.role.probe();
        let right =
            json!({"namespace": &*namespace, "verb": "get", "group": group, "resource": resource});
        let (cause, least) = match self.cluster.may(right).await {
            Ok(true) => {
                let mut unconfirmed = self.unconfirmed.borrow_mut();
                if unconfirmed
                    .get(&namespace)
                    .is_some_and(|binding| binding.tenant_uid == uid)
                {
                    unconfirmed.remove(&namespace);
                    self.grant(&namespace, &uid);
                }
                return Next::Done;
            }
            Ok(_) => (
                format!(
                    "this process may not get {resource} there: run it as roles.{}.serviceAccount of the chart",
                    self.role
                ),
                Duration::ZERO,
            ),
            Err(failure) => (
                failure.explain("review this process's rights").to_string(),
                failure.retry_after(),
            ),
        };
        if let Some(binding) = self.unconfirmed.borrow_mut().get_mut(&namespace)
            && binding
                .warn_at
                .take_if(|at| *at <= Instant::now())
                .is_some()
        {
            tracing::warn!(
                "{namespace} has the RoleBinding {}, but is not served: {cause}",
                binding_name(self.role)
            );
        }
        Next::Retry(least)
    }
}
