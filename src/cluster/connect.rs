//! Builds the HTTP client. kube's own stack has no `TCP_NODELAY` or HTTP/2, and retries unseen.

use std::time::Duration;

use http::Uri;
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
use kube::client::{Body, ConfigExt};
use tokio::net::TcpStream;
use tower::{BoxError, ServiceBuilder, ServiceExt, util::BoxCloneSyncService};

use super::{config::Target, credentials::Identity, tls};
use crate::base::error::with_causes;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const KEEPALIVE: Duration = Duration::from_secs(15);
/// Bounds how much of a list the server can send ahead of the decoder.
const STREAM_WINDOW: u32 = 256 << 10;

type Tcp = BoxCloneSyncService<Uri, TokioIo<TcpStream>, BoxError>;

/// Reads files, so it must not run on the I/O thread. It needs a tokio context all the same.
pub(super) fn client(
    target: &Target,
    identity: Option<&Identity>,
    http2: bool,
) -> Result<kube::Client, String> {
    let config = &target.config;
    let tls = tls::config(target, identity)?;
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
        true => https.enable_all_versions().wrap_connector(tcp(target)),
        false => https.enable_http1().wrap_connector(tcp(target)),
    };
    let http = legacy::Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        .http2_keep_alive_interval(KEEPALIVE)
        .http2_keep_alive_timeout(KEEPALIVE)
        .http2_initial_stream_window_size(STREAM_WINDOW)
        .build::<_, Body>(https);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(
            config
                .extra_headers_layer()
                .map_err(|error| with_causes(&error))?,
        )
        .map_err(BoxError::from)
        .service(http);
    Ok(kube::Client::new(service, "default"))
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
    let Some(proxy) = &target.proxy else {
        return boxed(direct);
    };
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
