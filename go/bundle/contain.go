package bundle

import (
	"context"
	"errors"
	"fmt"
	"net"
	"runtime/debug"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch"
)

var fissionKinds = []string{
	"CanaryConfig", "Environment", "Function", "HTTPTrigger", "KubernetesWatchTrigger", "MessageQueueTrigger", "Package", "TimeTrigger",
}

// IsAsInStock reports whether a namespace is static and has no tenant label, or only holds the pods of such a one.
func (r *Runtime) IsAsInStock(namespace string) bool {
	if tenant, err := r.Manager.Record(namespace); err == nil && r.Manager.IsTenant(namespace) {
		return tenant.HasSource(nswatch.NamespaceSourceEnv) && !tenant.HasSource(nswatch.NamespaceSourceWatcher)
	}
	return slices.Contains(WorkingNamespaces(), namespace)
}

// Attempt does some of Fission's work on an object. A panic becomes an error, and the
// object's owner hears of that, and of any error that is not the network's or the API server's.
func (r *Runtime) Attempt(kind string, object metav1.Object, work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = r.Panicked(kind, object, cause)
		}
	}()
	err = work()
	var status apierrors.APIStatus
	var network net.Error
	if err != nil && !errors.As(err, &status) && !errors.As(err, &network) && !errors.Is(err, context.Canceled) {
		r.warnOwner(kind, object, "Failed", err)
	}
	return err
}

// Panicked reports what a deferred function has recovered from.
func (r *Runtime) Panicked(kind string, object metav1.Object, cause any) error {
	r.Logger.Error("recovered from a panic", "kind", kind, "namespace", object.GetNamespace(), "name", object.GetName(),
		"panic", fmt.Sprint(cause), "stack", string(debug.Stack()))
	err := fmt.Errorf("the %s could not handle this %s, perhaps for an absent or malformed field: %v", r.Role, kind, cause)
	r.warnOwner(kind, object, "Panicked", err)
	return err
}

func (r *Runtime) warnOwner(kind string, object metav1.Object, reason string, err error) {
	if slices.Contains(fissionKinds, kind) && r.Tenants.Has(object.GetNamespace()) {
		r.Warn(kind, object, reason, err.Error())
	}
}
