// Package router is what Fission's router needs beyond the runtime.
package router

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"nswatch"
	"nswatch/bundle"
	"nswatch/calls"
	"nswatch/observe"
)

// The router's steps after SIGTERM, each counted from the signal. Kubernetes kills it at 30 seconds.
const (
	acceptFor   = 5 * time.Second
	drainWithin = 22 * time.Second
	flushWithin = 28 * time.Second
)

const triggerKind = "HTTPTrigger"

// Config is what the glue knows of the router.
type Config struct {
	Port int
	// Reconciles says that the router calls BeginReconcile for each function and trigger.
	Reconciles bool
}

// Router admits tenants' calls, and keeps their routes.
type Router struct {
	*bundle.Runtime
	reconciles bool
	tables     tables
	drain      calls.Drain
	// routeQueues has the queue of each kind of RouteObject.
	routeQueues sync.Map
}

// New adds the router's hooks to r.
func New(runtime *bundle.Runtime, config Config) *Router {
	r := &Router{Runtime: runtime, reconciles: config.Reconciles}
	hooks := bundle.Hooks{
		Features:   []string{nswatch.FeatureCalls},
		Collectors: []prometheus.Collector{observe.NewUsageCollector(r.Manager)},
		// It answers a suspended tenant's calls.
		KeepSuspended: true,
		Refused:       r.dropRouteObjects,
		Confirm:       r.awaitRoutes,
		Stopping:      r.finishCalls,
	}
	if config.Port != 0 {
		hooks.HealthURL = fmt.Sprintf("http://127.0.0.1:%d/router-healthz", config.Port)
	}
	r.Add(hooks)
	return r
}

// AdmitCall wraps the proxy to one function. The trigger is nil on a /fission-function route.
func (r *Router) AdmitCall(function, trigger *metav1.ObjectMeta, proxy http.Handler) http.Handler {
	public := trigger != nil && calls.IsPublic(trigger.Annotations)
	return calls.Handler(r.Manager, calls.Target{Tenant: function.Namespace, Function: function.Name, Public: public}, proxy)
}

// Latest returns a route's trigger with its present annotations, whose change the router ignores.
func Latest[T metav1.Object](r *Router, routed T) T {
	cached, _ := r.Lookup(triggerKind, cache.MetaObjectToName(routed))
	if latest, found := cached.(T); found && latest.GetUID() == routed.GetUID() && latest.GetGeneration() == routed.GetGeneration() {
		return latest
	}
	return routed
}

// TakesCalls reports whether the server that Fission names so takes functions' calls.
func TakesCalls(server string) bool { return server == "router" || server == "router-internal" }

// UntilDrained takes over the stopping of such a server. The context that it returns
// ends once its calls have ended, their usage is delivered, and the process may exit.
func (r *Router) UntilDrained(server *http.Server) context.Context {
	r.drain.Add(server)
	return r.Stopped
}

func (r *Router) finishCalls() {
	flushing, cancel := context.WithTimeout(context.Background(), flushWithin)
	defer cancel()
	draining, cancel := context.WithTimeout(flushing, drainWithin)
	defer cancel()
	if err := r.drain.Stop(draining, acceptFor); err != nil {
		r.Logger.Warn("cannot wait for every call to end", "error", err)
	}
	if err := r.Manager.FlushBilling(flushing); err != nil {
		r.Logger.Error("exiting with billing events that were not delivered", "error", err)
	}
}
