package executor

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"nswatch/informers"
)

// mountUsers keeps a namespace in its scope while a function there wants it.
// Secrets, ConfigMaps and Events are never read cluster-wide, and this spares the
// other tenants a watch. One informer handler calls it, so it needs no lock.
type mountUsers struct {
	scope     *informers.Scope
	functions map[string]map[string]struct{}
}

func newMountUsers() *mountUsers {
	return &mountUsers{scope: informers.Namespaces(), functions: map[string]map[string]struct{}{}}
}

func (u *mountUsers) set(function metav1.Object, wants bool) {
	namespace := function.GetNamespace()
	if wants {
		if u.functions[namespace] == nil {
			u.functions[namespace] = map[string]struct{}{}
		}
		u.functions[namespace][function.GetName()] = struct{}{}
		u.scope.Add(namespace)
		return
	}
	delete(u.functions[namespace], function.GetName())
	if len(u.functions[namespace]) == 0 {
		delete(u.functions, namespace)
		u.scope.Remove(namespace)
	}
}

func (e *Executor) mountHandler(mounts func(function any) (secrets, configMaps bool)) cache.ResourceEventHandler {
	set := func(function any, exists, secrets, configMaps bool) {
		e.eventUsers.set(function.(metav1.Object), exists)
		e.secretUsers.set(function.(metav1.Object), secrets)
		e.configMapUsers.set(function.(metav1.Object), configMaps)
	}
	update := func(function any) {
		secrets, configMaps := mounts(function)
		set(function, true, secrets, configMaps)
	}
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    update,
		UpdateFunc: func(_, function any) { update(function) },
		DeleteFunc: func(function any) { set(function, false, false, false) },
	}
}
