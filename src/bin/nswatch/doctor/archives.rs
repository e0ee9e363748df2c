//! Tenants' keys for Fission's `internalAuth`, archives that nothing keeps apart, and those that their
//! tenant cannot read.

use std::collections::{BTreeMap, HashMap, HashSet};

use nswatch::{
    Result,
    internals::{Chart, MANAGED_BY, OURS, Object, Query, is_denied},
};

use super::{
    context::Doctor,
    finding::{Finding, helm_upgrade},
    workloads::Workload,
};
use crate::{
    served::Alive,
    storage::{Storage, Stranded},
    tenant::Tenant,
};
use nswatch::{Role, internals::Duty};

const SECRET: &str = "fission-internal-auth";

/// What a namespace has under that name.
#[derive(PartialEq)]
enum Key {
    Ours,
    Other(serde_json::Value),
}

pub async fn check(
    doctor: &mut Doctor<'_>,
    Chart { desired, settings }: &Chart,
    tenants: &[Tenant],
    static_namespaces: &HashSet<String>,
    workloads: &[Workload],
    alive: Option<&Alive<'_>>,
) {
    let storage = workloads
        .iter()
        .find(|workload| workload.part == Role::Storagesvc.as_str());
    let Some((storage, settings)) = storage.zip(settings.as_ref()) else {
        return;
    };
    check_stranded(doctor, tenants).await;
    if !storage.has_master_key {
        if !settings.archives.isolate {
            let message = "Fission signs no request to storagesvc, so any pod can list, read and delete every tenant's archives";
            let fix = helm_upgrade(&doctor.fission_namespace, "--set archives.isolate=true");
            doctor
                .notes
                .push(Finding::new("open-archives", "", message, fix));
        }
        return;
    }
    let unable = alive.and_then(cannot_use_keys);
    let gets_keys = unable.is_none();
    doctor.findings.extend(unable);

    let keys = match read_keys(doctor).await {
        Err(error) if is_denied(&error) => {
            let message = format!("the tenants' keys were not checked: {error}");
            let fix = "run doctor as a user who may list Secrets";
            doctor
                .notes
                .push(Finding::new("keys-unchecked", "", message, fix));
            return;
        }
        other => doctor.attempt("the tenants' keys", other),
    };
    let Some(keys) = keys else { return };
    let master = keys.get(&doctor.fission_namespace);
    // Fission's chart gives each static namespace the master.
    let needs_key = |name: &&String| !static_namespaces.contains(*name) && !desired.protects(name);
    let living = tenants.iter().filter(|tenant| !tenant.meta.terminating);
    for name in living.map(|tenant| &tenant.meta.name).filter(needs_key) {
        let replace = format!(
            "delete it, and the provisioner writes the tenant's own: kubectl delete -n {name} secret/{SECRET}"
        );
        doctor.findings.push(match keys.get(name) {
            Some(Key::Ours) => continue,
            Some(key) if Some(key) == master => {
                let message = format!("its Secret {SECRET} holds Fission's master key, with which its functions can reach every archive and every role");
                Finding::new("master-key-in-tenant", name, message, replace)
            }
            _ if !gets_keys => continue,
            Some(_) => {
                let message = format!("its Secret {SECRET} is not one that nswatch wrote, so it has no key of its own");
                Finding::new("missing-key", name, message, replace)
            }
            None => {
                let message = format!("it lacks the Secret {SECRET}, so it cannot build, or use an archive of 256 KiB or more");
                let fix = "turn the chart's archives.keys on, and see that a provisioner runs; its log says more";
                Finding::new("missing-key", name, message, fix)
            }
        });
    }
}

async fn check_stranded(doctor: &mut Doctor<'_>, tenants: &[Tenant]) {
    let ask = async {
        // A storage service that is down has a finding of its own.
        match Storage::find(doctor.cluster, &doctor.fission_namespace).await? {
            Some(storage) => storage.stranded(doctor.only).await,
            None => Ok(Vec::new()),
        }
    };
    let stranded = match ask.await {
        Ok(stranded) => stranded,
        Err(cause) => {
            let message = format!("the archives' owners were not checked: {cause}");
            let fix =
                "run doctor as an administrator, with a storagesvc of this version of nswatch";
            return doctor
                .notes
                .push(Finding::new("archives-unchecked", "", message, fix));
        }
    };
    let mut groups = BTreeMap::<_, Vec<&Stranded>>::new();
    for one in &stranded {
        let key = (&*one.namespace, one.former_owner.is_empty());
        groups.entry(key).or_default().push(one);
    }
    let living = tenants.iter().filter(|tenant| !tenant.meta.terminating);
    let living: HashSet<_> = living.map(|tenant| &*tenant.meta.name).collect();
    groups.retain(|(name, _), _| living.contains(name));
    for ((name, has_no_owner), all) in groups {
        let (check, cause, condition) = match has_no_owner {
            true => (
                "unowned-archives",
                "were uploaded in nobody's name",
                "if they are meant for it",
            ),
            false => (
                "restored-tenant",
                "belong to an earlier namespace of this name",
                "if it was restored from a backup",
            ),
        };
        let (count, package) = (all.len(), &all[0].package);
        let message = format!(
            "it cannot use {count} archive(s) that its Packages name, as in the Package {package}, since they {cause}"
        );
        let fix = format!("{condition}: nswatch reclaim {name}");
        doctor
            .findings
            .push(Finding::new(check, name, message, fix));
    }
}

/// The provisioner writes no key while a role that calls tenants' pods could not use it.
fn cannot_use_keys(alive: &Alive<'_>) -> Option<Finding> {
    let process = alive.processes.iter().find(|process| {
        (process.role.parse()).is_ok_and(|role: Role| role.has(Duty::SignsForPods))
            && process.announcement.synced
            && !process.announcement.features.contains("keys")
    })?;
    let message = format!(
        "the {} {} is too old to give tenants keys of their own, so they cannot build, or use an archive of 256 KiB or more",
        process.role, process.pod
    );
    let fix = "port Fission again with this version of nswatch, and run that image";
    Some(Finding::new("role-too-old", "", message, fix))
}

async fn read_keys(doctor: &Doctor<'_>) -> Result<HashMap<String, Key>> {
    let key = |Object { metadata, data, .. }| {
        let owner = metadata.labels.get(MANAGED_BY);
        let key = match owner.is_some_and(|owner| owner == OURS) {
            true => Key::Ours,
            false => Key::Other(data["secret"].clone()),
        };
        Some((metadata.namespace, key))
    };
    let secrets = Query::new("/api/v1", None, "secrets").named(SECRET);
    Ok(doctor.gather(secrets, key).await?.into_iter().collect())
}
