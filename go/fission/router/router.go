// Package router tells Fission's router of tenants.
package router

import (
	"context"

	"nswatch"
	"nswatch/fission"
	"nswatch/fission/internal/role"
)

// Config names the router's components, in the order that they hear of a tenant.
type Config struct {
	// Resolver updates this process's global namespace resolver.
	Resolver fission.Hooks
	// Triggers is the HTTPTriggerSet.
	Triggers fission.Hooks
}

// NewNamespaceSubscriber returns the router's subscriber, for a manager of your own.
func NewNamespaceSubscriber(config Config) nswatch.NamespaceSubscriber {
	return role.NewSubscriber(
		role.Step{Name: "resolver", Hooks: config.Resolver, Gate: true},
		role.Step{Name: "HTTP triggers", Hooks: config.Triggers},
	)
}

// StartNSWatcher tells the router of each tenant once its rights there hold,
// until ctx ends. It does not wait for the cluster.
func StartNSWatcher(ctx context.Context, options fission.Options, config Config) (nswatch.NamespaceManager, error) {
	return role.Start(ctx, nswatch.RoleRouter, options, func(nswatch.NamespaceManager) nswatch.NamespaceSubscriber {
		return NewNamespaceSubscriber(config)
	})
}
