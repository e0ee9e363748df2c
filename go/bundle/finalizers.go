package bundle

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"nswatch"
)

var functions = schema.GroupVersionResource{Group: "fission.io", Version: "v1", Resource: "functions"}

// IsStatic reports whether Fission's own chart lists the namespace. Only there may a function
// have the executor's finalizer: a labelled tenant takes the executor's rights with it when it
// leaves, so nobody could remove the finalizer, and the namespace could never be deleted.
func (r *Runtime) IsStatic(namespace string) bool {
	tenant, err := r.manager.Record(namespace)
	return err == nil && tenant.HasSource(nswatch.NamespaceSourceEnv)
}

// removeFinalizers lets a function be deleted that the executor no longer sees, because it is
// refused or suspended. With no name, it does so for all of the namespace's.
func (r *Runtime) removeFinalizers(ctx context.Context, namespace, name string) error {
	if r.config.Role != nswatch.RoleExecutor || r.config.Finalizer == "" || !r.IsStatic(namespace) {
		return nil
	}
	client := r.config.metadata.Resource(functions).Namespace(namespace)
	list, err := client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("list the functions, to remove their finalizers: %w", err)
	}
	for _, function := range list.Items {
		index := slices.Index(function.Finalizers, r.config.Finalizer)
		if index < 0 || name != "" && name != function.Name {
			continue
		}
		path := fmt.Sprint("/metadata/finalizers/", index)
		patch, err := json.Marshal([]map[string]string{{"op": "test", "path": path, "value": r.config.Finalizer}, {"op": "remove", "path": path}})
		if err == nil {
			_, err = client.Patch(ctx, function.Name, types.JSONPatchType, patch, metav1.PatchOptions{})
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("remove the finalizer of the function %s: %w", function.Name, err)
		}
	}
	return nil
}
