package cleanup

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

var functions = schema.GroupVersionResource{Group: "fission.io", Version: "v1", Resource: "functions"}

// removeFinalizers lets a function be deleted that the executor no longer sees, because it is
// refused or suspended. With no name, it does so for all of the namespace's.
func (c *cleaner) removeFinalizers(ctx context.Context, namespace, name string) error {
	if c.of.finalizer == "" || !c.IsStatic(namespace) {
		return nil
	}
	client := c.Metadata.Resource(functions).Namespace(namespace)
	list, err := client.List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("list the functions, to remove their finalizers: %w", err)
	}
	for _, function := range list.Items {
		index := slices.Index(function.Finalizers, c.of.finalizer)
		if index < 0 || name != "" && name != function.Name {
			continue
		}
		path := fmt.Sprint("/metadata/finalizers/", index)
		patch, err := json.Marshal([]map[string]string{{"op": "test", "path": path, "value": c.of.finalizer}, {"op": "remove", "path": path}})
		if err == nil {
			_, err = client.Patch(ctx, function.Name, types.JSONPatchType, patch, metav1.PatchOptions{})
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("remove the finalizer of the function %s: %w", function.Name, err)
		}
	}
	return nil
}
