//! Builds the HTTP client. kube's own stack has no `TCP_NODELAY` or HTTP/2, and retries unseen.

use std::{path::Path, time::Duration};

use http::{HeaderValue, Uri};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{
        self,
        connect::{
            Connection, HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
    },
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use kube::client::{AuthError, Body, ConfigExt, middleware::AuthLayer};
use tokio::net::TcpStream;
use tower::{BoxError, ServiceBuilder, ServiceExt, util::BoxCloneSyncService};

use super::config::Target;
use crate::error::with_causes;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const KEEPALIVE: Duration = Duration::from_secs(15);
/// Bounds how much of a list the server can send ahead of the decoder.
const STREAM_WINDOW: u32 = 256 << 10;

type Tcp = BoxCloneSyncService<Uri, TokioIo<TcpStream>, BoxError>;

/// Reads files and may run a credential plugin, so it must not run on the I/O thread.
/// It needs a tokio context all the same.
pub(super) fn client(target: &Target) -> Result<kube::Client, String> {
    let config = &target.config;
    let auth = auth_layer(config)?;
    let tls = config.rustls_client_config().map_err(|error| with_causes(&error))?;
    let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = &config.tls_server_name {
        let name = name.clone().try_into().map_err(|_| format!("tls-server-name {name:?} is not a host name"))?;
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    let http = legacy::Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        .http2_keep_alive_interval(KEEPALIVE)
        .http2_keep_alive_timeout(KEEPALIVE)
        .http2_initial_stream_window_size(STREAM_WINDOW)
        .build::<_, Body>(https.enable_all_versions().wrap_connector(tcp(target)));
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(auth)
        .layer(config.extra_headers_layer().map_err(|error| with_causes(&error))?)
        .map_err(BoxError::from)
        .service(http);
    Ok(kube::Client::new(service, "default"))
}

/// Finds at once what would fail on every try, short of running a credential plugin.
pub(super) fn check(target: &Target) -> Result<(), String> {
    use secrecy::ExposeSecret;
    let mut config = target.config.clone();
    (config.auth_info.exec, config.auth_info.auth_provider) = (None, None);
    if let Some(token) = &config.auth_info.token {
        bearer(token.expose_secret()).map_err(|cause| format!("the user's token {cause}"))?;
    } else if let Some(path) = &target.token_file {
        read_token(path)?;
    }
    if config.cluster_url.scheme_str() == Some("http") {
        return Ok(());
    }
    config.rustls_client_config().map(drop).map_err(|error| with_causes(&error))
}

pub(super) fn read_token(path: &Path) -> Result<HeaderValue, String> {
    let token = std::fs::read_to_string(path).map_err(|error| format!("cannot be read: {error}"));
    token.and_then(|token| bearer(token.trim())).map_err(|cause| format!("the token file {} {cause}", path.display()))
}

fn bearer(token: &str) -> Result<HeaderValue, String> {
    let header = HeaderValue::try_from(format!("Bearer {token}")).ok().filter(|_| !token.is_empty());
    let mut header = header.ok_or("is empty, or holds a line break or control character")?;
    header.set_sensitive(true);
    Ok(header)
}

fn auth_layer(config: &kube::Config) -> Result<Option<AuthLayer>, String> {
    let exec = config.auth_info.exec.as_ref();
    let command = exec.and_then(|exec| exec.command.as_deref()).unwrap_or_default();
    config.auth_layer().map_err(|error| match error {
        kube::Error::Auth(AuthError::AuthExecStart(cause)) => {
            let hint = exec.and_then(|exec| exec.install_hint.as_deref()).unwrap_or("install it, or correct its path");
            format!("cannot run the credential plugin {command:?}: {cause}; {hint}")
        }
        // kube's messages for these two quote the plugin's output, which may hold a credential.
        kube::Error::Auth(AuthError::AuthExecRun { cmd, out }) => {
            format!(
                "the credential plugin {cmd:?} failed ({}): {}",
                out.status,
                String::from_utf8_lossy(&out.stderr).trim()
            )
        }
        kube::Error::Auth(AuthError::AuthExecParse(_)) => {
            format!("the credential plugin {command:?} did not print an ExecCredential")
        }
        other => with_causes(&other),
    })
}

fn tcp(target: &Target) -> Tcp {
    fn boxed<S>(service: S) -> Tcp
    where
        S: tower::Service<Uri, Response = TokioIo<TcpStream>, Error: Into<BoxError>, Future: Send>,
        S: Clone + Send + Sync + 'static,
        S::Response: Connection,
    {
        Tcp::new(service.map_err(Into::into))
    }

    let mut direct = HttpConnector::new();
    direct.enforce_http(false);
    direct.set_nodelay(true);
    direct.set_keepalive(Some(KEEPALIVE));
    direct.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let Some(proxy) = &target.proxy else { return boxed(direct) };
    if proxy.uri().scheme_str() == Some("http") {
        let tunnel = Tunnel::new(proxy.uri().clone(), direct);
        return match proxy.basic_auth() {
            Some(auth) => boxed(tunnel.with_auth(auth.clone())),
            None => boxed(tunnel),
        };
    }
    let socks = SocksV5::new(proxy.uri().clone(), direct);
    match proxy.raw_auth() {
        Some((user, password)) => boxed(socks.with_auth(user.to_owned(), password.to_owned())),
        None => boxed(socks),
    }
}
