//go:build linux

package e2e

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
)

// No text here is a host or an address, but for names under .invalid, since any text may end up as one.
var (
	oddTexts = []string{
		"", " ", "odd.invalid", "ODD.invalid", "http://odd.invalid/%zz", "%zz", "/", "/../..", "\"}]\\", "a\nb", "\x00", "${x}$(y)%s%n", "{a:(b)}", "*", "☃ \u202e",
		"TZ=UTC", "@every -1s", strings.Repeat("a", 64) + ".invalid", strings.Repeat("/é", 300), strings.Repeat("x ", 20_000),
	}
	oddKeys = []string{
		"cpu", "memory", "hello", "odd.invalid/key", "executorType", "functionName", "functionNamespace", "functionUid", "environmentUid", "managed", "owner",
		"executorInstanceId", "svcHost", "fission.io/managed-by", "fission.io/served", "nswatch.fission.io/public", "nswatch.fission.io/copy-of",
	}
	oddLabelValues = []string{"", "true", "false", "poolmgr", "buildermgr", "fission", "hello", "bystander", strings.Repeat("v", 63)}
	oddNumbers     = []int64{0, 0, 1, 1, 2, 3, 50, 100, -1, -100, 65536, math.MaxInt32, math.MaxInt32 + 1, math.MinInt32, math.MaxInt64, math.MinInt64}
	oddQuantities  = []any{int64(0), int64(-1), "1m", "64Mi", "1e1.5", "1e-999999999", "1e999999999", "8Ei", ".1n", strings.Repeat("9", 5000)}
	oddTimes       = []string{"2020-01-01T00:00:00Z", "2020-01-01t00:00:00z", "0001-01-01T00:00:00Z", "9999-12-31T23:59:59+23:59"}

	oddPaths = []string{
		"/", "/bystander/hello", "/bystander", "/{all:.*}", "/$NS/{a:(b)}", `/$NS/{a:\Q}/{b:\Q\E}`, "/$NS/{", "/$NS/{a}/{a}", "/$NS/{a:[}", "/$NS/{id:[0-9]+}",
		"/$NS//", "/$NS/../bystander/hello", "/$NS/%2e%2e", "/fission-function/bystander/hello", "/router-healthz", "/$NS/" + strings.Repeat("{a}/", 500),
	}
	// likelyTexts get past validation, by the name of their field.
	likelyTexts = map[string][]string{
		"name": {"hello", "env", "code", "fetcher", "builder", "absent"}, "namespace": {"$NS"},
		"type":         {"name", "function-weights", "literal", "url", "sha256", "pod", "SERVICE", "job", "Resource", "Pods"},
		"ExecutorType": {"poolmgr", "newdeploy", "container"}, "allowedFunctionsPerContainer": {"single", "infinite"},
		"relativeurl": oddPaths, "prefix": oddPaths, "path": oddPaths, "subpath": oddPaths, "method": {"GET", "POST", "TRACE"},
		"cron":     {"@every 10s", "@every 99999999h", "0 0 30 2 *", "CRON_TZ=UTC", "TZ=Nowhere * * * * *", "*/0 * * * *", "@yearly"},
		"duration": {"0s", "-1s", "1ns", "5s", "2562047h"}, "status": {"pending", "failed", "True"}, "buildstatus": {"pending", "running", "none", "succeeded"},
		"mqtkind": {"keda", "fission"}, "messageQueueType": {"kafka", "redis"}, "topic": {"$NS.a"}, "respTopic": {"$NS.b"}, "errorTopic": {"$NS.c"},
		"url": {"http://odd.invalid/a?id=%zz", "http://storagesvc.fission/v1/archive?id=../..", "%zz"}, "host": {"$NS.invalid", "*.invalid", "{a:(b)}.invalid"},
	}
)

// jsonSchema is the part of a CRD's that says what values there are.
type jsonSchema struct {
	Type, Format         string
	Enum                 []any
	Required             []string
	Properties           map[string]*jsonSchema
	Items                *jsonSchema
	AdditionalProperties *jsonSchema
	IntOrString          bool `json:"x-kubernetes-int-or-string"`
}

// oddities makes values that a schema allows, or nearly.
type oddities struct {
	*rand.Rand
	tenant string
}

func pick[T any](o oddities, from []T) T { return from[o.IntN(len(from))] }

func (o oddities) oneIn(n int) bool { return o.IntN(n) == 0 }

// spoil removes or replaces one field somewhere in an object. It tends to those that are there, which Fission acts on.
func (o oddities) spoil(object map[string]any, s *jsonSchema) {
	names := slices.Sorted(maps.Keys(s.Properties))
	present := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return object[name] == nil })
	if len(present) > 0 && o.oneIn(2) {
		names = present
	}
	name := pick(o, names)
	inner, innerSchema := object[name], s.Properties[name]
	if list, isList := inner.([]any); isList && len(list) > 0 {
		inner, innerSchema = pick(o, list), innerSchema.Items
	}
	switch fields, isObject := inner.(map[string]any); {
	case isObject && len(innerSchema.Properties) > 0 && !o.oneIn(5):
		o.spoil(fields, innerSchema)
	case inner != nil && o.oneIn(3):
		delete(object, name)
	default:
		object[name] = o.value(name, s.Properties[name], 0)
	}
}

func (o oddities) value(field string, s *jsonSchema, depth int) any {
	switch {
	case len(s.Enum) > 0:
		return runtime.DeepCopyJSONValue(pick(o, s.Enum))
	case s.IntOrString:
		return pick(o, oddQuantities)
	case s.Type == "integer":
		return pick(o, oddNumbers)
	case s.Type == "boolean":
		return o.oneIn(2)
	case s.Type == "string":
		return o.text(field, s.Format)
	case s.Type == "array":
		list := []any{}
		for range o.count(depth) {
			list = append(list, o.value(field, s.Items, depth+1))
		}
		return list
	}
	object := map[string]any{}
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		if slices.Contains(s.Required, name) || o.IntN(len(s.Properties)+2*depth) < 2 {
			object[name] = o.value(name, s.Properties[name], depth+1)
		}
	}
	if s.AdditionalProperties != nil {
		for range o.count(depth) {
			object[pick(o, oddKeys)] = o.value(field, s.AdditionalProperties, depth+1)
		}
	} else if len(s.Properties) == 0 {
		object["type"] = o.text("type", "") // The schema allows anything.
	}
	return object
}

func (o oddities) count(depth int) int {
	if depth == 0 && o.oneIn(10) {
		return 100
	}
	return o.IntN(3)
}

func (o oddities) text(field, format string) string {
	switch {
	case format == "date-time":
		return pick(o, oddTimes)
	case format == "byte":
		return pick(o, []string{"AA==", "UEsDBA==", strings.Repeat("AAAA", 50_000)})
	case field == "image" || field == "reference":
		// Without a registry's name, the node would ask a public one.
		return pick(o, []string{"", runtimeImage, "odd.invalid/" + pick(o, oddTexts)})
	case likelyTexts[field] != nil && !o.oneIn(3):
		return strings.ReplaceAll(pick(o, likelyTexts[field]), "$NS", o.tenant)
	}
	return pick(o, oddTexts)
}

func (o oddities) labels() map[string]string {
	labels := map[string]string{}
	for range o.IntN(4) {
		labels[pick(o, oddKeys)] = pick(o, oddLabelValues)
	}
	return labels
}
