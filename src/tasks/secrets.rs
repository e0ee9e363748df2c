//! Reads the Secrets that the chart's values name.

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{
    base::{
        error::{Error, Result},
        names::is_dns_subdomain,
    },
    cluster::client::Cluster,
    state::shared::Shared,
};

/// Takes the name of a value, and the Secret that it names. `None` if that is empty.
pub(super) async fn read_secret(
    shared: &Shared,
    cluster: &Cluster,
    (value, name): (&str, &str),
    key: &str,
) -> Result<Option<String>> {
    if name.is_empty() {
        return Ok(None);
    }
    let namespace = &shared.settings.fission_namespace;
    let lacking = || {
        Error::config(format!(
            "{value} names no Secret {namespace}/{name} with the key {key}: create it"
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
    let bytes =
        secret.and_then(|secret| BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok());
    // A Secret made from a file has that file's byte order mark and last newline.
    let text = String::from_utf8_lossy(&bytes.ok_or_else(lacking)?).into_owned();
    Ok(Some(text.trim_start_matches('\u{feff}').trim().to_owned()))
}
