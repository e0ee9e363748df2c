//! What a manager's threads share.

pub(crate) mod archives;
pub(crate) mod billing;
pub(crate) mod calls;
mod enforcement;
pub(crate) mod health;
pub(crate) mod limit_store;
pub(crate) mod settings;
pub(crate) mod shared;
#[allow(unsafe_code)]
mod signals;
pub(crate) mod threads;
