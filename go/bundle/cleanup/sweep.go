package cleanup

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

const (
	// sweepGap gives work that was under way when the tenant left time to land.
	sweepGap = 500 * time.Millisecond
	// An API server that is starting refuses everybody, so an early 403 proves nothing.
	refusalIsFinalAfter = time.Minute
)

type sweeper struct {
	Leftovers
	client metadata.Interface
	logger *slog.Logger
	// whose names the workloads in the log.
	whose string
	// mayDelete is asked again at each step.
	mayDelete func(namespace string) bool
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
	for _, resource := range s.Resources {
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
	list, err := client.List(ctx, metav1.ListOptions{LabelSelector: s.Selector})
	if apierrors.IsNotFound(err) {
		return 0, nil // KEDA is not installed.
	} else if err != nil {
		return 0, err
	}
	background := metav1.DeletePropagationBackground
	for _, object := range list.Items {
		if object.DeletionTimestamp != nil || !s.Ours(object.ObjectMeta) {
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
