package router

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
	"k8s.io/apimachinery/pkg/runtime/schema"
	networking "k8s.io/client-go/kubernetes/typed/networking/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/keymutex"

	"nswatch"
	"nswatch/bundle"
	"nswatch/internal/backoff"
)

const (
	routeWorkers = 4
	// routeTries, with a delay that doubles from 50 ms, outlasts ten minutes of failures.
	routeTries = 15
	// orphansEvery is how often all route objects are listed.
	orphansEvery = 30 * time.Second
)

// RouteObject is an Ingress or an HTTPRoute: what leads from outside the cluster to a trigger.
type RouteObject interface {
	comparable
	metav1.Object
	runtime.Object
}

// RouteObjects describes one kind of them.
type RouteObjects[Trigger any, T RouteObject] struct {
	Kind string
	// Resource and Namespace say where they are.
	Resource  schema.GroupVersionResource
	Namespace string
	Client    interface {
		Get(context.Context, string, metav1.GetOptions) (T, error)
		Create(context.Context, T, metav1.CreateOptions) (T, error)
		Update(context.Context, T, metav1.UpdateOptions) (T, error)
		Delete(context.Context, string, metav1.DeleteOptions) error
	}
	// Wants reports whether a trigger asks for one.
	Wants func(Trigger) bool
	// Make returns the object that Fission would make for such a trigger, or nil if it cannot.
	Make func(Trigger) T
	// CopySpec copies the fields that come from the trigger.
	CopySpec func(to, from T)
}

// routeKeeper gives each HTTPTrigger that wants a route object one of its own. They are
// all in Fission's namespace, so each is known by Fission's labels, and not by its name.
type routeKeeper[Trigger any, T RouteObject] struct {
	RouteObjects[Trigger, T]
	role *Router
	// locks keeps a trigger's two kinds of task apart.
	locks keymutex.KeyMutex
	queue workqueue.TypedRateLimitingInterface[routeTask]
}

type routeTask struct {
	trigger cache.ObjectName
	// updated is set if the trigger has changed, and not merely been listed.
	updated bool
}

// KeepIngresses is KeepRouteObjects for Ingresses.
func KeepIngresses[Trigger any](r *Router, client networking.IngressesGetter, namespace string, wants func(Trigger) bool, ingress func(Trigger) *networkingv1.Ingress) {
	KeepRouteObjects(r, RouteObjects[Trigger, *networkingv1.Ingress]{
		Kind: "Ingress", Resource: networkingv1.SchemeGroupVersion.WithResource("ingresses"),
		Namespace: namespace, Client: client.Ingresses(namespace), Wants: wants, Make: ingress,
		CopySpec: func(to, from *networkingv1.Ingress) { to.Spec.Rules, to.Spec.TLS = from.Spec.Rules, from.Spec.TLS },
	})
}

// KeepRouteObjects gives each trigger that wants one an object of its own. Call it once the
// router has its informer of HTTPTriggers.
func KeepRouteObjects[Trigger any, T RouteObject](r *Router, objects RouteObjects[Trigger, T]) {
	k := &routeKeeper[Trigger, T]{objects, r, keymutex.NewHashed(64), workqueue.NewTypedRateLimitingQueue(
		workqueue.NewTypedItemExponentialFailureRateLimiter[routeTask](50*time.Millisecond, 5*time.Minute))}
	r.routeQueues.Store(k.Kind, k.queue)
	context.AfterFunc(r.Context, k.queue.ShutDown)
	for range routeWorkers {
		go k.work()
	}
	go k.dropOrphans()
	// Only an informer that has stopped refuses a handler.
	_, _ = r.InformerOf(triggerKind).AddEventHandler(k.handler())
}

// Edited is an informer whose new handlers get each trigger as Edit returns it. That keeps
// Fission's own handler from the Ingresses, which it would name after their triggers alone.
type Edited[Trigger any] struct {
	cache.SharedInformer
	Edit func(Trigger) Trigger
}

// AddEventHandler gives the handler edited copies.
func (e Edited[Trigger]) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	edited := func(trigger any) any {
		copied := e.Edit(*trigger.(*Trigger))
		return &copied
	}
	return e.SharedInformer.AddEventHandler(cache.ResourceEventHandlerDetailedFuncs{
		AddFunc:    func(trigger any, initial bool) { handler.OnAdd(edited(trigger), initial) },
		UpdateFunc: func(old, trigger any) { handler.OnUpdate(edited(old), edited(trigger)) },
		DeleteFunc: func(trigger any) { handler.OnDelete(edited(trigger)) },
	})
}

// reviewRouteObjects is for a trigger whose verdict has changed with no event for a handler.
func (r *Router) reviewRouteObjects(kind string, object metav1.Object) {
	for _, queue := range r.routeQueues.Range {
		if kind == triggerKind {
			queue.(workqueue.TypedInterface[routeTask]).Add(routeTask{trigger: cache.MetaObjectToName(object)})
		}
	}
}

func (k *routeKeeper[Trigger, T]) wanted(cached any) (none T) {
	if trigger := cached.(Trigger); k.Wants(trigger) {
		return k.Make(trigger)
	}
	return none
}

// granted returns the object that a trigger should have, and the trigger, if it is served.
func (k *routeKeeper[Trigger, T]) granted(name cache.ObjectName) (none T, _ metav1.Object) {
	if trigger, served := k.role.Lookup(triggerKind, name); served && !k.role.gate.Load().refusesIngress(name) {
		return k.wanted(trigger), trigger.(metav1.Object)
	}
	return none, nil
}

// dropOrphans finds the objects whose trigger went while no router ran, or whose deletion kept failing.
func (k *routeKeeper[Trigger, T]) dropOrphans() {
	ctx := k.role.Context
	k.role.WaitForCaches(ctx)
	for hasFailed := false; ctx.Err() == nil; backoff.Sleep(ctx, orphansEvery) {
		attempt, cancel := context.WithTimeout(ctx, orphansEvery)
		all, err := k.role.Metadata.Resource(k.Resource).Namespace(k.Namespace).List(attempt,
			metav1.ListOptions{LabelSelector: "triggerNamespace,triggerName", ResourceVersion: "0"})
		cancel()
		if err != nil && !hasFailed && ctx.Err() == nil {
			k.role.Logger.Warn("cannot look for each "+k.Kind+" that has outlived its trigger", "error", err)
		}
		if hasFailed = err != nil; hasFailed {
			continue
		}
		for _, found := range all.Items {
			trigger := cache.NewObjectName(found.Labels["triggerNamespace"], found.Labels["triggerName"])
			if isOrphan, _ := bundle.Recovering(k.role.Logger, func() (bool, error) { return k.isOrphan(trigger), nil }); isOrphan {
				k.queue.Add(routeTask{trigger: trigger})
			}
		}
	}
}

// isOrphan is false while the router may not have heard of the trigger yet.
func (k *routeKeeper[Trigger, T]) isOrphan(trigger cache.ObjectName) bool {
	var none T
	if wanted, _ := k.granted(trigger); wanted != none {
		return false
	}
	tenant, err := k.role.Manager.Record(trigger.Namespace)
	if errors.Is(err, nswatch.ErrNotFound) || err == nil && tenant.IsTerminal() {
		return k.role.Manager.Status().Healthy
	}
	return err == nil && !tenant.HasSource(nswatch.NamespaceSourceEnv) &&
		k.role.Tenants.CheckSynced(tenant.Name) == nil && k.role.gate.Load().has(tenant.Name)
}

func (k *routeKeeper[Trigger, T]) handler() cache.ResourceEventHandler {
	var none T
	cameOrWent := func(trigger any) {
		if k.wanted(trigger) != none {
			k.queue.Add(routeTask{trigger: cache.MetaObjectToName(trigger.(metav1.Object))})
		}
	}
	return cache.ResourceEventHandlerFuncs{AddFunc: cameOrWent, DeleteFunc: cameOrWent, UpdateFunc: func(old, trigger any) {
		if !equality.Semantic.DeepEqual(k.wanted(old), k.wanted(trigger)) {
			k.queue.Add(routeTask{cache.MetaObjectToName(trigger.(metav1.Object)), true})
		} else {
			cameOrWent(trigger)
		}
	}}
}

func (k *routeKeeper[Trigger, T]) work() {
	for {
		task, ended := k.queue.Get()
		if ended {
			return
		}
		_, err := bundle.Recovering(k.role.Logger, func() (any, error) { return nil, k.reconcile(task) })
		// Another router got there first.
		raced := apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err)
		if err != nil && !raced && k.role.Context.Err() == nil {
			k.role.Logger.Error("cannot bring a trigger's "+k.Kind+" up to date",
				"namespace", task.trigger.Namespace, "name", task.trigger.Name, "error", err)
		}
		if err != nil && k.queue.NumRequeues(task) < routeTries {
			k.queue.AddRateLimited(task)
		} else {
			k.queue.Forget(task)
		}
		k.queue.Done(task)
	}
}

func (k *routeKeeper[Trigger, T]) reconcile(task routeTask) error {
	k.locks.LockKey(task.trigger.String())
	defer func() { _ = k.locks.UnlockKey(task.trigger.String()) }()
	ctx, cancel := context.WithTimeout(k.role.Context, 40*time.Second)
	defer cancel()
	var none T
	wanted, trigger := k.granted(task.trigger)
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
		// One that cannot follow its trigger goes too, since its host may have another owner by now.
		if static || !apierrors.IsInvalid(err) {
			own = own[1:]
		}
	}
	if apierrors.IsInvalid(err) {
		k.role.Warn(triggerKind, trigger, "IngressRefused", "The API server refuses this trigger's "+k.Kind+": "+err.Error())
		err = nil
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
func (k *routeKeeper[Trigger, T]) find(ctx context.Context, trigger cache.ObjectName) (own []T, free []string, _ error) {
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
func (k *routeKeeper[Trigger, T]) update(ctx context.Context, found, wanted T) error {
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
