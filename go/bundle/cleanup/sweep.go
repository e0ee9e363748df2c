package cleanup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"

	"nswatch/bundle"
	"nswatch/internal/backoff"
)

const (
	// sweepGap gives work that was under way when the tenant left time to land.
	sweepGap          = 500 * time.Millisecond
	concurrentDeletes = 8
)

// sweeper empties one namespace of some leftovers.
type sweeper struct {
	*bundle.Runtime
	namespace string
	// whose names the workloads in the log.
	whose   string
	besides []schema.GroupVersionResource
	picks   func(metav1.Object) bool
	// mayDelete is asked again at each step.
	mayDelete func() bool
	// orphans keeps Kubernetes from deleting the pods of a Deployment, which it would do with their own grace period.
	orphans bool
}

// failures has one error for each resource.
type failures []error

func (f failures) areAllRefusals() bool {
	return !slices.ContainsFunc(f, func(err error) bool { return !apierrors.IsForbidden(err) })
}

func (f failures) err() error { return errors.Join(f...) }

type leftover struct {
	resource schema.GroupVersionResource
	metav1.Object
}

// sweep deletes the leftovers, until a later look finds none.
func (s sweeper) sweep(ctx context.Context) failures {
	for s.mayDelete() {
		if deleted, failed := s.pass(ctx); deleted == 0 || len(failed) > 0 {
			return failed
		}
		if !backoff.Sleep(ctx, sweepGap) {
			return failures{ctx.Err()}
		}
	}
	return nil
}

// pass deletes the leftovers that are there now.
func (s sweeper) pass(ctx context.Context) (deleted int, failed failures) {
	limits, err := s.Manager.TimeLimits()
	if err != nil {
		return 0, failures{err}
	}
	grace := int64(limits.Stop.Seconds())
	found, failed := s.find(ctx)
	// A kubelet keeps the grace period of a pod's first deletion. So a pod that was not made
	// with a short one must go before its Deployment, although it may then be made again.
	var steps [4][]leftover
	for _, one := range found {
		_, isBounded := one.GetLabels()[MadeByLabel]
		step := 3
		switch left := one.GetDeletionGracePeriodSeconds(); {
		case one.GetDeletionTimestamp() != nil && (one.resource != Pods || left == nil || *left <= grace):
			continue
		case one.resource == Pods && !isBounded:
			step = 0
		case one.resource == Deployments || one.resource == ReplicaSets:
			step = 1
		case one.resource == Pods:
			step = 2
		}
		steps[step] = append(steps[step], one)
	}
	for _, step := range steps {
		count, more := s.deleteAll(ctx, step, grace)
		deleted, failed = deleted+count, append(failed, more...)
	}
	if deleted > 0 {
		s.Logger.Info("deleted the workloads of "+s.whose, "namespace", s.namespace, "objects", deleted)
	}
	if delay := backoff.Asked(failed.err()); delay > 0 {
		backoff.Sleep(ctx, delay)
	}
	return deleted, failed
}

// find lists with no selector, since a tenant's labels may have replaced Fission's.
func (s sweeper) find(ctx context.Context) (found []leftover, failed failures) {
	deployments := map[string]bool{}
	for _, resource := range slices.Concat([]schema.GroupVersionResource{Deployments, ReplicaSets, Pods}, s.besides) {
		if !s.mayDelete() {
			return nil, nil
		}
		list, err := s.Metadata.Resource(resource).Namespace(s.namespace).List(ctx, metav1.ListOptions{})
		if apierrors.IsNotFound(err) {
			continue // KEDA is not installed.
		} else if err != nil {
			failed = append(failed, fmt.Errorf("list the %s that Fission made: %w", resource.Resource, err))
			if backoff.Asked(err) > 0 {
				return nil, failed
			}
			continue
		}
		for i := range list.Items {
			if object := &list.Items[i]; s.picks(object) || deployments[deploymentOf(object)] {
				found = append(found, leftover{resource, object})
				deployments[object.Name] = deployments[object.Name] || resource == Deployments
			}
		}
	}
	return found, failed
}

// deploymentOf names the Deployment of a ReplicaSet or a pod, or is empty.
func deploymentOf(object metav1.Object) string {
	switch owner := metav1.GetControllerOfNoCopy(object); {
	case owner == nil:
	case owner.Kind == "Deployment":
		return owner.Name
	case owner.Kind == "ReplicaSet":
		if name, isOne := strings.CutSuffix(owner.Name, "-"+object.GetLabels()[appsv1.DefaultDeploymentUniqueLabelKey]); isOne {
			return name
		}
	}
	return ""
}

// deleteAll goes on after an object that it may not delete, and stops for a busy server.
func (s sweeper) deleteAll(ctx context.Context, all []leftover, grace int64) (deleted int, failed failures) {
	var mu sync.Mutex
	hasFailed := map[schema.GroupVersionResource]bool{}
	rest, stop := context.WithCancel(ctx)
	defer stop()
	workqueue.ParallelizeUntil(rest, concurrentDeletes, len(all), func(i int) {
		if !s.mayDelete() {
			return
		}
		one, policy := all[i], metav1.DeletePropagationBackground
		if s.orphans && (one.resource == Deployments || one.resource == ReplicaSets) {
			policy = metav1.DeletePropagationOrphan
		}
		options := metav1.DeleteOptions{PropagationPolicy: &policy, Preconditions: metav1.NewUIDPreconditions(string(one.GetUID()))}
		if one.resource == Pods {
			options.GracePeriodSeconds = &grace
		}
		err := s.Metadata.Resource(one.resource).Namespace(s.namespace).Delete(ctx, one.GetName(), options)
		mu.Lock()
		defer mu.Unlock()
		switch {
		case err == nil || apierrors.IsNotFound(err):
			deleted++
		case !hasFailed[one.resource]:
			hasFailed[one.resource] = true
			failed = append(failed, fmt.Errorf("delete the %s that Fission made: %w", one.resource.Resource, err))
		}
		if backoff.Asked(err) > 0 {
			stop()
		}
	})
	if ctx.Err() != nil {
		failed = append(failed, ctx.Err())
	}
	return deleted, failed
}
