//! The C ABI. It only translates.
//!
//! cbindgen copies the doc comments in this module into `include/nswatch.h`.

// The rules for pointers are the same for every function, and stand once, at the top of the header.
#![allow(clippy::missing_safety_doc)]

mod archives;
mod billing;
mod boundary;
mod calls;
mod codes;
mod customers;
mod handles;
mod limits;
mod manager;
mod object;
mod options;
mod reading;
mod routes;
mod subscription;
#[cfg(test)]
mod tests;

/// The ABI under its C names, for the fuzz target.
pub mod exports {
    pub use super::{
        archives::*, billing::*, calls::*, codes::*, customers::*, limits::*, manager::*,
        object::nsw_object, options::nsw_options, reading::*, routes::*, subscription::*,
    };
}
