//! Who may use which archive of the storage service. Pure: no I/O, clock or lock.

pub(crate) mod addresses;
pub(crate) mod decision;
pub(crate) mod requests;
