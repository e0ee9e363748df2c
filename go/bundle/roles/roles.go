// Package roles puts a ported Fission's process together, from the runtime and what its role adds.
package roles

import (
	"context"
	"os"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"nswatch"
	"nswatch/bundle"
	"nswatch/bundle/buildermgr"
	"nswatch/bundle/connectors"
	"nswatch/bundle/copies"
	"nswatch/bundle/executor"
	"nswatch/bundle/router"
	"nswatch/bundle/storage"
	"nswatch/bundle/triggers"
)

// Config is what the glue knows of its process.
type Config struct {
	bundle.Config
	// Release is Fission's minor version, such as 27.
	Release int
	// Scheme has Fission's types.
	Scheme *runtime.Scheme
	// Port is the router's or the executor's.
	Port int
	// DescribeFunction is Describe of executor.Config, and DescribePackage that of buildermgr.New.
	DescribeFunction func(function any) executor.Function
	DescribePackage  func(pkg any) buildermgr.Package
}

// Process has the parts of one role. The others are nil, and all are in Fission's tests and other programs.
type Process struct {
	Runtime  *bundle.Runtime
	Router   *router.Router
	Executor *executor.Executor
	Builds   *buildermgr.Builds
	Triggers *triggers.Triggers
	Storage  *storage.Storage
	Keys     *storage.Keys
	Copies   *copies.Copies
	// Watched is what the role needs to serve a tenant. A manager of controller-runtime makes its
	// informers only once it leads, and a replica that waits its turn must confirm tenants too.
	Watched []schema.GroupVersionKind
}

// Start returns once the process knows its first tenants. The storage service needs none, and never waits.
func Start(ctx context.Context, config Config) (p Process, err error) {
	r, err := bundle.New(ctx, config.Config)
	if err != nil {
		return p, err
	}
	if config.Role == nswatch.RoleStoragesvc {
		p.Storage, err = storage.Start(r)
		return p, err
	}
	p.Runtime = r
	contain(r, config)
	pods := corev1.SchemeGroupVersion.WithKind("Pod")
	switch config.Role {
	case nswatch.RoleRouter:
		p.Router = router.New(r, router.Config{Port: config.Port, Release: config.Release})
		p.Watched = fissionKinds("Function", "HTTPTrigger")
	case nswatch.RoleExecutor:
		own := executor.Config{Port: config.Port, Describe: config.DescribeFunction}
		if config.Release >= 25 {
			own.Finalizer = "fission.io/function-cleanup"
		}
		p.Executor = executor.New(r, own)
		p.addPodCallers(config.Release)
		p.Watched = append(fissionKinds("Function", "Environment"),
			pods, corev1.SchemeGroupVersion.WithKind("Service"), appsv1.SchemeGroupVersion.WithKind("Deployment"))
	case nswatch.RoleBuildermgr:
		p.Builds, p.Watched = buildermgr.New(r, config.DescribePackage), fissionKinds("Environment", "Package")
		p.addPodCallers(config.Release)
	case nswatch.RoleTimer:
		p.Triggers, p.Watched = triggers.New(r), fissionKinds("TimeTrigger")
	case nswatch.RoleKubewatcher:
		p.Triggers, p.Watched = triggers.New(r), fissionKinds("KubernetesWatchTrigger")
	case nswatch.RoleKafka:
		p.Triggers, p.Watched = triggers.New(r), fissionKinds("MessageQueueTrigger")
	case nswatch.RoleMCP:
		p.Triggers, p.Watched = triggers.New(r), fissionKinds("Function")
	case nswatch.RoleKeda:
		triggers.AddKeda(r)
		connectors.Add(r)
		p.Watched = fissionKinds("MessageQueueTrigger")
	case nswatch.RoleCanaryconfig:
		p.Watched = fissionKinds("CanaryConfig")
	case nswatch.RoleLogger:
		// It keeps the last lines of a suspended tenant's pods.
		r.Add(bundle.Hooks{KeepSuspended: true, Shape: onlyOwnNode})
		p.Watched = []schema.GroupVersionKind{pods}
	}
	return p, r.Start()
}

// ExitOnFailure ends a process whose start has failed, or was interrupted.
func ExitOnFailure(ctx context.Context, config Config, err error) {
	if ctx.Err() != nil {
		os.Exit(0)
	}
	if err != nil {
		config.Logger.Error("cannot follow tenants", "error", err)
		os.Exit(1)
	}
}

func (p *Process) addPodCallers(release int) {
	p.Copies = &copies.Copies{Runtime: p.Runtime}
	if release >= 23 {
		p.Keys = storage.NewKeys(p.Runtime)
	}
}

// A logger runs on each node, and ignores the pods of the others.
func onlyOwnNode(spec *bundle.InformerSpec) {
	if node := os.Getenv("NODE_NAME"); node != "" {
		spec.Field = fields.OneTermEqualSelector("spec.nodeName", node).String()
	}
}

func fissionKinds(kinds ...string) (all []schema.GroupVersionKind) {
	for _, kind := range kinds {
		all = append(all, schema.GroupVersionKind{Group: "fission.io", Version: "v1", Kind: kind})
	}
	return all
}
