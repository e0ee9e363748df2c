//! Follows the Kubernetes namespaces labelled `fission.io/managed=true`, and tells subscribers.
//!
//! A [`Manager`] does its I/O on a thread of its own, so it needs no async runtime from you.
//! The same API is exported to C (`include/nswatch.h`) and, through that, to Go.
//!
//! ```no_run
//! use nswatch::{Manager, Options, Outcome, SubscribeOptions};
//!
//! let manager = Manager::open(Options::default())?;
//! manager.subscribe(SubscribeOptions::new("printer"), |delivery| {
//!     println!("{} {}", delivery.event().kind, delivery.event().tenant.name());
//!     delivery.complete(Outcome::Done);
//! })?;
//! # Ok::<(), nswatch::Error>(())
//! ```

mod backoff;
mod cluster;
mod delivery;
mod engine;
mod error;
#[allow(unsafe_code, non_camel_case_types)]
mod ffi;
mod manager;
mod model;
mod names;
mod provision;
mod registry;
mod selector;

pub use cluster::ClusterSource;
pub use delivery::SubscribeOptions;
pub use error::{Error, ErrorKind, Result};
pub use manager::{Condition, Delivery, LogLevel, LogSink, Manager, Options, Subscription};
pub use model::{
    Changes, Event, EventKind, Outcome, Phase, Reason, Record, Removal, Role, Source, Sources, Status, SubscriberPhase,
    SubscriberState, SubscriberStatus, Tenant,
};
pub use provision::PROVISIONER;
pub use selector::DEFAULT_SELECTOR;

/// This library's version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What the `nswatch` command and the fuzz targets share with the library.
/// It is not part of the API, and changes without notice.
#[doc(hidden)]
pub mod internals {
    pub use crate::{
        cluster::{
            client::{Cluster, Failure},
            query::Query,
            rights::probe,
            wire::{Encoding, ListDecoder, Meta, Object, WatchDecoder},
        },
        error::{is_denied, printable},
        ffi::exports as ffi,
        names::check_namespace,
        provision::{Holdings, Plan, Profile, RBAC, Site, fission_namespace, has_default_for, load_plan, survey},
        selector::Selector,
    };
}
