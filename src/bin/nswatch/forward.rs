//! An administrator's request to one of Fission's pods, through a port-forward.

use std::time::Duration;

use bytes::Bytes;
use http::{header, request::Builder};
use http_body_util::{BodyExt, Empty};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use nswatch::internals::{Cluster, with_causes};

pub struct Forwarder(Api<Pod>);

impl Forwarder {
    pub async fn new(cluster: &Cluster, namespace: &str) -> Result<Self, String> {
        let client = cluster
            .upgrading_client()
            .await
            .map_err(|error| error.to_string())?;
        Ok(Self(Api::namespaced(client, namespace)))
    }

    /// Returns the answer's status and body.
    pub async fn ask(
        &self,
        (pod, port): (&str, u16),
        request: Builder,
        patience: Duration,
    ) -> Result<(u16, Bytes), String> {
        let cannot = |cause| format!("cannot ask the pod {pod} through a port-forward: {cause}");
        let answer = tokio::time::timeout(patience, self.exchange(pod, port, request)).await;
        let answer =
            answer.map_err(|_| cannot(format!("it gave no answer within {patience:?}")))?;
        answer.map_err(|error| cannot(with_causes(&*error)))
    }

    async fn exchange(
        &self,
        pod: &str,
        port: u16,
        request: Builder,
    ) -> Result<(u16, Bytes), Box<dyn std::error::Error>> {
        let request = request
            .header(header::HOST, "localhost")
            .body(Empty::<Bytes>::new())?;
        let mut forwarder = self.0.portforward(pod, &[port]).await?;
        let stream = forwarder.take_stream(port).expect("the port was asked for");
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let (head, body) = sender.send_request(request).await?.into_parts();
        Ok((head.status.as_u16(), body.collect().await?.to_bytes()))
    }
}
