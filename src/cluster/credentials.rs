//! Finds the credentials that a kubeconfig's user has at this moment.
//!
//! kube's `auth_layer` turns them into a header. It is never given a file or a plugin, since it
//! neither trims a token file, nor prefers it to `token`, nor reads it again after a 401.

use std::time::{Duration, Instant, SystemTime};

use base64::{Engine, engine::general_purpose::STANDARD};
use http::HeaderValue;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::config::AuthInfo;
use secrecy::ExposeSecret;

use super::plugin::{
    Issued, {self},
};

/// How long what was read from files is used before they are read again.
pub(super) const FILE_LIFETIME: Duration = Duration::from_secs(60);
const EXPIRY_MARGIN: Duration = Duration::from_secs(10);

/// A client certificate and its key, as PEM.
pub(super) type Identity = (Vec<u8>, Vec<u8>);

#[derive(Clone)]
pub(super) struct Credentials {
    /// A token, or a user name and a password, or nothing.
    pub login: AuthInfo,
    pub identity: Option<Identity>,
    /// When to load them again. `None`: only after a 401.
    pub renew_at: Option<Instant>,
}

/// Blocks. As in client-go, a plugin runs only if the user has no other credential.
pub(super) fn load(user: &AuthInfo) -> Result<Credentials, String> {
    let stored = load_stored(user)?;
    let has_login = stored.login.token.is_some() || stored.login.username.is_some();
    match &user.exec {
        Some(exec) if !has_login && stored.identity.is_none() => from_plugin(plugin::issue(exec)?),
        _ => Ok(stored),
    }
}

/// What the kubeconfig holds or names, without running anything.
pub(super) fn load_stored(user: &AuthInfo) -> Result<Credentials, String> {
    Ok(Credentials {
        login: login(user)?,
        identity: identity(user)?,
        renew_at: Some(Instant::now() + FILE_LIFETIME),
    })
}

/// A field that is either inline, as base64 that may be wrapped, or in a file.
pub(super) fn read(
    field: &str,
    data: Option<&str>,
    path: Option<&str>,
) -> Result<Option<Vec<u8>>, String> {
    let bytes = match (data, path) {
        (Some(data), _) => STANDARD
            .decode(data.split_whitespace().collect::<String>())
            .map_err(|_| format!("{field}-data is not base64")),
        (None, Some(path)) => {
            std::fs::read(path).map_err(|error| format!("cannot read the {field} {path}: {error}"))
        }
        (None, None) => return Ok(None),
    };
    bytes.map(Some)
}

/// As in client-go, a key without a certificate is ignored.
fn identity(user: &AuthInfo) -> Result<Option<Identity>, String> {
    let data = user.client_certificate_data.as_deref();
    let path = user.client_certificate.as_deref();
    let Some(certificate) = read("client-certificate", data, path)? else {
        return Ok(None);
    };
    let data = user
        .client_key_data
        .as_ref()
        .map(ExposeSecret::expose_secret);
    let key = read("client-key", data, user.client_key.as_deref())?;
    let key = key.ok_or("the user needs both a client-certificate and a client-key")?;
    Ok(Some((certificate, key)))
}

fn login(user: &AuthInfo) -> Result<AuthInfo, String> {
    let from_file = user.token_file.as_ref().map(|path| {
        let origin = format!("the token file {path}");
        let token = std::fs::read_to_string(path)
            .map_err(|error| format!("{origin} cannot be read: {error}"))?;
        bearer(&token, &origin)
    });
    match (from_file, &user.token, &user.username, &user.auth_provider) {
        // The file wins, since it rotates.
        (Some(Ok(login)), ..) => Ok(login),
        (_, Some(token), ..) => bearer(token.expose_secret(), "the user's token"),
        (Some(Err(error)), ..) => Err(error),
        (.., Some(name), _) => Ok(AuthInfo {
            username: Some(name.clone()),
            password: Some(user.password.clone().unwrap_or_default()),
            ..AuthInfo::default()
        }),
        (.., Some(provider)) => match (provider.name.as_str(), provider.config.get("id-token")) {
            ("oidc", Some(token)) => bearer(token, "the auth-provider's id-token"),
            (name, _) => Err(format!(
                "the auth-provider {name:?} is not supported: use its exec plugin"
            )),
        },
        _ => Ok(AuthInfo::default()),
    }
}

/// kube's layer would panic at a token that does not fit into a header.
fn bearer(token: &str, origin: &str) -> Result<AuthInfo, String> {
    let token = token.trim();
    if token.is_empty() || HeaderValue::from_str(token).is_err() {
        return Err(format!(
            "{origin} is empty, or holds a line break or control character"
        ));
    }
    Ok(AuthInfo {
        token: Some(token.into()),
        ..AuthInfo::default()
    })
}

fn from_plugin(issued: Issued) -> Result<Credentials, String> {
    let login = issued
        .token
        .map(|token| bearer(&token, "the credential plugin's token"));
    let identity = issued.client_certificate_data.zip(issued.client_key_data);
    let renew_at = issued.expiration_timestamp.and_then(|Time(at)| {
        let left = SystemTime::from(at).duration_since(SystemTime::now());
        let left = left.unwrap_or_default();
        Instant::now().checked_add(left.saturating_sub(EXPIRY_MARGIN).max(left / 2))
    });
    Ok(Credentials {
        login: login.transpose()?.unwrap_or_default(),
        identity: identity.map(|(certificate, key)| (certificate.into(), key.into())),
        renew_at,
    })
}
