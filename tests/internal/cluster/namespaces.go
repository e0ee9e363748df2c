package cluster

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

const tenantLabel = "fission.io/managed"

// CreateNamespace creates a namespace with these labels, which may be nil.
func (c *Cluster) CreateNamespace(ctx context.Context, name string, labels map[string]string) (*corev1.Namespace, error) {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}
	return c.Client.CoreV1().Namespaces().Create(ctx, namespace, metav1.CreateOptions{})
}

// Label makes an existing namespace a tenant.
func (c *Cluster) Label(ctx context.Context, name string) error {
	return c.PatchLabels(ctx, name, map[string]any{tenantLabel: "true"})
}

// Unlabel takes the tenants' label off a namespace.
func (c *Cluster) Unlabel(ctx context.Context, name string) error {
	return c.PatchLabels(ctx, name, map[string]any{tenantLabel: nil})
}

// PatchLabels sets a namespace's labels, and removes those whose value is nil.
func (c *Cluster) PatchLabels(ctx context.Context, name string, labels map[string]any) error {
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"labels": labels}})
	if err != nil {
		return err
	}
	_, err = c.Client.CoreV1().Namespaces().Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

// Terminate asks for a namespace's deletion. Without Options.Controllers it
// stays terminating until DeleteNamespace.
func (c *Cluster) Terminate(ctx context.Context, name string) error {
	return c.Client.CoreV1().Namespaces().Delete(ctx, name, metav1.DeleteOptions{})
}

var provisionedKinds = []schema.GroupVersionResource{
	{Group: "rbac.authorization.k8s.io", Version: "v1", Resource: "rolebindings"},
	{Group: "networking.k8s.io", Version: "v1", Resource: "networkpolicies"},
	{Version: "v1", Resource: "serviceaccounts"},
	{Version: "v1", Resource: "resourcequotas"},
	{Version: "v1", Resource: "limitranges"},
}

// DeleteNamespace stands in for the namespace controller, which waits five
// seconds. It empties only the kinds that the provisioner writes: for a
// namespace that holds more, use Options.Controllers and Terminate.
func (c *Cluster) DeleteNamespace(ctx context.Context, name string) error {
	if err := c.Terminate(ctx, name); err != nil && !apierrors.IsConflict(err) {
		return err
	}
	for _, kind := range provisionedKinds {
		if err := c.Dynamic.Resource(kind).Namespace(name).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}); err != nil {
			return err
		}
	}
	namespaces := c.Client.CoreV1().Namespaces()
	return Eventually(ctx, func() error {
		namespace, err := namespaces.Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			namespace.Spec.Finalizers = nil
			_, err = namespaces.Finalize(ctx, namespace, metav1.UpdateOptions{})
		}
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
}
