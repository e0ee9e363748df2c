package bundle

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"nswatch/informers"
)

// demand keeps a namespace in its scope while a function there wants it. Secrets
// and ConfigMaps are never read cluster-wide, and this spares the other tenants
// a watch. One informer handler calls it, so it needs no lock.
type demand struct {
	scope     *informers.Scope
	functions map[string]map[string]struct{}
}

func newDemand() *demand {
	return &demand{scope: informers.Namespaces(), functions: map[string]map[string]struct{}{}}
}

func (d *demand) set(function metav1.Object, wants bool) {
	namespace := function.GetNamespace()
	if wants {
		if d.functions[namespace] == nil {
			d.functions[namespace] = map[string]struct{}{}
		}
		d.functions[namespace][function.GetName()] = struct{}{}
		d.scope.Add(namespace)
		return
	}
	delete(d.functions[namespace], function.GetName())
	if len(d.functions[namespace]) == 0 {
		delete(d.functions, namespace)
		d.scope.Remove(namespace)
	}
}

func (r *Runtime) mountHandler() cache.ResourceEventHandler {
	set := func(function any, secrets, configMaps bool) {
		r.secretUsers.set(function.(metav1.Object), secrets)
		r.configMapUsers.set(function.(metav1.Object), configMaps)
	}
	update := func(function any) {
		secrets, configMaps := r.config.Mounts(function)
		set(function, secrets, configMaps)
	}
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    update,
		UpdateFunc: func(_, function any) { update(function) },
		DeleteFunc: func(function any) { set(function, false, false) },
	}
}
