//! The Rust API for usage and billing.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use super::{LONGEST_CALL, Manager};
use crate::{
    base::error::{Error, ErrorKind, Result},
    state::{shared::Condition, threads},
    usage::{
        events::batch_json,
        meter::Usage,
        outbox::Settled,
        pace::{Outcome, Pace},
        record::{Item, Kind, Payer, Resources},
    },
};

impl Manager {
    /// The totals of the calls that were finished, of those refused, and of billing events.
    pub fn usage(&self) -> Result<Usage> {
        self.shared.check_open()?;
        Ok(self.shared.billing.usage())
    }

    /// Turns counting on, and has usage records and lifecycle events go to `store` in place of the
    /// chart's URL. It runs on a thread of its own, and gets a JSON array of CloudEvents. Unless it
    /// returns true they come again, with the same ids. A manager takes one such callback.
    pub fn set_billing_callback(
        &self,
        mut store: impl FnMut(&str) -> bool + Send + 'static,
    ) -> Result<()> {
        let shared = self.shared.clone();
        let (start, started) = crossbeam_channel::bounded(1);
        threads::spawn("nswatch-billing", &[&self.shared.threads], move || {
            let Ok(()) = started.recv() else { return };
            let _logs = tracing::dispatcher::set_default(&shared.logs);
            let (mut pace, mut rest) = (Pace::default(), Duration::ZERO);
            while let Some(batch) = shared.billing.wait_for_batch(rest, pace.batch_size) {
                let stored = catch_unwind(AssertUnwindSafe(|| store(&batch_json(&batch))));
                let refused = || Error::new(ErrorKind::Refused, "the billing callback has failed");
                let result = matches!(stored, Ok(true)).then_some(()).ok_or_else(refused);
                let mut settled = Settled::new();
                rest = match pace.handle(batch.len(), result.as_ref().err()) {
                    Outcome::Again(rest) => rest,
                    Outcome::Delivered | Outcome::Refused => {
                        settled.extend(batch.iter().map(|event| (event.id.clone(), None)));
                        Duration::ZERO
                    }
                };
                shared
                    .billing
                    .handle_sent(batch.len(), &result, &mut settled);
            }
        })?;
        self.shared.use_billing_callback()?;
        let _ = start.send(());
        Ok(())
    }

    /// Whether billing events have a receiver, and the tenants are known.
    pub fn is_billing(&self) -> Result<bool> {
        let is_synced = self.shared.read(|state| state.meets(&Condition::Synced))?;
        Ok(is_synced && self.shared.billing.has_receiver())
    }

    /// Bills a tenant for more of a build's time.
    pub fn count_build(&self, tenant: &str, environment: &str, time: Duration) -> Result<()> {
        let used = Resources {
            build_seconds: time.as_secs_f64(),
            ..Resources::default()
        };
        self.count_resources(tenant, "", Item::new(Kind::Build, "", environment), used)
    }

    /// Reports what a tenant's archives take now. It is ignored unless `uid` is empty or the tenant's.
    pub fn count_storage(&self, tenant: &str, uid: &str, bytes: u64) -> Result<()> {
        let used = Resources {
            storage_bytes: bytes,
            ..Resources::default()
        };
        self.count_resources(tenant, uid, Item::new(Kind::Storage, "", ""), used)
    }

    fn count_resources(&self, name: &str, uid: &str, item: Item, used: Resources) -> Result<()> {
        if let Some(tenant) = self
            .shared
            .tenant(name)?
            .filter(|tenant| uid.is_empty() || tenant.uid() == uid)
        {
            self.shared
                .billing
                .meter()
                .count_resources((Payer::of(&tenant), item), used);
        }
        Ok(())
    }

    /// Ends the interval, and waits until every event so far is with the receiver or, if that takes
    /// over two seconds, in the cluster's backlog. Call it after the last call has finished and
    /// before [`Self::close`], which drops what is still queued.
    pub fn flush_billing(&self, timeout: Duration) -> Result<()> {
        self.shared.check_open()?;
        self.shared.billing.flush(timeout.min(LONGEST_CALL))
    }
}
