package executor

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// reservedKeys are what Fission selects by, or reads from its workloads, as labels or as annotations.
var reservedKeys = []string{
	"executorType", "executorInstanceId", "svcHost", "ociImageHash",
	"functionName", "functionNamespace", "functionUid", "functionResourceVersion",
	"environmentName", "environmentNamespace", "environmentUid",
	"envName", "envNamespace", "envResourceVersion", "fission.io/auth-key-scheme",
}

// reservedValues are for keys that teams use too.
var reservedValues = map[string][]string{
	"managed":                      {"true", "false"},
	"owner":                        {"buildermgr"},
	"app.kubernetes.io/managed-by": {"nswatch"},
	"svc": {
		"router", "executor", "buildermgr", "storagesvc", "timer", "kubewatcher", "mqtrigger", "mqtrigger-keda",
		"canaryconfig", "logger", "mcp", "webhook-service",
	},
}

func isReservedLabel(key, value string) bool {
	domain, _, hasDomain := strings.Cut(key, "/")
	return slices.Contains(reservedKeys, key) || slices.Contains(reservedValues[key], value) ||
		hasDomain && strings.HasSuffix("."+domain, ".fission.io") || key == "application" && strings.HasPrefix(value, "fission-")
}

// DropReserved takes from a function or environment the labels and annotations that Fission would
// copy to its workloads, where they would replace or pose as Fission's own or ours. It returns their keys.
func DropReserved(object metav1.Object) (dropped []string) {
	without := func(all map[string]string, isReserved func(key, value string) bool) map[string]string {
		kept := maps.Clone(all)
		for key, value := range all {
			if isReserved(key, value) {
				dropped = append(dropped, key)
				delete(kept, key)
			}
		}
		return kept
	}
	object.SetLabels(without(object.GetLabels(), isReservedLabel))
	object.SetAnnotations(without(object.GetAnnotations(), func(key, _ string) bool { return slices.Contains(reservedKeys, key) }))
	slices.Sort(dropped)
	return slices.Compact(dropped)
}
