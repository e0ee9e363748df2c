package informers

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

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
	// Flaw says why the role cannot serve one of Fission's objects, whatever the rules, or is empty.
	// Such an object is refused. spec is in JSON. It must not block or use the scope.
	Flaw func(kind string, object metav1.Object, spec []byte) string
	// Report hears why an object is refused, for its owner. It must not block or use the scope.
	Report func(kind string, object metav1.Object, reason, message string)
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

// Hides reports whether one of the scope's running informers holds this object back.
func (s *Scope) Hides(kind string, name cache.ObjectName) bool {
	return slices.ContainsFunc(s.running(), func(f *follower) bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		held := f.objects[name.Namespace][name.Name]
		return held.verdict.hides() && kindOf(held.judged.raw) == kind
	})
}

// rules is nil in a scope that hides nothing.
type rules struct {
	Served
	checker nswatch.ObjectChecker
}

// judgedKinds spares every other object, such as a pod, the encoding.
var judgedKinds = []string{"Environment", "Function", "Package", "HTTPTrigger", "KubernetesWatchTrigger", "MessageQueueTrigger", "TimeTrigger"}

// verdict is nil for an object that breaks no rule.
type verdict struct {
	violations []string
	refused    bool
	// flaw is why the role cannot serve it.
	flaw string
	// failure is why the core could not tell.
	failure string
}

func (v *verdict) hides() bool { return v != nil && (v.refused || v.failure != "") }

func (r *rules) leavesOut(tenant nswatch.NamespaceRecord) bool {
	return r != nil && tenant.Suspended && !r.KeepSuspended
}

func (r *rules) appliesTo(object runtime.Object) bool {
	if r == nil {
		return false
	}
	kind := kindOf(object)
	// No rule is about a canary, but it can have a flaw.
	return slices.Contains(judgedKinds, kind) || r.Flaw != nil && kind == "CanaryConfig"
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
	case v.flaw != "":
		logger.Warn("an object cannot work, and is not served", "cause", v.flaw)
		r.report(kind, it, "Invalid", v.flaw)
	case v.refused:
		logger.Warn("an object breaks the rules between tenants, and is not served", "violations", v.violations)
		r.report(kind, it, "Refused", strings.Join(v.violations, "; "))
	default:
		logger.Warn("an object breaks the rules between tenants, but is served since betweenTenants.enforce is off", "violations", v.violations)
	}
	if v.refused && r.OnRefusal != nil && (last == nil || !last.refused) {
		r.OnRefusal(kind, it.Object)
	}
	return v
}

func (r *rules) report(kind string, it item, reason, why string) {
	if r.Report != nil {
		r.Report(kind, it.Object, reason, "it is not served: "+why)
	}
}

func (r *rules) check(it item, last *verdict) *verdict {
	kind := kindOf(it.raw)
	// The status is not read, since Fission's handlers write to that of cached objects.
	spec, err := json.Marshal(specOf(it.raw))
	if err == nil && r.Flaw != nil {
		if flaw := r.Flaw(kind, it.Object, spec); flaw != "" {
			return &verdict{refused: true, flaw: flaw}
		}
	}
	v := &verdict{}
	if err == nil && slices.Contains(judgedKinds, kind) {
		// Texts, a time and valid JSON always encode.
		encoded, _ := json.Marshal(map[string]any{"spec": json.RawMessage(spec), "metadata": metav1.ObjectMeta{
			Namespace: it.GetNamespace(), Name: it.GetName(), Annotations: it.GetAnnotations(), CreationTimestamp: it.GetCreationTimestamp(),
		}})
		v.violations, v.refused, err = r.checker.CheckObject(kind, encoded)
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
