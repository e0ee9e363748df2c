//! Calls to Fission's router, at a URL or through a port-forward.

use std::error::Error;

use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode, Uri, header};
use http_body_util::{BodyExt, Empty};
use hyper::body::Incoming;
use hyper_util::{
    client::legacy::Client,
    rt::{TokioExecutor, TokioIo},
};
use kube::Api;
use nswatch::internals::{Cluster, Object, Query, is_denied, tls_config_for, with_causes};

use super::function::Route;
use crate::{
    fields::{items, label_pairs},
    pod::Pod,
    poll::Obstacle,
};

/// As for Fission's own command.
pub const TOKEN_VARIABLE: &str = "FISSION_AUTH_TOKEN";
const CALLER_TOKEN_HEADER: &str = "x-fission-tenant-token";
const BODY_KEPT: usize = 200;

pub enum Router<'a> {
    At(&'a Uri),
    Forwarded {
        cluster: &'a Cluster,
        upgrading: kube::Client,
        fission_namespace: &'a str,
    },
}

impl Router<'_> {
    /// The status of the answer, and the start of its body.
    pub async fn get(
        &self,
        route: &Route,
        caller: Option<&HeaderValue>,
    ) -> Result<(StatusCode, String), Obstacle> {
        let response = match self {
            Self::At(url) => {
                let target = format!("{}{}", url.to_string().trim_end_matches('/'), route.path);
                direct(request(&target, route.host.as_deref(), caller)?).await?
            }
            Self::Forwarded {
                cluster,
                upgrading,
                fission_namespace,
            } => {
                let request = request(
                    &route.path,
                    route.host.as_deref().or(Some("localhost")),
                    caller,
                )?;
                let (pod, port) = find_pod(cluster, fission_namespace).await?;
                forward(
                    Api::namespaced(upgrading.clone(), fission_namespace),
                    &pod,
                    port,
                    request,
                )
                .await?
            }
        };
        let (head, mut body) = response.into_parts();
        let mut start = Vec::new();
        while start.len() < BODY_KEPT
            && let Some(frame) = body.frame().await
        {
            start.extend(
                frame
                    .map_err(|error| unreachable(&error))?
                    .into_data()
                    .unwrap_or_default(),
            );
        }
        start.truncate(BODY_KEPT);
        Ok((
            head.status,
            String::from_utf8_lossy(&start).trim().to_owned(),
        ))
    }
}

fn unreachable(error: &dyn Error) -> Obstacle {
    Obstacle::passing(format!("cannot call the router: {}", with_causes(error)))
}

fn request(
    target: &str,
    host: Option<&str>,
    caller: Option<&HeaderValue>,
) -> Result<Request<Empty<Bytes>>, Obstacle> {
    let mut request = Request::get(target);
    if let Some(host) = host {
        request = request.header(header::HOST, host);
    }
    if let Some(token) = caller {
        request = request.header(CALLER_TOKEN_HEADER, token);
    }
    if let Ok(token) = std::env::var(TOKEN_VARIABLE)
        && !token.trim().is_empty()
    {
        let value = HeaderValue::try_from(format!("Bearer {}", token.trim()));
        let value = value.map_err(|_| {
            Obstacle::Lasting(format!(
                "{TOKEN_VARIABLE} must be one line of printable text"
            ))
        })?;
        request = request.header(header::AUTHORIZATION, value);
    }
    request
        .body(Empty::new())
        .map_err(|error| Obstacle::Lasting(format!("cannot request {target}: {error}")))
}

async fn direct(request: Request<Empty<Bytes>>) -> Result<Response<Incoming>, Obstacle> {
    let tls = tls_config_for(request.uri()).map_err(Obstacle::Lasting)?;
    let connector = hyper_rustls::HttpsConnectorBuilder::new()
        .with_tls_config(tls)
        .https_or_http()
        .enable_http1();
    let client = Client::builder(TokioExecutor::new()).build(connector.build());
    client
        .request(request)
        .await
        .map_err(|error| unreachable(&error))
}

/// A ready pod behind the Service `router`, and its port.
async fn find_pod(cluster: &Cluster, namespace: &str) -> Result<(String, u16), Obstacle> {
    let list = async |query: Query| {
        let listed = cluster.list(&query).await;
        listed.map_err(|failure| {
            match failure.explain(format_args!("list {} in {namespace}", query.resource)) {
                error if is_denied(&error) => {
                    Obstacle::Lasting(format!("{error}, or give --router-url"))
                }
                error => error.into(),
            }
        })
    };
    let services = list(Query::new("/api/v1", Some(namespace), "services").named("router")).await?;
    let spec = services
        .first()
        .map(|service| &service.spec)
        .filter(|spec| spec["selector"].is_object());
    let spec = spec.ok_or_else(|| {
        Obstacle::Lasting(format!(
            "there is no Service {namespace}/router that selects pods: give --router-url"
        ))
    })?;
    let ports = &spec["ports"];
    let target = &items(ports)
        .find(|port| port["name"] == "http")
        .unwrap_or(&ports[0])["targetPort"];
    let labels: Vec<_> = label_pairs(&spec["selector"])
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    let pods =
        list(Query::new("/api/v1", Some(namespace), "pods").labelled(labels.join(","))).await?;
    let usable = |pod: Object| {
        let mut named =
            items(&pod.spec["containers"]).flat_map(|container| items(&container["ports"]));
        let named = named
            .find(|port| port["name"] == *target)
            .map(|port| port["containerPort"].as_u64());
        let port = target.as_u64().or(named.flatten())?.try_into().ok()?;
        Some((Pod::of(pod.clone()).filter(Pod::is_ready)?.meta.name, port))
    };
    let found = pods.into_iter().find_map(usable);
    found.ok_or_else(|| {
        Obstacle::passing(format!("the Service {namespace}/router has no ready pod"))
    })
}

async fn forward(
    pods: Api<k8s_openapi::api::core::v1::Pod>,
    pod: &str,
    port: u16,
    request: Request<Empty<Bytes>>,
) -> Result<Response<Incoming>, Obstacle> {
    let mut forwarder = pods.portforward(pod, &[port]).await.map_err(|error| {
        let cannot = format!("cannot port-forward to the pod {pod}");
        match &error {
            kube::Error::Api(status) if matches!(status.code, 401 | 403) => {
                Obstacle::Lasting(format!(
                    "{cannot}: {}; grant that right, or give --router-url",
                    status.message
                ))
            }
            _ => Obstacle::passing(format!(
                "{cannot}: {}; --router-url needs no port-forward",
                with_causes(&error)
            )),
        }
    })?;
    let stream = forwarder.take_stream(port).expect("the port was asked for");
    let handshake = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await;
    let (mut sender, connection) = handshake.map_err(|error| unreachable(&error))?;
    tokio::spawn(connection);
    let refusal = forwarder.take_error(port).expect("the port was asked for");
    tokio::select! {
        biased;
        response = sender.send_request(request) => response.map_err(|error| unreachable(&error)),
        Some(cause) = refusal => Err(Obstacle::passing(format!("cannot port-forward to the pod {pod}: {cause}"))),
    }
}
