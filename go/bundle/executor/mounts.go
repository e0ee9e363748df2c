package executor

import (
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"nswatch/informers"
)

// mountUsers keeps a namespace in its scope while a function there wants it, and it is not parked.
// Secrets and ConfigMaps are never read cluster-wide, and this spares the other tenants a watch.
type mountUsers struct {
	scope *informers.Scope

	mu        sync.Mutex
	functions map[string]map[string]struct{}
}

func newMountUsers() *mountUsers {
	return &mountUsers{scope: informers.Namespaces(), functions: map[string]map[string]struct{}{}}
}

func (u *mountUsers) set(function metav1.Object, wants bool) {
	namespace := function.GetNamespace()
	u.mu.Lock()
	defer u.mu.Unlock()
	if wants {
		if u.functions[namespace] == nil {
			u.functions[namespace] = map[string]struct{}{}
		}
		u.functions[namespace][function.GetName()] = struct{}{}
	} else if delete(u.functions[namespace], function.GetName()); len(u.functions[namespace]) == 0 {
		delete(u.functions, namespace)
	}
}

// watchMounts follows a change of a tenant's functions, or of whether it is parked.
func (e *Executor) watchMounts(namespace string) {
	for _, users := range []*mountUsers{e.secretUsers, e.configMapUsers} {
		users.mu.Lock()
		if len(users.functions[namespace]) > 0 && e.stateOf(namespace) != parked {
			users.scope.Add(namespace)
		} else {
			users.scope.Remove(namespace)
		}
		users.mu.Unlock()
	}
}

func (e *Executor) mountHandler() cache.ResourceEventHandler {
	set := func(function any, described Function) {
		object := function.(metav1.Object)
		e.secretUsers.set(object, described.Secrets)
		e.configMapUsers.set(object, described.ConfigMaps)
		e.watchMounts(object.GetNamespace())
	}
	update := func(function any) { set(function, e.describe(function)) }
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    update,
		UpdateFunc: func(_, function any) { update(function) },
		DeleteFunc: func(function any) { set(function, Function{}) },
	}
}
