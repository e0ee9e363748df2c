//! Lets the pool of a tenant that already has an environment start before the other roles are bound.
//! Their writes and reviews would compete with it for the control plane, and no call needs them.

use std::{sync::Arc, time::Duration};

use tokio::time::timeout;

use super::{
    PROVISIONER,
    waiters::{Waiters, WaitersOfRun},
};
use crate::{base::model::Role, cluster::client::Cluster, state::shared::Shared};

/// Enough for a busy control plane to turn a Deployment into a pod.
const LENGTH: Duration = Duration::from_millis(100);

pub(super) struct HeadStart<'a> {
    cluster: &'a Cluster,
    waiters: &'a Waiters,
    name: &'a Arc<str>,
}

impl<'a> HeadStart<'a> {
    /// Only the executor starts pools, and not sooner for a head start if it waits for the provisioner.
    pub fn offer(
        shared: &Shared,
        cluster: &'a Cluster,
        waiters: &'a Waiters,
        name: &'a Arc<str>,
        answered: &WaitersOfRun<'_>,
    ) -> Option<Self> {
        let offered = shared.settings.wait_for_role == Some(Role::Executor)
            && !answered.has_caller()
            && shared.read(|state| state.engine.dispatcher.has_follower(PROVISIONER)) == Ok(false);
        offered.then_some(Self {
            cluster,
            waiters,
            name,
        })
    }

    /// A refused or slow answer counts as no: this is never a reason to fail or stall.
    pub async fn is_useful(&self) -> bool {
        if self.waiters.is_pressed(self.name) {
            return false;
        }
        let path = format!(
            "/apis/fission.io/v1/namespaces/{}/environments?limit=1",
            self.name
        );
        matches!(timeout(LENGTH, self.cluster.get(&path)).await, Ok(Ok(Some(list))) if list["items"][0].is_object())
    }

    pub async fn give(&self) {
        tracing::debug!(
            "the pool of {} gets up to {LENGTH:?} before the other roles are bound",
            self.name
        );
        let _ = timeout(LENGTH, self.waiters.pressed(self.name)).await;
    }
}
