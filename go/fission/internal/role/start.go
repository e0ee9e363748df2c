package role

import (
	"cmp"
	"context"
	"fmt"

	"nswatch"
	"nswatch/fission"
	"nswatch/internal/host"
	"nswatch/native"
)

// Start opens a manager that ends with ctx, and subscribes under the role's name.
func Start(ctx context.Context, role nswatch.Role, options fission.Options,
	newSubscriber func(nswatch.NamespaceManager) nswatch.NamespaceSubscriber,
) (nswatch.NamespaceManager, error) {
	options.Role = cmp.Or(options.Role, role)
	options.Component = cmp.Or(options.Component, "fission-"+string(role))
	if options.OnPanic == nil {
		options.OnPanic = host.ExitOnPanic(options.Logger)
	}
	if options.SkipRoleWait {
		options.WaitForRole = ""
	} else if options.WaitForRole == "" {
		options.WaitForRole = role
	}
	manager, err := native.RunManagedNamespaceWatcher(ctx, nswatch.ManagedNamespaceWatcherConfig{Options: options.Options})
	if err != nil {
		return nil, fmt.Errorf("start the %s's namespace watcher: %w", role, err)
	}
	if _, err := manager.Subscribe(string(role), newSubscriber(manager)); err != nil {
		_ = manager.Close() // It fails only if ctx has closed it already.
		return nil, fmt.Errorf("subscribe the %s: %w", role, err)
	}
	return manager, nil
}
