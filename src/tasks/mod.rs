//! The loops of the I/O thread.

pub(crate) mod namespaces;
pub(crate) mod provision;
mod reflector;
pub(crate) mod rights;
mod schedule;
mod work_queue;
