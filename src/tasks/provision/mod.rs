//! Gives each labelled tenant its ServiceAccounts, RoleBindings and isolation objects.

mod condition_state;
mod conditions;
mod feed;
mod history;
mod inventory;
mod keys;
pub(crate) mod on_demand;
mod reconciler;
mod roster;
mod waiters;
mod writer;

use std::{future::pending, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::sync::{mpsc, watch};
use waiters::Waiters;

use crate::{
    base::error::{Error, ErrorKind, Result},
    cluster::client::Cluster,
    provisioning::desired::DesiredState,
    settings::profile::Profile,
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
    profiles: watch::Receiver<Option<Profile>>,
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
        tokio::join!(
            intake,
            keys::follow(shared, cluster),
            reconcile(shared, cluster, &waiters, profiles)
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
        on_demand::ensure(shared, cluster, &name).await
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

/// Starts the reconciler anew whenever the profile, the policy or the master key changes.
async fn reconcile(
    shared: &Shared,
    cluster: &Cluster,
    waiters: &Waiters<'_>,
    mut profiles: watch::Receiver<Option<Profile>>,
) {
    let mut policies = shared.policy.subscribe();
    let mut masters = shared.archives.master_to_provision.subscribe();
    loop {
        let inputs = profiles
            .borrow_and_update()
            .clone()
            .zip(policies.borrow_and_update().clone())
            .zip(masters.borrow_and_update().clone());
        let run = async {
            let Some(((profile, policy), master)) = inputs else {
                return pending().await;
            };
            if policy.may_provision() {
                let desired = DesiredState::new(profile)
                    .with_settings(policy.chart())
                    .with_master(master)
                    .recording(&policy.selector);
                return Box::pin(reconciler::run(shared, cluster, waiters, &desired, &policy))
                    .await;
            }
            tracing::info!("the chart leaves provisioning to another process");
            shared.report(|state, _| state.health.forget_provisioned());
            shared.report_alive(HealthCheck::Profile);
            waiters.stand_by().await;
        };
        tokio::select! {
            () = run => {}
            Ok(()) = profiles.changed() => {}
            Ok(()) = policies.changed() => {}
            Ok(()) = masters.changed() => {}
        }
    }
}
