//! Requests to the API server: configuration, credentials, transport and decoding.

pub(crate) mod client;
pub(crate) mod config;
mod connect;
mod credentials;
pub(crate) mod failure;
mod forward;
pub(crate) mod query;
pub(crate) mod receiver;
mod tls;
pub(crate) mod wire;
