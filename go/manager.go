package nswatch

import (
	"context"
	"os"
	"slices"
)

// Tenants is the read side of a manager. Its methods never wait for the core,
// so they are fit for a request path. Inside a handler they already reflect the
// event being handled. After Close they keep their last answer.
type Tenants interface {
	// IsTenant reports whether the namespace is served now.
	IsTenant(name string) bool
	// Snapshot returns the tenants' names, sorted. The slice is the caller's.
	Snapshot() []string
	// SnapshotWithOptions adds Fission's own working namespaces to Snapshot.
	SnapshotWithOptions(options ...SnapshotOption) []string
}

// NamespaceManager tracks tenants and tells subscribers of them. Every method
// may be called from any goroutine, and from a handler.
//
// Bootstrap and the Dispatch methods make their change, then wait until each
// subscriber has answered once, or ctx ends. They return an ErrDelivery if one
// failed; it is still retried. Called from a handler, they do not wait.
type NamespaceManager interface {
	Tenants

	// Subscribe registers a subscriber under a unique name, and tells it of every
	// tenant that is there.
	Subscribe(name string, subscriber NamespaceSubscriber, options ...SubscribeOption) (Subscription, error)

	// Bootstrap adds static tenants, with the source env. If a name is invalid,
	// it adds none.
	Bootstrap(ctx context.Context, names ...string) error
	// AddNamespace gives a tenant the source manual, without waiting, and reports
	// whether it is a new tenant. It is idempotent.
	AddNamespace(name string) (bool, error)
	// DispatchAdd is AddNamespace, and waits.
	DispatchAdd(ctx context.Context, name string) error
	// DispatchRemove takes the source manual from a tenant, or ends a retained
	// one, under either strategy. An unknown name is no error. A tenant held only
	// by its label or by env is an ErrConflict.
	DispatchRemove(ctx context.Context, name string) error
	// DispatchResync tells subscribers of a tenant again, and retries at once
	// what has failed. With "" it does so for all, and lists the cluster anew.
	DispatchResync(ctx context.Context, name string) error

	// Record returns one tenant's record, or an ErrNotFound.
	Record(name string) (NamespaceRecord, error)
	// Records returns all records, the recently removed included, sorted by name.
	Records() ([]NamespaceRecord, error)
	// Status returns health and counters. A closed manager is not healthy.
	Status() Status

	// WaitSynced returns once the first list is in the snapshot or, with
	// Options.Role, was refused.
	WaitSynced(ctx context.Context) error
	// WaitHealthy returns once every watch is alive.
	WaitHealthy(ctx context.Context) error
	// WaitSettled returns once no delivery is queued or running. One that is
	// stuck, or waits for a retry, does not hold it up.
	WaitSettled(ctx context.Context) error

	// EnsureNamespaceSA gives a labelled namespace its ServiceAccounts and
	// RoleBindings, and returns once they are there. It is idempotent, and leaves
	// a static namespace to Fission's chart.
	EnsureNamespaceSA(ctx context.Context, name string) error

	// Close stops the manager and ends every subscription, without waiting. A
	// second call returns ErrClosed.
	Close() error
	// Done is closed once the manager has closed and its last handler has returned.
	Done() <-chan struct{}
}

// FormerTenantLister is implemented by the managers of packages native and nswatchtest.
type FormerTenantLister interface {
	// FormerTenants returns the namespaces that lost their label while this process
	// was down and still hold the RoleBinding of Options.WaitForRole, so that it may
	// delete what it made there. It returns none before the manager has synced, under
	// track-only, or while the process disagrees with the chart.
	FormerTenants(ctx context.Context) ([]string, error)
}

// SnapshotOption names one more namespace for SnapshotWithOptions, or "" for none.
type SnapshotOption func() string

func fromEnv(variable string) SnapshotOption {
	return func() string { return os.Getenv(variable) }
}

// WithBuilderNs adds FISSION_BUILDER_NAMESPACE, if it is set.
func WithBuilderNs() SnapshotOption { return fromEnv("FISSION_BUILDER_NAMESPACE") }

// WithFunctionNs adds FISSION_FUNCTION_NAMESPACE, if it is set.
func WithFunctionNs() SnapshotOption { return fromEnv("FISSION_FUNCTION_NAMESPACE") }

// WithDefaultNs adds FISSION_DEFAULT_NAMESPACE, if it is set.
func WithDefaultNs() SnapshotOption { return fromEnv("FISSION_DEFAULT_NAMESPACE") }

// ApplySnapshotOptions inserts the options' namespaces into sorted names. It
// serves implementations of Tenants.
func ApplySnapshotOptions(names []string, options ...SnapshotOption) []string {
	for _, option := range options {
		name := option()
		if at, found := slices.BinarySearch(names, name); name != "" && !found {
			names = slices.Insert(names, at, name)
		}
	}
	return names
}
