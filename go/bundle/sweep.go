package bundle

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"

	"nswatch"
	"nswatch/informers"
)

var (
	deployments = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}
	services    = schema.GroupVersionResource{Version: "v1", Resource: "services"}
	pods        = schema.GroupVersionResource{Version: "v1", Resource: "pods"}
	autoscalers = schema.GroupVersionResource{Group: "autoscaling", Version: "v2", Resource: "horizontalpodautoscalers"}
	kedaGroup   = schema.GroupVersion{Group: "keda.sh", Version: "v1alpha1"}
)

// leftovers describes what a role makes in a tenant and Fission's own delete
// handlers can leave behind.
type leftovers struct {
	resources []schema.GroupVersionResource
	selector  string
	ours      func(metav1.ObjectMeta) bool
	// onlyAtStart is set where those handlers miss nothing while the role runs.
	onlyAtStart bool
}

var leftoversOf = map[nswatch.Role]leftovers{
	nswatch.RoleExecutor: {
		resources: []schema.GroupVersionResource{autoscalers, deployments, services, pods},
		selector:  "executorType in (poolmgr,newdeploy,container)",
		// Pods that a Deployment owns go with it; a specialized pod has this too.
		ours: func(object metav1.ObjectMeta) bool { return object.Annotations["executorInstanceId"] != "" },
	},
	nswatch.RoleBuildermgr: {
		resources:   []schema.GroupVersionResource{deployments, services},
		selector:    "owner=buildermgr",
		ours:        func(object metav1.ObjectMeta) bool { return object.Labels["envNamespace"] == object.Namespace },
		onlyAtStart: true,
	},
	nswatch.RoleKeda: {
		resources: []schema.GroupVersionResource{
			kedaGroup.WithResource("scaledobjects"), deployments, kedaGroup.WithResource("triggerauthentications"),
		},
		ours: func(object metav1.ObjectMeta) bool {
			return slices.ContainsFunc(object.OwnerReferences, func(owner metav1.OwnerReference) bool {
				return owner.APIVersion == "fission.io/v1" && owner.Kind == "MessageQueueTrigger"
			})
		},
	},
}

const (
	// sweepGap gives work that was under way when the tenant left time to land.
	sweepGap         = 500 * time.Millisecond
	concurrentSweeps = 1024
	// An API server that is starting refuses everybody, so an early 403 proves nothing.
	refusalIsFinalAfter = time.Minute
)

type sweeper struct {
	leftovers
	client  metadata.Interface
	tenants nswatch.Tenants
	logger  *slog.Logger
}

func (r *Runtime) sweeper(of leftovers) sweeper {
	return sweeper{of, r.config.metadata, r.manager, r.config.Logger}
}

// sweepingManager adds a sweep to its subscriber's removals. The informers thus
// let go of a tenant before it is swept, and take it back only afterwards. A
// second subscriber could do that too, but would delay every join.
type sweepingManager struct {
	nswatch.NamespaceManager
	sweeper sweeper
}

func (m sweepingManager) Subscribe(name string, subscriber nswatch.NamespaceSubscriber, options ...nswatch.SubscribeOption) (nswatch.Subscription, error) {
	handlers := subscriber.(nswatch.Funcs)
	handlers.RemoveFunc = func(ctx context.Context, tenant nswatch.NamespaceRecord) error {
		if err := subscriber.OnNamespaceRemove(ctx, tenant); err != nil {
			return err
		}
		return m.sweeper.sweep(ctx, tenant)
	}
	// A sweep mostly waits, and many at once must not keep a new tenant waiting.
	return m.NamespaceManager.Subscribe(name, handlers, append(options, nswatch.WithConcurrency(concurrentSweeps))...)
}

// sweep deletes the leftovers in a tenant that has left, until a later look finds none.
func (s sweeper) sweep(ctx context.Context, tenant nswatch.NamespaceRecord) error {
	switch tenant.Reason {
	case nswatch.ReasonTerminating, nswatch.ReasonDeleted, nswatch.ReasonRecreated:
		return nil // Kubernetes empties the namespace.
	}
	for first := true; !s.tenants.IsTenant(tenant.Name); first = false {
		deleted, failures := s.pass(ctx, tenant.Name)
		if err := errors.Join(failures...); err != nil {
			mayPass := func(err error) bool { return !apierrors.IsForbidden(err) }
			if slices.ContainsFunc(failures, mayPass) || time.Since(tenant.UpdatedAt) < refusalIsFinalAfter {
				return err
			}
			// The bindings have gone, and will not come back.
			return nswatch.Final(err)
		}
		if deleted == 0 && !first {
			return nil
		}
		if !pause(ctx, sweepGap) {
			return ctx.Err()
		}
	}
	return nil
}

// pass deletes the leftovers that are in a namespace now.
func (s sweeper) pass(ctx context.Context, namespace string) (deleted int, failures []error) {
	for _, resource := range s.resources {
		n, err := s.deleteAll(ctx, resource, namespace)
		deleted += n
		if err != nil {
			failures = append(failures, fmt.Errorf("delete the %s that Fission made: %w", resource.Resource, err))
		}
	}
	if deleted > 0 {
		s.logger.Info("deleted the workloads of a former tenant", "namespace", namespace, "objects", deleted)
	}
	return deleted, failures
}

func (s sweeper) deleteAll(ctx context.Context, resource schema.GroupVersionResource, namespace string) (deleted int, _ error) {
	client := s.client.Resource(resource).Namespace(namespace)
	list, err := client.List(ctx, metav1.ListOptions{LabelSelector: s.selector})
	if apierrors.IsNotFound(err) {
		return 0, nil // KEDA is not installed.
	} else if err != nil {
		return 0, err
	}
	background := metav1.DeletePropagationBackground
	for _, object := range list.Items {
		if object.DeletionTimestamp != nil || !s.ours(object.ObjectMeta) {
			continue
		}
		options := metav1.DeleteOptions{PropagationPolicy: &background, Preconditions: metav1.NewUIDPreconditions(string(object.UID))}
		if err := client.Delete(ctx, object.Name, options); err != nil && !apierrors.IsNotFound(err) {
			return deleted, err
		}
		deleted++
	}
	return deleted, nil
}

// TenantsWithWorkloads returns the tenants in which an earlier executor left
// something to adopt or clean up. Fission makes eight requests for each, so the
// empty ones are left out where the role may look cluster-wide.
func (r *Runtime) TenantsWithWorkloads(ctx context.Context) ([]string, error) {
	if r.mode == informers.Namespaced {
		return r.manager.Snapshot(), nil
	}
	found := map[string]struct{}{}
	for _, resource := range []schema.GroupVersionResource{deployments, services, pods} {
		err := r.retryUntilDone(ctx, "list the "+resource.Resource+" of the last executor", func(ctx context.Context) error {
			list, err := r.config.metadata.Resource(resource).List(ctx, metav1.ListOptions{LabelSelector: leftoversOf[nswatch.RoleExecutor].selector})
			if err != nil {
				return err
			}
			for _, object := range list.Items {
				if r.manager.IsTenant(object.Namespace) {
					found[object.Namespace] = struct{}{}
				}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return slices.Sorted(maps.Keys(found)), nil
}
