// Package executor tells Fission's executor of tenants.
package executor

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"nswatch"
	"nswatch/fission"
	"nswatch/fission/internal/role"
)

const ensurePatience = 2 * time.Second

// Config names the executor's components, in the order that they hear of a tenant.
type Config struct {
	// Resolver updates Fission's global namespace resolver, once for all the types.
	Resolver fission.Hooks
	// EnsureNamespaceSA must succeed before any type hears, and runs again on a
	// resync. StartNSWatcher defaults it to the manager's own, and unless
	// SkipRoleWait is set goes on without that after two seconds.
	EnsureNamespaceSA fission.Hook
	// Types holds each executor type by name. They hear in the order of their
	// names, and one's failure neither holds back nor repeats another.
	Types map[string]fission.Hooks

	// SkipProvisioning keeps StartNSWatcher from running the provisioner, for a
	// cluster where `nswatch provision` or another tool does that.
	SkipProvisioning bool
}

// NewNamespaceSubscriber returns the executor's subscriber, for a manager of your own.
func NewNamespaceSubscriber(config Config) nswatch.NamespaceSubscriber {
	steps := []role.Step{
		{Name: "resolver", Hooks: config.Resolver, Gate: true},
		{Name: "EnsureNamespaceSA", Hooks: fission.Hooks{Add: config.EnsureNamespaceSA}, Gate: true, Repeat: true},
	}
	for _, name := range slices.Sorted(maps.Keys(config.Types)) {
		steps = append(steps, role.Step{Name: name, Hooks: config.Types[name]})
	}
	return role.NewSubscriber(steps...)
}

// StartNSWatcher provisions tenants and tells the executor of them, until ctx
// ends. It does not wait for the cluster: call the manager's WaitSynced and
// WaitSettled before work that runs once, such as adoption and clean-up.
func StartNSWatcher(ctx context.Context, options fission.Options, config Config) (nswatch.NamespaceManager, error) {
	options.Provision = !config.SkipProvisioning
	return role.Start(ctx, nswatch.RoleExecutor, options, func(manager nswatch.NamespaceManager) nswatch.NamespaceSubscriber {
		if config.EnsureNamespaceSA == nil && options.Provision {
			config.EnsureNamespaceSA = ensureIfLabelled(manager, !options.SkipRoleWait)
		}
		return NewNamespaceSubscriber(config)
	})
}

// ensureIfLabelled spares static, manual and retained tenants: the provisioner
// may not write there, and static ones must be served while the cluster is down.
func ensureIfLabelled(manager nswatch.NamespaceManager, isBound bool) fission.Hook {
	return func(ctx context.Context, namespace string) error {
		record, err := manager.Record(namespace)
		if err != nil {
			return err
		}
		if !record.HasSource(nswatch.NamespaceSourceWatcher) || record.HasSource(nswatch.NamespaceSourceEnv) ||
			record.Phase == nswatch.NamespacePhaseRetained {
			return nil
		}
		if isBound {
			// The executor has its own rights. What else is refused or slow, such as
			// another role's binding, the provisioner reports and retries by itself.
			brief, cancel := context.WithTimeout(ctx, ensurePatience)
			defer cancel()
			_ = manager.EnsureNamespaceSA(brief, namespace)
			return ctx.Err()
		}
		err = manager.EnsureNamespaceSA(ctx, namespace)
		if nswatch.IsFinal(err) {
			// The label has gone or the namespace is terminating. The watch will end the
			// retries; giving up now would strand a tenant whose label comes straight back.
			return errors.New(err.Error())
		}
		return err
	}
}
