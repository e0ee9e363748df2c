package bundle

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	stock "k8s.io/client-go/informers"
	appsv1client "k8s.io/client-go/kubernetes/typed/apps/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"nswatch"
	"nswatch/informers"
	"nswatch/internal/backoff"
)

// QuotaRefusal begins the executor's answer to the router if a tenant's quota admits no pod for a call.
const QuotaRefusal = "its quota admits no further pod: "

// Config is what the glue knows of its process.
type Config struct {
	Role nswatch.Role
	// Version is Fission's.
	Version    string
	RESTConfig *rest.Config
	// Metadata defaults to a client of RESTConfig.
	Metadata metadata.Interface
	// Events, Pods and Deployments default to one too.
	Events      corev1client.EventsGetter
	Pods        corev1client.PodsGetter
	Deployments appsv1client.DeploymentsGetter
	Logger      *slog.Logger
	// Open is native.Open, which this package cannot import.
	Open func(nswatch.Options) (nswatch.NamespaceManager, error)
	// Metrics is Fission's own registry. It may be nil.
	Metrics prometheus.Registerer
}

// Manager is all that a role asks of the core.
type Manager interface {
	nswatch.NamespaceManager
	nswatch.FormerTenantLister
	nswatch.ObjectChecker
	nswatch.FeatureAnnouncer
	nswatch.CallAdmitter
	nswatch.TriggerCallPreparer
	nswatch.Biller
	nswatch.ResourceBiller
	nswatch.PodKeys
	nswatch.ArchiveJudge
	nswatch.TimeLimiter
	nswatch.TenantLimiter
	nswatch.RouteJudge
	nswatch.CustomerAdmitter
	nswatch.TokenRecognizer
}

// Hooks is what a role adds to the runtime. Any field may be left out.
type Hooks struct {
	// Features are announced to the doctor.
	Features []string
	// Collectors are added to the manager's metrics.
	Collectors []prometheus.Collector
	// HealthURL is the role's own readiness probe.
	HealthURL string
	// KeepSuspended leaves suspended tenants in the role's informers.
	KeepSuspended bool
	// Shape edits what an informer will read, before it is made.
	Shape func(*InformerSpec)
	// Handlers are added to the informers, by kind.
	Handlers map[string]func(cache.SharedIndexInformer) error
	// Updated follows the informers' add or resync of a tenant, and Removed their removal.
	Updated, Removed nswatch.HandlerFunc
	// Refused hears of each object that the informers begin to hide. It must not block.
	Refused func(kind string, object metav1.Object)
	// Deploying may edit or refuse each Deployment that the role writes through Client.
	Deploying func(*appsv1.Deployment) error
	// WrapDeployments stands between the role and the Deployments of a namespace that it gets from Client.
	WrapDeployments func(namespace string, next appsv1client.DeploymentInterface) appsv1client.DeploymentInterface
	// Synced runs once the first tenants are known, before the role makes anything.
	Synced func(context.Context)
	// Confirm returns once the role can serve the objects that its informers have of a tenant.
	Confirm func(ctx context.Context, tenant string) error
	// Stopping runs when the process is told to end, before the manager closes.
	Stopping func()
}

// Runtime follows tenants for one role.
type Runtime struct {
	Config
	Manager Manager
	// Context ends when the process is told to, and Stopped once the manager has then closed.
	Context, Stopped context.Context
	// Mode is how the role's informers read.
	Mode informers.Mode
	// Tenants holds what the role may serve. Start sets it.
	Tenants *informers.Scope

	hooks      []Hooks
	statusAddr string
	stopped    context.CancelFunc
	// started is closed once the role serves its first tenants.
	started  chan struct{}
	warnings *warnings

	mu        sync.Mutex
	informers []cache.SharedIndexInformer
	byKind    map[string]cache.SharedIndexInformer
	factories map[string]stock.SharedInformerFactory
}

// New opens the manager. Add the role's hooks, and then call Start.
func New(ctx context.Context, config Config) (*Runtime, error) {
	settings, err := readSettings()
	if err != nil {
		return nil, err
	}
	if config.Metadata == nil {
		if config.Metadata, err = metadata.NewForConfig(config.RESTConfig); err != nil {
			return nil, err
		}
	}
	if config.Events == nil {
		core, err := corev1client.NewForConfig(config.RESTConfig)
		if err != nil {
			return nil, err
		}
		config.Events, config.Pods = core, core
	}
	if config.Deployments == nil {
		if config.Deployments, err = appsv1client.NewForConfig(config.RESTConfig); err != nil {
			return nil, err
		}
	}
	opened, err := config.Open(settings.managerOptions(config))
	if err != nil {
		return nil, fmt.Errorf("watch namespaces: %w", err)
	}
	manager, isWhole := opened.(Manager)
	if !isWhole {
		_ = opened.Close()
		return nil, fmt.Errorf("%T lacks methods that a role needs: open a manager of package native", opened)
	}
	r := &Runtime{
		Config: config, Manager: manager, Context: ctx, Mode: settings.mode,
		statusAddr: settings.statusAddr,
		started:    make(chan struct{}),
		byKind:     map[string]cache.SharedIndexInformer{},
		factories:  map[string]stock.SharedInformerFactory{},
	}
	r.warnings = newWarnings(ctx, config)
	r.Stopped, r.stopped = context.WithCancel(context.WithoutCancel(ctx))
	return r, nil
}

// Add takes hooks until Start. They run in the order in which they were added.
func (r *Runtime) Add(hooks Hooks) { r.hooks = append(r.hooks, hooks) }

// Start returns once the first tenants are known, since Fission adopts and
// cleans up only once. It waits out an outage, and logs why it waits, but does not
// wait for our chart. All that it starts ends with the runtime's Context.
func (r *Runtime) Start() (err error) {
	defer func() {
		if err != nil {
			_ = r.Manager.Close()
		}
	}()
	context.AfterFunc(r.Context, r.stop)
	if err := r.subscribe(); err != nil {
		return err
	}
	if err := r.PublishStatus(); err != nil {
		return err
	}
	if err := r.RetryUntilDone(r.Context, "list the tenants", r.waitSynced); err != nil {
		return err
	}
	for _, hooks := range r.hooks {
		if hooks.Synced != nil {
			hooks.Synced(r.Context)
		}
	}
	r.Logger.Info("following tenants", "role", r.Role, "tenants", len(r.Manager.Snapshot()))
	go r.awaitStart()
	return nil
}

func (r *Runtime) stop() {
	defer r.stopped()
	for _, hooks := range r.hooks {
		if hooks.Stopping != nil {
			hooks.Stopping()
		}
	}
	// Close fails only on a manager that is closed already.
	_ = r.Manager.Close()
}

func (r *Runtime) waitSynced(ctx context.Context) error {
	err := r.Manager.WaitSynced(ctx)
	if cause := r.Manager.Status().Error; err != nil && cause != "" {
		return fmt.Errorf("%w: %s", err, cause)
	}
	return err
}

// RetryUntilDone tries a step until it works or ctx ends.
func (r *Runtime) RetryUntilDone(ctx context.Context, what string, step func(context.Context) error) error {
	for retry := backoff.New(time.Second, 10*time.Second); ; {
		attempt, cancel := context.WithTimeout(ctx, 20*time.Second)
		err := step(attempt)
		cancel()
		if err == nil {
			return nil
		}
		if ctx.Err() == nil {
			r.Logger.Error("cannot "+what+"; trying again", "error", err)
		}
		if !retry.Wait(ctx, err) {
			return ctx.Err()
		}
	}
}

// Recovering turns a panic of Fission's, in a goroutine of ours, into an error.
func Recovering[T any](logger *slog.Logger, call func() (T, error)) (_ T, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panicked: %v", cause)
			logger.Error("recovered from a panic", "panic", cause, "stack", string(debug.Stack()))
		}
	}()
	return call()
}
