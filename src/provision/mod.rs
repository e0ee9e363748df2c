//! Gives each labelled tenant its ServiceAccounts, RoleBindings and confinement.

mod desk;
mod head_start;
mod once;
mod plan;
mod profile;
mod quantity;
mod reconciler;
mod spec;
mod writer;

use std::{future::pending, sync::Arc, time::Duration};

use desk::Desk;
use futures_util::{StreamExt, stream::FuturesUnordered};
pub use once::{load_plan, survey};
pub use plan::{Holdings, Plan, Site};
pub(crate) use profile::PodSecurity;
pub use profile::{Profile, has_default_for};
use tokio::sync::{mpsc, watch};

use crate::{
    Error, ErrorKind, Event, Result, Role,
    cluster::{
        client::Cluster,
        reflector::{Reflector, Update},
    },
    manager::{health::Part, shared::Shared},
    names::check_namespace,
};

/// The name under which the provisioner subscribes, for others to come after it.
pub const PROVISIONER: &str = "provisioner";

/// The API prefix of RBAC objects.
pub const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";
pub(crate) const ROLE_LABEL: &str = "nswatch.fission.io/role";
/// Tells a binding of this namespace from one of an earlier namesake.
pub(crate) const UID_ANNOTATION: &str = "nswatch.fission.io/tenant-uid";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const OURS: &str = "nswatch";

const NAMESPACE_VARIABLE: &str = "NSWATCH_FISSION_NAMESPACE";
const POD_NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

pub(crate) fn binding_name(role: Role) -> String {
    format!("nswatch-{role}")
}

/// The namespace of the chart's ConfigMap.
pub fn fission_namespace(named: Option<&str>) -> Result<String> {
    let variable = || std::env::var(NAMESPACE_VARIABLE).ok().filter(|name| !name.is_empty());
    let pod = || std::fs::read_to_string(POD_NAMESPACE_FILE).ok().map(|name| name.trim().to_owned());
    let name = named.map(str::to_owned).or_else(variable).or_else(pod).unwrap_or_else(|| "fission".to_owned());
    check_namespace(&name).map_err(|error| Error::invalid(format!("Fission's namespace: {error}")))?;
    Ok(name)
}

pub(crate) enum Notice {
    /// A tenant has joined, changed or left. Deliveries alone would not do: they are coalesced, and
    /// wait for the subscribers that come after the provisioner.
    Touched(Arc<str>),
    /// To be answered once the tenant is provisioned.
    Delivery(u64, Event),
}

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
