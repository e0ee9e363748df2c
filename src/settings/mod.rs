//! The chart's settings and profile, and which of them are in force. Pure: no I/O, clock or lock.

pub(crate) mod calls;
pub(crate) mod chart;
pub(crate) mod limits;
pub(crate) mod policy;
pub(crate) mod profile;
pub(crate) mod quantity;
