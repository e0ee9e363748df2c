package main

import (
	"context"
	"errors"
	"log"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"nswatch/fission"
	nsexecutor "nswatch/fission/executor"
)

var services = schema.GroupVersionResource{Version: "v1", Resource: "services"}

// executorType gives each function a Service, where a real one would start its pods too.
type executorType struct{ functions *informers }

func newExecutorType(client dynamic.Interface) executorType {
	expose := func(ctx context.Context, function *object) {
		service := &object{Object: map[string]any{"apiVersion": "v1", "kind": "Service", "spec": map[string]any{"clusterIP": "None"}}}
		service.SetName(function.GetName())
		service.SetLabels(map[string]string{"executorType": "newdeploy"})
		_, err := client.Resource(services).Namespace(function.GetNamespace()).Create(ctx, service, metav1.CreateOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			log.Print(err)
		}
	}
	return executorType{&informers{client: client, resource: fissionResource("functions"), onAdd: expose}}
}

func (e executorType) AddNamespace(ctx context.Context, ns string) error {
	return e.functions.AddNamespace(ctx, ns)
}

// RemoveNamespace also deletes what the executor made there.
func (e executorType) RemoveNamespace(ctx context.Context, ns string) error {
	failures := e.functions.RemoveNamespace(ctx, ns)
	client := e.functions.client.Resource(services).Namespace(ns)
	made, err := client.List(ctx, metav1.ListOptions{LabelSelector: "executorType=newdeploy"})
	if apierrors.IsForbidden(err) {
		return failures // The namespace is being deleted, and has taken the executor's rights with it.
	} else if err != nil {
		return err
	}
	for _, service := range made.Items {
		if err := client.Delete(ctx, service.GetName(), metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
			failures = errors.Join(failures, err)
		}
	}
	return failures
}

func runExecutor(ctx context.Context, options fission.Options, client dynamic.Interface) error {
	executorTypes := map[string]executorType{"newdeploy": newExecutorType(client)}

	config := nsexecutor.Config{Resolver: resolverHooks, Types: map[string]fission.Hooks{}}
	for name, executorType := range executorTypes {
		config.Types[name] = fission.Hooks{Add: executorType.AddNamespace, Remove: executorType.RemoveNamespace}
	}
	tenants, err := nsexecutor.StartNSWatcher(ctx, options, config)
	if err != nil {
		return err
	}
	// Adoption and clean-up run once, so they must see every tenant.
	if err := errors.Join(tenants.WaitSynced(ctx), tenants.WaitSettled(ctx)); err != nil {
		return err
	}
	log.Print("the executor starts with the namespaces ", resolver.Snapshot())
	<-tenants.Done()
	return nil
}
