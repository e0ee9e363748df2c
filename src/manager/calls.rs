//! The Rust API for the router and the trigger roles.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{LONGEST_CALL, Manager};
use crate::{
    admission::{
        callers::{Check, Credential},
        decision::{CallRequest, Conditions, decide},
        limits::Permit,
        refusal::Refusal,
        sources::{Callee, DirectCall},
        triggers::TriggerCall,
    },
    base::{
        error::{Error, ErrorKind, Result},
        model::Tenant,
    },
    settings::calls::{CallerSettings, Limits},
    state::{
        billing::now,
        limit_store::{Answer, SharedPermit},
        shared::Shared,
    },
    usage::{
        meter::Account,
        record::{Counts, Item, Kind, Payer},
    },
};

/// In this router, and in the store that all share.
type Permits = (Permit, Option<SharedPermit>);

/// An admitted call. It counts against its tenant's concurrent calls until it is dropped, and is
/// usage only if it is finished.
pub struct Call {
    shared: Arc<Shared>,
    tenant: Option<Arc<Tenant>>,
    caller: Option<String>,
    permits: Option<Permits>,
    account: Option<Account>,
    admitted_at: Instant,
}

impl Call {
    /// The caller's name, if it had to prove it.
    pub fn caller(&self) -> Option<&str> {
        self.caller.as_deref()
    }

    /// Ends it, with the response's HTTP status and the sizes of both bodies.
    pub fn finish(self, status: u32, bytes_in: u64, bytes_out: u64) {
        let counts = Counts::of_call(status, self.admitted_at.elapsed(), bytes_in, bytes_out);
        let (now, mut meter) = (now(), self.shared.billing.meter());
        meter.note(self.tenant.as_deref(), None, now);
        if let Some(account) = self.account {
            meter.count(account, counts);
        }
    }

    /// Ends it with a refusal of the host's own, which is not billed.
    pub fn refuse(self, status: u16) {
        self.shared
            .billing
            .meter()
            .note(self.tenant.as_deref(), Some(status), now());
    }

    pub(crate) fn needs_finish(&self) -> bool {
        self.permits.is_some() || self.account.is_some()
    }
}

/// A refusal is an answer, and a review that is under way is not.
pub(super) enum NotAdmitted {
    Refused(Refusal),
    Pending,
}

impl NotAdmitted {
    pub fn sort<T>(result: Result<T, Self>) -> Result<Result<T, Refusal>> {
        match result {
            Ok(admitted) => Ok(Ok(admitted)),
            Err(Self::Refused(refusal)) => Ok(Err(refusal)),
            Err(Self::Pending) => Err(Error::new(
                ErrorKind::Timeout,
                "the caller's review is under way: ask again",
            )),
        }
    }
}

impl From<Refusal> for NotAdmitted {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl Manager {
    /// Decides whether a call may reach its function, by the tenant's suspension and plan and the
    /// chart's `callers`. It waits only for the review of a token that it has no verdict on. If
    /// that outlasts the timeout, the error is [`ErrorKind::Timeout`]: the review goes on, so ask
    /// again. So it is for a direct call whose source is not known yet. After any other error,
    /// answer 503. With the chart's `limits.store` it also waits for that, for 250 ms at most and
    /// whatever the timeout.
    pub fn admit(
        &self,
        request: CallRequest<'_>,
        timeout: Duration,
    ) -> Result<Result<Call, Refusal>> {
        let tenant = self.shared.tenant(request.tenant)?;
        let verdict =
            NotAdmitted::sort(self.try_admit(request, tenant.as_ref(), timeout.min(LONGEST_CALL)))?;
        if let Err(refusal) = &verdict {
            self.shared
                .billing
                .meter()
                .note(tenant.as_deref(), Some(refusal.status), now());
        }
        Ok(verdict)
    }

    fn try_admit(
        &self,
        request: CallRequest<'_>,
        known: Option<&Arc<Tenant>>,
        timeout: Duration,
    ) -> Result<Call, NotAdmitted> {
        let tenant = known.map(|tenant| &**tenant);
        let chart = self.shared.chart_to_enforce();
        let chart = chart.map_err(|error| Refusal::cannot_tell(&error.to_string()))?;
        let Conditions {
            source,
            callers,
            limits,
        } = decide(request, tenant, chart.as_deref())?;
        if let Some(source) = source {
            self.check_source(request.tenant, source)?;
        }
        let uid = tenant.map(Tenant::uid).unwrap_or_default();
        let caller = callers
            .map(|callers| self.identify(request, uid, callers, timeout))
            .transpose()?;
        // Without a plan too, so that the call counts against one that is set while it runs.
        let limits = limits.unwrap_or_default();
        let is_shared = limits.is_any()
            && chart
                .as_ref()
                .is_some_and(|chart| !chart.limits.store.url.is_empty());
        let permits = tenant.map(|tenant| self.hold_to(limits, tenant, is_shared));
        let counts =
            chart.is_some_and(|chart| chart.usage.enabled) || self.shared.has_billing_callback();
        Ok(Call {
            shared: self.shared.clone(),
            tenant: known.cloned(),
            caller,
            permits: permits.transpose()?,
            account: counts.then(|| {
                let payer = tenant.map_or_else(|| Payer::named(request.tenant), Payer::of);
                (payer, Item::new(Kind::Calls, request.function, ""))
            }),
            admitted_at: Instant::now(),
        })
    }

    fn hold_to(
        &self,
        limits: Limits,
        tenant: &Tenant,
        is_shared: bool,
    ) -> Result<Permits, NotAdmitted> {
        let (calls, name, uid) = (&self.shared.calls, &tenant.name, tenant.uid());
        if !is_shared {
            return Ok((calls.limiters().admit(name, uid, limits)?, None));
        }
        let (own, asked) = (calls.limiters().enter(name, uid, limits)?, Instant::now());
        let (answer, shared) = calls.store.ask(uid, limits);
        match answer {
            Answer::Admitted => {}
            Answer::Unavailable => calls.limiters().use_rate(name, limits)?,
            Answer::Refused(excess) => {
                return Err(calls
                    .limiters()
                    .handle_excess(name, limits, excess, asked)
                    .into());
            }
            Answer::Busy => return Err(NotAdmitted::Pending),
        }
        Ok((own, shared))
    }

    /// `None` for a namespace that is no tenant.
    fn is_only_static(&self, name: &str) -> Option<bool> {
        Some(!self.shared.tenant(name).ok()??.is_followed())
    }

    fn check_source(&self, namespace: &str, call: DirectCall<'_>) -> Result<(), NotAdmitted> {
        let is_static = |name: &str| self.is_only_static(name) == Some(true);
        let callee = Callee {
            namespace,
            fission_namespace: &self.shared.settings.fission_namespace,
            is_static: &is_static,
        };
        match callee.admits(call, self.shared.calls.sources.load().as_deref()) {
            Some(true) => Ok(()),
            Some(false) => Err(Refusal::not_by_a_route().into()),
            None => {
                self.shared.calls.needs_sources.notify_one();
                Err(NotAdmitted::Pending)
            }
        }
    }

    pub(super) fn identify(
        &self,
        request: CallRequest<'_>,
        uid: &str,
        settings: &CallerSettings,
        timeout: Duration,
    ) -> Result<String, NotAdmitted> {
        let token = request.token.unwrap_or_default();
        let credential = Credential::new(token, (request.tenant, uid), request.function, settings)
            .ok_or_else(|| Refusal::unauthenticated(&settings.audience))?;
        if self.ensure_requests.is_none() {
            return Err(Refusal::cannot_tell("it has no cluster to ask").into());
        }
        match self.shared.calls.check(&credential, timeout) {
            Check::Allowed(name) => Ok(name),
            Check::Refused(refusal) => Err(refusal.into()),
            Check::Pending | Check::NeedsOrigin => Err(NotAdmitted::Pending),
        }
    }

    /// Says how a trigger role must make its call to the router, given the call's path as it goes
    /// on the wire. A path that could lead to another function is [`ErrorKind::Refused`]. While this
    /// process has no token yet, the error is [`ErrorKind::Timeout`].
    pub fn prepare_trigger_call(&self, path: &str, timeout: Duration) -> Result<TriggerCall> {
        self.shared.check_open()?;
        let chart = self.shared.chart_to_enforce()?;
        let is_static = |name: &str| self.is_only_static(name);
        TriggerCall::prepare(path, chart.as_deref(), is_static, |audience| {
            self.shared
                .calls
                .own_token(audience, timeout.min(LONGEST_CALL))
        })
    }
}
