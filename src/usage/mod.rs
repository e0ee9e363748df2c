//! What tenants use, and the billing events that say so. Pure: no I/O, clock or lock.

pub(crate) mod activity;
pub(crate) mod events;
pub(crate) mod meter;
pub(crate) mod outbox;
pub(crate) mod pace;
pub(crate) mod page;
pub(crate) mod pods;
pub(crate) mod record;
