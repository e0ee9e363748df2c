//! The manager's methods for tenants' keys and for the storage service.

use std::{collections::BTreeMap, time::Duration};

use super::{LONGEST_CALL, Manager};
use crate::{
    archives::requests::{
        Allowance, ArchiveMigration, ArchiveRequest, ArchiveUse, ArchiveVerdict, Isolation,
        namespace_of, owner,
    },
    base::{
        error::{Error, ErrorKind, Result},
        model::Source,
        names::is_dns_label,
    },
    keys::{KeyRing, KeySecret, Master},
    settings::chart::ChartSettings,
    state::{archives::Keys, threads::lock},
    tasks::archives::RecordsRequest,
};

/// The owner that asks, or `None` for a caller that may do anything.
type Identified = Result<Option<String>, ArchiveVerdict>;

fn not_yet(message: impl AsRef<str>) -> Error {
    Error::new(ErrorKind::Timeout, message)
}

fn unread_keys() -> Error {
    not_yet("the tenants' keys have not been read yet")
}

fn refused(status: u16, text: impl Into<String>) -> Identified {
    Err(ArchiveVerdict::Refused(status, text.into()))
}

impl Manager {
    /// What to sign with, in place of the master, for a pod in this namespace. `None` means the
    /// master, and an empty key no signature. It never waits: on [`ErrorKind::Timeout`], ask again.
    pub fn pod_key(&self, namespace: &str) -> Result<Option<String>> {
        let (is_tenant, is_static) = (self.is_tenant(namespace)?, self.is_static(namespace)?);
        Ok(match &*lock(&self.shared.archives.keys) {
            Keys::Known(ring) => match ring.get(namespace) {
                Some(KeySecret::Tenant(key)) => Some(key.value.clone()),
                // A pod with no key admits anyone, and could replay what the master signed.
                None if !is_static => Some(String::new()),
                _ => None,
            },
            Keys::Unknown if is_tenant && !is_static && self.has_cluster() => {
                return Err(unread_keys());
            }
            _ => None,
        })
    }

    /// Finds who sent a request to the storage service. If that is an owner and it asks for an
    /// archive, [`Self::may_use_archive`] decides next. It never waits: on [`ErrorKind::Timeout`],
    /// ask again.
    pub fn admit_archive_request(&self, request: &ArchiveRequest<'_>) -> Result<ArchiveVerdict> {
        self.shared.read(|_| ())?;
        let target = match request.target() {
            Ok(target) => target,
            Err(refusal) => return Ok(refusal),
        };
        let sender = match Master::new(request.master, request.old_master) {
            Some(master) => self.signer(request, &master)?,
            None => self.sender(request)?,
        };
        let caller = match (sender, target.tenant) {
            (Ok(None), Some(tenant)) => self.owner_named(tenant, !request.master.is_empty())?,
            (Ok(Some(own)), Some(tenant)) if namespace_of(&own) != tenant => {
                refused(403, "only an administrator may act as another tenant")
            }
            (sender, _) => sender,
        };
        Ok(match caller {
            Ok(caller) => target.verdict(caller, request.id_prefix),
            Err(refusal) => refusal,
        })
    }

    /// Whether an admitted caller may use an archive that has this record, or none.
    pub fn may_use_archive(
        &self,
        caller: &str,
        wanted: ArchiveUse,
        record: Option<&str>,
    ) -> Result<bool> {
        // The stock command uploads in nobody's name, and static namespaces rely on that.
        let is_static = self.is_static(namespace_of(caller))?;
        self.with_chart(|chart| {
            let allowance = Allowance {
                shared_namespaces: chart
                    .map_or(&[], |chart| chart.between_tenants.shared_namespaces()),
                reads_unowned: is_static || chart.is_none_or(|chart| !chart.archives.isolate),
            };
            allowance.permits(caller, wanted, record)
        })
    }

    /// What must be stored before an owner is served. `marker` is the stored one, or empty. Call it
    /// every second, so that a Package made after isolation began gives nobody an archive. It reads
    /// the cluster only when there is something to migrate.
    pub fn archive_migration(
        &self,
        is_signed: bool,
        marker: &str,
        timeout: Duration,
    ) -> Result<ArchiveMigration> {
        let mut records = BTreeMap::new();
        // A chart that seems to be absent for a moment must not bring a second migration.
        if self.with_chart(|chart| chart.is_none())? {
            let marker = marker.to_owned();
            return Ok(ArchiveMigration { records, marker });
        }
        let isolation = self.isolation(is_signed)?;
        if isolation.needs_migration(marker) && self.has_cluster() {
            let (reply, answer) = crossbeam_channel::bounded(1);
            let timeout = timeout.min(LONGEST_CALL);
            let _ = self
                .records_requests
                .send(RecordsRequest { timeout, reply });
            records = self.receive(&answer)?;
        }
        let marker = isolation.marker().to_owned();
        Ok(ArchiveMigration { records, marker })
    }

    fn signer(&self, request: &ArchiveRequest<'_>, master: &Master) -> Result<Identified> {
        let Some(signature) = request.parsed_signature() else {
            let text = "the request has no signature, or one that is over a minute old";
            return Ok(refused(401, text));
        };
        if master.has_signed(&signature, None) {
            return Ok(Ok(None));
        }
        let (keys, no_keys) = (lock(&self.shared.archives.keys), KeyRing::default());
        let ring = match &*keys {
            Keys::Unknown if self.has_cluster() => return Err(unread_keys()),
            Keys::Known(ring) => ring,
            _ => &no_keys,
        };
        // The master may have changed since the host started.
        let is_masters = |namespace| {
            (ring.master.iter().chain([master]))
                .any(|master| master.has_signed(&signature, namespace))
        };
        if is_masters(None) {
            return Ok(Ok(None));
        }
        let named = request.namespace;
        if is_dns_label(named) && (ring.is_signed_by(named, &signature) || is_masters(Some(named)))
        {
            let uid = ring.tenant_key(named).map_or("", |key| &key.uid);
            return Ok(Ok(Some(owner(named, uid))));
        }
        if let Some((name, uid)) = ring.signer(&signature) {
            return Ok(Ok(Some(owner(name, uid))));
        }
        let text = "the request is signed with neither the master nor a tenant's present key";
        Ok(refused(401, text))
    }

    fn sender(&self, request: &ArchiveRequest<'_>) -> Result<Identified> {
        if request.is_from_own_pod() || self.isolation(false)? == Isolation::Off {
            return Ok(Ok(None));
        }
        let Some(peer) = request.peer else {
            return Ok(refused(403, "the request has no source address"));
        };
        let addresses = lock(&self.shared.archives.addresses);
        let namespace = addresses.namespace_at(peer).map(|namespace| {
            let mut elsewhere = request.default_pod_namespaces.iter();
            let is_default = elsewhere.any(|name| name == namespace);
            if is_default { "default" } else { namespace }
        });
        // A pod runs for a moment before its address is reported.
        let found = namespace.and_then(|namespace| addresses.owner(namespace));
        found.map(|owner| Ok(Some(owner))).ok_or_else(|| {
            not_yet(format!(
                "no running pod is known to have the address {peer}: ask from a pod, or through a port-forward"
            ))
        })
    }

    fn owner_named(&self, tenant: &str, is_signed: bool) -> Result<Identified> {
        if self.isolation(is_signed)? == Isolation::Off {
            return Ok(Ok(None));
        }
        let found = if is_signed {
            match &*lock(&self.shared.archives.keys) {
                Keys::Unknown if self.has_cluster() => return Err(unread_keys()),
                Keys::Known(ring) => ring.tenant_key(tenant).map(|key| owner(tenant, &key.uid)),
                _ => None,
            }
        } else {
            let addresses = lock(&self.shared.archives.addresses);
            if addresses.namespaces.is_none() {
                return Err(not_yet("the namespaces have not been listed yet"));
            }
            addresses.owner(tenant)
        };
        Ok(match found {
            Some(owner) => Ok(Some(owner)),
            None => refused(404, format!("{tenant} is no tenant, or has no key")),
        })
    }

    fn isolation(&self, is_signed: bool) -> Result<Isolation> {
        let of = |chart: &ChartSettings| Isolation::new(&chart.archives, is_signed);
        let isolation = self.with_chart(|chart| chart.map_or(Isolation::Off, of))?;
        if isolation == Isolation::Full && !is_signed {
            self.shared.archives.needs_addresses.notify_one();
        }
        Ok(isolation)
    }

    fn with_chart<T>(&self, look: impl FnOnce(Option<&ChartSettings>) -> T) -> Result<T> {
        let chart = self.shared.chart_to_enforce();
        let chart =
            chart.map_err(|_| not_yet("the nswatch chart's settings have not been read"))?;
        Ok(look(chart.as_deref()))
    }

    fn is_static(&self, namespace: &str) -> Result<bool> {
        self.shared.read(|state| {
            let tenant = state.engine.registry().get(namespace);
            tenant.is_some_and(|tenant| tenant.sources.contains(Source::Env))
        })
    }

    fn has_cluster(&self) -> bool {
        self.ensure_requests.is_some()
    }
}
