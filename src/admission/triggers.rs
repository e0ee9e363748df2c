//! How a trigger role must call the router.

use std::sync::Arc;

use crate::{
    base::{
        error::{Error, ErrorKind, Result},
        paths::has_dot_segment,
    },
    settings::chart::ChartSettings,
};

/// What a trigger role needs for one call.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct TriggerCall {
    /// For the header `X-Fission-Tenant-Token`, if callers are authenticated.
    pub token: Option<Arc<str>>,
    /// Whether a redirect may be followed. One could lead to another tenant's function.
    pub follows_redirects: bool,
}

impl TriggerCall {
    /// `is_static` is `None` for a name that is no tenant's. `own_token` gives this process's token
    /// for an audience, if it has one.
    pub(crate) fn prepare(
        path: &str,
        chart: Option<&ChartSettings>,
        is_static: impl Fn(&str) -> Option<bool>,
        own_token: impl FnOnce(&str) -> Option<Arc<str>>,
    ) -> Result<Self> {
        let callers = chart
            .map(|chart| &chart.callers)
            .filter(|callers| callers.is_authenticated());
        let enforces = chart.is_some_and(|chart| chart.between_tenants.enforce);
        let confines = callers.is_some() || enforces && !is_in_static_namespace(path, is_static);
        if confines && has_dot_segment(path) {
            let message = format!(
                "the path {path} leads out of its function: take the dot segment out of the trigger"
            );
            return Err(Error::new(ErrorKind::Refused, message));
        }
        let token = callers.map(|callers| {
            let message =
                "this role has no token for the router yet: its log says if it cannot make one";
            own_token(&callers.audience).ok_or_else(|| Error::new(ErrorKind::Timeout, message))
        });
        Ok(Self {
            token: token.transpose()?,
            follows_redirects: !confines,
        })
    }
}

/// The path of a function in `default` names no namespace.
fn is_in_static_namespace(path: &str, is_static: impl Fn(&str) -> Option<bool>) -> bool {
    let Some(rest) = path.strip_prefix("/fission-function/") else {
        return false;
    };
    let (first, more) = rest.split_once('/').unwrap_or((rest, ""));
    let named = is_static(first).filter(|_| !more.is_empty());
    named.or_else(|| is_static("default")) == Some(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trigger_is_confined_once_the_chart_keeps_tenants_apart() {
        let open = &ChartSettings::with("{}");
        let rules = &ChartSettings::with(r#"{"betweenTenants": {"enforce": true}}"#);
        let tokens = &ChartSettings::with(r#"{"callers": {"mode": "authenticated"}}"#);
        let other =
            &ChartSettings::with(r#"{"callers": {"mode": "authenticated", "audience": "new"}}"#);
        // The last is the token, and whether redirects are followed.
        let cases = [
            (None, "/f/../g", Ok((None, true))),
            (Some(open), "/f/../g", Ok((None, true))),
            (Some(rules), "/f", Ok((None, false))),
            (Some(rules), "/f/%2e%2e/g", Err(ErrorKind::Refused)),
            (Some(rules), "/fission-function/acme/f", Ok((None, false))),
            (Some(rules), "/fission-function/static/f", Ok((None, true))),
            (Some(rules), "/fission-function/f/more", Ok((None, true))),
            (
                Some(tokens),
                "/fission-function/f/../g",
                Err(ErrorKind::Refused),
            ),
            (Some(tokens), "/f", Ok((Some("token".into()), false))),
            (Some(tokens), "/f/../g", Err(ErrorKind::Refused)),
            (Some(other), "/f", Err(ErrorKind::Timeout)),
        ];
        for (case, (chart, path, want)) in cases.into_iter().enumerate() {
            let own_token = |audience: &str| (audience == "nswatch").then(|| "token".into());
            let is_static = |name: &str| (name != "f").then_some(name != "acme");
            let got = TriggerCall::prepare(path, chart, is_static, own_token);
            let got = got.map(|call| (call.token, call.follows_redirects));
            assert_eq!(got.map_err(|error| error.kind()), want, "case {case}");
        }
    }
}
