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
	"k8s.io/apimachinery/pkg/types"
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
	// handledOnRemoval is set where those handlers miss nothing while the role runs.
	handledOnRemoval bool
	// madeFor says whether a leftover serves the object of this UID, whose kind is owner.
	owner   string
	madeFor func(metav1.ObjectMeta, types.UID) bool
}

var leftoversOf = map[nswatch.Role]leftovers{
	nswatch.RoleExecutor: {
		resources: []schema.GroupVersionResource{autoscalers, deployments, services, pods},
		selector:  "executorType in (poolmgr,newdeploy,container)",
		// Pods that a Deployment owns go with it; a specialized pod has this too.
		ours:    func(object metav1.ObjectMeta) bool { return object.Annotations["executorInstanceId"] != "" },
		owner:   "Function",
		madeFor: func(object metav1.ObjectMeta, uid types.UID) bool { return object.Labels["functionUid"] == string(uid) },
	},
	nswatch.RoleBuildermgr: {
		resources:        []schema.GroupVersionResource{deployments, services},
		selector:         "owner=buildermgr",
		ours:             func(object metav1.ObjectMeta) bool { return object.Labels["envNamespace"] == object.Namespace },
		handledOnRemoval: true,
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
		owner: "MessageQueueTrigger",
		madeFor: func(object metav1.ObjectMeta, uid types.UID) bool {
			return slices.ContainsFunc(object.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == uid })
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
	client metadata.Interface
	logger *slog.Logger
	// whose names the workloads in the log.
	whose string
	// mayDelete is the one check of where a role deletes, and is asked again at each step.
	mayDelete func(namespace string) bool
}

// sweeper is for former tenants. A working namespace holds the pods of the
// default namespace, whatever its own label.
func (r *Runtime) sweeper(of leftovers) sweeper {
	return sweeper{of, r.config.metadata, r.config.Logger, "a former tenant", func(namespace string) bool {
		return !r.manager.IsTenant(namespace) && !slices.Contains(workingNamespaces(), namespace)
	}}
}

// sweeperOfSuspended spares the namespaces that hold the pods of another.
func (r *Runtime) sweeperOfSuspended(of leftovers) sweeper {
	spared := nswatch.ApplySnapshotOptions(nil, nswatch.WithBuilderNs(), nswatch.WithFunctionNs())
	return sweeper{of, r.config.metadata, r.config.Logger, "a suspended tenant", func(namespace string) bool {
		return r.isSuspended(namespace) && (namespace == metav1.NamespaceDefault || !slices.Contains(spared, namespace))
	}}
}

// sweepingManager adds a sweep to its subscriber's removals and suspensions. The
// informers thus let go of a tenant before it is swept, and take it back only
// afterwards. A second subscriber could do that too, but would delay every join.
type sweepingManager struct {
	nswatch.NamespaceManager
	nswatch.ObjectChecker
	role      *Runtime
	leftovers leftovers
}

func (m sweepingManager) Subscribe(name string, subscriber nswatch.NamespaceSubscriber, options ...nswatch.SubscribeOption) (nswatch.Subscription, error) {
	handlers := subscriber.(nswatch.Funcs)
	if !m.leftovers.handledOnRemoval {
		handlers.RemoveFunc = func(ctx context.Context, tenant nswatch.NamespaceRecord) error {
			if err := subscriber.OnNamespaceRemove(ctx, tenant); err != nil {
				return err
			}
			return m.role.sweeper(m.leftovers).sweep(ctx, tenant)
		}
	}
	// A tenant that was suspended while the role was down arrives as an add.
	for _, handler := range []*nswatch.HandlerFunc{&handlers.AddFunc, &handlers.ResyncFunc} {
		follow := *handler
		*handler = func(ctx context.Context, tenant nswatch.NamespaceRecord) error {
			if err := follow(ctx, tenant); err != nil || !tenant.Suspended {
				return err
			}
			m.role.lastSuspended.Store(tenant.Name, time.Now())
			if err := m.role.sweeperOfSuspended(m.leftovers).sweep(ctx, tenant); err != nil {
				return err
			}
			return m.role.removeFinalizers(ctx, tenant.Name, "")
		}
	}
	return m.NamespaceManager.Subscribe(name, handlers, append(options, nswatch.WithConcurrency(concurrentWaits))...)
}

// sweep deletes the leftovers in a tenant, until a later look finds none.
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
		s.logger.Info("deleted the workloads of "+s.whose, "namespace", namespace, "objects", deleted)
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
