// Package executor is what Fission's executor needs beyond the runtime.
package executor

import (
	"cmp"
	"context"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/tools/cache"

	"nswatch"
	"nswatch/bundle"
	"nswatch/bundle/cleanup"
	"nswatch/bundle/copies"
	"nswatch/informers"
	"nswatch/internal/fair"
)

// workloadSelector picks what the executor has made.
const workloadSelector = "executorType in (poolmgr,newdeploy,container)"

// Config is what the glue knows of the executor.
type Config struct {
	Port int
	// Describe reads a Function.
	Describe func(function any) Function
	// Finalizer is the one that it puts on functions, if any.
	Finalizer string
}

// Function is what the executor needs to know of one.
type Function struct {
	// Type is poolmgr, newdeploy or container.
	Type     string
	MinScale int
	// Secrets and ConfigMaps say whether it refers to any.
	Secrets, ConfigMaps bool
}

const poolmgr = "poolmgr"

// isKeptRunning reports whether its customer has asked for pods that never stop.
func (f Function) isKeptRunning() bool { return f.Type != poolmgr && f.MinScale > 0 }

// Executor starts tenants' functions.
type Executor struct {
	*bundle.Runtime
	describe func(function any) Function
	// The tenants that are not parked and have a function that refers to a Secret, or to a ConfigMap.
	secretUsers, configMapUsers *mountUsers

	poolTurns fair.Gate
	parking   parking
	lines     podLines
	quotas    quotas
	failures  *utilcache.Expiring

	cleanedUp context.Context
	// EndCleanUp says that the executor has deleted what the one before it left.
	EndCleanUp func()
}

// New adds the executor's hooks to r.
func New(r *bundle.Runtime, config Config) *Executor {
	e := &Executor{Runtime: r, describe: config.Describe, secretUsers: newMountUsers(), configMapUsers: newMountUsers(), failures: utilcache.NewExpiring()}
	e.parking.tenants, e.parking.undeploy = map[string]*tenant{}, map[string]func(context.Context, any) error{}
	e.lines.waiting, e.quotas.verdicts = map[types.UID][]*waiter{}, map[types.UID]*verdict{}
	e.cleanedUp, e.EndCleanUp = context.WithCancel(context.Background())
	hooks := bundle.Hooks{
		Features:   []string{nswatch.FeatureParking, nswatch.FeatureBilling},
		Collectors: []prometheus.Collector{parkedCollector{e}},
		Shape:      e.shape,
		Handlers: map[string]func(cache.SharedIndexInformer) error{
			"Environment": copies.Copies{Runtime: r}.FollowOriginals,
			"Function": func(functions cache.SharedIndexInformer) error {
				_, err := functions.AddEventHandler(e.mountHandler())
				return err
			},
		},
	}
	if config.Port != 0 {
		hooks.HealthURL = fmt.Sprintf("http://127.0.0.1:%d/healthz", config.Port)
	}
	r.Add(hooks)
	cleanup.Add(r, cleanup.Functions(config.Finalizer))
	return e
}

func (e *Executor) shape(spec *bundle.InformerSpec) {
	switch spec.Kind {
	case "Secret":
		spec.Scope, spec.Mode, spec.AlsoNamespaces = e.secretUsers.scope, informers.Namespaced, nil
	case "ConfigMap":
		spec.Scope, spec.Mode, spec.AlsoNamespaces = e.configMapUsers.scope, informers.Namespaced, nil
	case "ReplicaSet":
		// Fission would keep every ReplicaSet, and then ignore all but its own.
		spec.Label = cmp.Or(spec.Label, "executorType")
	}
}

// PodEvents selects the Events by which a function's pod tells the executor of its connections.
func PodEvents(reason string) bundle.Selectors {
	return bundle.Selectors{Field: "reason=" + reason + ",type=Normal,involvedObject.kind=Pod"}
}

// MayFinalize reports whether a function may have the executor's finalizer. A labelled tenant
// takes the executor's rights with it when it leaves, so nobody could remove the finalizer,
// and the namespace could never be deleted.
func (e *Executor) MayFinalize(function metav1.Object) bool {
	return e.IsStatic(function.GetNamespace())
}
