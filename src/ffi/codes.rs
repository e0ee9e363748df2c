//! The numbers of the ABI. Add to them; never change one.

/// What every function returns. Treat a value that you do not know as a failure.
pub type nsw_status = u32;
/// Success.
pub const NSW_OK: nsw_status = 0;
/// A null pointer, invalid UTF-8, an unknown code, or a bad name, selector or size.
pub const NSW_ERR_INVALID_ARGUMENT: nsw_status = 1;
/// The handle was never issued, or is of another kind.
pub const NSW_ERR_INVALID_HANDLE: nsw_status = 2;
/// The handle has been closed, unsubscribed or freed.
pub const NSW_ERR_CLOSED: nsw_status = 3;
/// The cluster's configuration, or the provisioning profile, cannot be used.
pub const NSW_ERR_CONFIG: nsw_status = 4;
/// There is no such tenant, subscriber, field or index.
pub const NSW_ERR_NOT_FOUND: nsw_status = 5;
/// A subscriber's name is taken, or another source holds the tenant.
pub const NSW_ERR_CONFLICT: nsw_status = 6;
/// A stated limit, or one of the process, was reached.
pub const NSW_ERR_LIMIT: nsw_status = 7;
/// The time ran out.
pub const NSW_ERR_TIMEOUT: nsw_status = 8;
/// The call would wait for the callback that made it.
pub const NSW_ERR_WOULD_DEADLOCK: nsw_status = 9;
/// The API server failed or refused. A retry may help.
pub const NSW_ERR_CLUSTER: nsw_status = 10;
/// The namespace cannot be provisioned. A retry will not help.
pub const NSW_ERR_REFUSED: nsw_status = 11;
/// The delivery was answered already, or its subscriber has left. Harmless.
pub const NSW_ERR_LATE: nsw_status = 12;
/// An internal error. If the core has stopped, later calls and the status say so; close it.
pub const NSW_ERR_PANIC: nsw_status = 13;

/// Where a manager finds its cluster.
pub type nsw_cluster = u32;
/// `kubeconfig_path` or `kubeconfig_data` if set; else $KUBECONFIG if set; else the pod's ServiceAccount
/// if in a pod and no context is named; else ~/.kube/config. None falls back to the next when broken.
pub const NSW_CLUSTER_DEFAULT: nsw_cluster = 0;
/// The pod's ServiceAccount.
pub const NSW_CLUSTER_IN_CLUSTER: nsw_cluster = 1;
/// No cluster: observations come from `nsw_inject`.
pub const NSW_CLUSTER_INJECTED: nsw_cluster = 2;

/// What subscribers hear when a tenant goes.
pub type nsw_removal = u32;
/// An unlabelled tenant is retained and still served; a deleted one is released.
pub const NSW_REMOVAL_TRACK_ONLY: nsw_removal = 0;
/// Both are removed, then released.
pub const NSW_REMOVAL_DISPATCH_REMOVE: nsw_removal = 1;
/// Whichever the chart says, now and later. A chart that is absent or has no settings means dispatch-remove.
pub const NSW_REMOVAL_CHART: nsw_removal = 2;

/// What a subscriber is told. Each is one bit, so they also form a mask.
pub type nsw_event_kind = u32;
/// Serve this tenant.
pub const NSW_EVENT_ADDED: nsw_event_kind = 1;
/// Look at it again: a resync was asked for, or a kept label changed.
pub const NSW_EVENT_RESYNCED: nsw_event_kind = 2;
/// Clean up after it. This also follows an add that failed.
pub const NSW_EVENT_REMOVED: nsw_event_kind = 4;
/// The last word on it. It comes before the add of a new namespace with its name.
pub const NSW_EVENT_RELEASED: nsw_event_kind = 8;

/// A subscriber's answer. An unknown value counts as `NSW_OUTCOME_RETRY` when a callback returns it.
pub type nsw_outcome = u32;
/// Handled.
pub const NSW_OUTCOME_DONE: nsw_outcome = 0;
/// Failed; try again after a backoff.
pub const NSW_OUTCOME_RETRY: nsw_outcome = 1;
/// Failed; do not try again before a resync.
pub const NSW_OUTCOME_FINAL: nsw_outcome = 2;
/// Only as a callback's result: the answer comes, or came, through `nsw_complete`.
pub const NSW_OUTCOME_PENDING: nsw_outcome = 3;

/// Something to wait for.
pub type nsw_condition = u32;
/// The first list is in the snapshot or, with `role`, was refused.
pub const NSW_WAIT_SYNCED: nsw_condition = 1;
/// Every watch is alive.
pub const NSW_WAIT_HEALTHY: nsw_condition = 2;
/// No delivery is queued or running. One that is stuck, or waits for a retry, does not count.
pub const NSW_WAIT_SETTLED: nsw_condition = 3;

/// How much a log line matters. Higher matters more.
pub type nsw_log_level = u32;
/// Each list, and each quick retry.
pub const NSW_LOG_DEBUG: nsw_log_level = 10;
/// Changes of health, and provisioning.
pub const NSW_LOG_INFO: nsw_log_level = 20;
/// Failures that are retried.
pub const NSW_LOG_WARN: nsw_log_level = 30;
/// Failures that are not.
pub const NSW_LOG_ERROR: nsw_log_level = 40;

/// Names a field of an `nsw_object`.
pub type nsw_field = u32;
/// Text. Of an event or record: the tenant. Of a subscriber's counters: the subscriber. Of a label: its key.
/// Of a record of usage: the function.
pub const NSW_FIELD_NAME: nsw_field = 1;
/// Text, of an event or record. Empty for a static or manual tenant that was never seen labelled.
pub const NSW_FIELD_UID: nsw_field = 2;
/// Number, of an event or record: when this process saw the change, in nanoseconds since 1970.
pub const NSW_FIELD_TIME: nsw_field = 3;
/// Text. Of an event or record: discovered, registering, active, failed, retained, deregistering or
/// removed. Of a subscriber's state: waiting, running, confirmed, retrying, gave-up, stuck or released.
/// Also of an entry of `NSW_FIELD_PHASES`.
pub const NSW_FIELD_PHASE: nsw_field = 4;
/// Text, of an event or record: empty, unlabelled, terminating, deleted, recreated or manual.
pub const NSW_FIELD_REASON: nsw_field = 5;
/// Texts, of an event or record: env, watcher, manual.
pub const NSW_FIELD_SOURCES: nsw_field = 6;
/// Objects, of an event or record: the kept labels, each with NAME and VALUE.
pub const NSW_FIELD_LABELS: nsw_field = 7;
/// Text, of a label.
pub const NSW_FIELD_VALUE: nsw_field = 8;
/// Number, of an event: an `nsw_event_kind`.
pub const NSW_FIELD_KIND: nsw_field = 9;
/// Number, of an event: what `nsw_complete` takes.
pub const NSW_FIELD_DELIVERY: nsw_field = 10;
/// Number, of an event: 1 on the first try.
pub const NSW_FIELD_ATTEMPT: nsw_field = 11;
/// Objects. Of a record: each subscriber's state, with SUBSCRIBER, TENANT, PHASE, FAILURES and ERROR.
/// Of a status: each subscriber's counters, with NAME, DELIVERED, FAILURES, QUEUED, RUNNING, STUCK,
/// LATENCY and LATENCY_SUM.
pub const NSW_FIELD_SUBSCRIBERS: nsw_field = 12;
/// Text, of a subscriber's state.
pub const NSW_FIELD_SUBSCRIBER: nsw_field = 13;
/// Text, of a subscriber's state and of a record of usage.
pub const NSW_FIELD_TENANT: nsw_field = 14;
/// Number: failed tries, of the current delivery in a state and of all in counters.
pub const NSW_FIELD_FAILURES: nsw_field = 15;
/// Text. Of a status: why it is not healthy. Of a subscriber's state: its last failure. Or empty.
pub const NSW_FIELD_ERROR: nsw_field = 16;
/// Objects, of `nsw_records` and `nsw_get_usage`.
pub const NSW_FIELD_RECORDS: nsw_field = 17;
/// Texts. Of `nsw_snapshot` and `nsw_former_tenants`: the names, sorted. Of `nsw_changes`: the names that are tenants now.
pub const NSW_FIELD_TENANTS: nsw_field = 18;
/// Texts, of `nsw_changes`: the names that are not.
pub const NSW_FIELD_LEFT: nsw_field = 19;
/// Number, of `nsw_changes`: 1 if TENANTS is the whole snapshot, so that all other names have left.
pub const NSW_FIELD_WHOLE: nsw_field = 20;
/// Number. Of `nsw_changes`: what to pass as `since` next time. Of an event: the generation from
/// which a copy of the snapshot reflects it.
pub const NSW_FIELD_GENERATION: nsw_field = 21;
/// Number, of a status: 1 once the first list is in.
pub const NSW_FIELD_SYNCED: nsw_field = 22;
/// Number, of a status: 1 while every watch is alive.
pub const NSW_FIELD_HEALTHY: nsw_field = 23;
/// Number, of a status: nanoseconds since the API server last answered the namespace watch.
pub const NSW_FIELD_STALENESS: nsw_field = 24;
/// Number, of a status: namespace lists after the first.
pub const NSW_FIELD_RELISTS: nsw_field = 25;
/// Objects, of a status: each PHASE with its COUNT of records.
pub const NSW_FIELD_PHASES: nsw_field = 26;
/// Objects, of a status: the states of up to 100 deliveries that are stuck, retrying or given up.
pub const NSW_FIELD_PROBLEMS: nsw_field = 27;
/// Number, of an entry of PHASES, LATENCY, CALLS or REFUSALS.
pub const NSW_FIELD_COUNT: nsw_field = 28;
/// Number, of a subscriber's counters: confirmed deliveries. Of `nsw_get_usage`: delivered billing events.
pub const NSW_FIELD_DELIVERED: nsw_field = 29;
/// Number, of a subscriber's counters: tenants that wait for a free slot. Of `nsw_get_usage`: billing events
/// that wait for the receiver.
pub const NSW_FIELD_QUEUED: nsw_field = 30;
/// Number, of a subscriber's counters: deliveries that are out, and not stuck.
pub const NSW_FIELD_RUNNING: nsw_field = 31;
/// Number, of a subscriber's counters: deliveries that are out past their deadline.
pub const NSW_FIELD_STUCK: nsw_field = 32;
/// Objects, of a subscriber's counters: for each BOUND, the COUNT of deliveries confirmed within it.
pub const NSW_FIELD_LATENCY: nsw_field = 33;
/// Number, of a subscriber's counters: nanoseconds from falling due to confirmation, over all.
pub const NSW_FIELD_LATENCY_SUM: nsw_field = 34;
/// Number, of an entry of LATENCY: nanoseconds.
pub const NSW_FIELD_BOUND: nsw_field = 35;
/// Text, of an event or record: what the label nswatch.fission.io/plan names, or empty. Since 0.2.
pub const NSW_FIELD_PLAN: nsw_field = 36;
/// Number, of an event or record: 1 while the tenant is suspended. Since 0.2.
pub const NSW_FIELD_SUSPENDED: nsw_field = 37;
/// Text, of `nsw_prepare_trigger_call`: for the header X-Fission-Tenant-Token, or empty. Since 0.2.
pub const NSW_FIELD_TOKEN: nsw_field = 38;
/// Number, of `nsw_prepare_trigger_call`: 1 if a redirect may be followed. Since 0.2.
pub const NSW_FIELD_FOLLOWS_REDIRECTS: nsw_field = 39;
/// Texts, of `nsw_check_object`: each rule that the object breaks. Since 0.2.
pub const NSW_FIELD_VIOLATIONS: nsw_field = 40;
/// Number, of `nsw_check_object`: 1 if the object must not be served. Since 0.2.
pub const NSW_FIELD_REFUSED: nsw_field = 41;
/// Objects, of a record of usage: each status class as NAME, such as "2xx", with its COUNT. Since 0.2.
pub const NSW_FIELD_CALLS: nsw_field = 42;
/// Number, of a record of usage: nanoseconds from admission to end, over all calls. Since 0.2.
pub const NSW_FIELD_DURATION: nsw_field = 43;
/// Number, of a record of usage: the bytes of the requests' bodies. Since 0.2.
pub const NSW_FIELD_BYTES_IN: nsw_field = 44;
/// Number, of a record of usage: the bytes of the responses' bodies. Since 0.2.
pub const NSW_FIELD_BYTES_OUT: nsw_field = 45;
/// Objects, of `nsw_get_usage`: each HTTP status as NAME, with its COUNT of refused calls. Since 0.2.
pub const NSW_FIELD_REFUSALS: nsw_field = 46;
/// Number, of `nsw_get_usage`: billing events that a full buffer has dropped. Since 0.2.
pub const NSW_FIELD_DROPPED: nsw_field = 47;
/// Number, of `nsw_time_limits`: nanoseconds that one build may take. Since 0.3.
pub const NSW_FIELD_BUILD_TIME: nsw_field = 48;
/// Number, of `nsw_time_limits`: nanoseconds that a pod may take to end, once its tenant is suspended or has left. Since 0.3.
pub const NSW_FIELD_STOP_TIME: nsw_field = 49;
/// Number, of `nsw_time_limits`: nanoseconds for which a deleted tenant's archives are kept. Since 0.3.
pub const NSW_FIELD_KEEP_TIME: nsw_field = 50;
/// Number, of `nsw_tenant_limits`: nanoseconds without a call or build after which it is parked, or 0 for never. Since 0.3.
pub const NSW_FIELD_PARK_TIME: nsw_field = 51;
/// Number, of `nsw_tenant_limits`: how many of its builds may run at once, or 0 for no limit. Since 0.3.
pub const NSW_FIELD_CONCURRENT_BUILDS: nsw_field = 52;
/// Number, of `nsw_tenant_limits`: the bytes that its archives may take, or INT64_MAX for no limit. Since 0.3.
pub const NSW_FIELD_STORAGE_BYTES: nsw_field = 53;
/// Objects, of `nsw_get_usage`: each TENANT that has been called, with its REFUSALS, RECENT_CALLS and RECENT_REFUSALS. Since 0.3.
pub const NSW_FIELD_ACTIVITY: nsw_field = 54;
/// Number, of a tenant's activity: its admitted calls that ended in the last 15 minutes. Since 0.3.
pub const NSW_FIELD_RECENT_CALLS: nsw_field = 55;
/// Number, of a tenant's activity: its refused calls in that time. Since 0.3.
pub const NSW_FIELD_RECENT_REFUSALS: nsw_field = 56;

/// As a timeout: wait for ever.
pub const NSW_FOREVER: u32 = u32::MAX;
