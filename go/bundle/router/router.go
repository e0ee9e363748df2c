// Package router is what Fission's router needs beyond the runtime.
package router

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"

	"nswatch"
	"nswatch/bundle"
	"nswatch/calls"
	"nswatch/observe"
)

// The router's steps after SIGTERM. By default Kubernetes kills it at 30 seconds.
const stopWithin, acceptFor, flushFor = 28 * time.Second, 5 * time.Second, 6 * time.Second

const triggerKind, functionKind = "HTTPTrigger", "Function"

// Config is what the glue knows of the router.
type Config struct {
	Port int
	// Release is Fission's minor version. From v1.26 the router calls BeginReconcile for each function and trigger.
	Release int
	// Storage is the storage service's host. It defaults to the Service in the router's own namespace.
	Storage string
	// ConfigMaps defaults to a client of the runtime's RESTConfig.
	ConfigMaps corev1client.ConfigMapsGetter
}

// Router admits tenants' calls, and keeps their routes.
type Router struct {
	*bundle.Runtime
	config Config
	// isUnsigned says that Fission asks no signature of a call to /fission-function/.
	isUnsigned bool
	// gate is nil until the informer of HTTPTriggers is made.
	gate          atomic.Pointer[gate]
	fissionsCheck atomic.Pointer[func(trigger any) error]
	tables        tables
	statuses      statuses
	open          openCalls
	drain         calls.Drain
	functions     atomic.Pointer[http.Handler]
	// routeQueues has the queue of each kind of RouteObject.
	routeQueues sync.Map
}

// New adds the router's hooks to r.
func New(runtime *bundle.Runtime, config Config) *Router {
	config.Storage = cmp.Or(config.Storage, "storagesvc."+ownNamespace())
	r := &Router{Runtime: runtime, config: config, isUnsigned: config.Release < 23 || os.Getenv("FISSION_INTERNAL_AUTH_SECRET") == ""}
	r.statuses.waiting, r.open.byTenant = map[string]map[string]func(context.Context){}, map[string]map[*openCall]bool{}
	// A tenant's name and standing bear on others' routes, and new settings resync every tenant.
	judgeAgain := func(context.Context, nswatch.NamespaceRecord) error {
		r.gate.Load().wake()
		return nil
	}
	hooks := bundle.Hooks{
		Features:   []string{nswatch.FeatureCalls, nswatch.FeatureBilling, nswatch.FeatureCustomers},
		Collectors: []prometheus.Collector{observe.NewUsageCollector(r.Manager), observe.NewTenantCollector(r.Manager)},
		// It answers a suspended tenant's calls.
		KeepSuspended: true,
		Shape:         r.addGate,
		Updated:       judgeAgain,
		Removed:       judgeAgain,
		Refused:       r.reviewRouteObjects,
		Synced:        func(context.Context) { go r.cutOffStopped() },
		Confirm:       r.awaitRoutes,
		Stopping:      r.finishCalls,
	}
	if config.Port != 0 {
		hooks.HealthURL = fmt.Sprintf("http://127.0.0.1:%d/router-healthz", config.Port)
	}
	r.Add(hooks)
	return r
}

func ownNamespace() string {
	// Outside a pod there is no such file.
	name, _ := os.ReadFile("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
	return cmp.Or(strings.TrimSpace(string(name)), "fission")
}

func (r *Router) addGate(spec *bundle.InformerSpec) {
	if spec.Kind == triggerKind {
		spec.Wrap = func(all cache.SharedIndexInformer) cache.SharedIndexInformer {
			g := newGate(r, all)
			r.gate.Store(g)
			return g.shown
		}
	}
}

// CheckTriggersWith takes the check by which Fission itself skips a trigger, and says so in its status.
func (r *Router) CheckTriggersWith(check func(trigger any) error) { r.fissionsCheck.Store(&check) }

// AdmitCall wraps the proxy to one function. The trigger is nil on a /fission-function route.
func (r *Router) AdmitCall(function, trigger *metav1.ObjectMeta, proxy http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		customer, isTest := request.Context().Value(customerKey{}).(string)
		takesOthersCall := trigger == nil && r.hasTenantsName(function) && strings.TrimSuffix(request.URL.Path, "/") != functionsPath+function.Name
		if takesOthersCall || isTest && customer != function.Namespace || !isTest && !r.Manager.MayServeHost(function.Namespace, request.Host) {
			http.NotFound(w, request)
			return
		}
		target := calls.Target{Tenant: function.Namespace, Function: function.Name,
			Public: isTest || trigger != nil && r.isPublic(trigger), Direct: !isTest && trigger == nil && r.isUnsigned}
		calls.Handler(r.Manager, target, r.open.track(function.Namespace, proxy)).ServeHTTP(w, request)
	})
}

// hasTenantsName reports whether a function of the tenant default would get the calls for another's missing functions.
func (r *Router) hasTenantsName(function *metav1.ObjectMeta) bool {
	if function.Namespace != metav1.NamespaceDefault || function.Name == function.Namespace || !r.Manager.IsTenant(function.Name) {
		return false
	}
	own, err := r.Manager.Record(function.Namespace)
	return err != nil || !slices.Equal(own.Sources, []nswatch.NamespaceSource{nswatch.NamespaceSourceEnv})
}

// isPublic goes by the cached trigger, since a route's own copy can be older.
func (r *Router) isPublic(routed *metav1.ObjectMeta) bool {
	cached, _ := r.Lookup(triggerKind, cache.MetaObjectToName(routed))
	latest, found := cached.(metav1.Object)
	return found && latest.GetUID() == routed.UID && calls.IsPublic(latest.GetAnnotations())
}

// TakesCalls reports whether the server that Fission names so takes functions' calls.
func TakesCalls(server string) bool { return server == "router" || server == "router-internal" }

// UntilDrained takes over the stopping of such a server. The context that it returns
// ends once its calls have ended, their usage is delivered, and the process may exit.
func (r *Router) UntilDrained(name string, server *http.Server) context.Context {
	if name == "router" {
		server.Handler = r.withCustomers(server.Handler)
	}
	noteConnections(server)
	r.drain.Add(server)
	return r.Stopped
}

func (r *Router) finishCalls() {
	// From v1.25 this is how an operator tells Fission of another grace period.
	all, err := time.ParseDuration(os.Getenv("GRACEFUL_SHUTDOWN_TIMEOUT"))
	if err != nil || all <= 0 {
		all = stopWithin
	}
	flushing, cancel := context.WithTimeout(context.Background(), all)
	defer cancel()
	draining, cancel := context.WithTimeout(flushing, all-min(flushFor, all/4))
	defer cancel()
	if err := r.drain.Stop(draining, min(acceptFor, all/4)); err != nil {
		r.Logger.Warn("cannot wait for every call to end", "error", err)
	}
	if err := r.Manager.FlushBilling(flushing); err != nil {
		r.Logger.Error("exiting with billing events that were not delivered", "error", err)
	}
}
