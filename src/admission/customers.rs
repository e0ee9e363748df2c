//! The tokens that are meant for us, and among them those by which a customer acts in its tenant.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::Deserialize;

use super::refusal::Refusal;
use crate::settings::{calls::CallerSettings, chart::ChartSettings};

/// A customer gives tokens for `callers.audience` to those who call its functions. They must not
/// open its archives, so its own have this one.
pub(crate) const AUDIENCE: &str = "nswatch.fission.io/customer";
const ACCOUNTS: &str = "system:serviceaccount:";

/// How a customer's token is reviewed, and whose it must be. Anyone who may invoke a tenant's
/// functions can make a token of its own with any audience, but only a customer can for that account.
pub(crate) fn demands(
    chart: Option<&ChartSettings>,
    tenant: &str,
) -> Result<(CallerSettings, String), Refusal> {
    let (chart, account) = chart
        .zip(chart.and_then(ChartSettings::customer_account))
        .ok_or_else(|| {
            Refusal::cannot_tell("the nswatch chart is missing, or older than customers' requests")
        })?;
    let mut settings = chart.callers.clone();
    AUDIENCE.clone_into(&mut settings.audience);
    Ok((settings, format!("{ACCOUNTS}{tenant}:{account}")))
}

/// Whether a token says that it is a ServiceAccount's, for us. One that has expired is still ours.
pub(crate) fn is_ours(token: &str, callers: &CallerSettings) -> bool {
    #[derive(Deserialize)]
    struct Claims {
        sub: String,
        aud: Vec<String>,
    }
    let claims = token
        .split('.')
        .nth(1)
        .and_then(|part| BASE64_URL_SAFE_NO_PAD.decode(part).ok());
    let claims = claims.and_then(|json| serde_json::from_slice(&json).ok());
    claims.is_some_and(|Claims { sub, aud }| {
        sub.starts_with(ACCOUNTS)
            && aud
                .iter()
                .any(|one| *one == callers.audience || one == AUDIENCE)
    })
}
