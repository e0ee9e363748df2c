package main

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"
)

type object = unstructured.Unstructured

func fissionResource(name string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: "fission.io", Version: "v1", Resource: name}
}

// informers holds an informer of one resource for each namespace.
type informers struct {
	client   dynamic.Interface
	resource schema.GroupVersionResource
	// onAdd, if set, hears of each object. Its context is the tenant's.
	onAdd func(context.Context, *object)

	byNamespace sync.Map
}

func (i *informers) AddNamespace(ctx context.Context, ns string) error {
	informer := dynamicinformer.NewFilteredDynamicInformer(i.client, i.resource, ns, 0, nil, nil).Informer()
	if i.onAdd != nil {
		handler := cache.ResourceEventHandlerFuncs{AddFunc: func(added any) { i.onAdd(ctx, added.(*object)) }}
		if _, err := informer.AddEventHandler(handler); err != nil {
			return err
		}
	}
	i.byNamespace.Store(ns, informer.GetStore())
	go informer.RunWithContext(ctx) // It stops when the tenant leaves.
	if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		return ctx.Err()
	}
	return nil
}

func (i *informers) RemoveNamespace(_ context.Context, ns string) error {
	i.byNamespace.Delete(ns)
	return nil
}

// store reports false for a namespace that has been removed, which may happen at any moment.
func (i *informers) store(ns string) (cache.Store, bool) {
	store, found := i.byNamespace.Load(ns)
	if !found {
		return nil, false
	}
	return store.(cache.Store), true
}
