// Package triggers is what the roles that call functions on a trigger's behalf need beyond the runtime.
package triggers

import (
	"net/http"
	"sync"

	"k8s.io/utils/lru"

	"nswatch"
	"nswatch/bundle"
	"nswatch/bundle/cleanup"
	"nswatch/calls"
	"nswatch/internal/transport"
)

// Triggers serves the timer, kubewatcher, Kafka and MCP roles.
type Triggers struct {
	*bundle.Runtime
	backlog   *backlog
	toolSlots sync.Map
	// sessions has the context of each Kafka message that is being handled.
	sessions sync.Map

	counting    sync.Mutex
	errorCounts *lru.Cache
}

const (
	// loggedBytes is kept of an answer that only goes to the log.
	loggedBytes = 64 << 10
	// passedBytes is more than Kafka's producer or the MCP server passes on, so neither takes a part for the whole.
	passedBytes = 2 << 20
)

// New adds the hooks of such a role to r.
func New(r *bundle.Runtime) *Triggers {
	r.Add(bundle.Hooks{Features: []string{nswatch.FeatureTriggers}})
	t := &Triggers{Runtime: r, errorCounts: lru.New(errorsCounted)}
	t.startBacklog()
	return t
}

// Client wraps the role's client of the router.
func (t *Triggers) Client(client *http.Client) *http.Client {
	kept := int64(loggedBytes)
	if t.Role == nswatch.RoleKafka || t.Role == nswatch.RoleMCP {
		kept = passedBytes
	}
	guarded := calls.TriggerClient(t.Manager, client)
	guarded.Transport = transport.FromFunction(guarded.Transport, kept)
	switch t.Role {
	case nswatch.RoleTimer, nswatch.RoleKubewatcher:
		guarded.Transport = patientTransport{guarded.Transport, t.waitsOutRefusal}
	case nswatch.RoleKafka:
		guarded.Transport = patientTransport{guarded.Transport, holdsMessage}
	}
	return guarded
}

// AddKeda adds the hooks of the KEDA role, whose connectors call the router from tenants' pods.
func AddKeda(r *bundle.Runtime) {
	cleanup.Add(r, cleanup.Connectors)
}
