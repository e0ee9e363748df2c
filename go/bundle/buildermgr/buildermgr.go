// Package buildermgr is what Fission's builder manager needs beyond the runtime.
package buildermgr

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"nswatch"
	"nswatch/bundle"
	"nswatch/bundle/cleanup"
	"nswatch/internal/fair"
)

const builderSelector = "owner=buildermgr"

// Package is what the builder manager needs to know of one.
type Package struct {
	Environment cache.ObjectName
	// NeedsBuilder is true while its build is pending or running.
	NeedsBuilder bool
}

// Builds follows what becomes of tenants' builders.
type Builds struct {
	*bundle.Runtime
	describe func(pkg any) Package
	// lastSuspended has the time at which each tenant was last seen suspended.
	lastSuspended sync.Map
	turns         fair.Gate
	parking       parking
}

// New adds the builder manager's hooks to r.
func New(r *bundle.Runtime, describe func(pkg any) Package) *Builds {
	b := &Builds{Runtime: r, describe: describe}
	b.parking.tenants, b.parking.wanted = map[string]*tenant{}, make(chan struct{}, 1)
	r.Add(bundle.Hooks{
		Features: []string{nswatch.FeatureParking, nswatch.FeatureBilling},
		Stopping: b.flushBills,
		Updated:  b.noteSuspension,
		Shape: func(spec *bundle.InformerSpec) {
			if spec.Kind == "Pod" {
				spec.Label = builderSelector
			}
		},
		Handlers:        map[string]func(cache.SharedIndexInformer) error{"Package": b.followBuilds},
		WrapDeployments: b.wrapDeployments,
		Synced:          func(ctx context.Context) { go b.park(ctx) },
	})
	cleanup.Add(r, cleanup.Builders)
	return b
}

func (b *Builds) noteSuspension(_ context.Context, tenant nswatch.NamespaceRecord) error {
	if tenant.Suspended {
		b.lastSuspended.Store(tenant.Name, time.Now())
	}
	return nil
}

// Interrupted reports whether a namespace's builders may have been deleted
// since a build began, because it left or was suspended.
func (b *Builds) Interrupted(namespace string, began time.Time) bool {
	last, ever := b.lastSuspended.Load(namespace)
	return !b.Tenants.Has(namespace) || (ever && last.(time.Time).After(began))
}

// BuilderPods returns one namespace's pods, so that no tenant's pod can pass
// for another's builder.
func BuilderPods(pods cache.SharedIndexInformer, namespace string) []any {
	// The only error is an unknown index, and ours always has this one.
	found, _ := pods.GetIndexer().ByIndex(cache.NamespaceIndex, namespace)
	// Fission takes these for ready, and a tenant that returns has both kinds.
	found = slices.DeleteFunc(found, func(object any) bool {
		pod := object.(*corev1.Pod)
		return pod.DeletionTimestamp != nil || len(pod.Status.ContainerStatuses) == 0
	})
	if len(found) == 0 {
		// A build waits for ever while there is no pod, but times out while there
		// is only a wrong one. One whose builder never comes should time out.
		return []any{&corev1.Pod{}}
	}
	return found
}
