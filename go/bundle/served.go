package bundle

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"nswatch"
	"nswatch/informers"
	"nswatch/internal/backoff"
)

// concurrentRefusals bounds the sweeps that follow when enforce is turned on.
const concurrentRefusals = 4

// subscribe makes the role's informers follow what it may serve.
func (r *Runtime) subscribe() error {
	manager := r.manager
	if leftovers, sweeps := leftoversOf[r.config.Role]; sweeps {
		manager = sweepingManager{manager, manager.(nswatch.ObjectChecker), r, leftovers}
	}
	r.refusalSlots = make(chan struct{}, concurrentRefusals)
	r.tenants = informers.FollowServed(manager, informers.Served{
		// The router answers a suspended tenant's calls, and the logger keeps its pods' last lines.
		KeepSuspended: r.config.Role == nswatch.RoleRouter || r.config.Role == nswatch.RoleLogger,
		Logger:        r.config.Logger,
		OnRefusal:     r.onRefusal,
	})
	if err := r.tenants.Err(); err != nil {
		return err
	}
	announcer := r.manager.(nswatch.FeatureAnnouncer)
	return errors.Join(r.subscribeToConfirm(), announcer.AnnounceFeature(nswatch.FeatureRules), announcer.AnnounceFeature(nswatch.FeatureSuspension))
}

func (r *Runtime) isSuspended(namespace string) bool {
	tenant, err := r.manager.Record(namespace)
	return err == nil && tenant.Suspended && r.manager.IsTenant(namespace)
}

// Withholds reports whether an object that did not come from the role's informers
// is refused, or a suspended tenant's.
func (r *Runtime) Withholds(object interface {
	runtime.Object
	metav1.Object
}) bool {
	return r.isSuspended(object.GetNamespace()) || r.tenants.Refuses(object)
}

// BuildInterrupted reports whether a namespace's builders may have been deleted
// since a build began, because it left or was suspended.
func (r *Runtime) BuildInterrupted(namespace string, began time.Time) bool {
	last, ever := r.lastSuspended.Load(namespace)
	return !r.tenants.Has(namespace) || (ever && last.(time.Time).After(began))
}

// onRefusal deletes what was made for an object. Fission's delete handlers miss
// some of that, and all of it if the object was refused when the role started.
func (r *Runtime) onRefusal(kind string, object metav1.Object) {
	name, uid := cache.MetaObjectToName(object), object.GetUID()
	for _, queue := range r.routeQueues.Range {
		if kind == "HTTPTrigger" {
			queue.(workqueue.TypedInterface[routeTask]).Add(routeTask{trigger: name})
		}
	}
	of := leftoversOf[r.config.Role]
	if kind != of.owner {
		return
	}
	ours := of.ours
	of.ours = func(leftover metav1.ObjectMeta) bool { return ours(leftover) && of.madeFor(leftover, uid) }
	s := sweeper{of, r.config.metadata, r.config.Logger, "a refused " + kind, func(string) bool {
		_, served, _ := r.informerOf(kind).GetStore().GetByKey(name.String())
		return !served
	}}
	go func() {
		// By then the store has let go of the object, and work under way has landed.
		if !backoff.Sleep(r.ctx, sweepGap) {
			return
		}
		refused := nswatch.NamespaceRecord{Name: name.Namespace, UpdatedAt: time.Now()}
		r.refusalSlots <- struct{}{}
		defer func() { <-r.refusalSlots }()
		what := fmt.Sprintf("delete the workloads of the refused %s %s", kind, name)
		// It fails only as the process ends.
		_ = r.retryUntilDone(r.ctx, what, func(ctx context.Context) error {
			err := s.sweep(ctx, refused)
			if err == nil && s.mayDelete(name.Namespace) {
				err = r.removeFinalizers(ctx, name.Namespace, name.Name)
			}
			if nswatch.IsFinal(err) {
				r.config.Logger.Warn("cannot "+what+"; delete them by hand", "error", err)
				return nil
			}
			return err
		})
	}()
}
