package informers

import (
	"context"
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// Source lists and watches one resource in a namespace, or in all for "".
type Source func(namespace string) cache.ListerWatcher

// FromClientset finds the resource of example's type in a generated clientset:
// client-go's, a custom resource's, or the fake of either.
func FromClientset(clientset any, example runtime.Object) (Source, error) {
	source, _, err := findResource(clientset, example)
	return source, err
}

func findResource(clientset any, example runtime.Object) (source Source, namespaced bool, err error) {
	if clientset == nil || example == nil {
		return nil, false, fmt.Errorf("need a clientset and an example object, got %T and %T", clientset, example)
	}
	groups := reflect.ValueOf(clientset)
	for g := range groups.NumMethod() {
		getGroup := groups.Method(g).Type()
		if getGroup.NumIn() != 0 || getGroup.NumOut() != 1 || getGroup.Out(0).Kind() != reflect.Interface {
			continue
		}
		for r := range getGroup.Out(0).NumMethod() {
			getResource := getGroup.Out(0).Method(r)
			if serves(getResource.Type, example) {
				accessor := groups.Method(g).Call(nil)[0].Method(r)
				return typedSource(clientset, accessor), getResource.Type.NumIn() == 1, nil
			}
		}
	}
	return nil, false, fmt.Errorf("%T cannot list and watch %T: pass the clientset generated for that type", clientset, example)
}

// serves reports whether accessor is shaped like CoreV1Interface.Pods, for example's type.
func serves(accessor reflect.Type, example runtime.Object) bool {
	if accessor.NumIn() > 1 || accessor.NumOut() != 1 || !accessor.Out(0).Implements(reflect.TypeFor[watcher]()) {
		return false
	}
	_, lists := accessor.Out(0).MethodByName("List")
	get, gets := accessor.Out(0).MethodByName("Get")
	return lists && gets && get.Type.NumOut() == 2 && get.Type.Out(0) == reflect.TypeOf(example)
}

type watcher interface {
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

func typedSource(clientset any, accessor reflect.Value) Source {
	return func(namespace string) cache.ListerWatcher {
		client := accessor.Call([]reflect.Value{reflect.ValueOf(namespace)}[:accessor.Type().NumIn()])[0]
		list := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			results := client.MethodByName("List").Call([]reflect.Value{reflect.ValueOf(ctx), reflect.ValueOf(options)})
			if err, failed := results[1].Interface().(error); failed {
				return nil, err
			}
			return results[0].Interface().(runtime.Object), nil
		}
		return listWatch(clientset, list, client.Interface().(watcher).Watch)
	}
}

func (s Source) tweaked(edit func(*metav1.ListOptions)) Source {
	if edit == nil {
		return s
	}
	return func(namespace string) cache.ListerWatcher { return tweak(s(namespace), edit) }
}

func tweak(base cache.ListerWatcher, edit func(*metav1.ListOptions)) cache.ListerWatcher {
	inner := cache.ToListerWatcherWithContext(base)
	return listWatch(base,
		func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			edit(&options)
			return inner.ListWithContext(ctx, options)
		},
		func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			edit(&options)
			return inner.WatchWithContext(ctx, options)
		})
}

// streamingOptOut is how a client tells client-go 0.35 that it cannot stream lists.
type streamingOptOut interface{ IsWatchListSemanticsUnSupported() bool }

type derivedListWatch struct {
	*cache.ListWatch
	cannotStream bool
}

func (d derivedListWatch) IsWatchListSemanticsUnSupported() bool { return d.cannotStream }

// listWatch joins two functions, and keeps base's opt-out from streaming lists.
func listWatch(base any, list cache.ListWithContextFunc, watch cache.WatchFuncWithContext) cache.ListerWatcher {
	optOut, ok := base.(streamingOptOut)
	return derivedListWatch{
		ListWatch:    &cache.ListWatch{ListWithContextFunc: list, WatchFuncWithContext: watch},
		cannotStream: ok && optOut.IsWatchListSemanticsUnSupported(),
	}
}
