package executor

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"nswatch/bundle"
)

// FromCaches is no valid namespace name. It stands for all tenants in the idle reapers'
// loops, whose lists are then answered from memory, and never fail.
const FromCaches = "(all tenants)"

// Object is one of Fission's.
type Object interface {
	runtime.Object
	metav1.Object
}

// List answers a list that the executor makes past its informers, as when it adopts, or a
// Secret changes. It leaves out what the executor must start no pod for.
func List[L, T any](ctx context.Context, e *Executor, namespace string, options metav1.ListOptions,
	fromServer func(context.Context, metav1.ListOptions) (*L, error), itemsOf func(*L) *[]T) (list *L, err error) {
	if namespace == FromCaches {
		list = new(L)
		*itemsOf(list) = bundle.Cached[T](ctx, e.Runtime)
	} else if list, err = fromServer(ctx, options); err == nil {
		*itemsOf(list) = slices.DeleteFunc(*itemsOf(list), func(item T) bool { return e.withholds(any(&item).(Object)) })
	}
	return list, err
}

func (e *Executor) withholds(object Object) bool {
	return e.IsSuspended(object.GetNamespace()) || e.Tenants.Refuses(object)
}
