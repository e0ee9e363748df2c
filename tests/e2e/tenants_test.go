//go:build linux

package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/node"
	"nswatch-tests/internal/testutil"
)

const (
	tenantLabel = "fission.io/managed"
	otherLabel  = "example.com/tenant"
)

var labelled = map[string]string{tenantLabel: "true"}

// namespaces makes some, and deletes them when the test ends.
func (w *world) namespaces(t *testing.T, labels map[string]string, names ...string) {
	t.Helper()
	w.namespacesUntil(t, t, labels, names...)
}

func (w *world) namespacesUntil(t, end *testing.T, labels map[string]string, names ...string) {
	t.Helper()
	ctx := context.Background()
	forEach(t, names, func(name string) error {
		return poll("an earlier run's namespace to go", time.Second, time.Second, func() error {
			_, err := w.CreateNamespace(ctx, name, labels)
			if apierrors.IsAlreadyExists(err) {
				return errors.Join(err, w.Terminate(ctx, name))
			}
			return err
		})
	})
	// Deleting a namespace takes a hundred requests, so a crowd is left to go with the node.
	if len(names) > 10 && given.node == "" {
		return
	}
	end.Cleanup(func() {
		forEach(end, names, func(name string) error {
			// Without its labels, the doctor does not report it as a tenant that is being deleted.
			err := errors.Join(w.PatchLabels(ctx, name, map[string]any{tenantLabel: nil, otherLabel: nil}), w.Terminate(ctx, name))
			if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
				return nil
			}
			return err
		})
	})
}

func (w *world) tenants(t *testing.T, names ...string) {
	t.Helper()
	w.namespaces(t, labelled, names...)
}

// servedTenant makes a tenant, and returns the first answer of its function hello.
func (w *world) servedTenant(t *testing.T, name string) response {
	t.Helper()
	w.tenants(t, name)
	testutil.Check(t, w.createHello(name))
	return awaitServed(t, name+"/hello")
}

// bystander returns a tenant that many steps share, whose function hello is served.
func (w *world) bystander(t *testing.T) string {
	t.Helper()
	const name = "bystander"
	if _, err := w.CreateNamespace(t.Context(), name, labelled); !apierrors.IsAlreadyExists(err) {
		testutil.Check(t, errors.Join(err, w.createHello(name)))
	}
	awaitServed(t, name+"/hello")
	return name
}

// useStaticNamespace gives it the function hello until the test ends.
func (w *world) useStaticNamespace(t *testing.T) {
	empty := func() {
		for resource := range cluster.FissionKinds {
			testutil.Check(t, w.Dynamic.Resource(cluster.FissionResource(resource)).Namespace(staticNamespace).
				DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
		}
	}
	empty()
	t.Cleanup(empty)
	testutil.Check(t, w.createHello(staticNamespace))
}

// awaitCondition does what a console would, with no program of ours.
func (w *world) awaitCondition(status string, tenants ...string) error {
	_, err := w.Kubectl(context.Background(), "", append([]string{"wait", "--for=condition=FissionServed=" + status,
		"--timeout", patience.String(), "namespace"}, tenants...)...)
	return err
}

// awaitAllServed is awaitCondition for a crowd, which kubectl would read one by one.
func (w *world) awaitAllServed(t *testing.T, tenants []string) {
	t.Helper()
	patiently(t, "every tenant's condition", func() error {
		served := map[string]bool{}
		for _, namespace := range testutil.Must(w.Client.CoreV1().Namespaces().List(t.Context(), metav1.ListOptions{}))(t).Items {
			served[namespace.Name] = node.Served(&namespace).Status == corev1.ConditionTrue
		}
		lacking := slices.DeleteFunc(slices.Clone(tenants), func(name string) bool { return served[name] })
		return unless(len(lacking) == 0, "%d are not served: %q", len(lacking), lacking[:min(len(lacking), 5)])
	})
}

var workloadKinds = []schema.GroupVersionResource{
	{Version: "v1", Resource: "pods"},
	{Version: "v1", Resource: "services"},
	{Group: "apps", Version: "v1", Resource: "deployments"},
	{Group: "autoscaling", Version: "v2", Resource: "horizontalpodautoscalers"},
	{Group: "keda.sh", Version: "v1alpha1", Resource: "scaledobjects"},
}

// workloads names what runs, or would make something run, in a namespace.
func (w *world) workloads(namespace string) (names []string, _ error) {
	for _, kind := range workloadKinds {
		list, err := w.Dynamic.Resource(kind).Namespace(namespace).List(context.Background(), metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for _, item := range list.Items {
			names = append(names, kind.Resource+"/"+item.GetName())
		}
	}
	return names, nil
}

func (w *world) hasOnly(namespace string, want ...string) error {
	names, err := w.workloads(namespace)
	return errors.Join(err, unless(slices.Equal(names, want), "%s has %q, want %q", namespace, names, want))
}

// bindings names our RoleBindings in a namespace, each with its UID.
func (w *world) bindings(t *testing.T, namespace string) (names []string) {
	ours := metav1.ListOptions{LabelSelector: "app.kubernetes.io/managed-by=nswatch"}
	for _, binding := range testutil.Must(w.Client.RbacV1().RoleBindings(namespace).List(t.Context(), ours))(t).Items {
		names = append(names, fmt.Sprint(binding.Name, " ", binding.UID))
	}
	return names
}
