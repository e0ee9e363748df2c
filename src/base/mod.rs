//! Plain types, which every other folder may use.

pub(crate) mod backoff;
pub(crate) mod cow_map;
pub(crate) mod error;
pub(crate) mod hosts;
pub(crate) mod labels;
pub(crate) mod lifecycle;
pub(crate) mod model;
pub(crate) mod names;
pub(crate) mod object;
pub(crate) mod paths;
pub(crate) mod roles;
pub(crate) mod selector;
pub(crate) mod terms;

/// This library's version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
