//! Which calls to functions are admitted, and what they add up to. Pure: no I/O and no lock.

pub(crate) mod callers;
pub(crate) mod events;
pub(crate) mod limits;
pub(crate) mod outbox;
pub(crate) mod refusal;
pub(crate) mod signature;
pub(crate) mod triggers;
pub(crate) mod usage;
