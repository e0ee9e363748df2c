package executor

import (
	"context"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"nswatch/bundle"
)

// state says what a tenant may have without a call.
type state int

const (
	// awake: whatever stock Fission gives it.
	awake state = iota
	// resting: no pool, but some function of its own Deployment runs, or did when the executor started.
	resting
	// parked: nothing.
	parked
)

// tenant is kept only in memory. A new executor reads it from the workloads that it finds.
type tenant struct {
	state   state
	lastUse time.Time
	// starting counts the cold starts of each function.
	starting map[types.UID]int
	// pools has the environments that the pool manager has a pool of.
	pools map[types.UID]*pool
	// kept has the functions that had pods when it came to rest. It is nil before the first look.
	kept map[types.UID]bool
	// sweep is closed when its workloads have been deleted.
	sweep    chan struct{}
	nextLook time.Time
	// refused has each function's last cold start that its quota refused.
	refused map[types.UID]refusal
}

type pool struct {
	environment any
	// isShared is for a pod that serves every function, and so keeps a pool's labels while it does.
	isShared bool
}

type parking struct {
	mu      sync.Mutex
	tenants map[string]*tenant
	// The rest is Fission's. Pools has its zero value until this executor leads.
	Pools
	undeploy map[string]func(ctx context.Context, function any) error
}

// with changes a tenant under the lock. One that is new starts parked, or a crowd of them would fill the nodes.
func (e *Executor) with(namespace string, change func(*tenant)) {
	e.parking.mu.Lock()
	t := e.tenant(namespace)
	wasParked := t.state == parked
	change(t)
	isParked := t.state == parked
	e.parking.mu.Unlock()
	if wasParked != isParked {
		e.watchMounts(namespace)
	}
}

func (e *Executor) tenant(namespace string) *tenant {
	t := e.parking.tenants[namespace]
	if t == nil {
		t = &tenant{lastUse: time.Now()}
		if e.MayPark(namespace) {
			t.state = parked
		}
		e.parking.tenants[namespace] = t
	}
	return t
}

func (e *Executor) stateOf(namespace string) state {
	e.parking.mu.Lock()
	defer e.parking.mu.Unlock()
	return e.tenant(namespace).state
}

func (t *tenant) wake() { t.state, t.lastUse = awake, time.Now() }

// Called notes a call that may need no cold start.
func (e *Executor) Called(namespace string) {
	e.parking.mu.Lock()
	defer e.parking.mu.Unlock()
	if t := e.parking.tenants[namespace]; t != nil {
		t.lastUse = time.Now()
	}
}

// hold wakes a function's tenant, and keeps it awake until release. If it is being parked, that
// ends first, or the cold start could take a pod that is about to be deleted.
func (e *Executor) hold(ctx context.Context, function metav1.Object) (release func(), _ error) {
	namespace, uid := function.GetNamespace(), function.GetUID()
	var own *tenant
	var sweep chan struct{}
	e.with(namespace, func(t *tenant) {
		if t.starting == nil {
			t.starting = map[types.UID]int{}
		}
		t.starting[uid]++
		own, sweep = t, t.sweep
	})
	release = func() {
		e.parking.mu.Lock()
		defer e.parking.mu.Unlock()
		if own.starting[uid]--; own.starting[uid] == 0 {
			delete(own.starting, uid)
		}
		own.lastUse = time.Now()
	}
	if sweep != nil {
		select {
		case <-sweep:
		case <-ctx.Done():
			release()
			return nil, ctx.Err()
		}
	}
	e.with(namespace, (*tenant).wake)
	return release, nil
}

// WantsPool reports whether an environment's pool should be there without a call.
func (e *Executor) WantsPool(environment metav1.Object) bool {
	return e.stateOf(environment.GetNamespace()) == awake
}

// WantsWorkload reports whether an executor type should hear that a function is new or changed.
// Even one with a minScale of 0 would get a pod.
func (e *Executor) WantsWorkload(function metav1.Object) (wants bool) {
	described := e.describe(function)
	e.with(function.GetNamespace(), func(t *tenant) {
		if described.isKeptRunning() && t.state == parked {
			t.state, t.kept = resting, nil
		}
		wants = t.state == awake || described.isKeptRunning() || t.kept[function.GetUID()]
	})
	return wants
}

// UndeployWith takes the step by which an executor type deletes a function's Deployment, and forgets it.
func (e *Executor) UndeployWith(executorType string, undeploy func(ctx context.Context, function any) error) {
	e.parking.mu.Lock()
	defer e.parking.mu.Unlock()
	e.parking.undeploy[executorType] = undeploy
}

// OnDemand stands before the handler of an executor type that gives each function a Deployment, through v1.24.
func (e *Executor) OnDemand(executorType string, stock cache.ResourceEventHandlerFuncs) cache.ResourceEventHandlerFuncs {
	wrapped := stock
	wrapped.AddFunc = func(function any) {
		if e.describe(function).Type == executorType && e.WantsWorkload(function.(metav1.Object)) {
			stock.AddFunc(function)
		}
	}
	wrapped.UpdateFunc = func(old, function any) {
		before, now, object := e.describe(old), e.describe(function), function.(metav1.Object)
		switch {
		case now.Type != executorType:
			stock.UpdateFunc(old, function)
		case !e.WantsWorkload(object):
		case now.isKeptRunning() && !before.isKeptRunning() && len(e.replicaSets(object.GetNamespace(), functionLabel, object.GetUID())) == 0:
			// Fission can update only what it has made.
			stock.AddFunc(function)
		default:
			stock.UpdateFunc(old, function)
		}
	}
	return wrapped
}

// The labels by which Fission says what a workload is for.
const functionLabel, environmentLabel = "functionUid", "environmentUid"

func (e *Executor) replicaSets(namespace, label string, uid types.UID) []*appsv1.ReplicaSet {
	return slices.DeleteFunc(bundle.In[*appsv1.ReplicaSet](e.Runtime, "ReplicaSet", namespace), func(set *appsv1.ReplicaSet) bool {
		return set.Labels[label] != string(uid) || set.DeletionTimestamp != nil
	})
}
