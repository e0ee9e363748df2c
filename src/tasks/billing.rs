//! Ends each interval of usage, and sends billing events to the chart's URL.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use tokio::{task::spawn_blocking, time::sleep};

use crate::{
    base::{
        error::{Error, Result},
        names::is_dns_subdomain,
    },
    cluster::{client::Cluster, failure::Failure, receiver::ReceiverClient},
    settings::calls::UsageSettings,
    state::{billing::Receiver, shared::Shared},
};

/// Also frees what is kept for tenants that have left.
pub(crate) async fn end_intervals(shared: &Shared) {
    loop {
        let interval = shared.usage_settings().interval();
        tokio::select! {
            () = sleep(interval) => {}
            _ = shared.wait_for_chart(|chart| chart.usage.interval() != interval) => {}
        }
        shared.billing.end_interval();
        let mut names = Vec::from_iter(shared.calls.limiters().names().cloned());
        names.extend(shared.billing.meter().tenants().cloned());
        for name in names.iter().filter(|name| shared.tenant(name) == Ok(None)) {
            shared.calls.limiters().forget(name);
            shared.billing.meter().forget(name);
        }
    }
}

struct Connection {
    settings: UsageSettings,
    client: ReceiverClient,
    token: Option<String>,
}

pub(crate) async fn send(shared: &Shared, cluster: &Cluster) {
    let mut connection = None;
    loop {
        let Some(batch) = shared.billing.batch_for(Receiver::Url) else {
            shared.billing.queued.notified().await;
            continue;
        };
        let result = post(shared, cluster, &mut connection, &batch.json).await;
        let rest = shared.billing.handle_sent(&batch, result);
        if rest > Duration::ZERO {
            sleep(rest).await;
        }
    }
}

async fn post(
    shared: &Shared,
    cluster: &Cluster,
    kept: &mut Option<Connection>,
    batch: &str,
) -> Result<()> {
    let settings = shared.usage_settings();
    let connection = match kept.take().filter(|old| old.settings == settings) {
        Some(connection) => connection,
        None => connect(shared, cluster, settings).await?,
    };
    let result = connection
        .client
        .post(batch, connection.token.as_deref())
        .await;
    // The token is read again once the receiver refuses it.
    let is_refused = matches!(
        result.as_ref().err().and_then(Failure::code),
        Some(401 | 403)
    );
    *kept = (!is_refused).then_some(connection);
    result.map_err(|failure| explain(&failure))
}

/// The URL is left out, since it may hold a key.
fn explain(failure: &Failure) -> Error {
    failure.explain("send billing events to usage.url")
}

async fn connect(
    shared: &Shared,
    cluster: &Cluster,
    settings: UsageSettings,
) -> Result<Connection> {
    let token = match settings.token_secret.as_str() {
        "" => None,
        name => Some(read_token(cluster, &shared.settings.fission_namespace, name).await?),
    };
    let url = settings.url.clone();
    let client = spawn_blocking(move || ReceiverClient::new(&url)).await;
    let client = client.unwrap_or_else(|error| Err(Failure::Transport(error.to_string())));
    Ok(Connection {
        settings,
        client: client.map_err(|failure| explain(&failure))?,
        token,
    })
}

async fn read_token(cluster: &Cluster, namespace: &str, name: &str) -> Result<String> {
    let lacking = || {
        Error::config(format!(
            "usage.tokenSecret names no Secret {namespace}/{name} with the key token: create it"
        ))
    };
    if !is_dns_subdomain(name) {
        return Err(lacking());
    }
    let secret = cluster
        .get(&format!("/api/v1/namespaces/{namespace}/secrets/{name}"))
        .await;
    let secret = secret
        .map_err(|failure| failure.explain(format_args!("get the Secret {namespace}/{name}")))?;
    let token = secret.and_then(|secret| {
        BASE64_STANDARD
            .decode(secret["data"]["token"].as_str()?)
            .ok()
    });
    // A Secret made from a file has that file's byte order mark and last newline.
    let token = String::from_utf8_lossy(&token.ok_or_else(lacking)?).into_owned();
    Ok(token.trim_start_matches('\u{feff}').trim().to_owned())
}
