//go:build linux

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

const (
	oddSeed     = 20
	oddOfAKind  = 250
	buildLimit  = 15 * time.Second
	otelHeaders = "key=the-operators-own"
)

// withOddTenants runs a step with every role, and with what makes a role do more with a tenant's objects.
func (w *world) withOddTenants(step func(*testing.T)) func(*testing.T) {
	return func(t *testing.T) {
		values := []string{optionalValues, "kafka.version=" + kafkaVersion, "executor.adoptExistingResources=true", "openTelemetry.otlpHeaders=" + otelHeaders}
		if given.minor >= 26 {
			values = append(values, "mcp.enabled=true,mcp.allowInsecure=true")
		}
		w.installChart(t, cluster.Chart(), "--set", fmt.Sprintf("limits.buildSeconds=%v,roles.mcp.enabled=%v", buildLimit.Seconds(), given.minor >= 26))
		w.installFission(t, release{bundle: given.bundle, values: strings.Join(values, ",")})
		step(t)
	}
}

const (
	strategy = "InvokeStrategy: {StrategyType: execution, ExecutionStrategy: {MinScale: 1, MaxScale: 1, ExecutorType: "
	sidecar  = `podspec: {containers: [{name: fetcher, resources: {limits: {cpu: "1"}}}]}`
)

// soundObjects work as they are. Each odd object is one of these, spoilt.
var soundObjects = map[string][]string{
	"environments": {
		`spec: {version: 3, poolsize: 1, runtime: {image: "` + runtimeImage + `"}, resources: {requests: {cpu: 1m}}}`,
		`spec: {version: 2, runtime: {image: "` + runtimeImage + `", container: {name: ""}, ` + sidecar + `}, builder: {image: "` + builderImage + `", ` + sidecar + `}}`,
	},
	"functions": {
		`spec: {` + fromCode + `, ` + strategy + `poolmgr}}}`,
		`spec: {` + fromCode + `, ` + strategy + `newdeploy}}}`,
		`spec: {environment: {namespace: $NS, name: odd-1}, package: {packageref: {namespace: $NS, name: odd-1}}, ` + strategy + `newdeploy}}}`,
		`spec: {` + fromImage + `, ` + strategy + `container}}}`,
	},
	"packages": {
		`{spec: {environment: {namespace: $NS, name: env}, source: ` + literal("odd") + `}, status: {buildstatus: pending}}`,
		`{spec: {environment: {namespace: $NS, name: env}, deployment: {type: url, url: "http://odd.invalid/a"}}, status: {buildstatus: none}}`,
	},
	"httptriggers": {
		`spec: {relativeurl: /$NS/$NAME, methods: [GET], ` + toHello + `}`,
		`spec: {prefix: /$NS/$NAME/, methods: [GET], functionref: {type: name, name: $NAME}}`,
		`spec: {relativeurl: /$NS/$NAME, methods: [GET], functionref: {type: function-weights, name: hello, functionweights: {hello: 25, odd-0: 25, odd-1: 25, odd-2: 25}}}`,
	},
	"timetriggers":            {`spec: {cron: "@every 30s", method: POST, ` + toHello + `}`},
	"kuberneteswatchtriggers": {`spec: {namespace: $NS, type: job, ` + toHello + `}`},
	"messagequeuetriggers": {
		`spec: {mqtkind: fission, messageQueueType: kafka, topic: $NS.a, ` + toHello + `}`,
		`spec: {mqtkind: keda, messageQueueType: kafka, topic: $NS.a, metadata: {a: b}, podspec: {containers: []}, ` + toHello + `}`,
	},
	"canaryconfigs": {`{spec: {trigger: $NAME, oldfunction: hello, newfunction: odd-0, duration: 20s, weightincrement: 10, failurethreshold: 10}, status: {status: pending}}`},
}

// oddTenant is what the operator makes in each: the customer's right, and a quota that keeps the node small.
const oddTenant = `---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: customer, namespace: $NS},
 roleRef: {kind: ClusterRole, name: nswatch-customer}, subjects: [{kind: ServiceAccount, name: customer, namespace: odd0}]}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: few, namespace: $NS}, spec: {hard: {pods: "$PODS", count/deployments.apps: "12"}}}
`

func (w *world) oddObjects(t *testing.T) {
	tenants, neighbour := numbered("odd", 4), w.bystander(t)
	startBroker(t)
	w.tenants(t, tenants...)
	for i, tenant := range tenants {
		pods := map[bool]string{true: "4", false: "0"}[i == 0]
		testutil.Check(t, errors.Join(w.Apply(t.Context(), strings.NewReplacer("$NS", tenant, "$PODS", pods).Replace(oddTenant)), w.createHelloWith(tenant, withBuilder)))
	}
	awaitServed(t, tenants[0]+"/hello")
	config := testutil.Must(w.ServiceAccountConfig(t.Context(), tenants[0], "customer"))(t)
	config.WarningHandler = rest.NoWarnings{}
	customer := testutil.Must(dynamic.NewForConfig(config))(t)
	resources := slices.Sorted(maps.Keys(cluster.FissionKinds))

	verifyProcesses, verifyCalls := w.withNoRestart(t), undisturbed(t, neighbour+"/hello")
	var mu sync.Mutex
	var all oddCounts
	forEach(t, resources, func(resource string) error {
		counts, err := w.feedOddObjects(t, customer, resource, tenants, rand.New(rand.NewPCG(oddSeed, uint64(slices.Index(resources, resource)))))
		mu.Lock()
		defer mu.Unlock()
		all = oddCounts{all.created + counts.created, all.updated + counts.updated, all.refused + counts.refused}
		return err
	})
	statuses := w.callOddRoutes(t, tenants)
	testutil.Check(t, unless(statuses[http.StatusOK] > 0, "no odd route was served: %v", statuses))
	w.figure(t, "Odd objects", "%d created, %d updated, %d writes refused; their routes' statuses: %v", all.created, all.updated, all.refused, statuses)
	t.Run("ANewTenantIsServed", func(t *testing.T) { w.servedTenant(t, "after-odd") })
	t.Run("NoRoleLoops", func(t *testing.T) { w.requireNoLoop(t, tenants...) })
	verifyCalls()
	verifyProcesses()
	w.requireNoRoleExited(t)
	w.logWarnings(t, tenants)

	t.Run("RolesStartAmongThem", func(t *testing.T) {
		w.restartRoles(t)
		awaitServed(t, neighbour+"/hello")
	})
	t.Run("TheyCanBeDeleted", func(t *testing.T) {
		defer undisturbed(t, neighbour+"/hello")()
		forEach(t, resources, func(resource string) (err error) {
			for _, tenant := range tenants {
				err = errors.Join(err, customer.Resource(cluster.FissionResource(resource)).Namespace(tenant).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
			}
			return err
		})
	})
}

type oddCounts struct{ created, updated, refused int }

func (w *world) schemaOf(resource string) (*jsonSchema, error) {
	crds := schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	crd, err := w.Dynamic.Resource(crds).Get(context.Background(), resource+".fission.io", metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	var read struct {
		Spec struct {
			Versions []struct {
				Schema struct{ OpenAPIV3Schema *jsonSchema }
			}
		}
	}
	encoded, err := crd.MarshalJSON()
	if err = errors.Join(err, json.Unmarshal(encoded, &read)); err != nil {
		return nil, err
	}
	return read.Spec.Versions[0].Schema.OpenAPIV3Schema, nil
}

// feedOddObjects goes on until enough are accepted, and spoils every third once more by an update.
func (w *world) feedOddObjects(t *testing.T, customer dynamic.Interface, resource string, tenants []string, random *rand.Rand) (counts oddCounts, _ error) {
	s, err := w.schemaOf(resource)
	if err != nil {
		return counts, err
	}
	spoil := func(o oddities, object *unstructured.Unstructured) {
		for range 1 + o.IntN(3) {
			o.spoil(object.Object["spec"].(map[string]any), s.Properties["spec"])
		}
		if status, has := object.Object["status"].(map[string]any); has && o.oneIn(4) {
			o.spoil(status, s.Properties["status"])
		}
		object.SetLabels(o.labels())
		object.SetAnnotations(o.labels())
	}
	for counts.created < oddOfAKind {
		o, name := oddities{random, tenants[counts.created%len(tenants)]}, fmt.Sprint("odd-", counts.created/len(tenants))
		body := strings.NewReplacer("$NS", o.tenant, "$NAME", name).Replace(pick(o, soundObjects[resource]))
		if given.minor >= 25 {
			body = strings.ReplaceAll(body, `namespace: "", name: ""`, `namespace: ""`)
		}
		object := &unstructured.Unstructured{}
		if err := json.Unmarshal(toJSON(t, body), &object.Object); err != nil {
			return counts, err
		}
		object.SetAPIVersion("fission.io/v1")
		object.SetKind(cluster.FissionKinds[resource])
		object.SetName(name)
		spoil(o, object)
		client := customer.Resource(cluster.FissionResource(resource)).Namespace(o.tenant)
		if _, err = client.Create(t.Context(), object, metav1.CreateOptions{}); err == nil {
			if counts.created++; counts.created%3 != 0 {
				continue
			}
			spoil(o, object)
			replace := marshal(t, []map[string]any{{"op": "replace", "path": "/spec", "value": object.Object["spec"]}})
			if _, err = client.Patch(t.Context(), name, "application/json-patch+json", replace, metav1.PatchOptions{}); err == nil {
				counts.updated++
				continue
			}
		}
		// The API server's own error means that the webhook did not answer.
		if counts.refused++; apierrors.IsInternalError(err) && strings.Contains(err.Error(), "failed calling webhook") || counts.refused > 10*oddOfAKind {
			return counts, fmt.Errorf("after %+v: %.1000s", counts, err.Error())
		}
	}
	return counts, nil
}

var pathVariable = regexp.MustCompile(`\{[^/]*\}`)

// callOddRoutes counts the answers by status. Most functions get no pod, and those calls are given up as 0.
func (w *world) callOddRoutes(t *testing.T, tenants []string) map[int]int {
	impatient := &http.Client{Timeout: time.Second, CheckRedirect: followNone, Transport: client.Transport}
	var mu sync.Mutex
	var callers sync.WaitGroup
	statuses := map[int]int{}
	for _, tenant := range tenants {
		for _, trigger := range testutil.Must(w.Dynamic.Resource(cluster.FissionResource("httptriggers")).Namespace(tenant).List(t.Context(), metav1.ListOptions{}))(t).Items {
			text := func(field string) string {
				value, _, _ := unstructured.NestedString(trigger.Object, "spec", field)
				return pathVariable.ReplaceAllString(value, "1")
			}
			// Whatever the path is, the call goes to the router.
			target := testutil.Must(url.Parse(routerURL))(t)
			target.Path = "/" + strings.TrimPrefix(text("relativeurl")+text("prefix"), "/")
			request := &http.Request{Method: http.MethodGet, URL: target, Host: text("host"), Header: http.Header{}}
			callers.Go(func() {
				status := do(impatient, request).status
				mu.Lock()
				defer mu.Unlock()
				statuses[status]++
			})
		}
		callers.Wait()
	}
	return statuses
}

func (w *world) logWarnings(t *testing.T, tenants []string) {
	told := map[string]int{}
	for _, tenant := range tenants {
		for _, event := range testutil.Must(w.Client.CoreV1().Events(tenant).List(t.Context(), metav1.ListOptions{}))(t).Items {
			if strings.HasPrefix(event.Source.Component, "fission-") {
				told[event.Source.Component+" "+event.InvolvedObject.Kind+" "+event.Reason]++
			}
		}
	}
	t.Logf("the roles told the owners: %v", told)
	testutil.Check(t, unless(len(told) > 0, "no role told an owner of anything"))
}
