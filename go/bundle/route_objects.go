package bundle

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	networking "k8s.io/client-go/kubernetes/typed/networking/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

const (
	routeWorkers = 4
	// routeTries, with a delay that doubles from 50 ms, outlasts ten minutes of failures.
	routeTries = 15
)

// RouteObject is an Ingress or an HTTPRoute: what leads from outside the cluster to a trigger.
type RouteObject interface {
	comparable
	metav1.Object
	runtime.Object
}

// RouteObjects describes one kind of them.
type RouteObjects[T RouteObject] struct {
	Kind   string
	Client interface {
		Get(context.Context, string, metav1.GetOptions) (T, error)
		Create(context.Context, T, metav1.CreateOptions) (T, error)
		Update(context.Context, T, metav1.UpdateOptions) (T, error)
		Delete(context.Context, string, metav1.DeleteOptions) error
	}
	// Wanted returns the object that Fission would make for a trigger, or nil.
	Wanted func(trigger any) T
	// CopySpec copies the fields that come from the trigger.
	CopySpec func(to, from T)
}

// routeKeeper gives each HTTPTrigger that wants a route object one of its own. They are
// all in Fission's namespace, so each is known by Fission's labels, and not by its name.
type routeKeeper[T RouteObject] struct {
	RouteObjects[T]
	role  *Runtime
	queue workqueue.TypedRateLimitingInterface[routeTask]
}

type routeTask struct {
	trigger cache.ObjectName
	// updated is set if the trigger has changed, and not merely been listed.
	updated bool
}

// KeepIngresses is KeepRouteObjects for Ingresses.
func (r *Runtime) KeepIngresses(client networking.IngressInterface, wanted func(trigger any) *networkingv1.Ingress) cache.ResourceEventHandler {
	return KeepRouteObjects(r, RouteObjects[*networkingv1.Ingress]{"Ingress", client, wanted, func(to, from *networkingv1.Ingress) {
		to.Spec.Rules, to.Spec.TLS = from.Spec.Rules, from.Spec.TLS
	}})
}

// KeepRouteObjects returns a handler for the router's informer of HTTPTriggers.
func KeepRouteObjects[T RouteObject](r *Runtime, objects RouteObjects[T]) cache.ResourceEventHandler {
	k := &routeKeeper[T]{objects, r, workqueue.NewTypedRateLimitingQueue(
		workqueue.NewTypedItemExponentialFailureRateLimiter[routeTask](50*time.Millisecond, 5*time.Minute))}
	r.routeQueues.Store(k.Kind, k.queue)
	context.AfterFunc(r.ctx, k.queue.ShutDown)
	for range routeWorkers {
		go k.work()
	}
	var none T
	cameOrWent := func(trigger any) {
		if k.Wanted(trigger) != none {
			k.queue.Add(routeTask{trigger: cache.MetaObjectToName(trigger.(metav1.Object))})
		}
	}
	return cache.ResourceEventHandlerFuncs{AddFunc: cameOrWent, DeleteFunc: cameOrWent, UpdateFunc: func(old, trigger any) {
		if !equality.Semantic.DeepEqual(k.Wanted(old), k.Wanted(trigger)) {
			k.queue.Add(routeTask{cache.MetaObjectToName(trigger.(metav1.Object)), true})
		} else {
			cameOrWent(trigger)
		}
	}}
}

func (k *routeKeeper[T]) work() {
	for {
		task, ended := k.queue.Get()
		if ended {
			return
		}
		err := k.reconcile(task)
		// Another router got there first.
		raced := apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err)
		if err != nil && !raced && k.role.ctx.Err() == nil {
			k.role.config.Logger.Error("cannot bring a trigger's "+k.Kind+" up to date",
				"namespace", task.trigger.Namespace, "name", task.trigger.Name, "error", err)
		}
		if err != nil && !apierrors.IsInvalid(err) && k.queue.NumRequeues(task) < routeTries {
			k.queue.AddRateLimited(task)
		} else {
			k.queue.Forget(task)
		}
		k.queue.Done(task)
	}
}

func (k *routeKeeper[T]) reconcile(task routeTask) error {
	defer LockTrigger(task.trigger.String())()
	ctx, cancel := context.WithTimeout(k.role.ctx, 40*time.Second)
	defer cancel()
	var wanted, none T
	if trigger, served, _ := k.role.informerOf("HTTPTrigger").GetStore().GetByKey(task.trigger.String()); served {
		wanted = k.Wanted(trigger)
	}
	own, free, err := k.find(ctx, task.trigger)
	if err != nil {
		return err
	}
	static := k.role.IsStatic(task.trigger.Namespace)

	switch {
	case wanted == none:
	case len(own) == 0:
		if !static {
			free = slices.DeleteFunc(free, func(name string) bool { return name == task.trigger.Name })
		}
		if len(free) == 0 {
			return fmt.Errorf("the %s %s.%s is not this trigger's: delete it, or rename the trigger", k.Kind, task.trigger.Name, task.trigger.Namespace)
		}
		wanted.SetName(free[0])
		_, err = k.Client.Create(ctx, wanted, metav1.CreateOptions{})
	default:
		// In a static namespace, as in stock Fission, edits by hand last until the trigger changes.
		if !static || task.updated {
			err = k.update(ctx, own[0], wanted)
		}
		// An older router, during an upgrade, may have made a second.
		own = own[1:]
	}
	for _, extra := range own {
		options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(extra.GetUID()))}
		if failure := k.Client.Delete(ctx, extra.GetName(), options); !apierrors.IsNotFound(failure) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

// find looks at the two names that a trigger's object may have: Fission's, then
// one that no other namespace's trigger gets, since a namespace's name has no dot.
func (k *routeKeeper[T]) find(ctx context.Context, trigger cache.ObjectName) (own []T, free []string, _ error) {
	for _, name := range []string{trigger.Name, trigger.Name + "." + trigger.Namespace} {
		switch found, err := k.Client.Get(ctx, name, metav1.GetOptions{}); {
		case apierrors.IsNotFound(err):
			free = append(free, name)
		case err != nil:
			return nil, nil, err
		case found.GetLabels()["triggerNamespace"] == trigger.Namespace && found.GetLabels()["triggerName"] == trigger.Name:
			own = append(own, found)
		}
	}
	return own, free, nil
}

// update keeps the labels, annotations and class that others have added.
func (k *routeKeeper[T]) update(ctx context.Context, found, wanted T) error {
	next := found.DeepCopyObject().(T)
	k.CopySpec(next, wanted)
	maps.Copy(next.GetLabels(), wanted.GetLabels())
	annotations := map[string]string{}
	maps.Copy(annotations, next.GetAnnotations())
	// One that the trigger has dropped may be one that it is no longer allowed.
	maps.DeleteFunc(annotations, func(key, _ string) bool { return setByRouter(found, key) })
	maps.Copy(annotations, wanted.GetAnnotations())
	next.SetAnnotations(annotations)
	if equality.Semantic.DeepEqual(found, next) {
		return nil
	}
	_, err := k.Client.Update(ctx, next, metav1.UpdateOptions{})
	return err
}

// setByRouter takes for the router whoever set Fission's label.
func setByRouter(object metav1.Object, annotation string) bool {
	return slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		var fields struct {
			Metadata map[string]map[string]any `json:"f:metadata"`
		}
		return entry.FieldsV1 != nil && json.Unmarshal(entry.FieldsV1.Raw, &fields) == nil &&
			fields.Metadata["f:labels"]["f:triggerName"] != nil && fields.Metadata["f:annotations"]["f:"+annotation] != nil
	})
}
