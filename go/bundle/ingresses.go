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
	networking "k8s.io/client-go/kubernetes/typed/networking/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"nswatch"
)

const (
	ingressWorkers = 4
	// ingressTries, with a delay that doubles from 50 ms, outlasts ten minutes of failures.
	ingressTries = 15
)

// ingresses gives each HTTPTrigger that wants an Ingress one of its own. They are
// all in Fission's namespace, so an Ingress is known by Fission's labels, and not by its name.
type ingresses struct {
	role   *Runtime
	client networking.IngressInterface
	wanted func(trigger any) *networkingv1.Ingress
	queue  workqueue.TypedRateLimitingInterface[ingressTask]
}

type ingressTask struct {
	trigger cache.ObjectName
	// updated is set if the trigger has changed, and not merely been listed.
	updated bool
}

// KeepIngresses returns a handler for the router's informer of HTTPTriggers.
// wanted returns the Ingress that Fission would make for one, or nil.
func (r *Runtime) KeepIngresses(client networking.IngressInterface, wanted func(trigger any) *networkingv1.Ingress) cache.ResourceEventHandler {
	k := &ingresses{r, client, wanted, workqueue.NewTypedRateLimitingQueue(
		workqueue.NewTypedItemExponentialFailureRateLimiter[ingressTask](50*time.Millisecond, 5*time.Minute))}
	r.ingresses.Store(k)
	context.AfterFunc(r.ctx, k.queue.ShutDown)
	for range ingressWorkers {
		go k.work()
	}
	cameOrWent := func(trigger any) {
		if wanted(trigger) != nil {
			k.queue.Add(ingressTask{trigger: cache.MetaObjectToName(trigger.(metav1.Object))})
		}
	}
	return cache.ResourceEventHandlerFuncs{AddFunc: cameOrWent, DeleteFunc: cameOrWent, UpdateFunc: func(old, trigger any) {
		if !equality.Semantic.DeepEqual(wanted(old), wanted(trigger)) {
			k.queue.Add(ingressTask{cache.MetaObjectToName(trigger.(metav1.Object)), true})
		} else {
			cameOrWent(trigger)
		}
	}}
}

func (k *ingresses) work() {
	for {
		task, ended := k.queue.Get()
		if ended {
			return
		}
		err := k.reconcile(task)
		// Another router got there first.
		raced := apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err)
		if err != nil && !raced && k.role.ctx.Err() == nil {
			k.role.config.Logger.Error("cannot bring a trigger's Ingress up to date",
				"namespace", task.trigger.Namespace, "name", task.trigger.Name, "error", err)
		}
		if err != nil && !apierrors.IsInvalid(err) && k.queue.NumRequeues(task) < ingressTries {
			k.queue.AddRateLimited(task)
		} else {
			k.queue.Forget(task)
		}
		k.queue.Done(task)
	}
}

func (k *ingresses) reconcile(task ingressTask) error {
	defer LockTrigger(task.trigger.String())()
	ctx, cancel := context.WithTimeout(k.role.ctx, 40*time.Second)
	defer cancel()
	var wanted *networkingv1.Ingress
	if trigger, served, _ := k.role.informerOf("HTTPTrigger").GetStore().GetByKey(task.trigger.String()); served {
		wanted = k.wanted(trigger)
	}
	own, free, err := k.find(ctx, task.trigger)
	if err != nil {
		return err
	}
	tenant, _ := k.role.manager.Record(task.trigger.Namespace) // One that has left wants none.
	static := tenant.HasSource(nswatch.NamespaceSourceEnv)

	switch {
	case wanted == nil:
	case len(own) == 0:
		if !static {
			free = slices.DeleteFunc(free, func(name string) bool { return name == task.trigger.Name })
		}
		if len(free) == 0 {
			return fmt.Errorf("the Ingress %s.%s is not this trigger's: delete it, or rename the trigger", task.trigger.Name, task.trigger.Namespace)
		}
		wanted.Name = free[0]
		_, err = k.client.Create(ctx, wanted, metav1.CreateOptions{})
	default:
		// In a static namespace, as in stock Fission, edits by hand last until the trigger changes.
		if !static || task.updated {
			err = k.update(ctx, own[0], wanted)
		}
		// An older router, during an upgrade, may have made a second.
		own = own[1:]
	}
	for _, extra := range own {
		options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(extra.UID))}
		if failure := k.client.Delete(ctx, extra.Name, options); !apierrors.IsNotFound(failure) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

// find looks at the two names that a trigger's Ingress may have: Fission's, then
// one that no other namespace's trigger gets, since a namespace's name has no dot.
func (k *ingresses) find(ctx context.Context, trigger cache.ObjectName) (own []*networkingv1.Ingress, free []string, _ error) {
	for _, name := range []string{trigger.Name, trigger.Name + "." + trigger.Namespace} {
		switch found, err := k.client.Get(ctx, name, metav1.GetOptions{}); {
		case apierrors.IsNotFound(err):
			free = append(free, name)
		case err != nil:
			return nil, nil, err
		case found.Labels["triggerNamespace"] == trigger.Namespace && found.Labels["triggerName"] == trigger.Name:
			own = append(own, found)
		}
	}
	return own, free, nil
}

// update keeps the labels, annotations and class that others have added.
func (k *ingresses) update(ctx context.Context, found, wanted *networkingv1.Ingress) error {
	next := found.DeepCopy()
	next.Spec.Rules, next.Spec.TLS = wanted.Spec.Rules, wanted.Spec.TLS
	maps.Copy(next.Labels, wanted.Labels)
	// One that the trigger has dropped may be one that it is no longer allowed.
	maps.DeleteFunc(next.Annotations, func(key, _ string) bool { return setByRouter(found, key) })
	for key, value := range wanted.Annotations {
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, key, value)
	}
	if equality.Semantic.DeepEqual(found, next) {
		return nil
	}
	_, err := k.client.Update(ctx, next, metav1.UpdateOptions{})
	return err
}

// setByRouter takes for the router whoever set Fission's label.
func setByRouter(ingress *networkingv1.Ingress, annotation string) bool {
	return slices.ContainsFunc(ingress.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		var fields struct {
			Metadata map[string]map[string]any `json:"f:metadata"`
		}
		return entry.FieldsV1 != nil && json.Unmarshal(entry.FieldsV1.Raw, &fields) == nil &&
			fields.Metadata["f:labels"]["f:triggerName"] != nil && fields.Metadata["f:annotations"]["f:"+annotation] != nil
	})
}
