// Command controller-runtime is an operator that sees only the pods of labelled
// namespaces. It prints each one that it reconciles.
//
// Its account needs list and watch on namespaces and pods.
package main

import (
	"context"
	"fmt"
	"log"
	"log/slog"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"nswatch"
	"nswatch/informers"
	"nswatch/native"
)

func main() {
	ctrl.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))
	if err := run(ctrl.SetupSignalHandler()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	config := ctrl.GetConfigOrDie()
	tenants, err := native.Open(nswatch.Options{
		RESTConfig:      config,
		IgnoreEnv:       true,
		RemovalStrategy: nswatch.NamespaceRemovalStrategyDispatchRemove,
	})
	if err != nil {
		return err
	}
	defer func() { _ = tenants.Close() }()

	manager, err := ctrl.NewManager(config, ctrl.Options{
		Cache:   cache.Options{NewInformer: informers.Follow(tenants).NewInformer}, // the one line
		Metrics: metrics.Options{BindAddress: "0"},
	})
	if err != nil {
		return err
	}

	report := func(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
		switch err := manager.GetClient().Get(ctx, request.NamespacedName, &corev1.Pod{}); {
		case apierrors.IsNotFound(err):
			// Deleted, or its namespace is a tenant no more.
			fmt.Println("gone", request)
		case err != nil:
			return ctrl.Result{}, err
		default:
			fmt.Println("have", request)
		}
		return ctrl.Result{}, nil
	}
	if err := ctrl.NewControllerManagedBy(manager).For(&corev1.Pod{}).Complete(reconcile.Func(report)); err != nil {
		return err
	}
	return manager.Start(ctx)
}
