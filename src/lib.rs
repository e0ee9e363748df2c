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

mod base;
mod calls;
mod cluster;
mod engine;
#[allow(unsafe_code, non_camel_case_types)]
mod ffi;
mod manager;
mod plan;
mod state;
mod tasks;

pub use base::{
    VERSION,
    error::{Error, ErrorKind, Result},
    model::{
        Changes, Event, EventKind, Outcome, Phase, Reason, Record, Removal, Role, Source, Sources,
        Status, SubscriberPhase, SubscriberState, SubscriberStatus, Tenant,
    },
    selector::DEFAULT_SELECTOR,
};
pub use calls::{
    refusal::Refusal,
    triggers::TriggerCall,
    usage::{Counts, FunctionUsage, Usage},
};
pub use cluster::config::ClusterSource;
pub use engine::delivery::subscriber::SubscribeOptions;
pub use manager::{
    Manager,
    calls::{Call, CallRequest},
    logging::{LogLevel, LogSink},
    options::Options,
    rules::ObjectCheck,
    subscription::{Delivery, Subscription},
};
pub use plan::archives::{ArchiveMigration, ArchiveRequest, ArchiveUse, ArchiveVerdict};
pub use state::shared::Condition;
pub use tasks::provision::PROVISIONER;

/// What the `nswatch` command and the fuzz targets share with the library.
/// It is not part of the API, and changes without notice.
#[doc(hidden)]
pub mod internals {
    pub use crate::{
        base::{
            error::{is_denied, printable, retry_after, with_causes},
            names::check_namespace,
            object::{Meta, Object},
            selector::Selector,
            terms::{PLAN_LABEL, SUSPENDED_LABEL, Terms},
        },
        cluster::{
            client::Cluster,
            failure::Failure,
            plugin::share_terminal_with_plugins,
            query::Query,
            tls::config_for as tls_config_for,
            wire::{Encoding, ListDecoder, WatchDecoder},
        },
        ffi::exports as ffi,
        plan::{
            announcement::{Announcement, RoleProcess},
            calls::{CallerSettings, TenantPlan, UsageSettings},
            chart::{ArchiveSettings, ChartSettings},
            desired::{Fingerprints, Plan, TargetNamespace},
            item::{RBAC, ROLE_LABEL, recorded_selector},
            profile::Profile,
            quantity::millis,
            rules::Rules,
            served::{
                Confirmations, SUSPENDED, ServedCondition, UNKNOWN_PLAN, Verdict, served_condition,
            },
            validation::has_default_for,
        },
        state::settings::fission_namespace,
        tasks::{
            announcer::list_announcements,
            chart::{Chart, load_chart},
            provision::on_demand::survey,
            rights::probe,
        },
    };
}
