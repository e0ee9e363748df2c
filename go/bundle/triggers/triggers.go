// Package triggers is what the roles that call functions on a trigger's behalf need beyond the runtime.
package triggers

import (
	"net/http"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"nswatch"
	"nswatch/bundle"
	"nswatch/bundle/cleanup"
	"nswatch/calls"
)

// Triggers serves the timer, kubewatcher, Kafka and MCP roles.
type Triggers struct{ *bundle.Runtime }

// New adds the hooks of such a role to r.
func New(r *bundle.Runtime) *Triggers {
	r.Add(bundle.Hooks{Features: []string{nswatch.FeatureTriggers}})
	return &Triggers{r}
}

// Client wraps the role's client of the router.
func (t *Triggers) Client(client *http.Client) *http.Client {
	return calls.TriggerClient(t.Manager, client)
}

// AddKeda adds the hooks of the KEDA role, whose connectors call the router from tenants' pods.
func AddKeda(r *bundle.Runtime) {
	keda := schema.GroupVersion{Group: "keda.sh", Version: "v1alpha1"}
	cleanup.Add(r, cleanup.Leftovers{
		Resources: []schema.GroupVersionResource{keda.WithResource("scaledobjects"), cleanup.Deployments, keda.WithResource("triggerauthentications")},
		Ours: func(object metav1.ObjectMeta) bool {
			return slices.ContainsFunc(object.OwnerReferences, func(owner metav1.OwnerReference) bool {
				return owner.APIVersion == "fission.io/v1" && owner.Kind == "MessageQueueTrigger"
			})
		},
		Owner: "MessageQueueTrigger",
		MadeFor: func(object metav1.ObjectMeta, uid types.UID) bool {
			return slices.ContainsFunc(object.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == uid })
		},
	})
}
