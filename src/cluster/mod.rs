//! All Kubernetes I/O.

pub(crate) mod client;
mod config;
mod connect;
pub(crate) mod namespaces;
pub(crate) mod query;
pub(crate) mod reflector;
pub(crate) mod rights;
pub(crate) mod wire;
pub(crate) mod work_queue;

pub use config::ClusterSource;
