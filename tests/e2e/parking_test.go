//go:build linux

package e2e

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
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

func init() {
	addStep(withDefaults, "Parking", (*world).parking)
	addStep(withEverythingOn, "AtTheLimit", (*world).atTheLimit)
}

const (
	parkAfter    = 3 * time.Second
	parkingFlags = "idle.parkAfterSeconds=3,plans.warm.parkAfterSeconds=0"
)

// createBrief makes a function whose idle pod Fission soon takes. fields are further fields of its spec.
func (w *world) createBrief(namespace, name, executor string, minScale int, fields string) error {
	return errors.Join(
		w.create(namespace, "functions", name, fmt.Sprintf(`spec: {%s, idletimeout: 1,
  InvokeStrategy: {StrategyType: execution, ExecutionStrategy: {ExecutorType: %s, MinScale: %d, MaxScale: 1}}}`, fields, executor, minScale)),
		w.create(namespace, "httptriggers", name, fmt.Sprintf(`spec: {relativeurl: /$NS/%[1]s, methods: [GET], functionref: {type: name, name: %[1]s}}`, name)))
}

// createIdle makes the function hello, and an environment with more fields.
func (w *world) createIdle(namespace, environment string) error {
	return errors.Join(w.createEnvironment(namespace, 1, environment), w.createPackage(namespace), w.createBrief(namespace, "hello", "poolmgr", 0, fromCode))
}

// awaitRoute makes no call: the route takes only GET.
func awaitRoute(t *testing.T, function string) {
	t.Helper()
	eventually(t, "the route of "+function, func() error { return send(http.MethodPost, routerURL+"/"+function).want(http.StatusMethodNotAllowed) })
}

func (w *world) podsOf(t *testing.T, namespace, selector string) []corev1.Pod {
	return testutil.Must(w.Client.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{LabelSelector: selector}))(t).Items
}

// isParked allows the Service of a builder.
func (w *world) isParked(namespace string) error {
	names, err := w.workloads(namespace)
	names = slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, "services/env-") })
	return errors.Join(err, unless(len(names) == 0, "%s has %q", namespace, names))
}

func (w *world) awaitParked(t *testing.T, namespaces ...string) {
	t.Helper()
	for _, namespace := range namespaces {
		patiently(t, namespace+" to be parked", func() error { return w.isParked(namespace) })
	}
}

// shownParked requires that the command and the executor's metrics agree.
func (w *world) shownParked(t *testing.T, namespace string, want bool) {
	t.Helper()
	patiently(t, "the status", func() error {
		var status any
		metric := sumMetric(get(w.role(t, "executor").statusURL("/metrics")).body, "nswatch_tenant_parked", `tenant="`+namespace+`"`)
		return errors.Join(json.Unmarshal([]byte(w.Nswatch("status", "--output", "json").Stdout), &status),
			testutil.Holds(status, map[string]any{"tenants": []any{map[string]any{"name": namespace, "served": true, "parked": want}}}),
			unless((metric == 1) == want, "the metric is %d", metric))
	})
}

func (w *world) patch(t *testing.T, namespace, resource, name, patch string) {
	t.Helper()
	testutil.Must(w.Dynamic.Resource(cluster.FissionResource(resource)).Namespace(namespace).Patch(t.Context(), name, types.MergePatchType, toJSON(t, patch), metav1.PatchOptions{}))(t)
}

func (w *world) parking(t *testing.T) {
	const idle, deployed, kept, busy, raced, timed = "idle", "deployed", "kept", "busy", "raced", "timed"
	all := []string{idle, deployed, kept, busy, raced, timed}
	w.installChart(t, cluster.Chart(), "--set", parkingFlags)
	w.useStaticNamespace(t)
	w.tenants(t, all...)
	forEach(t, all[1:], func(name string) error { return w.createIdle(name, "terminationGracePeriod: 1") })
	testutil.Must(w.Client.CoreV1().Secrets(idle).Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "key"}}, metav1.CreateOptions{}))(t)
	testutil.Check(t, errors.Join(w.createIdle(idle, "terminationGracePeriod: 1, "+withBuilder),
		w.createBrief(idle, "hasty", "poolmgr", 0, fromCode+", functionTimeout: 1, secrets: [{namespace: $NS, name: key}]"),
		w.createBrief(deployed, "own", "newdeploy", 0, fromCode), w.createBrief(deployed, "boxed", "container", 0, fromImage),
		w.createBrief(kept, "own", "newdeploy", 0, fromCode)))
	w.awaitAllServed(t, all)
	awaitRoute(t, kept+"/own")

	t.Run("ANewTenantStartsParked", func(t *testing.T) {
		patiently(t, "the static namespace's pool", func() error { return unless(len(w.podsOf(t, staticNamespace, "managed=true")) > 0, "it has no pod") })
		time.Sleep(time.Second)
		forEach(t, all, w.isParked)
		w.shownParked(t, idle, true)
	})
	t.Run("Awake", func(t *testing.T) {
		side := func(name string, test func(*testing.T)) { t.Run(name, func(t *testing.T) { t.Parallel(); test(t) }) }
		side("ACallWakesWhateverItsTimeout", func(t *testing.T) {
			testutil.Check(t, call(idle+"/hasty").from(idle+"/hasty"))
			w.shownParked(t, idle, false)
			testutil.Check(t, w.createSource(idle))
			w.awaitBuild(t, idle)
			w.awaitParked(t, idle)
			testutil.Check(t, w.createBuild(idle, "again", "source"))
			w.awaitBuildStatus(t, idle, "again", "succeeded")
			testutil.Check(t, unless(len(w.podsOf(t, idle, "executorType")) == 0, "a build has woken the pool"))
		})
		side("FunctionsWithDeploymentsOfTheirOwn", func(t *testing.T) {
			testutil.Check(t, errors.Join(call(deployed+"/own").from(deployed+"/own"), call(deployed+"/boxed").from(deployed+"/boxed")))
			w.awaitParked(t, deployed)
			testutil.Check(t, call(deployed+"/own").from(deployed+"/own"))
		})
		side("MinScaleKeepsItsPodsAlone", func(t *testing.T) {
			w.patch(t, kept, "functions", "own", "spec: {InvokeStrategy: {ExecutionStrategy: {MinScale: 1}}}")
			patiently(t, "its pod", func() error { return unless(len(w.podsOf(t, kept, "functionName=own")) == 1, "it has none") })
			pod := awaitServed(t, kept+"/own").Pod
			testutil.Check(t, call(kept+"/hello").from(kept+"/hello"))
			patiently(t, "the pool to go", func() error { return unless(len(w.podsOf(t, kept, "executorType=poolmgr")) == 0, "it has pods") })
			testutil.Check(t, unless(call(kept+"/own").Pod == pod, "the pod %s has been replaced", pod))
		})
		side("ACallUnderWayIsNotParked", func(t *testing.T) {
			long := meanwhile(func() response { return call(busy + "/hello?sleep=15s") })
			time.Sleep(4 * parkAfter)
			testutil.Check(t, errors.Join(unless(len(w.podsOf(t, busy, "managed=true")) == 1, "its pool has gone"), long().from(busy+"/hello")))
		})
		side("ACallThatArrivesDuringParkingIsAnswered", func(t *testing.T) {
			for range 3 {
				testutil.Check(t, call(raced+"/hello").from(raced+"/hello"))
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				for event := range testutil.Must(w.Client.AppsV1().Deployments(raced).Watch(ctx, metav1.ListOptions{}))(t).ResultChan() {
					if object, isOne := event.Object.(metav1.Object); isOne && object.GetDeletionTimestamp() != nil {
						break
					}
				}
				testutil.Check(t, ctx.Err())
				cancel()
			}
			testutil.Check(t, call(raced+"/hello").from(raced+"/hello"))
		})
		side("ATriggerWakes", func(t *testing.T) {
			testutil.Check(t, w.createTimeTrigger(timed))
			patiently(t, "a pod of the function", func() error { return unless(len(w.podsOf(t, timed, "functionName=hello")) > 0, "it has none") })
			testutil.Check(t, w.Dynamic.Resource(cluster.FissionResource("timetriggers")).Namespace(timed).Delete(t.Context(), "tick", metav1.DeleteOptions{}))
		})
	})
	t.Run("ARestartLeavesItParkedAndWritesNothing", func(t *testing.T) {
		parked := []string{idle, deployed, busy, raced, timed}
		w.awaitParked(t, parked...)
		mark := testutil.Must(w.AuditMark())(t)
		w.restartRoles(t)
		w.shownParked(t, idle, true)
		byRoles := func(r node.Request) bool { return strings.HasPrefix(r.User.Username, "system:serviceaccount:fission:") }
		touches := slices.DeleteFunc(w.requestsIn(t, mark, parked), func(r node.Request) bool { return !byRoles(r) || !r.IsWrite() && r.Verb != "watch" })
		testutil.Check(t, unless(len(touches) == 0 || given.mode != "cluster", "the roles wrote or watched: %+v", touches))
		forEach(t, parked, w.isParked)
		testutil.Check(t, unless(len(w.podsOf(t, kept, "executorType=poolmgr")) == 0, "a tenant with a minScale has its pool back"))
		testutil.Check(t, unless(len(w.podsOf(t, staticNamespace, "managed=true")) > 0, "the static namespace is parked"))
	})
	t.Run("APlanCanKeepItAwake", func(t *testing.T) {
		w.patch(t, idle, "environments", "env", "spec: {poolsize: 2, terminationGracePeriod: 360}")
		w.setLabel(t, idle, planLabel, "warm")
		patiently(t, "its pool and its builder", func() error {
			running := slices.DeleteFunc(w.podsOf(t, idle, ""), func(pod corev1.Pod) bool { return pod.Status.Phase != corev1.PodRunning })
			return unless(len(running) == 3, "%d pods run", len(running))
		})
		w.setLabel(t, idle, planLabel, "")
		patiently(t, "its pods to be deleted with a short grace", func() error {
			for _, pod := range w.podsOf(t, idle, "") {
				if grace := pod.DeletionGracePeriodSeconds; grace == nil || *grace > 1 {
					return fmt.Errorf("%s stays", pod.Name)
				}
			}
			return nil
		})
		w.awaitParked(t, idle)
	})
}

// createBuild makes a package whose build takes as long as a source such as "5s" says.
func (w *world) createBuild(namespace, name, source string) error {
	return w.create(namespace, "packages", name, fmt.Sprintf(`
spec: {environment: {namespace: $NS, name: env}, source: {type: literal, literal: %q}}
status: {buildstatus: pending}`, base64.StdEncoding.EncodeToString([]byte(source))))
}

func (w *world) atTheLimit(t *testing.T) {
	const tenant = "at-limit"
	w.namespaces(t, map[string]string{tenantLabel: "true", planLabel: "two-pods"}, tenant)
	testutil.Check(t, errors.Join(w.createHelloWith(tenant, withBuilder), w.createFunction(tenant, "second", "poolmgr", fromCode),
		w.createFunction(tenant, "third", "poolmgr", fromCode), w.createBrief(tenant, "own", "newdeploy", 0, fromCode), w.awaitCondition("True", tenant)))
	awaitRoute(t, tenant+"/own")

	t.Run("Quota", func(t *testing.T) {
		// Each waits for a pod that is starting.
		testutil.Check(t, errors.Join(call(tenant+"/hello").from(tenant+"/hello"), call(tenant+"/second").from(tenant+"/second")))
		var times []time.Duration
		for _, function := range []string{"third", "own", "third"} {
			began := time.Now()
			forEach(t, numbered("call", 4), func(string) error {
				r := call(tenant + "/" + function)
				return errors.Join(r.overLimit(), r.saying(http.StatusTooManyRequests, "quota nswatch"), r.saying(http.StatusTooManyRequests, "pods=2"))
			})
			times = append(times, time.Since(began).Round(time.Millisecond))
		}
		w.figure(t, "Four calls at once get 429 at the quota, to a pool, a Deployment and the pool (target: 2 s)", "%v, %s", times, verdict(slices.Max(times) <= 2*time.Second))
		testutil.Check(t, call(tenant+"/hello").from(tenant+"/hello"))
		uid := w.uid(t, tenant)
		awaitUsage(t, uid, "hello", 2)
		testutil.Check(t, unless(usageOf(t, uid, "third").Calls+usageOf(t, uid, "own").Calls == 0, "a refused call is billed"))

		w.setPlan(t, tenant, "frugal")
		w.awaitLimits(t, tenant, "50", "512Mi")
		time.Sleep(time.Second) // The API server's own view of the quota lags.
		testutil.Check(t, call(tenant+"/third").from(tenant+"/third"))
	})
	t.Run("BuildsQueue", func(t *testing.T) {
		w.setLabel(t, tenant, planLabel, "frugal")
		builds := numbered("build", 3)
		forEach(t, builds, func(name string) error { return w.createBuild(tenant, name, "2s") })
		most := 0
		patiently(t, "every build", func() error {
			statuses := map[string]int{}
			for _, pkg := range testutil.Must(w.Dynamic.Resource(cluster.FissionResource("packages")).Namespace(tenant).List(t.Context(), metav1.ListOptions{}))(t).Items {
				status, _, _ := unstructured.NestedString(pkg.Object, "status", "buildstatus")
				statuses[status]++
			}
			most = max(most, statuses["running"])
			return unless(statuses["succeeded"] == len(builds), "they are %v", statuses)
		})
		testutil.Check(t, unless(most == 1, "%d ran at once", most))
	})
	t.Run("Storage", func(t *testing.T) {
		storage := w.storageFrom(t, tenant)
		stored := testutil.Must(storage.Upload(largeCode))(t)
		_, err := storage.Upload(strings.Repeat(largeCode, 50)) // More than the connection buffers.
		testutil.Check(t, unless(err != nil && strings.Contains(err.Error(), "its plan's storage of 512000"), "a second upload gets %v", err))
		testutil.Check(t, w.createPackageOf(tenant, "stored", stored))
		w.requireRuns(t, tenant, "stored", "poolmgr", "stored", largeCode)
	})
}
