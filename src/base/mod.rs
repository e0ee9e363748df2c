//! Plain types, which every other folder may use.

pub(crate) mod backoff;
pub(crate) mod error;
pub(crate) mod model;
pub(crate) mod names;
pub(crate) mod object;
pub(crate) mod selector;

/// This library's version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
