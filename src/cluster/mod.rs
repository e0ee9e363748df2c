//! Requests to the API server: configuration, credentials, transport and decoding.

pub(crate) mod client;
pub(crate) mod config;
mod connect;
mod credentials;
pub(crate) mod failure;
mod forward;
mod kubeconfig;
pub(crate) mod limit_store;
pub(crate) mod plugin;
mod proxy;
pub(crate) mod query;
pub(crate) mod receiver;
mod session;
pub(crate) mod tls;
mod verifier;
mod window;
pub(crate) mod wire;
