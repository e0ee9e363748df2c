//! Whether a tenant is served, by what the roles that are alive now say.

use std::{cell::OnceCell, collections::HashMap, time::SystemTime};

use nswatch::{
    Result, Role,
    internals::{
        Cluster, Confirmations, DesiredState, Object, Query, RoleProcess, Verdict, is_denied,
        list_announcements,
    },
};

use crate::{
    pod::Pod,
    tenant::{Row, Tenant},
};

/// The processes that have announced themselves, and the pods in Fission's namespace by name.
pub struct Roles {
    pub processes: Vec<RoleProcess>,
    /// An error if they may not be read. The Leases alone then count, and may be 30 seconds behind.
    pub pods: Result<HashMap<String, Pod>>,
}

impl Roles {
    pub async fn read(cluster: &Cluster, fission_namespace: &str) -> Result<Self> {
        // The Leases come first, so that none is of a pod newer than the list.
        let processes = list_announcements(cluster, fission_namespace).await?;
        match pods(cluster, fission_namespace).await {
            Err(error) if !is_denied(&error) => Err(error),
            pods => Ok(Self { processes, pods }),
        }
    }

    pub fn alive(&self) -> Alive<'_> {
        let now = SystemTime::now();
        let pod_is = |process: &RoleProcess, good: fn(&Pod) -> bool| match &self.pods {
            Ok(pods) if process.in_pod => pods.get(&process.pod).is_some_and(good),
            _ => true,
        };
        let processes = self.processes.iter();
        let processes: Vec<_> = processes
            .filter(|process| process.is_live(now) && pod_is(process, Pod::is_running))
            .collect();
        let has_ready = |role: &Role| {
            processes
                .iter()
                .any(|process| process.role == role.as_str() && pod_is(process, Pod::is_ready))
        };
        Alive {
            lacks_ready: [Role::Executor, Role::Router]
                .into_iter()
                .find(|role| !has_ready(role)),
            provisions: processes
                .iter()
                .any(|process| process.announcement.provisions),
            processes,
            confirmations: OnceCell::new(),
        }
    }
}

pub async fn pods(cluster: &Cluster, namespace: &str) -> Result<HashMap<String, Pod>> {
    let mut pods = HashMap::new();
    let mut keep = |pod: Object| pods.extend(Pod::of(pod).map(|pod| (pod.meta.name.clone(), pod)));
    let listed = cluster
        .list_each(&Query::new("/api/v1", Some(namespace), "pods"), &mut keep)
        .await;
    listed.map_err(|failure| failure.explain(format_args!("list pods in {namespace}")))?;
    Ok(pods)
}

/// The processes whose Lease is live and whose pod, if they have one, runs.
pub struct Alive<'a> {
    pub processes: Vec<&'a RoleProcess>,
    /// Whether one of them keeps the tenants' condition current.
    pub provisions: bool,
    /// A role that every call needs, and that has no process to take it.
    pub lacks_ready: Option<Role>,
    confirmations: OnceCell<Confirmations>,
}

impl Alive<'_> {
    /// Why a tenant is not served, if it is not.
    pub fn obstacle(&self, tenant: &Tenant, row: &Row, desired: &DesiredState) -> Option<String> {
        if let Some(cause) = row.withheld() {
            return Some(cause);
        }
        if !row.provisioned {
            return Some(format!("it {}", row.detail()));
        }
        let condition = tenant.condition.as_ref().filter(|_| self.provisions);
        let confirmations = self
            .confirmations
            .get_or_init(|| Confirmations::new(desired, &self.processes));
        match (confirmations.verdict(&tenant.meta, &[]), condition) {
            (Verdict::NotServed { message, .. }, _) => Some(message),
            (_, Some(condition)) if !condition.is_true() => Some(condition.message.clone()),
            (Verdict::Unconfirmed(message), None) => Some(message),
            (_, None) if self.provisions => {
                Some("the provisioner has not set its condition FissionServed".to_owned())
            }
            _ => self
                .lacks_ready
                .map(|role| format!("no pod of the {role} is ready")),
        }
    }
}
