//! Follows the Secrets that hold Fission's master key and each tenant's key.

use std::{
    future::pending,
    sync::Arc,
    time::{Duration, SystemTime},
};

use tokio::sync::mpsc;

use super::{
    chart::while_set,
    reflector::{Reflector, Update},
    stale_pods::NewCredential,
};
use crate::{
    base::{
        names::is_dns_label,
        object::Object,
        roles::{Duty, Role},
    },
    cluster::{client::Cluster, query::Query},
    keys::{KEY_SECRET, KeyRing, KeySecret, Keys},
    state::shared::Shared,
};

/// The process before this one may have ended before it replaced the pods of a key this recent.
/// To look at the older ones too would cost each restart a request for every tenant.
const RECENT: Duration = Duration::from_secs(3600);

struct KeyWatcher<'a> {
    shared: &'a Shared,
    new_keys: mpsc::UnboundedSender<(Arc<str>, NewCredential)>,
}

pub(crate) async fn follow(
    shared: &Shared,
    cluster: &Cluster,
    new_keys: mpsc::UnboundedSender<(Arc<str>, NewCredential)>,
) {
    let watcher = KeyWatcher { shared, new_keys };
    let role = shared.settings.own.role;
    let uses_keys =
        role.is_some_and(|role| role.has(Duty::SignsForPods) || role == Role::Storagesvc);
    if !(uses_keys || shared.settings.provision) {
        return watcher.turn_off();
    }
    let follow = async |is_on| {
        if is_on {
            watcher.watch(cluster).await;
        }
        watcher.turn_off();
        pending().await
    };
    while_set(shared, |chart| chart.archives.keys, follow).await;
}

impl KeyWatcher<'_> {
    fn turn_off(&self) {
        self.shared.archives.keys.store(Arc::new(Keys::Off));
        self.publish_master();
    }

    fn publish_master(&self) {
        let master = match &**self.shared.archives.keys.load() {
            Keys::Known(ring) => Some(ring.master.clone()),
            _ => Some(None),
        };
        let latest = &self.shared.archives.master;
        latest.send_if_modified(|old| std::mem::replace(old, master) != *old);
    }

    async fn watch(&self, cluster: &Cluster) {
        let query = Query::new("/api/v1", None, "secrets").named(KEY_SECRET);
        let extract = |secret: Object| {
            let found = KeySecret::of(&secret, &self.shared.settings.fission_namespace);
            let namespace = secret.metadata.namespace;
            is_dns_label(&namespace).then(|| (Arc::<str>::from(namespace), found))
        };
        let mut reflector = Reflector::new(self.shared, cluster, None, query, extract);
        let mut has_listed = false;
        loop {
            match reflector.step().await {
                Ok(None) => {}
                Ok(Some(update)) => {
                    has_listed = true;
                    self.apply(update);
                    self.publish_master();
                }
                Err((verb, failure)) => {
                    // Tenants are served without keys, and Helm may still be granting the right.
                    if !has_listed && matches!(failure.code(), Some(403 | 404)) {
                        self.turn_off();
                    }
                    reflector.fail(verb, &failure).await;
                }
            }
        }
    }

    fn apply(&self, update: Update<(Arc<str>, KeySecret)>) {
        let keys = &self.shared.archives.keys;
        let (mut ring, is_first) = match &**keys.load() {
            Keys::Known(ring) => (ring.clone(), false),
            _ => (KeyRing::default(), true),
        };
        match update {
            Update::Applied((namespace, secret)) => {
                self.note_if_new(&ring, &namespace, &secret, None);
                ring.insert(&namespace, secret);
            }
            Update::Deleted((namespace, secret)) => ring.remove(&namespace, &secret),
            Update::Listed(all) => {
                let recent = humantime::format_rfc3339_seconds(SystemTime::now() - RECENT);
                let after = is_first.then(|| recent.to_string());
                let before = std::mem::take(&mut ring);
                for (namespace, secret) in all {
                    self.note_if_new(&before, &namespace, &secret, after.as_deref());
                    ring.insert(&namespace, secret);
                }
            }
        }
        keys.store(Arc::new(Keys::Known(ring)));
    }

    /// Times in Kubernetes' format sort as text.
    fn note_if_new(
        &self,
        known: &KeyRing,
        namespace: &Arc<str>,
        secret: &KeySecret,
        after: Option<&str>,
    ) {
        if let KeySecret::Tenant(key) = secret
            && after.is_none_or(|after| *key.since > *after)
            && (known.tenant_key(namespace)).is_none_or(|old| old.value != key.value)
        {
            let credential = NewCredential {
                made: key.since.clone(),
                has_replaced_another: key.has_replaced_another,
            };
            // Nobody listens in a role that makes no pods.
            let _ = self.new_keys.send((namespace.clone(), credential));
        }
    }
}
