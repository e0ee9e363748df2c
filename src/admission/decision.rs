//! Whether a call may reach its function, and on which conditions.

use super::{refusal::Refusal, sources::DirectCall};
use crate::{
    base::model::Tenant,
    settings::{
        calls::{CallerSettings, Limits},
        chart::ChartSettings,
    },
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
    /// It came by no trigger, and with no signature.
    pub direct: Option<DirectCall<'a>>,
}

impl<'a> CallRequest<'a> {
    /// A call with no token.
    pub fn new(tenant: &'a str, function: &'a str) -> Self {
        Self {
            tenant,
            function,
            token: None,
            is_public: false,
            direct: None,
        }
    }
}

/// What a call that is not refused outright must still pass, in this order.
#[derive(Default)]
pub(crate) struct Conditions<'a> {
    /// It must come from a pod that may call the function directly.
    pub source: Option<DirectCall<'a>>,
    /// Its caller must prove who it is, and have the right.
    pub callers: Option<&'a CallerSettings>,
    /// Its tenant must be within these.
    pub limits: Option<Limits>,
}

/// Where callers are authenticated, their tokens decide. An older chart lets the router read no pods.
pub(crate) fn judges_sources(chart: &ChartSettings) -> bool {
    chart.between_tenants.enforce && !chart.callers.is_authenticated() && !chart.is_outdated()
}

/// `tenant` is `None` for a namespace that is no tenant, and `chart` if no chart is in force.
pub(crate) fn decide<'a>(
    request: CallRequest<'a>,
    tenant: Option<&Tenant>,
    chart: Option<&'a ChartSettings>,
) -> Result<Conditions<'a>, Refusal> {
    let name = request.tenant;
    let callers = chart
        .map(|chart| &chart.callers)
        .filter(|callers| callers.is_authenticated());
    let source = request.direct.filter(|_| chart.is_some_and(judges_sources));
    let Some(tenant) = tenant else {
        return match callers.is_some() || chart.is_some_and(|chart| !chart.plans.is_empty()) {
            true => Err(Refusal::no_tenant(name)),
            false => Ok(Conditions {
                source,
                ..Conditions::default()
            }),
        };
    };
    if tenant.is_suspended() {
        return Err(Refusal::suspended(name));
    }
    let limits = tenant.plan().map(|plan| {
        let plan = chart.and_then(|chart| chart.plans.get(plan));
        plan.map(|plan| plan.limits)
            .ok_or_else(|| Refusal::unknown_plan(name))
    });
    Ok(Conditions {
        source,
        callers: callers.filter(|_| !request.is_public),
        limits: limits.transpose()?,
    })
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use super::*;
    use crate::base::terms::Terms;

    #[test]
    fn a_call_is_judged_by_its_tenant_and_the_chart() {
        let tenant = |plan: Option<&str>, is_suspended| Tenant {
            name: "acme".into(),
            uid: "1".into(),
            labels: Box::default(),
            sources: Default::default(),
            pod_security: None,
            terms: Terms {
                plan: plan.map(Box::from),
                is_suspended,
                ..Terms::default()
            },
            updated_at: UNIX_EPOCH,
        };
        let (plain, suspended) = (&tenant(None, false), &tenant(Some("lost"), true));
        let (small, lost) = (&tenant(Some("small"), false), &tenant(Some("lost"), false));
        let open = &ChartSettings::with("{}");
        let plans = &ChartSettings::with(r#"{"plans": {"small": {"concurrentCalls": 3}}}"#);
        let tokens = &ChartSettings::with(r#"{"callers": {"mode": "authenticated"}}"#);
        let later = &ChartSettings::with(r#"{"callers": {"mode": "of-a-later-release"}}"#);
        // The last is the status, or whether a token is needed and how many calls may run.
        let cases = [
            (None, None, false, Ok((false, None))),
            (None, Some(open), false, Ok((false, None))),
            (None, Some(plans), false, Err(404)),
            (None, Some(tokens), true, Err(404)),
            (Some(plain), Some(plans), false, Ok((false, None))),
            (Some(plain), Some(tokens), false, Ok((true, None))),
            (Some(plain), Some(later), false, Ok((true, None))),
            (Some(plain), Some(tokens), true, Ok((false, None))),
            (Some(small), Some(plans), true, Ok((false, Some(3)))),
            (Some(small), None, false, Err(503)),
            (Some(lost), Some(plans), false, Err(503)),
            (Some(suspended), None, false, Err(403)),
            (Some(suspended), Some(tokens), true, Err(403)),
        ];
        for (case, (tenant, chart, is_public, want)) in cases.into_iter().enumerate() {
            let request = CallRequest {
                is_public,
                ..CallRequest::new("acme", "hello")
            };
            let got = decide(request, tenant, chart).map(
                |Conditions {
                     callers, limits, ..
                 }| {
                    let most = limits.and_then(|limits| limits.concurrent_calls);
                    (callers.is_some(), most.map(u32::from))
                },
            );
            assert_eq!(got.map_err(|refusal| refusal.status), want, "case {case}");
        }
    }
}
