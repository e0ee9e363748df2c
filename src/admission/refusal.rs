//! The answers to a call that is not admitted.

use std::time::Duration;

use crate::base::error::printable;

/// What to answer in the function's place.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusal {
    /// The HTTP status.
    pub status: u16,
    /// The body, as one line of text.
    pub message: String,
    /// For the header `Retry-After`, or 0 for none.
    pub retry_after_seconds: u32,
}

impl Refusal {
    fn new(status: u16, message: &str) -> Self {
        Self {
            status,
            message: printable(message),
            retry_after_seconds: 0,
        }
    }

    fn retrying_after(self, wait: Duration) -> Self {
        Self {
            retry_after_seconds: (wait.as_secs_f64().ceil() as u32).max(1),
            ..self
        }
    }

    pub(crate) fn cannot_tell(cause: &str) -> Self {
        let message = format!("the router cannot tell whether this call is allowed: {cause}");
        Self::new(503, &message).retrying_after(Duration::ZERO)
    }

    pub(crate) fn no_tenant(name: &str) -> Self {
        Self::new(404, &format!("{name} is not a tenant"))
    }

    pub(crate) fn suspended(tenant: &str) -> Self {
        let message = format!("the tenant {tenant} is suspended: ask the operator of this service");
        Self::new(403, &message)
    }

    pub(crate) fn unknown_plan(tenant: &str) -> Self {
        let message = format!(
            "the tenant {tenant} has an unknown plan, so its limits are unknown: ask the operator of this service"
        );
        Self::new(503, &message)
    }

    pub(crate) fn unauthenticated(audience: &str) -> Self {
        let message = format!(
            "send a valid ServiceAccount token for the audience {audience} as a bearer token, or in the header X-Fission-Tenant-Token"
        );
        Self::new(401, &message)
    }

    pub(crate) fn forbidden(caller: &str, tenant: &str, function: &str) -> Self {
        let message = format!(
            "{caller} may not invoke the function {tenant}/{function}: it needs the verb invoke on functions.fission.io there"
        );
        Self::new(403, &message)
    }

    pub(crate) fn not_the_customer(caller: &str, tenant: &str) -> Self {
        Self::new(
            403,
            &format!("{caller} is not the customer's account of a tenant {tenant}"),
        )
    }

    pub(crate) fn not_by_a_route() -> Self {
        let message = "only Fission's triggers and the namespace's own pods may call a function at /fission-function/: call one of its routes";
        Self::new(403, message)
    }

    pub(crate) fn over_limit(tenant: &str, limit: &str, wait: Duration) -> Self {
        let message = format!("the tenant {tenant} is at its plan's limit of {limit}");
        Self::new(429, &message).retrying_after(wait)
    }
}
