package bundle

import (
	"context"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"nswatch"
	"nswatch/informers"
)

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
			if apierrors.IsForbidden(err) {
				for _, name := range r.manager.Snapshot() {
					found[name] = struct{}{}
				}
				return nil
			} else if err != nil {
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
