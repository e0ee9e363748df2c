//! What the manager tells its users: tenants, events, records and status.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use super::{
    cow_map::Keyed,
    error::{Error, Result},
    object::PodSecurity,
    terms::Terms,
};

/// Declares an open enum whose variants have stable names.
macro_rules! named_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $text:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum $name { $($(#[$variant_doc])* $variant,)+ }

        impl $name {
            /// Every value that this release knows.
            pub const ALL: &[Self] = &[$(Self::$variant,)+];

            /// The name that logs, JSON and the Go package use.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $text,)+ }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                Self::ALL.iter().copied().find(|value| value.as_str() == text).ok_or_else(|| {
                    Error::invalid(format!("{text:?} is not one of {}", [$($text,)+].join(", ")))
                })
            }
        }
    };
}
pub(super) use named_enum;

named_enum! {
    /// Where a tenant is, in this process.
    Phase {
        /// Labelled, but this role's rights do not hold yet.
        Discovered = "discovered",
        /// A subscriber has not confirmed yet.
        Registering = "registering",
        /// Every subscriber has confirmed.
        Active = "active",
        /// A subscriber has failed or is stuck.
        Failed = "failed",
        /// The label went, but the strategy or an unconfirmed selector keeps it served.
        Retained = "retained",
        /// Gone, but a subscriber has not let go yet.
        Deregistering = "deregistering",
        /// Gone, and every subscriber has let go.
        Removed = "removed",
    }
}

named_enum! {
    /// A reason for a namespace to be a tenant. It stays one while any source holds it.
    Source {
        /// Fission's environment variables, or a static name.
        Env = "env",
        /// The label.
        Watcher = "watcher",
        /// [`Manager::add`](crate::Manager::add).
        Manual = "manual",
    }
}

named_enum! {
    /// What subscribers hear when a tenant goes.
    Removal {
        /// An unlabelled tenant is retained; a deleted one is released.
        TrackOnly = "track-only",
        /// Both are removed, then released.
        DispatchRemove = "dispatch-remove",
    }
}

named_enum! {
    /// Why a tenant went.
    Reason {
        /// It no longer matches the selector.
        Unlabelled = "unlabelled",
        /// Its deletion has begun.
        Terminating = "terminating",
        /// It no longer exists.
        Deleted = "deleted",
        /// Another namespace has its name.
        Recreated = "recreated",
        /// [`Manager::remove`](crate::Manager::remove).
        Manual = "manual",
    }
}

named_enum! {
    /// What a subscriber is told.
    EventKind {
        /// Serve this tenant.
        Added = "added",
        /// Look at this tenant again: a resync was asked for, or a kept label, its plan, its
        /// suspension or the rules between tenants changed.
        Resynced = "resynced",
        /// Clean up after this tenant.
        Removed = "removed",
        /// The last word on this tenant.
        Released = "released",
    }
}

named_enum! {
    /// Where one subscriber is with one tenant.
    SubscriberPhase {
        /// Its turn has not come.
        Waiting = "waiting",
        /// Its handler has the delivery.
        Running = "running",
        /// It serves the tenant.
        Confirmed = "confirmed",
        /// Its handler failed, and will be called again.
        Retrying = "retrying",
        /// Its handler failed for good. A resync tries again.
        GaveUp = "gave-up",
        /// Its handler has run past the deadline.
        Stuck = "stuck",
        /// It has let go.
        Released = "released",
    }
}

/// A set of [`Source`]s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sources(u8);

impl Sources {
    /// Whether `source` is in the set.
    pub fn contains(self, source: Source) -> bool {
        self.0 & (1 << source as u8) != 0
    }

    /// Whether no source holds the tenant.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The sources in the set.
    pub fn iter(self) -> impl Iterator<Item = Source> {
        Source::ALL
            .iter()
            .copied()
            .filter(move |source| self.contains(*source))
    }

    pub(crate) fn with(self, source: Source) -> Self {
        Self(self.0 | 1 << source as u8)
    }

    pub(crate) fn without(self, source: Source) -> Self {
        Self(self.0 & !(1 << source as u8))
    }
}

pub(crate) type Labels = Box<[(Box<str>, Box<str>)]>;

/// A namespace that is, or was, served.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tenant {
    pub(crate) name: Arc<str>,
    pub(crate) uid: Box<str>,
    pub(crate) labels: Labels,
    pub(crate) sources: Sources,
    pub(crate) pod_security: Option<PodSecurity>,
    pub(crate) terms: Terms,
    pub(crate) updated_at: SystemTime,
}

impl Tenant {
    /// The namespace's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The namespace's UID. Empty for a static or manual tenant that was never seen labelled.
    pub fn uid(&self) -> &str {
        &self.uid
    }

    /// Those of [`Options::keep_labels`](crate::Options::keep_labels) that the namespace has.
    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.labels.iter().map(|(key, value)| (&**key, &**value))
    }

    /// What holds the tenant. Nothing holds a retained one.
    pub fn sources(&self) -> Sources {
        self.sources
    }

    /// What its label `nswatch.fission.io/plan` names.
    pub fn plan(&self) -> Option<&str> {
        self.terms.plan.as_deref()
    }

    /// Whether its label `nswatch.fission.io/suspended` is set. It is still a tenant then.
    pub fn is_suspended(&self) -> bool {
        self.terms.is_suspended
    }

    /// When this process last saw it change.
    pub fn updated_at(&self) -> SystemTime {
        self.updated_at
    }

    pub(crate) fn is_retained(&self) -> bool {
        self.sources.is_empty()
    }

    /// Whether it is a tenant by its label, present or past, so that its namespace is followed.
    pub(crate) fn is_followed(&self) -> bool {
        self.is_labelled() || self.is_retained()
    }

    pub(crate) fn is_labelled(&self) -> bool {
        self.sources.contains(Source::Watcher)
    }
}

impl Keyed for Tenant {
    fn key(&self) -> &str {
        &self.name
    }
}

/// One thing that a subscriber is told.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event {
    /// What happened.
    pub kind: EventKind,
    /// To whom. Its `updated_at` is when this process saw the change.
    pub tenant: Arc<Tenant>,
    /// The tenant's phase, as this subscriber sees it.
    pub phase: Phase,
    /// Why it went, or is retained.
    pub reason: Option<Reason>,
    /// 1 on the first try.
    pub attempt: u32,
    /// A copy of the snapshot that has reached this [`Changes::generation`] reflects the event.
    pub generation: u64,
}

/// A subscriber's answer to an event.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// Handled.
    Done,
    /// Failed; try again after a backoff.
    Retry(String),
    /// Failed; do not try again.
    Final(String),
}

/// One subscriber's standing with one tenant.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SubscriberState {
    /// The subscriber's name.
    pub subscriber: Arc<str>,
    /// The tenant's name.
    pub tenant: Arc<str>,
    /// Where the subscriber is.
    pub phase: SubscriberPhase,
    /// The failed tries of the current delivery.
    pub failures: u32,
    /// The message of the last of them.
    pub last_error: Option<String>,
}

/// What a manager knows of one tenant.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Record {
    /// The tenant.
    pub tenant: Arc<Tenant>,
    /// Where it is.
    pub phase: Phase,
    /// Why it is retained, leaving or gone.
    pub reason: Option<Reason>,
    /// Where each subscriber is.
    pub subscribers: Vec<SubscriberState>,
}

/// One subscriber's counters.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SubscriberStatus {
    /// The subscriber's name.
    pub name: Arc<str>,
    /// Confirmed deliveries.
    pub delivered: u64,
    /// Failed tries.
    pub failures: u64,
    /// Tenants that wait for a free slot.
    pub queued: usize,
    /// Deliveries that are out, and not stuck.
    pub running: usize,
    /// Deliveries that are out past their deadline.
    pub stuck: usize,
    /// For each bound, how many deliveries took at most that from falling due to confirmation.
    pub latency: Vec<(Duration, u64)>,
    /// The sum of those times.
    pub latency_sum: Duration,
}

/// A manager's health and counters.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Status {
    /// The first list is in or, for a [role](crate::Options::role), was refused. It never turns
    /// false again.
    pub synced: bool,
    /// Every watch is alive now.
    pub healthy: bool,
    /// Why the manager is not healthy.
    pub error: Option<Error>,
    /// The time since the API server last answered the namespace watch.
    pub staleness: Duration,
    /// Namespace lists after the first.
    pub relists: u64,
    /// How many records are in each phase.
    pub tenants: Vec<(Phase, usize)>,
    /// Each subscriber's counters.
    pub subscribers: Vec<SubscriberStatus>,
    /// Up to 100 deliveries that are stuck, retrying or given up.
    pub problems: Vec<SubscriberState>,
}

/// How the snapshot has changed since a generation.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Changes {
    /// The generation to ask from next time.
    pub generation: u64,
    /// `joined` is the whole snapshot: forget every other name.
    pub whole: bool,
    /// Names that are tenants now.
    pub joined: Vec<Arc<str>>,
    /// Names that are not.
    pub left: Vec<Arc<str>>,
}
