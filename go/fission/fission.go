// Package fission holds what the adapters for Fission's roles share. They are
// in the packages executor, router and buildermgr below it, and serve a Fission
// whose components each have an AddNamespace method. For stock Fission, use
// nswatch-port and package nswatch/informers.
//
// This package uses no cgo; the three adapters do.
package fission

import (
	"context"

	"nswatch"
)

// Hook does one thing for one namespace. An error or a panic is retried with
// backoff, unless it is nswatch.Final. Hooks run at once for different
// namespaces, and one after another for the same.
type Hook = func(ctx context.Context, namespace string) error

// Hooks connects one component of a role, such as an executor type. Any may be nil.
type Hooks struct {
	// Add is called for each tenant, static ones included, until it succeeds, and
	// not again before Remove or Suspend. Its context ends when the tenant is
	// released, so informers started with it stop by themselves.
	Add Hook
	// Remove follows every Add that was tried, even one that failed. Under
	// dispatch-remove it is called when the tenant leaves; under track-only, when
	// its namespace is deleted. It must forget the name, which may come back.
	Remove Hook
	// Suspend, if set, is called when a tenant is suspended, or in place of Add for
	// one that already is. Add's context has then ended, and Add is called again on
	// the tenant's return. It must stop the tenant's triggers and delete its pods,
	// but none of its objects. With none, the component goes on serving the tenant.
	Suspend Hook
}

// Options configures a role's StartNSWatcher.
type Options struct {
	// Options goes to the manager. Role, Component and WaitForRole default to the
	// role's, so Selector defaults to the chart's. OnPanic defaults to an exit, so
	// that Kubernetes restarts the role.
	nswatch.Options
	// SkipRoleWait shows a tenant without waiting for the role's RoleBinding, for
	// a cluster where another tool grants the rights.
	SkipRoleWait bool
}
