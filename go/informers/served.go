package informers

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"nswatch"
)

// Served configures FollowServed. The zero value suits a role that starts pods or fires triggers.
type Served struct {
	// KeepSuspended keeps suspended tenants in the scope, as a router must to answer their calls with 403.
	KeepSuspended bool
	// Logger hears once of each object that breaks a rule. Default: slog.Default.
	Logger *slog.Logger
	// OnRefusal hears of each object as it becomes refused, also if no handler has seen it,
	// so that what an earlier process made for it can be deleted. It must not block or use the scope.
	OnRefusal func(kind string, object metav1.Object)
	// Then hears of each tenant once the scope has acted on it, and before the scope hears of it
	// again. So it can clean up after a tenant with no race against that tenant's return.
	Then nswatch.NamespaceSubscriber
}

// FollowServed is Follow for a role of Fission's. A suspended tenant is out of the
// scope, and an object that betweenTenants.enforce refuses is out of its informers.
// To handlers both look like deletes, and their return like adds.
//
// The manager must be an nswatch.ObjectChecker, as those of native and nswatchtest are.
func FollowServed(manager nswatch.NamespaceManager, served Served, options ...nswatch.SubscribeOption) *Scope {
	s := newScope()
	checker, checks := manager.(nswatch.ObjectChecker)
	if !checks {
		return s.failed(fmt.Errorf("%T has no method CheckObject: pass the manager of native.Open itself", manager))
	}
	s.rules = &rules{served, checker}
	return s.follow(manager, options)
}

// Refuses reports whether the scope's informers would hide this object, for one
// that did not come from them. Only a scope of FollowServed hides any.
func (s *Scope) Refuses(object runtime.Object) bool {
	it, err := toItem(object)
	return err == nil && s.rules.appliesTo(object) && s.rules.check(it, nil).hides()
}

// rules is nil in a scope that hides nothing.
type rules struct {
	Served
	checker nswatch.ObjectChecker
}

// judgedKinds spares every other object, such as a pod, the encoding.
var judgedKinds = []string{"Function", "Package", "HTTPTrigger", "KubernetesWatchTrigger", "MessageQueueTrigger", "TimeTrigger"}

// verdict is nil for an object that breaks no rule.
type verdict struct {
	violations []string
	refused    bool
	// failure is why the core could not tell.
	failure string
}

func (v *verdict) hides() bool { return v != nil && (v.refused || v.failure != "") }

func (r *rules) leavesOut(tenant nswatch.NamespaceRecord) bool {
	return r != nil && tenant.Suspended && !r.KeepSuspended
}

func (r *rules) appliesTo(object runtime.Object) bool {
	return r != nil && slices.Contains(judgedKinds, kindOf(object))
}

// judge is check, and reports a verdict that differs from the last.
func (r *rules) judge(it item, last *verdict) *verdict {
	v := r.check(it, last)
	if v == nil || reflect.DeepEqual(v, last) {
		return v
	}
	kind := kindOf(it.raw)
	logger := cmp.Or(r.Logger, slog.Default()).With("kind", kind, "namespace", it.GetNamespace(), "name", it.GetName())
	switch {
	case v.failure != "":
		logger.Error("cannot tell whether an object breaks the rules between tenants, so it is not served", "error", v.failure)
	case v.refused:
		logger.Warn("an object breaks the rules between tenants, and is not served", "violations", v.violations)
	default:
		logger.Warn("an object breaks the rules between tenants, but is served since betweenTenants.enforce is off", "violations", v.violations)
	}
	if v.refused && r.OnRefusal != nil && (last == nil || !last.refused) {
		r.OnRefusal(kind, it.Object)
	}
	return v
}

func (r *rules) check(it item, last *verdict) *verdict {
	// Only the spec is read, since Fission's handlers write to the status of cached objects.
	encoded, err := json.Marshal(map[string]any{
		"metadata": map[string]string{"namespace": it.GetNamespace(), "name": it.GetName()},
		"spec":     specOf(it.raw),
	})
	v := &verdict{}
	if err == nil {
		v.violations, v.refused, err = r.checker.CheckObject(kindOf(it.raw), encoded)
	}
	switch {
	case errors.Is(err, nswatch.ErrClosed):
		// The process is ending, and must not take its workloads with it.
		return last
	case err != nil:
		return &verdict{failure: err.Error()}
	case len(v.violations) == 0 && !v.refused:
		return nil
	}
	return v
}

func kindOf(object runtime.Object) string {
	if untyped, ok := object.(*unstructured.Unstructured); ok {
		return untyped.GetKind()
	}
	// A typed client leaves the field Kind empty.
	return reflect.Indirect(reflect.ValueOf(object)).Type().Name()
}

func specOf(object runtime.Object) any {
	if untyped, ok := object.(*unstructured.Unstructured); ok {
		return untyped.Object["spec"]
	}
	if spec := reflect.Indirect(reflect.ValueOf(object)).FieldByName("Spec"); spec.IsValid() {
		return spec.Interface()
	}
	return nil
}
