package native

// #include "bridge.h"
import "C"

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/cgo"

	"nswatch"
	"nswatch/internal/restconfig"
)

// Open checks the options, reads the cluster's configuration and starts to
// watch. It does not wait for the cluster: static tenants are served at once,
// and Status says how it goes. Close the manager when done.
func Open(options nswatch.Options) (nswatch.NamespaceManager, error) {
	var args arguments
	var given C.nsw_options
	named := 0
	for _, set := range []bool{options.RESTConfig != nil, options.Kubeconfig != "", options.KubeconfigData != nil, options.InCluster} {
		named += int(flag(set))
	}
	switch {
	case named > 1:
		args.refuse("set at most one of RESTConfig, Kubeconfig, KubeconfigData and InCluster")
	case options.RESTConfig != nil && options.Context != "":
		args.refuse("a RESTConfig has no contexts: leave Context empty")
	case options.RESTConfig != nil:
		options.KubeconfigData, args.err = restconfig.Kubeconfig(options.RESTConfig)
	case options.KubeconfigData != nil && len(options.KubeconfigData) == 0:
		args.refuse("KubeconfigData is empty: pass a kubeconfig, or nil for the default cluster")
	case options.InCluster:
		given.cluster = C.NSW_CLUSTER_IN_CLUSTER
	}
	given.kubeconfig_path = args.text("Kubeconfig", options.Kubeconfig)
	given.kubeconfig_data, given.kubeconfig_data_len = args.bytes(options.KubeconfigData)
	given.context = args.text("Context", options.Context)
	m, err := open(&args, given, options)
	if err != nil {
		return nil, err
	}
	return m, nil
}

// OpenInjected opens a manager that has no cluster, and returns with it the
// function that feeds it one observation, in the JSON that nsw_inject takes.
// Tests will find package nswatchtest handier.
func OpenInjected(options nswatch.Options) (nswatch.NamespaceManager, func(observation []byte) error, error) {
	m, err := open(&arguments{}, C.nsw_options{cluster: C.NSW_CLUSTER_INJECTED}, options)
	if err != nil {
		return nil, nil, err
	}
	return m, m.inject, nil
}

// RunManagedNamespaceWatcher opens a manager, registers the subscribers, and
// closes it when ctx ends. It returns at once; WaitSynced waits for the cluster.
func RunManagedNamespaceWatcher(ctx context.Context, config nswatch.ManagedNamespaceWatcherConfig) (nswatch.NamespaceManager, error) {
	options := config.Options
	options.RemovalStrategy = cmp.Or(config.RemovalStrategy, options.RemovalStrategy)
	m, err := Open(options)
	if err != nil {
		return nil, err
	}
	for _, named := range config.Subscribers {
		if _, err := m.Subscribe(named.Name, named.Subscriber, named.Options...); err != nil {
			_ = m.Close()
			return nil, fmt.Errorf("subscribe %q: %w", named.Name, err)
		}
	}
	go func() {
		select {
		case <-ctx.Done():
			_ = m.Close()
		case <-m.Done():
		}
	}()
	return m, nil
}

func open(args *arguments, given C.nsw_options, options nswatch.Options) (*manager, error) {
	m := &manager{life: &lifetime{parts: 2, done: make(chan struct{})}} // the logger, and Close
	m.logger = &logger{to: cmp.Or(options.Logger, slog.Default()), life: m.life}
	if options.Component != "" {
		m.logger.to = m.logger.to.With("component", options.Component)
	}

	switch options.RemovalStrategy {
	case "", nswatch.NamespaceRemovalStrategyTrackOnly:
	case nswatch.NamespaceRemovalStrategyDispatchRemove:
		given.removal = C.NSW_REMOVAL_DISPATCH_REMOVE
	case nswatch.NamespaceRemovalStrategyChart:
		given.removal = C.NSW_REMOVAL_CHART
	default:
		args.refuse("RemovalStrategy is %q: use track-only, dispatch-remove or chart", options.RemovalStrategy)
	}
	given.role = args.text("Role", string(options.Role))
	given.host_version = args.text("HostVersion", options.HostVersion)
	given.selector = args.text("Selector", options.Selector)
	given.keep_labels, given.keep_labels_len = args.texts("KeepLabels", options.KeepLabels)
	given.static_namespaces, given.static_namespaces_len = args.texts("StaticNamespaces", options.StaticNamespaces)
	given.ignore_env = flag(options.IgnoreEnv)
	given.provision = flag(options.Provision)
	given.wait_for_role = args.text("WaitForRole", string(options.WaitForRole))
	given.fission_namespace = args.text("FissionNamespace", options.FissionNamespace)
	given.profile = args.text("Profile", string(options.Profile))
	given.component = args.text("Component", options.Component)
	given.stale_after_ms = args.milliseconds("StaleAfter", options.StaleAfter)
	given.max_tenants = args.count("MaxTenants", int64(options.MaxTenants))
	given.log_level = m.logger.least()

	logs := cgo.NewHandle(m.logger)
	var handle C.uint64_t
	err := args.call(func(err *C.nsw_error) C.nsw_status { return C.nswgo_open(given, C.uintptr_t(logs), &handle, err) })
	if err != nil {
		logs.Delete()
		return nil, err
	}
	m.handle = handle
	m.ctx, m.cancel = context.WithCancel(context.Background())
	m.catchUp()
	go func() {
		if err := m.follow(); errors.Is(err, nswatch.ErrPanic) && options.OnPanic != nil {
			options.OnPanic(err)
		}
	}()
	return m, nil
}
