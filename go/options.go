package nswatch

import (
	"log/slog"
	"time"

	"k8s.io/client-go/rest"
)

// Role names a Fission component, as the chart's values do.
type Role string

// The roles that the chart can bind in each tenant.
const (
	RoleExecutor     Role = "executor"
	RoleRouter       Role = "router"
	RoleBuildermgr   Role = "buildermgr"
	RoleTimer        Role = "timer"
	RoleKubewatcher  Role = "kubewatcher"
	RoleKafka        Role = "kafka"
	RoleKeda         Role = "keda"
	RoleCanaryconfig Role = "canaryconfig"
	RoleLogger       Role = "logger"
	RoleMCP          Role = "mcp"
)

// RoleStoragesvc has no binding in a tenant, so it suits Options.Role but not WaitForRole.
const RoleStoragesvc Role = "storagesvc"

// AllLabels, in Options.KeepLabels, keeps every label.
const AllLabels = "*"

// ProvisionerSubscriber is the name under which the provisioner subscribes.
const ProvisionerSubscriber = "provisioner"

// Options configures a manager. The zero value finds the cluster as client-go
// does, reads Fission's environment variables, and follows the default label.
type Options struct {
	// RESTConfig, Kubeconfig (a path), KubeconfigData and InCluster each name the
	// cluster; set at most one. With none: $KUBECONFIG if it is set, else the
	// pod's ServiceAccount if in a pod, else ~/.kube/config. A source that does
	// not work is an error, never a reason to try the next.
	RESTConfig     *rest.Config
	Kubeconfig     string
	KubeconfigData []byte
	InCluster      bool
	// Context names a kubeconfig context. Default: the current one.
	Context string

	// Role says that this process is that role of Fission. It then announces itself,
	// and deletes nothing where its settings differ from the chart's. It also counts
	// as synced once its first list is refused, so that it serves its static
	// tenants without the chart. Default: none.
	Role Role
	// HostVersion is Fission's own version, which a role announces.
	HostVersion string

	// Selector picks the tenants, on the server. Default: the chart's if Role is
	// set, else fission.io/managed=true.
	Selector string
	// KeepLabels names the labels that records and events carry, or is AllLabels alone.
	// Default: none, which saves most of the memory, so NamespaceRecord.Labels is empty.
	KeepLabels []string
	// RemovalStrategy defaults to track-only.
	RemovalStrategy NamespaceRemovalStrategy

	// IgnoreEnv leaves FISSION_DEFAULT_NAMESPACE and FISSION_RESOURCE_NAMESPACES
	// unread. Otherwise they name static tenants, and as in stock Fission
	// "default" is one when both are empty.
	IgnoreEnv bool
	// StaticNamespaces are more tenants with the source env.
	StaticNamespaces []string

	// WaitForRole hides each labelled tenant from subscribers and the snapshot
	// until that role's RoleBinding is there and its rights hold. Default: no wait.
	WaitForRole Role
	// Provision runs the provisioner in this process.
	Provision bool
	// FissionNamespace is where the chart's ConfigMap is. Default:
	// $NSWATCH_FISSION_NAMESPACE, else the pod's own namespace, else "fission".
	FissionNamespace string
	// Profile is a provisioning profile, as JSON, in place of the ConfigMap's.
	Profile []byte

	// StaleAfter is the longest silence of the API server before the manager is
	// unhealthy and connects again. Default: 45 seconds.
	StaleAfter time.Duration
	// MaxTenants is the longest list that is accepted. Default: 250,000.
	MaxTenants int

	// Component goes into the User-Agent and the logs.
	Component string
	// Logger gets the core's logs. Default: slog.Default().
	Logger *slog.Logger
	// OnPanic is called once, with an ErrPanic, if the core stops after an internal
	// error. The tenants then never change again, so open another manager or exit.
	OnPanic func(error)
}

// NamedSubscriber is a subscriber with what Subscribe needs to register it.
type NamedSubscriber struct {
	Name       string
	Subscriber NamespaceSubscriber
	Options    []SubscribeOption
}

// ManagedNamespaceWatcherConfig is the input of native.RunManagedNamespaceWatcher.
type ManagedNamespaceWatcherConfig struct {
	// Options holds the rest of the configuration.
	Options
	// RemovalStrategy, if set, overrides Options.RemovalStrategy.
	RemovalStrategy NamespaceRemovalStrategy
	// Subscribers are registered in order.
	Subscribers []NamedSubscriber
}
