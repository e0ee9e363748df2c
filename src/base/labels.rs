//! The labels and annotations that we read or write. `tests/copies.rs` holds Go and the chart to them.

// On a Namespace.

/// The selector of tenants, unless the host or the chart names another.
pub const DEFAULT_SELECTOR: &str = "fission.io/managed=true";
/// The label that names a tenant's plan.
pub const PLAN_LABEL: &str = "nswatch.fission.io/plan";
/// The label that suspends a tenant.
pub const SUSPENDED_LABEL: &str = "nswatch.fission.io/suspended";
/// The annotation that gives a tenant's billing events their subject.
pub const CUSTOMER_ANNOTATION: &str = "nswatch.fission.io/customer";
/// The annotation that grants a tenant hosts.
pub const HOSTS_ANNOTATION: &str = "nswatch.fission.io/hosts";
/// The Pod Security level that Kubernetes enforces.
pub const POD_SECURITY_LABEL: &str = "pod-security.kubernetes.io/enforce";
/// The label of Fission's own tenancy, which is easily taken for ours.
pub const UPSTREAM_LABEL: &str = "fission.io/enabled";

// On what we write.

/// Names the tool that keeps an object.
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// Its value on our objects.
pub const OURS: &str = "nswatch";
/// Names the role of a binding, or of a Lease.
pub const ROLE_LABEL: &str = "nswatch.fission.io/role";
/// Names the role that made a tenant's workload.
pub const MADE_BY_LABEL: &str = "nswatch.fission.io/made-by";
/// Marks a page of the backlog of billing events.
pub const BACKLOG_LABEL: &str = "nswatch.fission.io/billing";
/// Tells a binding of this namespace from one of an earlier namesake.
pub(crate) const UID_ANNOTATION: &str = "nswatch.fission.io/tenant-uid";
/// The selector under which a binding was made. It is left out for the default one.
pub(crate) const SELECTOR_ANNOTATION: &str = "nswatch.fission.io/selector";
/// When a tenant's key was last replaced. Pods from before then hold another.
pub(crate) const CHANGED_ANNOTATION: &str = "nswatch.fission.io/key-changed";
/// What we asked for and what the server stored, where a mutating webhook made them differ.
pub(crate) const MUTATION_ANNOTATION: &str = "nswatch.fission.io/mutated";
/// What a process says of itself on its Lease.
pub(crate) const ANNOUNCEMENT_ANNOTATION: &str = "nswatch.fission.io/announcement";
/// Keeps the Hierarchical Namespace Controller from copying a binding into child namespaces, where
/// it would let the parent's fetcher read the child's Secrets.
pub(crate) const NO_PROPAGATION: &str = "propagate.hnc.x-k8s.io/none";
/// That controller's label on a copy. It names the original's namespace.
pub(crate) const COPIED_FROM: &str = "hnc.x-k8s.io/inherited-from";

// On what an operator writes.

/// Marks a NetworkPolicy that allows more than ours, and does not take their place.
pub(crate) const ADDS_LABEL: &str = "nswatch.fission.io/adds";

// On what Fission writes.

/// The chart that made a workload, with its version.
pub const CHART_LABEL: &str = "chart";
/// Selects the executor's pods.
pub const FUNCTION_PODS: &str = "executorType";
/// Selects the builder manager's pods.
pub const BUILDER_PODS: &str = "owner=buildermgr";
