package roles

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"nswatch"
	"nswatch/bundle"
	"nswatch/bundle/executor"
	"nswatch/internal/transport"
)

// contain keeps the harm that an object can do to its own tenant. Fission makes all its clients from the one RESTConfig.
func contain(r *bundle.Runtime, config Config) {
	if config.Role != nswatch.RoleRouter {
		// client-go's loops, such as the idle reapers', then log a panic and go on.
		utilruntime.ReallyCrash = false
		r.Add(bundle.Hooks{Shape: func(spec *bundle.InformerSpec) { spec.Delivery = deliveryOf(config, spec.Kind) }})
	}
	if config.RESTConfig == nil {
		return
	}
	transport.Pace(config.RESTConfig)
	if config.Role == nswatch.RoleExecutor {
		config.RESTConfig.Wrap(transport.NamesOnly)
	}
	config.RESTConfig.Wrap(transport.Reads{
		Scheme: config.Scheme,
		Edit: func(kind string, object metav1.Object) bool {
			makesPods := kind == "Environment" || kind == "Function" && config.Role == nswatch.RoleExecutor
			return makesPods && dropReserved(r, kind, object)
		},
		// The executor and the builder manager read environments past their informers.
		Withholds: func(kind string, object runtime.Object) bool {
			return kind == "Environment" && r.Tenants.Refuses(object)
		},
	}.Wrap)
	config.RESTConfig.Wrap(transport.Writes{
		Edit: func(namespace string, deployment *appsv1.Deployment) {
			if !r.IsAsInStock(namespace) {
				dropCredentials(&deployment.Spec.Template.Spec)
			}
		},
		Refused: func(kind string, owner metav1.Object, why string) {
			if r.Tenants.Has(owner.GetNamespace()) {
				r.Warn(kind, owner, "WorkloadRefused", why)
			}
		},
	}.Wrap)
}

func deliveryOf(config Config, kind string) bundle.Delivery {
	switch {
	case kind == "Event":
		return bundle.SideBySide
	case config.Release >= 25:
		return bundle.AsTheyCome
	case config.Role == nswatch.RoleExecutor && kind != "Function":
		// These handlers make a request for each function that uses the object.
		return bundle.SideBySide
	}
	return bundle.InTurns
}

func dropReserved(r *bundle.Runtime, kind string, object metav1.Object) bool {
	if r.IsAsInStock(object.GetNamespace()) {
		return false
	}
	dropped := executor.DropReserved(object)
	if len(dropped) > 0 && r.Role == nswatch.RoleExecutor && r.Tenants.Has(object.GetNamespace()) {
		r.Warn(kind, object, "ReservedName", "these labels or annotations are Fission's own, and are left off its workloads: "+strings.Join(dropped, ", "))
	}
	return len(dropped) > 0
}
