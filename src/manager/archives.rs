//! The manager's methods for tenants' keys and for the storage service.

use std::{collections::BTreeMap, time::Duration};

use super::{LONGEST_CALL, Manager};
use crate::{
    admission::refusal::Refusal,
    archives::{
        decision::Evidence,
        requests::{
            Allowance, ArchiveMigration, ArchiveRequest, ArchiveUse, ArchiveVerdict, Isolation,
            namespace_of, owner,
        },
    },
    base::error::{Error, ErrorKind, Result},
    keys::KeySecret,
    settings::chart::ChartSettings,
    tasks::archives::RecordsRequest,
};

impl Manager {
    /// What to sign with, in place of the master, for a pod in this namespace. `None` means the
    /// master, and an empty key no signature. It never waits: on [`ErrorKind::Timeout`], ask again.
    pub fn pod_key(&self, namespace: &str) -> Result<Option<String>> {
        let is_static = self.is_static(namespace)?;
        let keys = self.shared.archives.keys.load();
        match keys.ring() {
            Ok(Some(ring)) => Ok(match ring.get(namespace) {
                Some(KeySecret::Tenant(key)) => Some(key.value.clone()),
                // A pod with no key admits anyone, and could replay what the master signed.
                None if !is_static => Some(String::new()),
                _ => None,
            }),
            Err(unread) if !is_static && self.shared.tenant(namespace)?.is_some() => Err(unread),
            _ => Ok(None),
        }
    }

    /// Finds who sent a request to the storage service. If that is an owner and it asks for an
    /// archive, [`Self::may_use_archive`] decides next. It never waits: on [`ErrorKind::Timeout`],
    /// ask again.
    pub fn admit_archive_request(&self, request: &ArchiveRequest<'_>) -> Result<ArchiveVerdict> {
        self.admit_archive_request_with(request, "")
    }

    /// The same for a request with the header `X-Fission-Tenant-Token`, which a customer's needs.
    pub fn admit_archive_request_with(
        &self,
        request: &ArchiveRequest<'_>,
        token: &str,
    ) -> Result<ArchiveVerdict> {
        self.shared.check_open()?;
        if let Ok(target) = request.target()
            && let Some(name) = target.customer
        {
            let is_suspended = self
                .shared
                .tenant(name)?
                .is_some_and(|tenant| tenant.is_suspended());
            let refusal = match self.admit_customer(name, token)? {
                Ok(_) if is_suspended && request.method == "POST" => Refusal::suspended(name),
                Ok(uid) => return Ok(target.verdict(Some(owner(name, &uid)), request.id_prefix)),
                Err(refusal) => refusal,
            };
            return Ok(ArchiveVerdict::Refused(refusal.status, refusal.message));
        }
        let evidence = Evidence {
            isolation: self.isolation(!request.master.is_empty()),
            keys: &self.shared.archives.keys.load(),
            addresses: &self.shared.archives.addresses.load(),
        };
        evidence.decide(request)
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
        // Only the master's holder can have given such a caller its key, which is Fission's own.
        let is_as_in_stock = is_static
            || caller.ends_with('/') && self.shared.tenant(namespace_of(caller))?.is_none();
        self.with_chart(|chart| {
            let allowance = Allowance {
                shared_namespaces: chart
                    .map_or(&[], |chart| chart.between_tenants.shared_namespaces()),
                reads_unowned: is_as_in_stock || chart.is_none_or(|chart| !chart.archives.isolate),
                is_static: &|name| self.is_static(name) == Ok(true),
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
        if let Some(migration) = isolation.migration_from(marker)
            && self.ensure_requests.is_some()
        {
            let (reply, answer) = crossbeam_channel::bounded(1);
            let timeout = timeout.min(LONGEST_CALL);
            let _ = self
                .records_requests
                .send(RecordsRequest { timeout, reply });
            records = self.receive(&answer)?;
            records.retain(|archive, _| migration.covers(archive));
        }
        let marker = isolation.marker();
        Ok(ArchiveMigration { records, marker })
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
        let message = "the nswatch chart's settings have not been read";
        let chart = chart.map_err(|_| Error::new(ErrorKind::Timeout, message))?;
        Ok(look(chart.as_deref()))
    }
}
