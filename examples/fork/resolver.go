package main

import (
	"context"
	"maps"
	"slices"
	"sync"

	"nswatch/fission"
)

// namespaceResolver is the process's list of namespaces.
type namespaceResolver struct {
	mu    sync.RWMutex
	names map[string]bool
}

var resolver = &namespaceResolver{names: map[string]bool{}}

var resolverHooks = fission.Hooks{
	Add:    func(_ context.Context, ns string) error { resolver.AddNamespace(ns); return nil },
	Remove: func(_ context.Context, ns string) error { resolver.RemoveNamespace(ns); return nil },
}

func (r *namespaceResolver) AddNamespace(ns string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.names[ns] = true
}

func (r *namespaceResolver) RemoveNamespace(ns string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.names, ns)
}

func (r *namespaceResolver) Snapshot() []string {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Sorted(maps.Keys(r.names))
}
