//! A client for requests that upgrade their connection, such as a port-forward.

use super::{client::Cluster, connect};
use crate::base::error::{Error, Result};

impl Cluster {
    /// It speaks HTTP/1.1, since HTTP/2 has no upgrade, and keeps the credentials of this moment.
    /// It reads files, so it is for the command alone.
    pub async fn upgrading_client(&self) -> Result<kube::Client> {
        let credentials = self.session.credentials().await.map_err(Error::config)?;
        let target = &self.session.target;
        connect::pool(target, credentials.identity.as_ref(), false)
            .and_then(|pool| connect::client(target, pool, &credentials.login))
            .map_err(Error::config)
    }
}
