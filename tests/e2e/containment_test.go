//go:build linux

package e2e

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/node"
	"nswatch-tests/internal/testutil"
)

func (w *world) awaitWarning(t *testing.T, tenant, object, text string) {
	t.Helper()
	patiently(t, "an Event on "+object, func() error {
		events, err := w.Client.CoreV1().Events(tenant).List(t.Context(), metav1.ListOptions{FieldSelector: "type=Warning,involvedObject.name=" + object})
		if err != nil {
			return err
		}
		says := func(event corev1.Event) bool { return strings.Contains(event.Message, text) }
		return unless(slices.ContainsFunc(events.Items, says), "none of %v says %q", events.Items, text)
	})
}

func (w *world) patchObject(t *testing.T, tenant, resource, name, patch string) error {
	_, err := w.Dynamic.Resource(cluster.FissionResource(resource)).Namespace(tenant).Patch(t.Context(), name, types.MergePatchType, toJSON(t, patch), metav1.PatchOptions{})
	return err
}

func (w *world) createCode(tenant, name, field, code, status string) error {
	return w.create(tenant, "packages", name, fmt.Sprintf(`{spec: {environment: {namespace: $NS, name: env}, %s: {type: literal, literal: %q}}, status: {buildstatus: %s}}`,
		field, base64.StdEncoding.EncodeToString([]byte(code)), status))
}

func (w *world) harmlessObjects(t *testing.T) {
	const tenant = "careless"
	neighbour := w.bystander(t)
	w.tenants(t, tenant)
	posing := "{functionNamespace: " + neighbour + ", functionName: hello, executorType: other, owner: buildermgr, team: kept}"
	testutil.Check(t, errors.Join(w.createHelloWith(tenant, withBuilder),
		w.create(tenant, "functions", "posing", `{metadata: {labels: `+posing+`}, spec: {`+fromCode+`, `+strategy+`newdeploy}}}}`),
		w.create(tenant, "httptriggers", "posing", `spec: {relativeurl: /$NS/posing, methods: [GET], functionref: {type: name, name: posing}}`),
		w.createFunction(tenant, "boxed", "container", strings.Replace(fromImage, "terminationGracePeriodSeconds: 1, ", "", 1))))
	defer undisturbed(t, neighbour+"/hello")()

	t.Run("AContainerNeedsNoGracePeriod", func(t *testing.T) { awaitServed(t, tenant+"/boxed") })
	t.Run("LabelsPoseAsNoneOfFissions", func(t *testing.T) {
		awaitServed(t, tenant+"/posing")
		for _, kind := range workloadKinds[:4] {
			own := metav1.ListOptions{LabelSelector: "team=kept,!owner,executorType=newdeploy,functionName=posing,functionNamespace=" + tenant}
			found := testutil.Must(w.Dynamic.Resource(kind).Namespace(tenant).List(t.Context(), own))(t)
			testutil.Check(t, unless(len(found.Items) > 0, "no %s have the labels %s", kind.Resource, own.LabelSelector))
		}
		w.awaitWarning(t, tenant, "posing", "functionNamespace")
	})
	t.Run("ARefusedDeploymentStartsNoLoop", func(t *testing.T) {
		testutil.Check(t, w.create(tenant, "functions", "invalid", `spec: {environment: {namespace: "", name: ""}, package: {},
  podspec: {containers: [{name: invalid, image: "`+runtimeImage+`", ports: [{containerPort: 8888}], volumeMounts: [{name: absent, mountPath: /a}]}]},
  InvokeStrategy: {StrategyType: execution, ExecutionStrategy: {ExecutorType: container, MinScale: 1, MaxScale: 1}}}`))
		w.awaitWarning(t, tenant, "invalid", "absent")
		w.requireNoLoop(t, tenant)
	})
	t.Run("APatchOfTheFetcherStaysInItsTenant", func(t *testing.T) {
		const later = "after-patch"
		testutil.Check(t, w.create(tenant, "environments", "patched", `spec: {version: 3, poolsize: 1, runtime: {image: "`+runtimeImage+
			`", podspec: {containers: [{name: fetcher, resources: {requests: {example.com/gadget: "1"}}}]}}}`))
		w.awaitWarning(t, tenant, "patched", "resources")
		w.servedTenant(t, later)
	})
	t.Run("NoPodHasTheOperatorsCredential", func(t *testing.T) {
		testutil.Check(t, unless(strings.Contains(fmt.Sprint(w.role(t, "executor").Spec), otelHeaders), "the executor has no credential"))
		var pods string
		patiently(t, "a builder", func() error {
			pods = testutil.Must(w.Kubectl(t.Context(), "", "get", "pods", "--namespace", tenant, "--output", "json"))(t)
			return unless(strings.Contains(pods, builderImage), "there is none")
		})
		testutil.Check(t, unless(!strings.Contains(pods, otelHeaders) && strings.Contains(pods, "OTEL_PROPAGATORS"), "the pods are %s", pods))
	})
	t.Run("AnEventEndsOnlyItsOwnTenantsPod", func(t *testing.T) {
		others, own := awaitServed(t, neighbour+"/hello").Pod, awaitServed(t, tenant+"/hello").Pod
		ended := func(namespace, name string) bool {
			pod, err := w.Client.CoreV1().Pods(namespace).Get(t.Context(), name, metav1.GetOptions{})
			return gone(pod, err) == nil || pod.DeletionTimestamp != nil
		}
		// A tenant's Events are handled in order.
		patiently(t, "its own pod to end", func() error {
			for _, pod := range []string{others, own} {
				testutil.Must(w.Client.CoreV1().Events(tenant).Create(t.Context(), &corev1.Event{
					ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprint(pod, ".", time.Now().UnixNano())},
					InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: tenant, Name: pod},
					Type:           corev1.EventTypeNormal, Reason: "NoActiveConnections",
				}, metav1.CreateOptions{}))(t)
			}
			return unless(ended(tenant, own), "it runs")
		})
		testutil.Check(t, unless(!ended(neighbour, others), "the neighbour's pod was deleted"))
	})
	t.Run("APanicFailsOnlyItsObject", func(t *testing.T) {
		// The KEDA role compares fields that this trigger lacks.
		testutil.Check(t, w.createQueueTrigger(tenant, "keda"))
		patiently(t, "its connector", func() error {
			names, err := w.workloads(tenant)
			return errors.Join(err, unless(slices.Contains(names, "scaledobjects/keda"), "there is only %q", names))
		})
		testutil.Check(t, w.patchObject(t, tenant, "messagequeuetriggers", "keda", "spec: {maxRetries: 2, pollingInterval: 5}"))
		w.awaitWarning(t, tenant, "keda", "nil pointer")
	})
	t.Run("AnUndecodableEnvironmentBlindsNoRole", func(t *testing.T) {
		for _, quantity := range []string{"1e1.5", "1e-999999999"} {
			resources := `resources: {limits: {cpu: "` + quantity + `"}}`
			err := w.create(tenant, "environments", "unreadable", `spec: {version: 3, runtime: {image: "`+runtimeImage+`"}, `+resources+`}`)
			testutil.Check(t, unless(strings.Contains(fmt.Sprint(err), "Fission cannot read"), "creating one with %s gives the error %v", quantity, err))
		}
		// Later webhooks see updates too, so this stands for an object that was stored while the webhook was away.
		w.withoutWebhooks(t, func() error {
			return w.patchObject(t, tenant, "environments", "env", `spec: {resources: {limits: {cpu: "1e1.5"}}}`)
		})
		w.awaitWarning(t, tenant, "env", "Fission cannot read it")
		patiently(t, "its pool and builder to go", func() error {
			names, err := w.workloads(tenant)
			return errors.Join(err, unless(!slices.ContainsFunc(names, func(name string) bool {
				return strings.HasPrefix(name, "deployments/poolmgr-") || strings.HasPrefix(name, "deployments/env-")
			}), "there are %q", names))
		})
		w.servedTenant(t, "after-careless")
		testutil.Check(t, w.patchObject(t, tenant, "environments", "env", `spec: {resources: null}`))
		awaitServed(t, tenant+"/hello")
	})
}

// requireNoLoop fails if a role keeps writing one object. A retry that backs off stays far below the bound.
func (w *world) requireNoLoop(t *testing.T, tenants ...string) {
	const window, most = 10 * time.Second, 30
	mark, writes := testutil.Must(w.AuditMark())(t), map[node.Request]int{}
	time.Sleep(window)
	for _, r := range w.requestsIn(t, mark, tenants) {
		if r.IsWrite() && r.ObjectRef.Name != "" && strings.HasPrefix(r.User.Username, "system:serviceaccount:"+cluster.FissionNamespace+":") {
			writes[r]++
		}
	}
	maps.DeleteFunc(writes, func(_ node.Request, count int) bool { return count <= most })
	testutil.Check(t, unless(len(writes) == 0, "writes in %v: %+v", window, writes))
}

// withoutWebhooks tries a write until it works, while Fission's webhooks see no object.
func (w *world) withoutWebhooks(t *testing.T, write func() error) {
	const kinds = "validatingwebhookconfigurations,mutatingwebhookconfigurations"
	var saved unstructured.UnstructuredList
	testutil.Check(t, saved.UnmarshalJSON([]byte(testutil.Must(w.Kubectl(t.Context(), "", "get", kinds, "--output", "json"))(t))))
	replace := func(configuration unstructured.Unstructured, webhooks any) {
		patch := marshal(t, map[string]any{"webhooks": webhooks})
		testutil.Must(w.Kubectl(t.Context(), "", "patch", configuration.GetKind(), configuration.GetName(), "--type", "merge", "--field-manager", "helm", "--patch", string(patch)))(t)
	}
	for _, configuration := range saved.Items {
		replace(configuration, nil)
		defer replace(configuration, configuration.Object["webhooks"])
	}
	eventually(t, "the write", write)
}

func (w *world) fairQueues(t *testing.T) {
	const tenant, neighbour = "stuck", "prompt"
	w.tenants(t, tenant, neighbour)
	testutil.Check(t, errors.Join(
		w.createEnvironment(tenant, 1, withBuilder), w.createCode(tenant, "code", "deployment", "hang", "none"),
		w.createFunction(tenant, "hello", "poolmgr", fromCode+", functionTimeout: 3600"), w.createHelloWith(neighbour, withBuilder),
		w.createSource(tenant), w.createSource(neighbour)))
	awaitServed(t, tenant+"/hello")
	awaitServed(t, neighbour+"/hello")

	t.Run("AFunctionThatNeverAnswers", func(t *testing.T) {
		for _, namespace := range []string{tenant, neighbour} {
			testutil.Check(t, w.createWatchTrigger(namespace, "watch", "replicationcontroller"))
			w.requireWatchFires(t, namespace)
		}
		began := time.Now()
		w.requireWatchFires(t, neighbour)
		w.figure(t, "A watch trigger's call, beside a function that never answers", "%.1f s", time.Since(began).Seconds())
	})
	t.Run("AnAnswerThatNeverEnds", func(t *testing.T) {
		testutil.Check(t, errors.Join(w.createCode(tenant, "endless", "deployment", "endless", "none"),
			w.createFunction(tenant, "endless", "poolmgr", strings.Replace(fromCode, "code", "endless", 1)+", functionTimeout: 3600"),
			w.create(tenant, "timetriggers", "endless", `spec: {cron: "@every 1s", method: POST, functionref: {type: name, name: endless}}`)))
		patiently(t, "the timer to leave one answer for the next call", func() error {
			calls := w.heardBy(t, tenant, "endless", "timer")
			return unless(calls > 1, "it has made %d", calls)
		})
		testutil.Check(t, w.Dynamic.Resource(cluster.FissionResource("timetriggers")).Namespace(tenant).Delete(t.Context(), "endless", metav1.DeleteOptions{}))
	})
	t.Run("BuildsThatNeverEnd", func(t *testing.T) {
		w.awaitBuild(t, tenant)
		w.awaitBuild(t, neighbour)
		forEach(t, numbered("forever", 20), func(name string) error { return w.createCode(tenant, name, "source", "1h", "pending") })
		logsOf := func(status string) (logs []string) {
			for _, pkg := range testutil.Must(w.Dynamic.Resource(cluster.FissionResource("packages")).Namespace(tenant).List(t.Context(), metav1.ListOptions{}))(t).Items {
				if has, _, _ := unstructured.NestedString(pkg.Object, "status", "buildstatus"); has == status {
					log, _, _ := unstructured.NestedString(pkg.Object, "status", "buildlog")
					logs = append(logs, log)
				}
			}
			return logs
		}
		eventually(t, "five to run", func() error { return unless(len(logsOf("running")) >= 5, "fewer do") })
		began := time.Now()
		testutil.Check(t, w.createCode(neighbour, "quick", "source", "quick", "pending"))
		w.awaitBuildStatus(t, neighbour, "quick", "succeeded")
		w.figure(t, "A build, beside twenty that never end", "%.1f s", time.Since(began).Seconds())
		testutil.Check(t, unless(len(logsOf("failed")) == 0, "the neighbour's build ended only after others had: %q", logsOf("failed")))
		patiently(t, "the time limit", func() error {
			logs := logsOf("failed")
			return unless(len(logs) > 0 && strings.Contains(logs[0], "time limit of "+buildLimit.String()), "the failed builds' logs are %q", logs)
		})
	})
}
