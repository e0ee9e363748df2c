//! Fission's roles, and what each does. `tests/copies.rs` holds Go and the chart to this table.

use super::{
    error::{Error, Result},
    model::named_enum,
};

named_enum! {
    /// A Fission component. All but the storage service get a RoleBinding in each tenant.
    Role {
        /// The sidecar of function pods.
        Fetcher = "fetcher",
        /// Builder pods.
        Builder = "builder",
        /// The executor.
        Executor = "executor",
        /// The builder manager.
        Buildermgr = "buildermgr",
        /// Time triggers.
        Timer = "timer",
        /// Kubernetes watch triggers.
        Kubewatcher = "kubewatcher",
        /// Message queue triggers on Kafka.
        Kafka = "kafka",
        /// Message queue triggers on KEDA.
        Keda = "keda",
        /// Canary deployments.
        Canaryconfig = "canaryconfig",
        /// The log forwarder.
        Logger = "logger",
        /// The router.
        Router = "router",
        /// The storage service.
        Storagesvc = "storagesvc",
        /// The account with which a tenant's functions are called, and its customer uploads.
        Caller = "caller",
        /// The server that offers functions as MCP tools, from Fission v1.26.
        Mcp = "mcp",
    }
}

/// What sets some roles apart from the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    /// It runs in tenants, and not in Fission's namespace.
    RunsInTenant,
    /// It acts on a tenant's objects, and so must follow the rules between tenants.
    ServesObjects,
    /// It calls functions through the router.
    CallsFunctions,
    /// It deletes what it made in a tenant that is removed.
    DeletesWorkloads,
    /// It signs for tenants' pods, and so needs their keys.
    SignsForPods,
    /// It makes billing events.
    Bills,
    /// It sends all roles' billing events to the receiver.
    SendsBills,
    /// It bills the pods that Fission runs.
    BillsPods,
}

/// One row of the table.
struct Row {
    argument: Option<&'static str>,
    probe: (&'static str, &'static str),
    duties: &'static [Duty],
}

impl Role {
    #[rustfmt::skip]
    fn row(self) -> Row {
        use Duty::*;
        const PACKAGES: (&str, &str) = ("fission.io", "packages");
        let (argument, probe, duties): (_, _, &[Duty]) = match self {
            Self::Fetcher | Self::Builder | Self::Caller => (None, PACKAGES, &[RunsInTenant]),
            Self::Executor => (Some("--executorPort"), PACKAGES, &[ServesObjects, DeletesWorkloads, SignsForPods, Bills, BillsPods]),
            Self::Buildermgr => (Some("--builderMgr"), PACKAGES, &[ServesObjects, DeletesWorkloads, SignsForPods, Bills]),
            Self::Router => (Some("--routerPort"), PACKAGES, &[ServesObjects, Bills, SendsBills]),
            Self::Timer => (Some("--timer"), PACKAGES, &[ServesObjects, CallsFunctions]),
            Self::Kubewatcher => (Some("--kubewatcher"), PACKAGES, &[ServesObjects, CallsFunctions]),
            Self::Kafka => (Some("--mqt"), PACKAGES, &[ServesObjects, CallsFunctions]),
            Self::Keda => (Some("--mqt_keda"), PACKAGES, &[ServesObjects, DeletesWorkloads]),
            Self::Canaryconfig => (Some("--canaryConfig"), ("fission.io", "canaryconfigs"), &[ServesObjects]),
            Self::Mcp => (Some("--mcpPort"), ("fission.io", "functions"), &[ServesObjects, CallsFunctions]),
            Self::Logger => (Some("--logger"), ("", "pods"), &[]),
            Self::Storagesvc => (Some("--storageServicePort"), PACKAGES, &[Bills]),
        };
        Row { argument, probe, duties }
    }

    /// Whether it calls functions through the router.
    pub fn calls_functions(self) -> bool {
        self.has(Duty::CallsFunctions)
    }

    #[doc(hidden)]
    pub fn has(self, duty: Duty) -> bool {
        self.row().duties.contains(&duty)
    }

    /// The argument that makes fission-bundle play it.
    #[doc(hidden)]
    pub fn argument(self) -> Option<&'static str> {
        self.row().argument
    }

    /// A group and resource that it may `get` only through its binding in a tenant.
    #[doc(hidden)]
    pub fn probe(self) -> (&'static str, &'static str) {
        self.row().probe
    }
}
