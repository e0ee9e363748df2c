//! The Rust API for a customer's own requests, and for its tokens and hosts.

use std::time::Duration;

use super::{Manager, calls::NotAdmitted};
use crate::{
    admission::{customers, decision::CallRequest, refusal::Refusal},
    base::error::Result,
    settings::calls::CallerSettings,
};

impl Manager {
    /// Decides whether a token is that of a tenant's customer, and gives the tenant's UID. It never
    /// waits: on [`ErrorKind::Timeout`](crate::ErrorKind::Timeout), ask again.
    pub fn admit_customer(&self, tenant: &str, token: &str) -> Result<Result<String, Refusal>> {
        let known = self
            .shared
            .tenant(tenant)?
            .filter(|known| known.is_followed());
        let admit = || {
            let chart = self.shared.chart_to_enforce();
            let chart = chart.map_err(|error| Refusal::cannot_tell(&error.to_string()))?;
            let (settings, account) = customers::demands(chart.as_deref(), tenant)?;
            // A stranger must not learn which tenants there are.
            let uid = known.as_ref().map_or("", |known| known.uid());
            let request = CallRequest {
                token: Some(token),
                ..CallRequest::new(tenant, "")
            };
            let caller = self.identify(request, uid, &settings, Duration::ZERO)?;
            match &known {
                Some(_) if caller == account => Ok(uid.to_owned()),
                _ => Err(Refusal::not_the_customer(&caller, tenant).into()),
            }
        };
        NotAdmitted::sort(admit())
    }

    /// Whether a bearer token is meant for us, and so must not reach a function. This admits nobody.
    pub fn is_our_token(&self, token: &str) -> bool {
        match self.shared.chart_to_enforce().unwrap_or_default() {
            Some(chart) => customers::is_ours(token, &chart.callers),
            None => customers::is_ours(token, &CallerSettings::default()),
        }
    }

    /// Whether a call with this `Host` header may reach a namespace: it may, unless the host is
    /// granted to another. It goes by the last [`Self::judge_routes`].
    pub fn may_serve_host(&self, namespace: &str, host: &str) -> bool {
        self.shared
            .calls
            .grants
            .load()
            .holder_of(host)
            .is_none_or(|holder| holder == namespace)
    }
}
