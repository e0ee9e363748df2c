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

mod admission;
mod archives;
mod base;
mod cluster;
mod engine;
#[allow(unsafe_code, non_camel_case_types)]
mod ffi;
mod keys;
mod manager;
mod provisioning;
mod rules;
mod settings;
mod state;
mod tasks;
mod usage;

pub use admission::{
    decision::CallRequest, refusal::Refusal, sources::DirectCall, triggers::TriggerCall,
};
pub use archives::requests::{ArchiveMigration, ArchiveRequest, ArchiveUse, ArchiveVerdict};
pub use base::{
    VERSION,
    error::{Error, ErrorKind, Result},
    labels::DEFAULT_SELECTOR,
    model::{
        Changes, Event, EventKind, Outcome, Phase, Reason, Record, Removal, Source, Sources,
        Status, SubscriberPhase, SubscriberState, SubscriberStatus, Tenant,
    },
    roles::Role,
};
pub use cluster::config::ClusterSource;
pub use engine::delivery::subscriber::SubscribeOptions;
pub use manager::{
    Manager,
    calls::Call,
    logging::{LogLevel, LogSink},
    options::Options,
    rules::ObjectCheck,
    subscription::{Delivery, Subscription},
};
pub use settings::limits::{TenantLimits, TimeLimits};
pub use state::shared::Condition;
pub use tasks::provision::PROVISIONER;
pub use usage::{
    activity::Activity,
    meter::{FunctionUsage, Usage},
    record::Counts,
};

/// What the `nswatch` command and the fuzz targets share with the library.
/// It is not part of the API, and changes without notice.
#[doc(hidden)]
pub mod internals {
    pub use crate::{
        admission::routes::{
            Clash, Loss, Obstacle, ROUTE_RECORD, RouteMode, RouteTable, Standing, TriggerName,
            World,
        },
        base::{
            error::{is_denied, printable, retry_after, with_causes},
            hosts::Hosts,
            labels::{
                BACKLOG_LABEL, BUILDER_PODS, CHART_LABEL, CUSTOMER_ANNOTATION, FUNCTION_PODS,
                HOSTS_ANNOTATION, MADE_BY_LABEL, MANAGED_BY, OURS, PLAN_LABEL, POD_SECURITY_LABEL,
                ROLE_LABEL, SUSPENDED_LABEL, UPSTREAM_LABEL,
            },
            names::check_namespace,
            object::{Meta, Object},
            roles::Duty,
            selector::Selector,
            terms::Terms,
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
        keys::sign_for_storage,
        provisioning::{
            announcement::{Announcement, RoleProcess},
            desired::{DesiredState, Fingerprints, TargetNamespace},
            item::{RBAC, recorded_selector},
            mutation::Mutation,
            overlap::Claim,
            served::{
                Confirmations, SUSPENDED, ServedCondition, UNKNOWN_PLAN, Verdict, served_condition,
            },
        },
        rules::Rules,
        settings::{
            calls::{CallerSettings, Plan, UsageSettings},
            chart::{ArchiveSettings, ChartSettings},
            profile::Profile,
            quantity::{has_default_for, millis},
        },
        state::settings::fission_namespace,
        tasks::{
            announcer::list_announcements,
            billing::pages::{Pages, Treatment},
            chart::{Chart, load_chart},
            provision::on_demand::survey,
        },
        usage::page::PAGES,
    };
}
