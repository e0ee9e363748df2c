//! Gives each labelled tenant its ServiceAccounts, RoleBindings and isolation objects.

mod feed;
mod history;
mod inventory;
pub(crate) mod on_demand;
mod reconciler;
mod waiters;
mod writer;

use std::{future::pending, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::sync::{mpsc, watch};
use waiters::Waiters;

use super::reflector::{Reflector, Update};
use crate::{
    base::error::{Error, ErrorKind, Result},
    cluster::client::Cluster,
    plan::{desired::Plan, profile::Profile},
    state::{
        health::HealthCheck,
        shared::{Notice, Shared},
    },
};

/// The name under which the provisioner subscribes, for others to come after it.
pub const PROVISIONER: &str = "provisioner";

pub(crate) struct EnsureRequest {
    pub name: Arc<str>,
    pub timeout: Duration,
    pub reply: crossbeam_channel::Sender<Result<()>>,
}

/// Answers `ensure_namespace_sa`, and runs the provisioner if it has subscribed.
pub(crate) async fn serve(
    shared: &Shared,
    cluster: &Cluster,
    mut requests: mpsc::UnboundedReceiver<EnsureRequest>,
    notices: Option<mpsc::UnboundedReceiver<Notice>>,
) {
    let waiters = Waiters::new(shared);
    let callers = async {
        let mut open = FuturesUnordered::new();
        loop {
            tokio::select! {
                Some(request) = requests.recv() => open.push(ensure(shared, cluster, &waiters, request)),
                Some(()) = open.next() => {}
                else => return,
            }
        }
    };
    let provisioner = async {
        let Some(mut notices) = notices else { return };
        let intake = async {
            while let Some(notice) = notices.recv().await {
                match notice {
                    Notice::Touched(name) => waiters.handle_touched(&name),
                    Notice::Delivery(id, event) => waiters.handle_delivery(id, &event),
                }
            }
        };
        let (profiles, latest) = watch::channel(shared.settings.profile.clone());
        tokio::join!(
            intake,
            follow_profile(shared, cluster, &profiles),
            reconcile(shared, cluster, &waiters, latest)
        );
    };
    tokio::join!(callers, provisioner);
}

async fn ensure(
    shared: &Shared,
    cluster: &Cluster,
    waiters: &Waiters<'_>,
    EnsureRequest {
        name,
        timeout,
        reply,
    }: EnsureRequest,
) {
    let is_labelled = || {
        shared.read(|state| {
            state
                .engine
                .registry()
                .get(&name)
                .is_some_and(|tenant| tenant.is_labelled())
        })
    };
    let work = async {
        if waiters.is_open.get() && is_labelled()? {
            // The reconciler also says yes about a namespace that has stopped being its business.
            if let Ok(result) = waiters.ask(&name).await
                && is_labelled()?
            {
                return result;
            }
        }
        on_demand::ensure(&shared.settings, cluster, &name).await
    };
    let result = tokio::time::timeout(timeout, Box::pin(work))
        .await
        .unwrap_or_else(|_| {
            let cause = shared
                .status()
                .error
                .map(|error| format!(": {error}"))
                .unwrap_or_default();
            Err(Error::new(
                ErrorKind::Timeout,
                format!("{name} was not provisioned within {timeout:?}{cause}"),
            ))
        });
    let _ = reply.send(result);
}

/// An invalid or deleted profile is reported, and the last good one stays in force.
async fn follow_profile(
    shared: &Shared,
    cluster: &Cluster,
    profiles: &watch::Sender<Option<Profile>>,
) {
    if shared.settings.profile.is_some() {
        return;
    }
    let namespace = &shared.settings.fission_namespace;
    let mut reflector = Reflector::new(
        shared,
        cluster,
        HealthCheck::ProfileWatch,
        on_demand::profile_query(namespace),
        Some,
    );
    loop {
        let config_map = match reflector.next().await {
            Update::Listed(mut found) => found.pop(),
            Update::Applied(config_map) => Some(config_map),
            Update::Deleted(_) => None,
        };
        match on_demand::profile_in(config_map.as_ref(), namespace) {
            Ok(profile) if profiles.borrow().as_ref() == Some(&profile) => {
                shared.report_alive(HealthCheck::Profile)
            }
            Ok(profile) => drop(profiles.send_replace(Some(profile))),
            Err(error) => shared.report_broken(HealthCheck::Profile, &error),
        }
    }
}

async fn reconcile(
    shared: &Shared,
    cluster: &Cluster,
    waiters: &Waiters<'_>,
    mut latest: watch::Receiver<Option<Profile>>,
) {
    loop {
        let profile = latest.borrow_and_update().clone();
        let run = async {
            match profile {
                Some(profile) => {
                    Box::pin(reconciler::run(
                        shared,
                        cluster,
                        waiters,
                        Plan::new(profile).recording(&shared.settings.selector),
                    ))
                    .await
                }
                None => pending().await,
            }
        };
        tokio::select! {
            () = run => {}
            Ok(()) = latest.changed() => {}
        }
    }
}
