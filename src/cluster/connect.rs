//! Builds the HTTP client. kube's own stack has no `TCP_NODELAY` or HTTP/2, and retries unseen.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderValue, Uri};
use hyper_rustls::{
    FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder, MaybeHttpsStream,
};
use hyper_util::{
    client::legacy::{
        connect::{HttpConnector, proxy::Tunnel},
        {self},
    },
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use kube::{
    client::{Body, ConfigExt},
    config::AuthInfo,
};
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tokio_socks::tcp::Socks5Stream;
use tower::{BoxError, ServiceBuilder, ServiceExt, service_fn, util::BoxCloneSyncService};

use super::{
    config::Target,
    credentials::Identity,
    proxy::{Proxy, host_and_port},
    tls,
};
use crate::base::error::with_causes;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const KEEPALIVE: Duration = Duration::from_secs(15);
/// Bounds how much of a list the server can send ahead of the decoder.
const STREAM_WINDOW: u32 = 256 << 10;

/// It is encrypted only where it leads through an `https://` proxy.
type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;
pub(super) type Dialer = BoxCloneSyncService<Uri, Stream, BoxError>;
/// A pool of connections, all made with one client certificate.
pub(super) type Pool = legacy::Client<HttpsConnector<Dialer>, Body>;

/// Reads files, so it must not run on the I/O thread.
pub(super) fn pool(
    target: &Target,
    identity: Option<&Identity>,
    http2: bool,
) -> Result<Pool, String> {
    let tls = tls::config(target, identity)?;
    let dialer = dialer(target.proxy.clone(), &tls)?;
    let mut https = HttpsConnectorBuilder::new()
        .with_tls_config(tls)
        .https_or_http();
    if let Some(name) = &target.cluster.tls_server_name {
        let name = name
            .clone()
            .try_into()
            .map_err(|_| format!("tls-server-name {name:?} is not a host name"))?;
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    let https = match http2 {
        true => https.enable_all_versions().wrap_connector(dialer),
        false => https.enable_http1().wrap_connector(dialer),
    };
    Ok(legacy::Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        .http2_keep_alive_interval(KEEPALIVE)
        .http2_keep_alive_timeout(KEEPALIVE)
        .http2_initial_stream_window_size(STREAM_WINDOW)
        .build(https))
}

/// Puts kube's layers for the URL, the login and impersonation on a pool. It needs a tokio context.
pub(super) fn client(
    target: &Target,
    pool: Pool,
    login: &AuthInfo,
) -> Result<kube::Client, String> {
    let explain = |error: kube::Error| with_causes(&error);
    let mut logged_in = target.config.clone();
    logged_in.auth_info = login.clone();
    let service = ServiceBuilder::new()
        .layer(target.config.base_uri_layer())
        .option_layer(logged_in.auth_layer().map_err(explain)?)
        .layer(target.config.extra_headers_layer().map_err(explain)?)
        .map_err(BoxError::from)
        .service(pool);
    Ok(kube::Client::new(service, "default"))
}

pub(super) fn dialer(proxy: Option<Proxy>, tls: &ClientConfig) -> Result<Dialer, String> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(KEEPALIVE));
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    Ok(match proxy {
        None => Dialer::new(tcp.map_response(Stream::Http).map_err(Into::into)),
        Some(proxy) if proxy.is_socks() => Dialer::new(service_fn(move |server| {
            through_socks(tcp.clone(), proxy.clone(), server)
        })),
        Some(Proxy { url, login }) => {
            // As in Go, the cluster's authorities also judge an https:// proxy.
            let mut tunnel = Tunnel::new(url, HttpsConnector::from((tcp, tls.clone())));
            if let Some((user, password)) = login {
                let header = format!("Basic {}", STANDARD.encode(format!("{user}:{password}")));
                let header = HeaderValue::try_from(header).map_err(|error| error.to_string())?;
                tunnel = tunnel.with_auth(header);
            }
            Dialer::new(tunnel.map_err(Into::into))
        }
    })
}

/// hyper's own SOCKS client fails if it has a login and the proxy asks for none.
async fn through_socks(tcp: HttpConnector, proxy: Proxy, server: Uri) -> Result<Stream, BoxError> {
    let socket = tcp.oneshot(proxy.url).await?.into_inner();
    let server = host_and_port(&server);
    let stream = match &proxy.login {
        Some((user, password)) => {
            Socks5Stream::connect_with_password_and_socket(socket, server, user, password).await
        }
        None => Socks5Stream::connect_with_socket(socket, server).await,
    };
    let stream = stream.map_err(|error| format!("the SOCKS5 proxy: {error}"))?;
    Ok(Stream::Http(TokioIo::new(stream.into_inner())))
}
