package cleanup

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"nswatch"
)

// MadeByLabel names the role that made a tenant's Deployment or pod. No object of the tenant's can change it.
const MadeByLabel = "nswatch.fission.io/made-by"

// The built-in resources that roles make.
var (
	Deployments = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}
	ReplicaSets = Deployments.GroupVersion().WithResource("replicasets")
	Services    = schema.GroupVersionResource{Version: "v1", Resource: "services"}
	Pods        = schema.GroupVersionResource{Version: "v1", Resource: "pods"}
	Autoscalers = schema.GroupVersionResource{Group: "autoscaling", Version: "v2", Resource: "horizontalpodautoscalers"}

	keda = schema.GroupVersion{Group: "keda.sh", Version: "v1alpha1"}
)

// Leftovers describes what a role makes in a tenant.
type Leftovers struct {
	role nswatch.Role
	// besides are its resources other than Deployments and their pods.
	besides []schema.GroupVersionResource
	// parked are those of them that an idle tenant loses.
	parked []schema.GroupVersionResource
	// hasMarks goes by Fission's own labels and annotations, for what lacks MadeByLabel.
	hasMarks func(metav1.Object) bool
	// madeFor says, by an object's kind, whether a leftover serves that object.
	madeFor map[string]func(leftover, object metav1.Object) bool
	// finalizer is the one that the role puts on the functions of static namespaces, if any.
	finalizer string
	// standsInFor has the roles that may be down while this one runs. It has the rights to end their pods.
	standsInFor []Leftovers
}

func (l Leftovers) includes(object metav1.Object) bool {
	return object.GetLabels()[MadeByLabel] == string(l.role) || l.hasMarks(object)
}

// Functions is what the executor makes. finalizer is the one that it puts on functions, if any.
func Functions(finalizer string) Leftovers {
	return Leftovers{
		role:    nswatch.RoleExecutor,
		besides: []schema.GroupVersionResource{Autoscalers, Services},
		parked:  []schema.GroupVersionResource{Autoscalers, Services},
		hasMarks: func(object metav1.Object) bool {
			labels := object.GetLabels()
			return object.GetAnnotations()["executorInstanceId"] != "" || IsIstioService(object) ||
				labels["executorType"] != "" && labels["environmentUid"]+labels["functionUid"] != ""
		},
		madeFor: map[string]func(leftover, object metav1.Object) bool{
			"Function": func(leftover, function metav1.Object) bool {
				return hasUID(leftover, "functionUid", function) || isIstioService(leftover, function.GetName())
			},
			"Environment": func(leftover, environment metav1.Object) bool { return hasUID(leftover, "environmentUid", environment) },
		},
		finalizer:   finalizer,
		standsInFor: []Leftovers{Builders, Connectors},
	}
}

// Builders is what the builder manager makes.
var Builders = Leftovers{
	role:    nswatch.RoleBuildermgr,
	besides: []schema.GroupVersionResource{Services},
	hasMarks: func(object metav1.Object) bool {
		return object.GetLabels()["owner"] == "buildermgr" && object.GetLabels()["envNamespace"] == object.GetNamespace()
	},
	madeFor: map[string]func(leftover, object metav1.Object) bool{
		"Environment": func(leftover, environment metav1.Object) bool {
			return leftover.GetLabels()["envName"] == environment.GetName()
		},
	},
}

// Connectors is what the KEDA role makes.
var Connectors = Leftovers{
	role:    nswatch.RoleKeda,
	besides: []schema.GroupVersionResource{keda.WithResource("scaledobjects"), keda.WithResource("triggerauthentications")},
	hasMarks: func(object metav1.Object) bool {
		return slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
			return owner.APIVersion == "fission.io/v1" && owner.Kind == "MessageQueueTrigger"
		})
	},
	madeFor: map[string]func(leftover, object metav1.Object) bool{"MessageQueueTrigger": isOwnedBy},
}

func hasUID(leftover metav1.Object, label string, object metav1.Object) bool {
	return leftover.GetLabels()[label] == string(object.GetUID()) || isOwnedBy(leftover, object)
}

func isOwnedBy(leftover, object metav1.Object) bool {
	return slices.ContainsFunc(leftover.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.UID == object.GetUID() })
}

// IsIstioService reports whether Fission's enableIstio has made an object, which it does only once.
func IsIstioService(object metav1.Object) bool {
	return isIstioService(object, object.GetLabels()["functionName"])
}

// isIstioService knows the Service that Fission's enableIstio gives each function of a pool.
func isIstioService(object metav1.Object, function string) bool {
	return function != "" && object.GetLabels()["functionName"] == function && object.GetName() == "istio-"+function+"-"+object.GetNamespace()
}
