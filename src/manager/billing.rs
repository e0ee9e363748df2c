//! The Rust API for usage and billing.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use super::{LONGEST_CALL, Manager};
use crate::{
    base::error::{Error, ErrorKind, Result},
    state::threads,
    usage::meter::Usage,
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
            let mut rest = Duration::ZERO;
            while let Some(batch) = shared.billing.wait_for_batch(rest) {
                let stored = catch_unwind(AssertUnwindSafe(|| store(&batch.json)));
                let result = matches!(stored, Ok(true)).then_some(());
                let refused = || Error::new(ErrorKind::Refused, "the billing callback has failed");
                rest = shared
                    .billing
                    .handle_sent(&batch, result.ok_or_else(refused));
            }
        })?;
        self.shared.use_billing_callback()?;
        let _ = start.send(());
        Ok(())
    }

    /// Ends the interval, and waits until the receiver has every event so far. Call it after the
    /// last call has finished and before [`Self::close`], which drops what is still queued.
    pub fn flush_billing(&self, timeout: Duration) -> Result<()> {
        self.shared.check_open()?;
        self.shared.billing.flush(timeout.min(LONGEST_CALL))
    }
}
