//! The Rust API for the router and the trigger roles.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{LONGEST_CALL, Manager};
use crate::{
    admission::{
        callers::{Check, Credential},
        limits::Permit,
        refusal::Refusal,
        triggers::TriggerCall,
    },
    base::{
        error::{Error, ErrorKind, Result},
        model::Tenant,
        paths::has_dot_segment,
    },
    settings::{calls::CallerSettings, chart::ChartSettings},
    state::shared::Shared,
    usage::meter::{Account, Counts},
};

/// A call to a function, before it is admitted.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct CallRequest<'a> {
    /// The function's namespace.
    pub tenant: &'a str,
    /// The function's name.
    pub function: &'a str,
    /// The header `X-Fission-Tenant-Token`.
    pub token: Option<&'a str>,
    /// It came by a trigger that its tenant has marked public, and so needs no token.
    pub is_public: bool,
}

impl<'a> CallRequest<'a> {
    /// A call with no token.
    pub fn new(tenant: &'a str, function: &'a str) -> Self {
        Self {
            tenant,
            function,
            token: None,
            is_public: false,
        }
    }
}

/// An admitted call. It counts against its tenant's concurrent calls until it is dropped, and is
/// usage only if it is finished.
pub struct Call {
    shared: Arc<Shared>,
    caller: Option<String>,
    permit: Option<Permit>,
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
        if let Some(account) = self.account {
            let counts = Counts::of_call(status, self.admitted_at.elapsed(), bytes_in, bytes_out);
            self.shared.billing.meter().count(account, counts);
        }
    }

    pub(crate) fn needs_finish(&self) -> bool {
        self.permit.is_some() || self.account.is_some()
    }
}

/// A refusal is an answer, and a review that is under way is not.
enum NotAdmitted {
    Refused(Refusal),
    Pending,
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
    /// again. After any other error, answer 503.
    pub fn admit(
        &self,
        request: CallRequest<'_>,
        timeout: Duration,
    ) -> Result<Result<Call, Refusal>> {
        let tenant = self
            .shared
            .read(|state| state.engine.registry().get(request.tenant).cloned())?;
        match self.judge(request, tenant.as_deref(), timeout.min(LONGEST_CALL)) {
            Ok(call) => Ok(Ok(call)),
            Err(NotAdmitted::Refused(refusal)) => {
                self.shared.billing.meter().count_refusal(refusal.status);
                Ok(Err(refusal))
            }
            Err(NotAdmitted::Pending) => Err(Error::new(
                ErrorKind::Timeout,
                "the caller's review is under way: ask again",
            )),
        }
    }

    fn judge(
        &self,
        request: CallRequest<'_>,
        tenant: Option<&Tenant>,
        timeout: Duration,
    ) -> Result<Call, NotAdmitted> {
        let name = request.tenant;
        let chart = self.shared.chart_to_enforce();
        let chart = chart.map_err(|error| Refusal::cannot_tell(&error.to_string()))?;
        let (chart, plan) = (chart.as_deref(), tenant.and_then(Tenant::plan));
        let callers = chart
            .map(|chart| &chart.callers)
            .filter(|callers| callers.is_authenticated());
        if tenant.is_none()
            && (callers.is_some() || chart.is_some_and(|chart| !chart.plans.is_empty()))
        {
            return Err(Refusal::no_tenant(name).into());
        }
        if tenant.is_some_and(Tenant::is_suspended) {
            return Err(Refusal::suspended(name).into());
        }
        let limits = |plan| Some(chart?.plans.get(plan)?.limits);
        let limits = plan.map(|plan| limits(plan).ok_or_else(|| Refusal::unknown_plan(name)));
        let limits = limits.transpose()?;
        let caller = callers.filter(|_| !request.is_public);
        let caller = caller
            .map(|callers| self.identify(request, callers, timeout))
            .transpose()?;
        let permit = tenant.zip(limits);
        let permit =
            permit.map(|(tenant, limits)| self.shared.calls.limiters().admit(&tenant.name, limits));
        let counts =
            chart.is_some_and(|chart| chart.usage.enabled) || self.shared.has_billing_callback();
        Ok(Call {
            shared: self.shared.clone(),
            caller,
            permit: permit.transpose()?,
            account: counts.then(|| Account {
                tenant: tenant.map_or_else(|| name.into(), |tenant| tenant.name.clone()),
                uid: tenant.map(Tenant::uid).unwrap_or_default().into(),
                plan: plan.map(Box::from),
                function: request.function.into(),
            }),
            admitted_at: Instant::now(),
        })
    }

    fn identify(
        &self,
        request: CallRequest<'_>,
        settings: &CallerSettings,
        timeout: Duration,
    ) -> Result<String, NotAdmitted> {
        let token = request.token.unwrap_or_default();
        let credential = Credential::new(token, request.tenant, request.function, settings)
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
        self.shared.read(|_| ())?;
        let confines = |chart: &Arc<ChartSettings>| {
            chart.between_tenants.enforce || chart.callers.is_authenticated()
        };
        let Some(chart) = self.shared.chart_to_enforce()?.filter(confines) else {
            return Ok(TriggerCall {
                token: None,
                follows_redirects: true,
            });
        };
        if has_dot_segment(path) {
            let message = format!(
                "the path {path} leads out of its function: take the dot segment out of the trigger"
            );
            return Err(Error::new(ErrorKind::Refused, message));
        }
        let token = chart.callers.is_authenticated().then(|| {
            let token = self
                .shared
                .calls
                .own_token(&chart.callers.audience, timeout.min(LONGEST_CALL));
            let message =
                "this role has no token for the router yet: its log says if it cannot make one";
            token.ok_or_else(|| Error::new(ErrorKind::Timeout, message))
        });
        Ok(TriggerCall {
            token: token.transpose()?,
            follows_redirects: false,
        })
    }
}
