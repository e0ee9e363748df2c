//! All Kubernetes I/O.

pub(crate) mod client;
mod config;
mod connect;
mod credentials;
pub(crate) mod namespaces;
pub(crate) mod query;
pub(crate) mod reflector;
pub(crate) mod rights;
mod tls;
pub(crate) mod wire;
pub(crate) mod work_queue;

pub use config::ClusterSource;
