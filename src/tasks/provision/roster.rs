//! The processes of Fission's roles that are alive now, from their Leases.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use crate::{
    base::{
        object::{Meta, Object},
        roles::Role,
    },
    cluster::client::Cluster,
    provisioning::{
        announcement::{Announcement, COORDINATION, RENEW_EVERY, RoleProcess, VALID_FOR},
        desired::DesiredState,
        served::{Confirmations, Verdict},
    },
    state::shared::Shared,
    tasks::{
        announcer::leases,
        reflector::{Reflector, Update},
    },
};

struct Entry {
    process: RoleProcess,
    lease_uid: String,
    /// On the roster's clock.
    expires: Duration,
}

/// What an update means for tenants.
pub(super) enum Change<'a> {
    /// A process came, went or changed what it follows.
    Processes,
    /// A process has confirmed more tenants, or fewer.
    Tenants(&'a Announcement),
}

#[derive(Default)]
pub(super) struct Roster {
    /// By the name of the Lease.
    live: RefCell<BTreeMap<String, Entry>>,
    /// Made when first needed after a change.
    confirmations: RefCell<Option<Confirmations>>,
}

impl Roster {
    pub fn verdict(&self, desired: &DesiredState, namespace: &Meta, lacking: &[String]) -> Verdict {
        let live = self.live.borrow();
        let condense = || {
            Confirmations::new(
                desired,
                &Vec::from_iter(live.values().map(|entry| &entry.process)),
            )
        };
        self.confirmations
            .borrow_mut()
            .get_or_insert_with(condense)
            .verdict(namespace, lacking)
    }

    /// For each live process of a role, whether it has announced a feature.
    pub fn have_feature(&self, role: Role, feature: &str) -> Vec<bool> {
        let live = self.live.borrow();
        let processes = live.values().map(|entry| &entry.process);
        processes
            .filter(|process| process.role == role.as_str())
            .map(|process| process.announcement.features.contains(feature))
            .collect()
    }

    /// Leases expire by a clock that moves only while renewals arrive, our own among them. So
    /// neither an outage nor another machine's clock makes a live process look dead.
    pub async fn follow(&self, shared: &Shared, cluster: &Cluster, on_change: impl Fn(Change<'_>)) {
        let on_change = |change: Change<'_>| {
            self.confirmations.take();
            on_change(change);
        };
        let namespace = &shared.settings.fission_namespace;
        let mut reflector = Reflector::new(shared, cluster, None, leases(namespace), Some);
        let (mut clock, mut last_update) = (Duration::ZERO, Instant::now());
        loop {
            let update = reflector.next().await;
            clock += std::mem::replace(&mut last_update, Instant::now())
                .elapsed()
                .min(RENEW_EVERY);
            let mut has_changed = match update {
                Update::Listed(all) => {
                    self.live.borrow_mut().clear();
                    all.iter().for_each(|lease| {
                        _ = self.insert(lease, |process| clock + time_left(process))
                    });
                    true
                }
                Update::Deleted(lease) => self
                    .live
                    .borrow_mut()
                    .remove(&lease.metadata.name)
                    .is_some(),
                Update::Applied(lease) => {
                    let has_withdrawn = |process: &RoleProcess| process.renewed == UNIX_EPOCH;
                    let old = self.insert(&lease, |process| {
                        if has_withdrawn(process) {
                            clock
                        } else {
                            clock + VALID_FOR
                        }
                    });
                    let live = self.live.borrow();
                    let new = live
                        .get(&lease.metadata.name)
                        .map(|entry| &entry.process.announcement);
                    match old.as_ref().zip(new) {
                        Some((old, new))
                            if (old.synced, &old.selector) == (new.synced, &new.selector) =>
                        {
                            if old != new {
                                on_change(Change::Tenants(new));
                            }
                            false
                        }
                        _ => true,
                    }
                }
            };
            let expired = Vec::from_iter(
                self.live
                    .borrow_mut()
                    .extract_if(.., |_, entry| entry.expires <= clock),
            );
            has_changed |= !expired.is_empty();
            if has_changed {
                on_change(Change::Processes);
            }
            // A pod's Lease goes with the pod. One that stays after a failure here is met again at
            // the next start.
            for (name, entry) in expired.iter().filter(|(_, entry)| !entry.process.in_pod) {
                let path = format!("{COORDINATION}/namespaces/{namespace}/leases/{name}");
                if cluster.delete(&path, &entry.lease_uid).await.is_err() {
                    break;
                }
            }
        }
    }

    /// Returns what the process said before.
    fn insert(
        &self,
        lease: &Object,
        expires: impl Fn(&RoleProcess) -> Duration,
    ) -> Option<Announcement> {
        let process = RoleProcess::of(lease)?;
        let entry = Entry {
            expires: expires(&process),
            lease_uid: lease.metadata.uid.clone(),
            process,
        };
        let old = self
            .live
            .borrow_mut()
            .insert(lease.metadata.name.clone(), entry);
        old.map(|old| old.process.announcement)
    }
}

/// A list does not say when we would have heard of a renewal, so there the writer's clock must do.
fn time_left(process: &RoleProcess) -> Duration {
    let age = SystemTime::now()
        .duration_since(process.renewed)
        .unwrap_or_default();
    VALID_FOR.saturating_sub(age)
}
