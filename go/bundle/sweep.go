package bundle

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"

	"nswatch"
	"nswatch/internal/backoff"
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
	sweepGap = 500 * time.Millisecond
	// concurrentWaits is for handlers that mostly wait, and must not keep a new tenant waiting.
	concurrentWaits = 1024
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
	return m.NamespaceManager.Subscribe(name, handlers, append(options, nswatch.WithConcurrency(concurrentWaits))...)
}

// mayDelete is the one check of where a role deletes. A working namespace holds
// the pods of the default namespace, whatever its own label.
func (s sweeper) mayDelete(namespace string) bool {
	return !s.tenants.IsTenant(namespace) && !slices.Contains(workingNamespaces(), namespace)
}

// sweep deletes the leftovers in a tenant that has left, until a later look finds none.
func (s sweeper) sweep(ctx context.Context, tenant nswatch.NamespaceRecord) error {
	switch tenant.Reason {
	case nswatch.ReasonTerminating, nswatch.ReasonDeleted, nswatch.ReasonRecreated:
		return nil // Kubernetes empties the namespace.
	}
	for first := true; s.mayDelete(tenant.Name); first = false {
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
		if !backoff.Sleep(ctx, sweepGap) {
			return ctx.Err()
		}
	}
	return nil
}

// pass deletes the leftovers that are in a namespace now.
func (s sweeper) pass(ctx context.Context, namespace string) (deleted int, failures []error) {
	for _, resource := range s.resources {
		if !s.mayDelete(namespace) {
			break
		}
		n, err := s.deleteAll(ctx, resource, namespace)
		deleted += n
		if err != nil {
			failures = append(failures, fmt.Errorf("delete the %s that Fission made: %w", resource.Resource, err))
		}
		if delay := backoff.Asked(err); delay > 0 {
			backoff.Sleep(ctx, delay)
			break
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

// catchUpTimeout bounds how long former tenants can keep a role from the present ones.
const catchUpTimeout = 10 * time.Second

// catchUp sweeps the tenants that left while the role was down. It runs before
// the role makes anything, so a tenant whose label returns meanwhile loses
// nothing that is not made again. A failure never stops the role.
func (r *Runtime) catchUp(ctx context.Context) {
	leftovers, sweeps := leftoversOf[r.config.Role]
	if !sweeps {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	names, err := r.manager.(nswatch.FormerTenantLister).FormerTenants(ctx)
	if err != nil {
		r.config.Logger.Warn("cannot find the tenants that left while this role was down; restart it, or delete their workloads by hand", "error", err)
	}
	for _, name := range names {
		if _, failures := r.sweeper(leftovers).pass(ctx, name); len(failures) > 0 {
			r.config.Logger.Warn("cannot delete the workloads of a former tenant; delete them by hand", "namespace", name, "error", errors.Join(failures...))
		}
	}
}
