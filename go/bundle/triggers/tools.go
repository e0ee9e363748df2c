package triggers

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
)

// ToolSlots returns a tenant's own limit on MCP calls at once, as large as the one that Fission has for all.
func (t *Triggers) ToolSlots(namespace string, shared chan struct{}) chan struct{} {
	if t.IsAsInStock(namespace) {
		return shared
	}
	own, _ := t.toolSlots.LoadOrStore(namespace, make(chan struct{}, cap(shared)))
	return own.(chan struct{})
}

// YieldsTool reports whether a function must leave an MCP tool's name to the one that has it. Fission
// goes by their names, which would let a tenant take another's tool. Between tenants only a function that
// had the name before this process started gets it back. No customer can write the status that shows so.
func (t *Triggers) YieldsTool(byName bool, function cache.ObjectName, holder string) bool {
	if function.Namespace == holder || t.IsAsInStock(function.Namespace) && t.IsAsInStock(holder) {
		return byName
	}
	cached, exists := t.Lookup("Function", function)
	if !exists {
		return true
	}
	var read struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(cached)
	if err != nil || runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &read) != nil {
		return true
	}
	return !slices.ContainsFunc(read.Status.Conditions, func(c metav1.Condition) bool {
		return c.Type == "ToolExposed" && c.Status == metav1.ConditionTrue && c.ObservedGeneration == read.Metadata.Generation
	})
}
