// Package buildermgr tells Fission's builder manager of tenants.
package buildermgr

import (
	"context"

	"nswatch"
	"nswatch/fission"
	"nswatch/fission/internal/role"
)

// Config names the builder manager's components, in the order that they hear of a tenant.
type Config struct {
	// Resolver updates this process's global namespace resolver.
	Resolver fission.Hooks
	// Environments is the environment watcher. It must succeed before Packages
	// hears, since a build needs its environment's builder.
	Environments fission.Hooks
	// Packages is the package watcher, which needs the tenant's pods as well.
	Packages fission.Hooks
}

// NewNamespaceSubscriber returns the builder manager's subscriber, for a manager of your own.
func NewNamespaceSubscriber(config Config) nswatch.NamespaceSubscriber {
	return role.NewSubscriber(
		role.Step{Name: "resolver", Hooks: config.Resolver, Gate: true},
		role.Step{Name: "environment watcher", Hooks: config.Environments, Gate: true},
		role.Step{Name: "package watcher", Hooks: config.Packages},
	)
}

// StartNSWatcher tells the builder manager of each tenant once its rights there
// hold, until ctx ends. It does not wait for the cluster.
func StartNSWatcher(ctx context.Context, options fission.Options, config Config) (nswatch.NamespaceManager, error) {
	return role.Start(ctx, nswatch.RoleBuildermgr, options, func(nswatch.NamespaceManager) nswatch.NamespaceSubscriber {
		return NewNamespaceSubscriber(config)
	})
}
