//! Which calls to functions are admitted. No I/O and no lock, but its rate limiters read the clock.

pub(crate) mod callers;
pub(crate) mod customers;
pub(crate) mod decision;
pub(crate) mod limits;
pub(crate) mod refusal;
pub(crate) mod routes;
pub(crate) mod signature;
pub(crate) mod sources;
pub(crate) mod triggers;
