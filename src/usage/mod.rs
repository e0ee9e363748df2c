//! What calls add up to, and the billing events that say so. Pure: no I/O, clock or lock.

pub(crate) mod events;
pub(crate) mod meter;
pub(crate) mod outbox;
