//! A client for requests that upgrade their connection, such as a port-forward.

use http::{Request, header};
use kube::client::Body;
use tokio::task::spawn_blocking;

use super::{client::Cluster, connect, credentials};
use crate::base::error::{Error, Result};

impl Cluster {
    /// It speaks HTTP/1.1, since HTTP/2 has no upgrade, and keeps the credentials of this moment.
    pub async fn upgrading_client(&self) -> Result<kube::Client> {
        let target = self.target.clone();
        let connected = spawn_blocking(move || {
            let credentials = credentials::load(&target.config.auth_info)?;
            let client = connect::client(&target, credentials.identity.as_ref(), false)?;
            Ok((client, credentials.authorization))
        });
        let connected = connected
            .await
            .unwrap_or_else(|error| Err(error.to_string()));
        let (client, token) = connected.map_err(Error::config)?;
        let send = move |mut request: Request<Body>| {
            let client = client.clone();
            request
                .headers_mut()
                .extend(token.clone().map(|token| (header::AUTHORIZATION, token)));
            async move { client.send(request).await }
        };
        Ok(kube::Client::new(tower::service_fn(send), "default"))
    }
}
