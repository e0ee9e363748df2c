package executor

import (
	"context"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"nswatch/bundle"
	"nswatch/bundle/cleanup"
	"nswatch/informers"
)

// TenantsWithWorkloads returns the tenants in which an earlier executor left
// something to adopt or clean up. Fission makes eight requests for each, so the
// empty ones are left out where the role may look cluster-wide. Those that have a pool are awake.
func (e *Executor) TenantsWithWorkloads(ctx context.Context) ([]string, error) {
	found := map[string]struct{}{}
	note := func(ctx context.Context, resource schema.GroupVersionResource, namespace string) error {
		list, err := e.Metadata.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{LabelSelector: workloadSelector})
		if err != nil {
			return err
		}
		for _, object := range list.Items {
			if e.Manager.IsTenant(object.Namespace) && object.DeletionTimestamp == nil {
				found[object.Namespace] = struct{}{}
				e.with(object.Namespace, func(t *tenant) {
					if object.Labels["executorType"] == poolmgr && resource != cleanup.Services {
						t.wake()
					}
					t.state = min(t.state, resting)
				})
			}
		}
		return nil
	}
	isForbidden := e.Mode == informers.Namespaced
	for _, resource := range []schema.GroupVersionResource{cleanup.Deployments, cleanup.Services, cleanup.Pods} {
		err := e.RetryUntilDone(ctx, "list the "+resource.Resource+" of the last executor", func(ctx context.Context) (err error) {
			if !isForbidden {
				err = note(ctx, resource, metav1.NamespaceAll)
			}
			if apierrors.IsForbidden(err) {
				isForbidden, err = true, nil
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	if !isForbidden {
		return slices.Sorted(maps.Keys(found)), nil
	}
	for _, name := range e.Manager.Snapshot() {
		if !e.MayPark(name) || note(ctx, cleanup.Deployments, name) != nil {
			found[name] = struct{}{}
		}
	}
	return slices.Sorted(maps.Keys(found)), nil
}

// ShouldAdopt is false for a labelled tenant's function that has no Deployment. Adoption would make one,
// and hold up every tenant while it waits for a pod that may never start. The function gets one afterwards.
func (e *Executor) ShouldAdopt(ctx context.Context, function metav1.Object) bool {
	if e.IsAsInStock(function.GetNamespace()) || slices.Contains(bundle.WorkingNamespaces(), function.GetNamespace()) {
		return true
	}
	own := metav1.ListOptions{LabelSelector: "functionUid=" + string(function.GetUID())}
	list, err := e.Metadata.Resource(cleanup.Deployments).Namespace(function.GetNamespace()).List(ctx, own)
	return err != nil || len(list.Items) > 0
}

// AfterCleanUp holds a controller back. Otherwise it may take over an old Deployment that
// the clean-up has already chosen to delete, and leave a pool with no pods.
func (e *Executor) AfterCleanUp(start func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		select {
		case <-e.cleanedUp.Done():
			return start(ctx)
		case <-ctx.Done():
			return nil
		}
	}
}
