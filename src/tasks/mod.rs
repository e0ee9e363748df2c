//! The loops of the I/O thread.

pub(crate) mod announcer;
pub(crate) mod archives;
pub(crate) mod billing;
pub(crate) mod chart;
pub(crate) mod keys;
pub(crate) mod leftovers;
pub(crate) mod limit_store;
pub(crate) mod namespaces;
pub(crate) mod own_token;
pub(crate) mod provision;
mod reflector;
pub(crate) mod reviews;
pub(crate) mod rights;
mod schedule;
mod secrets;
pub(crate) mod sources;
pub(crate) mod stale_pods;
mod work_queue;
