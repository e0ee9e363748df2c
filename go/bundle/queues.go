package bundle

import (
	"cmp"

	"k8s.io/client-go/util/workqueue"

	"nswatch/internal/fair"
)

// Controller is how one of Fission's controllers is run, from v1.25.
type Controller struct {
	// Kind is what it reconciles, if that is one of Fission's.
	Kind string
	fair.Shares
}

// An idle worker costs a few kilobytes.
const (
	// manyWorkers is for work that a tenant can make last for minutes.
	manyWorkers = 512
	// someWorkers is for work that makes a request for each of a tenant's functions.
	someWorkers = 32
)

// controllers has workers only for those that are safe to run side by side.
var controllers = map[string]struct {
	kind    string
	workers int
}{
	"executor-function":      {"Function", manyWorkers},
	"executor-environment":   {"Environment", someWorkers},
	"executor-configmap":     {"", someWorkers},
	"executor-secret":        {"", someWorkers},
	"buildermgr-environment": {kind: "Environment"},
	"buildermgr-package":     {"Package", manyWorkers},
	"messagequeuetrigger":    {"MessageQueueTrigger", manyWorkers},
	"mqt-keda-scaler":        {"MessageQueueTrigger", someWorkers},
	"timetrigger":            {kind: "TimeTrigger"},
	"kuberneteswatchtrigger": {kind: "KubernetesWatchTrigger"},
	"canaryconfig":           {kind: "CanaryConfig"},
	"mcp-function":           {kind: "Function"},
}

// ControllerNamed gives each tenant as many workers as Fission gives the controller in all.
func (r *Runtime) ControllerNamed(name string, stockWorkers int) Controller {
	known := controllers[name]
	share := func(tenant string) int {
		if known.kind == "Package" {
			return r.ConcurrentBuilds(tenant, stockWorkers)
		}
		return stockWorkers
	}
	return Controller{known.kind, fair.Shares{Workers: max(known.workers, stockWorkers), Of: share}}
}

// ConcurrentBuilds is the limit of the tenant's plan, or else the given one.
func (r *Runtime) ConcurrentBuilds(tenant string, otherwise int) int {
	limits, _ := r.Manager.TenantLimits(tenant) // After an error it is zero.
	return cmp.Or(limits.ConcurrentBuilds, otherwise)
}

// FairQueue returns a work queue in which tenants take turns. The static namespaces count as one, as in stock Fission.
func FairQueue[T comparable](r *Runtime, name string, shares fair.Shares, namespaceOf func(T) string) workqueue.TypedRateLimitingInterface[T] {
	return fair.NewQueue(name, shares, func(item T) string {
		if namespace := namespaceOf(item); !r.IsAsInStock(namespace) {
			return namespace
		}
		return ""
	}).Retrying()
}

// TakeTurns replaces a work queue that is not yet in use, through v1.24. No tenant gets all of its four workers.
func TakeTurns[T comparable](r *Runtime, queue *workqueue.TypedRateLimitingInterface[T], namespaceOf func(T) string) {
	(*queue).ShutDown()
	*queue = FairQueue(r, "", fair.Shares{Workers: 4, Of: func(string) int { return 2 }}, namespaceOf)
}
