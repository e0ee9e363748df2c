//! What each tenant should hold, and when it counts as served or gone. Pure: no I/O, clock or lock.

pub(crate) mod addresses;
pub(crate) mod announcement;
pub(crate) mod archives;
pub(crate) mod calls;
pub(crate) mod chart;
pub(crate) mod desired;
pub(crate) mod item;
pub(crate) mod keys;
pub(crate) mod policy;
pub(crate) mod profile;
pub(crate) mod quantity;
pub(crate) mod rules;
pub(crate) mod served;
mod spec;
pub(crate) mod validation;
