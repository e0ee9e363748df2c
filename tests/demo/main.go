// Command demo starts a throwaway control plane, runs three subscribers under
// the executor's ServiceAccount, and shows what they hear as namespaces change.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"nswatch"
	"nswatch-tests/internal/cluster"
	"nswatch/native"
)

func main() {
	// With SIGPIPE among them, a closed pipe still lets the clean-up run.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	fmt.Println("Starting etcd and kube-apiserver on loopback (the first run may have to fetch them)...")
	plane, err := cluster.Start(cluster.Options{})
	if err != nil {
		return err
	}
	defer func() {
		fmt.Println("\nRemoving the control plane.")
		err = errors.Join(err, plane.Close())
	}()

	fmt.Println("Applying deploy/multitenant/rbac.yaml, and watching as the ServiceAccount fission/fission-executor.")
	if err := install(ctx, plane); err != nil {
		return err
	}
	heard := make(chan delivery, 16)
	manager, err := watch(ctx, plane, heard)
	if err != nil {
		return err
	}
	defer func() {
		_ = manager.Close() // An interrupt has closed it already.
		<-manager.Done()
	}()

	create := func(ctx context.Context, name string) error {
		_, err := plane.CreateNamespace(ctx, name, map[string]string{nswatch.ManagedNamespaceLabelKey: nswatch.ManagedNamespaceLabelValue})
		return err
	}
	for _, step := range []struct {
		title, namespace string
		do               func(context.Context, string) error
	}{
		{"Label the namespace %s", "alpha", plane.Label},
		{"Create %s, with the label", "beta", create},
		{"Take the label off %s", "alpha", plane.Unlabel},
		{"Delete %s", "beta", plane.DeleteNamespace},
		{"Create %s again", "beta", create},
	} {
		fmt.Printf("\n"+step.title+"\n", step.namespace)
		start := time.Now()
		if err := step.do(ctx, step.namespace); err != nil {
			return err
		}
		if err := show(ctx, heard, start); err != nil {
			return fmt.Errorf("%w; status: %+v", err, manager.Status())
		}
		fmt.Println("  tenants:", manager.Snapshot())
	}
	fmt.Println("\nEach time runs from sending the request. An add includes making the tenant's ServiceAccounts and RoleBindings.")
	return nil
}

func install(ctx context.Context, plane *cluster.Cluster) error {
	for _, name := range []string{cluster.FissionNamespace, "alpha"} {
		if _, err := plane.CreateNamespace(ctx, name, nil); err != nil {
			return err
		}
	}
	if _, err := plane.Kubectl(ctx, "", "apply", "--filename", filepath.Join(cluster.Root(), "deploy", "multitenant", "rbac.yaml")); err != nil {
		return err
	}
	return plane.WaitForPolicies(ctx)
}

type delivery struct {
	subscriber string
	event      nswatch.NamespaceEvent
	at         time.Time
}

// subscribers holds each name with the one that it comes after. They leave in the opposite order.
var subscribers = [][2]string{
	{"executor", nswatch.ProvisionerSubscriber},
	{"buildermgr", nswatch.ProvisionerSubscriber},
	{"router", "executor"},
}

func watch(ctx context.Context, plane *cluster.Cluster, heard chan<- delivery) (nswatch.NamespaceManager, error) {
	restConfig, err := plane.ServiceAccountConfig(ctx, cluster.FissionNamespace, "fission-executor")
	if err != nil {
		return nil, err
	}
	config := nswatch.ManagedNamespaceWatcherConfig{
		RemovalStrategy: nswatch.NamespaceRemovalStrategyDispatchRemove,
		Options: nswatch.Options{
			RESTConfig:       restConfig,
			IgnoreEnv:        true,
			Provision:        true,
			FissionNamespace: cluster.FissionNamespace,
			Logger:           slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
		},
	}
	for _, subscriber := range subscribers {
		config.Subscribers = append(config.Subscribers, nswatch.NamedSubscriber{
			Name:    subscriber[0],
			Options: []nswatch.SubscribeOption{nswatch.After(subscriber[1])},
			Subscriber: nswatch.Funcs{EventFunc: func(_ context.Context, event nswatch.NamespaceEvent) error {
				if event.Type != nswatch.NamespaceEventReleased {
					heard <- delivery{subscriber[0], event, time.Now()}
				}
				return nil
			}},
		})
	}
	manager, err := native.RunManagedNamespaceWatcher(ctx, config)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, cluster.Patience)
	defer cancel()
	return manager, manager.WaitHealthy(ctx)
}

// show prints one delivery to each subscriber.
func show(ctx context.Context, heard <-chan delivery, start time.Time) error {
	for range subscribers {
		select {
		case d := <-heard:
			what := fmt.Sprint(d.event.Type, " ", d.event.Record.Name)
			if reason := d.event.Record.Reason; reason != "" {
				what += fmt.Sprintf(" (%s)", reason)
			}
			fmt.Printf("  %6.1f ms  %-10s  %s\n", d.at.Sub(start).Seconds()*1000, d.subscriber, what)
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(cluster.Patience):
			return errors.New("a subscriber heard nothing")
		}
	}
	return nil
}
