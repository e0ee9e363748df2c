package executor

import (
	"context"
	"maps"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatch/bundle"
	"nswatch/bundle/cleanup"
	"nswatch/internal/backoff"
)

const (
	lookEvery = 250 * time.Millisecond
	// longestLook is how soon a change of the settings, or a function's last pod going, is noticed.
	longestLook = 3 * time.Second
	// parkingsAtOnce keeps wakes from waiting behind a crowd.
	parkingsAtOnce = 4
	// parkingTimeout bounds the wait of a call that arrives meanwhile.
	parkingTimeout = 10 * time.Second
)

// Pools are the pool manager's steps.
type Pools struct {
	Make   func(ctx context.Context, environment any) error
	Forget func(ctx context.Context, environment any)
}

// Park deletes idle tenants' workloads until ctx ends. Only the executor that leads may call it.
func (e *Executor) Park(ctx context.Context, pools Pools) {
	e.parking.mu.Lock()
	e.parking.Pools = pools
	e.parking.mu.Unlock()
	e.WaitForCaches(ctx)
	slots := make(chan struct{}, parkingsAtOnce)
	for backoff.Sleep(ctx, lookEvery) {
		for _, namespace := range e.due() {
			select {
			case slots <- struct{}{}:
			case <-ctx.Done():
				return
			}
			go func() {
				defer func() { <-slots }()
				if _, err := bundle.Recovering(e.Logger, func() (any, error) { return nil, e.look(ctx, namespace) }); err != nil && ctx.Err() == nil {
					e.Logger.Warn("cannot park or wake a tenant; trying again soon", "namespace", namespace, "error", err)
				}
			}()
		}
	}
}

// due also forgets the tenants that have left or are suspended.
func (e *Executor) due() (names []string) {
	e.parking.mu.Lock()
	defer e.parking.mu.Unlock()
	now := time.Now()
	for namespace, t := range e.parking.tenants {
		switch {
		case t.sweep != nil || now.Before(t.nextLook):
		case !e.Tenants.Has(namespace) && len(t.starting) == 0:
			delete(e.parking.tenants, namespace)
		default:
			t.nextLook, names = now.Add(longestLook), append(names, namespace)
		}
	}
	return names
}

func (e *Executor) look(ctx context.Context, namespace string) error {
	after, err := e.ParkAfter(namespace)
	switch state := e.stateOf(namespace); {
	case err != nil:
		return nil // Nothing changes while the settings are not known.
	case after == 0 && state != awake:
		return e.wakeForGood(ctx, namespace)
	case after == 0 || state == parked:
		return nil
	}
	running, servesCalls := e.running(namespace)
	var pools map[types.UID]*pool
	var sweep chan struct{}
	e.with(namespace, func(t *tenant) {
		quietAt := t.lastUse.Add(after)
		if t.state == awake && time.Now().Before(quietAt) {
			t.nextLook = time.Now().Add(min(longestLook, time.Until(quietAt)))
			return
		}
		for _, pool := range t.pools {
			servesCalls = servesCalls || pool.isShared
		}
		if t.sweep != nil || servesCalls || len(t.starting) > 0 || t.state == resting && t.kept != nil && maps.Equal(t.kept, running) {
			return
		}
		sweep, pools = make(chan struct{}), maps.Clone(t.pools)
		t.state, t.kept, t.sweep = resting, running, sweep
	})
	if sweep == nil {
		return nil
	}
	isDone := false
	defer e.with(namespace, func(t *tenant) {
		close(sweep)
		if t.sweep = nil; !isDone {
			t.kept = nil
		} else if now, _ := e.running(namespace); t.state == resting && len(now) == 0 {
			t.state, t.kept = parked, nil
		}
	})
	err = e.sweep(ctx, namespace, pools, running)
	isDone = err == nil
	return err
}

// running returns the functions that must keep their Deployments, and whether a pod of a pool has
// a function. Such a pod may have a call under way or a WebSocket, until Fission's reaper takes it.
func (e *Executor) running(namespace string) (functions map[types.UID]bool, servesCalls bool) {
	functions = map[types.UID]bool{}
	for _, pod := range bundle.In[*corev1.Pod](e.Runtime, "Pod", namespace) {
		switch uid := pod.Labels[functionLabel]; {
		case uid == "" || !isLive(pod):
		case pod.Labels["executorType"] == poolmgr:
			servesCalls = true
		default:
			functions[types.UID(uid)] = true
		}
	}
	for _, function := range bundle.In[metav1.Object](e.Runtime, "Function", namespace) {
		if e.describe(function).isKeptRunning() {
			functions[function.GetUID()] = true
		}
	}
	return functions, servesCalls
}

func isLive(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodFailed && pod.Status.Phase != corev1.PodSucceeded
}

func (e *Executor) sweep(ctx context.Context, namespace string, pools map[types.UID]*pool, kept map[types.UID]bool) error {
	// Forget returns before the pool manager has used its context.
	defer func(ctx context.Context) {
		for _, pool := range pools {
			e.parking.Forget(ctx, pool.environment)
		}
	}(ctx)
	ctx, cancel := context.WithTimeout(ctx, parkingTimeout)
	defer cancel()
	for _, function := range bundle.In[metav1.Object](e.Runtime, "Function", namespace) {
		e.parking.mu.Lock()
		undeploy := e.parking.undeploy[e.describe(function).Type]
		e.parking.mu.Unlock()
		if uid := function.GetUID(); undeploy != nil && !kept[uid] && len(e.replicaSets(namespace, functionLabel, uid)) > 0 {
			// It fails for a function that it does not know, whose objects go below.
			_ = undeploy(ctx, function)
		}
	}
	err := cleanup.Park(ctx, e.Runtime, cleanup.Functions(""), namespace, func(object metav1.Object) bool {
		uid := types.UID(object.GetLabels()[functionLabel])
		if uid == "" {
			return cleanup.IsIstioService(object)
		}
		// A function may have asked for pods since the sweep began.
		now, _ := e.running(namespace)
		return kept[uid] || now[uid]
	})
	if err == nil {
		e.Logger.Info("parked an idle tenant's pools", "namespace", namespace, "functionsStillRunning", len(kept))
	}
	return err
}

// wakeForGood gives a tenant its pools once its settings no longer park it.
func (e *Executor) wakeForGood(ctx context.Context, namespace string) error {
	e.with(namespace, (*tenant).wake)
	for _, environment := range bundle.In[metav1.Object](e.Runtime, "Environment", namespace) {
		if err := e.parking.Make(ctx, environment); err != nil {
			return err
		}
	}
	return nil
}

var parkedDesc = prometheus.NewDesc("nswatch_tenant_parked",
	"1 for each tenant with an environment or a function for which the executor runs no pod until it is called.", []string{"tenant"}, nil)

type parkedCollector struct{ *Executor }

func (parkedCollector) Describe(descs chan<- *prometheus.Desc) { descs <- parkedDesc }

func (c parkedCollector) Collect(metrics chan<- prometheus.Metric) {
	var names []string
	c.parking.mu.Lock()
	for namespace, t := range c.parking.tenants {
		if t.state == parked && c.parking.Forget != nil {
			names = append(names, namespace)
		}
	}
	c.parking.mu.Unlock()
	for _, name := range names {
		metrics <- prometheus.MustNewConstMetric(parkedDesc, prometheus.GaugeValue, 1, name)
	}
}
