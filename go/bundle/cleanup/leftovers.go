package cleanup

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Functions is what the executor makes. finalizer is the one that it puts on functions, if any.
func Functions(finalizer string) Leftovers {
	return Leftovers{
		Resources: []schema.GroupVersionResource{Autoscalers, Deployments, Services, Pods},
		Selector:  "executorType in (poolmgr,newdeploy,container)",
		Ours:      func(object metav1.ObjectMeta) bool { return object.Annotations["executorInstanceId"] != "" },
		Owner:     "Function",
		MadeFor:   func(object metav1.ObjectMeta, uid types.UID) bool { return object.Labels["functionUid"] == string(uid) },
		Finalizer: finalizer,
	}
}

// Builders is what the builder manager makes.
var Builders = Leftovers{
	Resources:        []schema.GroupVersionResource{Deployments, Services},
	Selector:         "owner=buildermgr",
	Ours:             func(object metav1.ObjectMeta) bool { return object.Labels["envNamespace"] == object.Namespace },
	HandledOnRemoval: true,
}

var keda = schema.GroupVersion{Group: "keda.sh", Version: "v1alpha1"}

// Connectors is what the KEDA role makes.
var Connectors = Leftovers{
	Resources: []schema.GroupVersionResource{keda.WithResource("scaledobjects"), Deployments, keda.WithResource("triggerauthentications")},
	Ours: func(object metav1.ObjectMeta) bool {
		return slices.ContainsFunc(object.OwnerReferences, func(owner metav1.OwnerReference) bool {
			return owner.APIVersion == "fission.io/v1" && owner.Kind == "MessageQueueTrigger"
		})
	},
	Owner: "MessageQueueTrigger",
	MadeFor: func(object metav1.ObjectMeta, uid types.UID) bool {
		return slices.ContainsFunc(object.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == uid })
	},
}
