//! What each tenant should hold. Pure: no I/O, clock or lock.

pub(crate) mod desired;
pub(crate) mod item;
pub(crate) mod profile;
mod quantity;
mod spec;
pub(crate) mod validation;
