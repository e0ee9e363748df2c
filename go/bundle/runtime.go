package bundle

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	stock "k8s.io/client-go/informers"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"nswatch"
	"nswatch/calls"
	"nswatch/informers"
	"nswatch/internal/backoff"
)

// Config is what the glue knows of its process.
type Config struct {
	Role nswatch.Role
	// Version is Fission's.
	Version    string
	RESTConfig *rest.Config
	Logger     *slog.Logger
	// Open is native.Open, which this package cannot import.
	Open func(nswatch.Options) (nswatch.NamespaceManager, error)
	// Metrics is Fission's own registry. It may be nil.
	Metrics prometheus.Registerer
	// HealthURL is the role's own readiness probe, if it has one.
	HealthURL string
	// Mounts reports whether a Function refers to Secrets, and to ConfigMaps.
	Mounts func(function any) (secrets, configMaps bool)
	// SignsForTenants says that the process has a master key, and signs with PodKey.
	SignsForTenants bool
	// Finalizer is the one that the executor puts on functions, if any.
	Finalizer string
	// ReconcilesRoutes says that the router calls BeginReconcile for each function and trigger.
	ReconcilesRoutes bool

	// The tests put a fake here.
	metadata metadata.Interface
}

// Runtime follows tenants for one role.
type Runtime struct {
	config  Config
	manager nswatch.NamespaceManager
	tenants *informers.Scope
	mode    informers.Mode
	// Tenants that have a function, one that refers to a Secret, and one that refers to a ConfigMap.
	eventUsers, secretUsers, configMapUsers *mountUsers
	// started is closed once the role serves its first tenants.
	started chan struct{}
	routes  routeTables
	drain   calls.Drain
	// stopped ends once the manager has been closed.
	stopped context.Context
	// ctx ends the work that informers' handlers begin.
	ctx context.Context
	// lastSuspended has the time at which each tenant was last seen suspended.
	lastSuspended sync.Map
	refusalSlots  chan struct{}
	// routeQueues has the queue of each kind of RouteObject.
	routeQueues sync.Map

	mu        sync.Mutex
	informers []cache.SharedIndexInformer
	byKind    map[string]cache.SharedIndexInformer
	factories map[string]stock.SharedInformerFactory
}

// Start returns once the first tenants are known, since Fission adopts and
// cleans up only once. It waits out an outage, and logs why it waits, but does not
// wait for our chart. All that it starts ends with ctx, but a router first
// finishes its calls.
func Start(ctx context.Context, config Config) (_ *Runtime, err error) {
	settings, err := readSettings()
	if err != nil {
		return nil, err
	}
	if config.metadata == nil {
		if config.metadata, err = metadata.NewForConfig(config.RESTConfig); err != nil {
			return nil, err
		}
	}
	manager, err := config.Open(settings.managerOptions(config))
	if err != nil {
		return nil, fmt.Errorf("watch namespaces: %w", err)
	}
	defer func() {
		if err != nil {
			_ = manager.Close()
		}
	}()

	r := &Runtime{
		config:         config,
		ctx:            ctx,
		manager:        manager,
		mode:           settings.mode,
		started:        make(chan struct{}),
		eventUsers:     newMountUsers(),
		secretUsers:    newMountUsers(),
		configMapUsers: newMountUsers(),
		byKind:         map[string]cache.SharedIndexInformer{},
		factories:      map[string]stock.SharedInformerFactory{},
	}
	r.stopWith(ctx)
	if err := r.announceCalls(); err != nil {
		return nil, err
	}
	if err := r.subscribe(); err != nil {
		return nil, err
	}
	if err := r.announceKeys(); err != nil {
		return nil, err
	}
	if err := r.publishStatus(ctx, settings.statusAddr); err != nil {
		return nil, err
	}
	if err := r.retryUntilDone(ctx, "list the tenants", r.waitSynced); err != nil {
		return nil, err
	}
	r.catchUp(ctx)
	config.Logger.Info("following tenants", "role", config.Role, "tenants", len(manager.Snapshot()))
	go r.awaitStart(ctx)
	return r, nil
}

func (r *Runtime) waitSynced(ctx context.Context) error {
	err := r.manager.WaitSynced(ctx)
	if cause := r.manager.Status().Error; err != nil && cause != "" {
		return fmt.Errorf("%w: %s", err, cause)
	}
	return err
}

// retryUntilDone tries a step of start-up until it works or ctx ends.
func (r *Runtime) retryUntilDone(ctx context.Context, what string, step func(context.Context) error) error {
	for retry := backoff.New(time.Second, 10*time.Second); ; {
		attempt, cancel := context.WithTimeout(ctx, 20*time.Second)
		err := step(attempt)
		cancel()
		if err == nil {
			return nil
		}
		if ctx.Err() == nil {
			r.config.Logger.Error("cannot "+what+"; trying again", "error", err)
		}
		if !retry.Wait(ctx, err) {
			return ctx.Err()
		}
	}
}
