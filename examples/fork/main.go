// Command fork is a small stand-in for the multi-tenant fork of Fission, after the
// migration that docs/migration.md describes. Like the fork, it has a resolver, three
// roles, and an informer for each kind in each namespace.
//
//	fork executor | buildermgr | router ADDRESS
package main

import (
	"context"
	"errors"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"

	"nswatch"
	"nswatch/fission"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	if ctx.Err() == nil {
		log.Fatal(err)
	}
	stop()
}

// run returns when ctx ends or the role fails.
func run(ctx context.Context, args []string) error {
	restConfig, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	restConfig.QPS = -1
	client, err := dynamic.NewForConfig(restConfig)
	if err != nil {
		return err
	}

	options := fission.Options{Options: nswatch.Options{
		RESTConfig:      restConfig,
		Logger:          slog.Default(),
		RemovalStrategy: nswatch.NamespaceRemovalStrategyChart,
	}}
	switch {
	case len(args) == 1 && args[0] == "executor":
		return runExecutor(ctx, options, client)
	case len(args) == 1 && args[0] == "buildermgr":
		return runBuildermgr(ctx, options, client)
	case len(args) == 2 && args[0] == "router":
		return runRouter(ctx, options, client, args[1])
	}
	return errors.New("usage: fork executor | buildermgr | router ADDRESS")
}
