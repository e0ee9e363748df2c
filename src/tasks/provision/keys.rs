//! Says when the provisioner may give tenants keys. A role that still signs with the master could
//! start no function in a tenant that has one.

use std::{cell::Cell, time::Duration};

use tokio::sync::Notify;

use super::roster::{Change, Roster};
use crate::{
    base::roles::Role, cluster::client::Cluster, keys::KEYS_FEATURE, state::shared::Shared,
};

/// Provisioning waits this long to learn of the master and the roles, and then starts without keys.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) async fn follow(shared: &Shared, cluster: &Cluster) {
    let (are_ready, is_late) = (Cell::new(None), Cell::new(false));
    let publish = || {
        let master = match shared.archives.master.borrow().clone() {
            Some(Some(master)) => are_ready.get().map(|ready: bool| ready.then_some(master)),
            other => other,
        };
        let master = master.or(is_late.get().then_some(None));
        let latest = &shared.archives.master_to_provision;
        latest.send_if_modified(|old| std::mem::replace(old, master) != *old);
    };
    let follow_master = async {
        let mut masters = shared.archives.master.subscribe();
        publish();
        while masters.changed().await.is_ok() {
            publish();
        }
    };
    // Once they are ready they count as such, so that a role's restart costs no lists.
    let await_roles = async {
        let mut masters = shared.archives.master.subscribe();
        drop(
            masters
                .wait_for(|master| matches!(master, Some(Some(_))))
                .await,
        );
        let (roster, done) = (Roster::default(), Notify::new());
        let look = |_: Change<'_>| {
            if are_ready.get() != Some(true) {
                are_ready.set(Some(all_sign_for_tenants(shared, &roster)));
                publish();
            }
            if are_ready.get() == Some(true) {
                done.notify_one();
            }
        };
        tokio::select! {
            () = roster.follow(shared, cluster, look) => {}
            () = done.notified() => {}
        }
    };
    let give_up = async {
        shared.policy().await;
        tokio::time::sleep(PATIENCE).await;
        is_late.set(true);
        publish();
    };
    tokio::join!(follow_master, await_roles, give_up);
}

fn all_sign_for_tenants(shared: &Shared, roster: &Roster) -> bool {
    let executors = roster.have_feature(Role::Executor, KEYS_FEATURE);
    let builders = roster.have_feature(Role::Buildermgr, KEYS_FEATURE);
    // This process's own Lease may not be written yet.
    let is_one = shared.settings.own.role == Some(Role::Executor)
        && shared.read(|state| state.features.contains(KEYS_FEATURE)) == Ok(true);
    (is_one || !executors.is_empty()) && !executors.contains(&false) && !builders.contains(&false)
}
