package cleanup

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"nswatch/bundle"
	"nswatch/internal/backoff"
)

// ParkingGrace is in seconds. The pods run nothing of a function's, and would fill the quota while they slept.
const ParkingGrace = 1

// Park deletes the workloads of an idle tenant, but for those that keeps picks. It returns once
// their pods are ending, and Deployments of the same names can be made.
func Park(ctx context.Context, r *bundle.Runtime, of Leftovers, namespace string, keeps func(metav1.Object) bool) error {
	s := sweeper{Runtime: r, namespace: namespace, besides: of.parked, orphans: true,
		picks:     func(object metav1.Object) bool { return of.includes(object) && !keeps(object) },
		mayDelete: func() bool { return r.Tenants.Has(namespace) },
	}
	for {
		found, failed := s.find(ctx)
		found = slices.DeleteFunc(found, func(one leftover) bool { return one.resource == Pods && one.GetDeletionTimestamp() != nil })
		if len(found) == 0 || len(failed) > 0 {
			return failed.err()
		}
		// Each owner goes before what it would make again.
		for _, resource := range slices.Concat([]schema.GroupVersionResource{Deployments, ReplicaSets, Pods}, s.besides) {
			step := slices.DeleteFunc(slices.Clone(found), func(one leftover) bool { return one.resource != resource || one.GetDeletionTimestamp() != nil })
			if _, failed := s.deleteAll(ctx, step, ParkingGrace); len(failed) > 0 {
				return failed.err()
			}
		}
		if s.besides = nil; !backoff.Sleep(ctx, sweepGap/5) {
			return fmt.Errorf("wait for Kubernetes to let go of the Deployments: %w", ctx.Err())
		}
	}
}
