//! Keeps the token by which a trigger role proves who it is to the router.
//!
//! The pod's own token would not do: it opens the API server, and calls to the router are not
//! encrypted.

use std::time::{Duration, Instant};

use http::Method;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::schedule::RETRY;
use crate::{
    base::{
        error::{Error, Result},
        roles::Role,
    },
    cluster::client::Cluster,
    state::{calls::OwnToken, shared::Shared},
};

/// The least that Kubernetes allows.
const LIFETIME: Duration = Duration::from_secs(600);
/// A token dies early with its account, so one is not relied on for long.
const RENEW_EVERY: Duration = Duration::from_secs(120);

pub(crate) async fn follow(shared: &Shared, cluster: &Cluster) {
    let role = shared.settings.own.role;
    if !role.is_some_and(Role::calls_functions) {
        shared.calls.own_token_wanted.notified().await;
    }
    let (mut failures, mut rng) = (0_u32, fastrand::Rng::new());
    loop {
        let chart = shared.wait_for_chart(|chart| chart.callers.is_authenticated());
        let audience = chart.await.callers.audience;
        match request(cluster, &audience).await {
            Ok(token) => {
                failures = 0;
                shared.calls.set_own_token(token);
                let changed = shared.wait_for_chart(|chart| chart.callers.audience != audience);
                let _ = timeout(RENEW_EVERY, changed).await;
            }
            Err(error) => {
                failures = failures.saturating_add(1);
                // The first tries may only be ahead of the right, which Helm writes later.
                if failures == 5 {
                    tracing::warn!("{error}; without one, triggers cannot fire");
                }
                sleep(RETRY.delay(failures, &mut rng).max(error.retry_after())).await;
            }
        }
    }
}

async fn request(cluster: &Cluster, audience: &str) -> Result<OwnToken> {
    let user = cluster.who_am_i().await;
    let user = user.map_err(|failure| failure.explain("find this process's account"))?;
    let name = user["username"].as_str().unwrap_or_default();
    let account = name.strip_prefix("system:serviceaccount:");
    let (namespace, account) = account
        .and_then(|rest| rest.split_once(':'))
        .ok_or_else(|| {
            Error::config(format!(
                "cannot make a token for {name}: run this role under a ServiceAccount"
            ))
        })?;
    let spec = json!({"audiences": [audience], "expirationSeconds": LIFETIME.as_secs()});
    let request =
        json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": spec});
    let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
    let expires = Instant::now() + LIFETIME;
    let answer = cluster.call(Method::POST, &path, Some(&request)).await;
    let answer =
        answer.map_err(|failure| failure.explain(format_args!("make a token for {name}")))?;
    Ok(OwnToken {
        token: answer["status"]["token"]
            .as_str()
            .unwrap_or_default()
            .into(),
        audience: audience.to_owned(),
        expires,
    })
}
