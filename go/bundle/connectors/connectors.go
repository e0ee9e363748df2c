// Package connectors brings under a tenant's NetworkPolicies the KEDA connectors that are older
// than its label or than this port. Fission never writes a connector again unless its trigger changes.
package connectors

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"nswatch"
	"nswatch/bundle"
)

const (
	recheck     = 2 * time.Second
	triggerKind = "MessageQueueTrigger"
	// The policies select the pods that have this label. Package cleanup gives it to new connectors.
	podLabel = "executorType"
	patch    = `{"metadata": {"resourceVersion": %q}, "spec": {"template": {"metadata": {"labels": {"` + podLabel + `": "connector"}}}}}`
)

type labeller struct {
	*bundle.Runtime
	triggers cache.Store
	queue    workqueue.TypedRateLimitingInterface[cache.ObjectName]
}

// Add adds the hooks to the KEDA role. A tenant with no trigger costs no request.
func Add(r *bundle.Runtime) {
	follow := func(triggers cache.SharedIndexInformer) error {
		delays := workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](100*time.Millisecond, time.Minute)
		l := labeller{r, triggers.GetStore(), workqueue.NewTypedRateLimitingQueue(delays)}
		context.AfterFunc(r.Context, l.queue.ShutDown)
		go l.run()
		_, err := triggers.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc: func(trigger any) { l.queue.Add(cache.MetaObjectToName(trigger.(metav1.Object))) },
		})
		return err
	}
	r.Add(bundle.Hooks{Handlers: map[string]func(cache.SharedIndexInformer) error{triggerKind: follow}})
}

func (l labeller) run() {
	for name, stopped := l.queue.Get(); !stopped; name, stopped = l.queue.Get() {
		if err := l.label(name); err != nil && !apierrors.IsNotFound(err) {
			l.Logger.Warn("cannot confine a KEDA connector; trying again", "deployment", name, "error", err)
			l.queue.AddRateLimited(name)
		} else {
			l.queue.Forget(name)
		}
		l.queue.Done(name)
	}
}

// label relies on a connector's Deployment having its trigger's name.
func (l labeller) label(name cache.ObjectName) error {
	if _, exists, err := l.triggers.GetByKey(name.String()); !exists {
		return err
	}
	if tenant, err := l.Manager.Record(name.Namespace); err != nil || !tenant.HasSource(nswatch.NamespaceSourceWatcher) {
		// No event says that a static namespace has got the label.
		l.queue.AddAfter(name, recheck)
		return nil
	}
	ctx, cancel := context.WithTimeout(l.Context, 10*time.Second)
	defer cancel()
	deployments := l.Deployments.Deployments(name.Namespace)
	deployment, err := deployments.Get(ctx, name.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	isConnector := slices.ContainsFunc(deployment.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return owner.APIVersion == "fission.io/v1" && owner.Kind == triggerKind
	})
	if !isConnector || metav1.HasLabel(deployment.Spec.Template.ObjectMeta, podLabel) {
		return nil
	}
	_, err = deployments.Patch(ctx, name.Name, types.MergePatchType, fmt.Appendf(nil, patch, deployment.ResourceVersion), metav1.PatchOptions{})
	return err
}
