//! Gives each labelled tenant its ServiceAccounts, RoleBindings and confinement.

mod desk;
mod feed;
mod head_start;
pub(crate) mod once;
mod reconciler;
mod writer;

use std::{future::pending, sync::Arc, time::Duration};

use desk::Desk;
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::sync::{mpsc, watch};

use super::reflector::{Reflector, Update};
use crate::{
    base::error::{Error, ErrorKind, Result},
    cluster::client::Cluster,
    plan::{desired::Plan, profile::Profile},
    state::{
        health::Part,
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
    let desk = Desk::default();
    let callers = async {
        let mut open = FuturesUnordered::new();
        loop {
            tokio::select! {
                Some(request) = requests.recv() => open.push(ensure(shared, cluster, &desk, request)),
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
                    Notice::Touched(name) => desk.queue.add(&name),
                    Notice::Delivery(id, event) => desk.handle_delivery(shared, id, &event),
                }
            }
        };
        let (profiles, latest) = watch::channel(shared.settings.profile.clone());
        tokio::join!(intake, follow_profile(shared, cluster, &profiles), reconcile(shared, cluster, &desk, latest));
    };
    tokio::join!(callers, provisioner);
}

async fn ensure(
    shared: &Shared,
    cluster: &Cluster,
    desk: &Desk,
    EnsureRequest { name, timeout, reply }: EnsureRequest,
) {
    let is_labelled =
        || shared.read(|state| state.engine.registry().get(&name).is_some_and(|tenant| tenant.is_labelled()));
    let work = async {
        if desk.is_open() && is_labelled()? {
            // The reconciler also says yes about a namespace that has stopped being its business.
            if let Ok(result) = desk.ask(&name).await
                && is_labelled()?
            {
                return result;
            }
        }
        once::ensure(&shared.settings, cluster, &name).await
    };
    let result = tokio::time::timeout(timeout, Box::pin(work)).await.unwrap_or_else(|_| {
        let cause = shared.status().error.map(|error| format!(": {error}")).unwrap_or_default();
        Err(Error::new(ErrorKind::Timeout, format!("{name} was not provisioned within {timeout:?}{cause}")))
    });
    let _ = reply.send(result);
}

/// An invalid or deleted profile is reported, and the last good one stays in force.
async fn follow_profile(shared: &Shared, cluster: &Cluster, profiles: &watch::Sender<Option<Profile>>) {
    if shared.settings.profile.is_some() {
        return;
    }
    let namespace = &shared.settings.fission_namespace;
    let mut reflector = Reflector::new(shared, cluster, Part::ProfileWatch, once::profile_query(namespace), Some);
    loop {
        let config_map = match reflector.next().await {
            Update::Listed(mut found) => found.pop(),
            Update::Applied(config_map) => Some(config_map),
            Update::Deleted(_) => None,
        };
        match once::profile_in(config_map.as_ref(), namespace) {
            Ok(profile) if profiles.borrow().as_ref() == Some(&profile) => shared.report_alive(Part::Profile),
            Ok(profile) => drop(profiles.send_replace(Some(profile))),
            Err(error) => shared.report_broken(Part::Profile, &error),
        }
    }
}

async fn reconcile(shared: &Shared, cluster: &Cluster, desk: &Desk, mut latest: watch::Receiver<Option<Profile>>) {
    loop {
        let profile = latest.borrow_and_update().clone();
        let run = async {
            match profile {
                Some(profile) => Box::pin(reconciler::run(shared, cluster, desk, Plan::new(profile))).await,
                None => pending().await,
            }
        };
        tokio::select! {
            () = run => {}
            Ok(()) = latest.changed() => {}
        }
    }
}
