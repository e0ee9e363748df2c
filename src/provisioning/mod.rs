//! What each tenant should hold, and when it counts as served. Pure: no I/O, clock or lock.

pub(crate) mod announcement;
pub(crate) mod desired;
pub(crate) mod item;
pub(crate) mod mutation;
pub(crate) mod network;
pub(crate) mod overlap;
pub(crate) mod served;
mod spec;
