//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/node"
	"nswatch-tests/internal/testutil"
)

// timings are medians.
type timings struct{ warm, label, restart time.Duration }

// TestIdleTenants needs a node of its own, since it compares a crowd with ten tenants.
func TestIdleTenants(t *testing.T) {
	if os.Getenv("FISSION_BUNDLE") == "" {
		t.Skip("FISSION_BUNDLE is not set: run make e2e FISSION_BUNDLE=path FISSION_SRC=path")
	}
	w := newWorld(t)
	defer w.printFigures()
	defer w.explainFailure(t)
	w.installChart(t, cluster.Chart(), "--set", parkingFlags)
	w.installFission(t, release{bundle: given.bundle})
	w.startStandInKubelet(t)

	names, made := numbered("idle", given.idleTenants), 0
	var few timings
	var watches, memory int
	for _, count := range slices.Compact([]int{10, min(100, len(names)), len(names)}) {
		for batch := range slices.Chunk(names[made:count], 250) {
			w.tenants(t, batch...)
			forEach(t, batch, func(name string) error { return w.createIdle(name, "terminationGracePeriod: 1") })
			w.awaitAllServed(t, batch)
		}
		made = count
		subject := fmt.Sprint(count, " parked tenants: ")
		awaitRoute(t, names[count-1]+"/hello")
		w.awaitParked(t, names[:10]...)

		mark, window := testutil.Must(w.AuditMark())(t), quiet
		if count == len(names) {
			window = time.Minute
		}
		time.Sleep(window)
		requests, pods := w.requestsIn(t, mark, names), len(w.podsOf(t, "", "executorType"))
		watchesNow, memoryNow := w.watchesOfRoles(t), w.memoryOfRoles(t)
		if count == 10 {
			watches = watchesNow
		} else {
			each := float64(memoryNow-memory) / float64(count-10) / 1000
			w.figure(t, subject+fmt.Sprint("pods; added watches; requests in ", window), "%d; %d; %d", pods, watchesNow-watches, len(requests))
			w.figure(t, subject+"memory of each, over all roles (target: under 200 KB)", "%.0f KB, %s", each, verdict(each < 200))
		}
		if pods > 0 || given.mode == "cluster" && (watchesNow > watches || len(requests) > 0) {
			t.Errorf("a parked tenant must cost no pod, watch or request: %+v", requests[:min(len(requests), 5)])
		}

		w.measureStatus(t, subject)
		w.measureWake(t, subject, names[:7])
		now := w.timeAmongIdle(t, count, names[10:count])
		if count == 10 {
			// Only now have the roles run all the code that they will.
			few, memory = now, w.memoryOfRoles(t)
		}
		compare := func(what string, now, few time.Duration, target float64) {
			ratio := float64(now) / float64(few)
			w.figure(t, fmt.Sprintf("%s%s (target: %vx of that with 10)", subject, what, target), "%v, %.2fx, %s", now.Round(10*time.Microsecond), ratio, verdict(ratio <= target))
		}
		compare("a warm call, p50", now.warm, few.warm, 1.2)
		compare("label to 200, p50", now.label, few.label, 1.2)
		compare("executor's restart to 200", now.restart, few.restart, 2)
	}
	w.requireNoRoleExited(t)
}

func (w *world) memoryOfRoles(t *testing.T) (sum int) {
	for _, r := range testutil.Must(w.roles())(t) {
		t.Logf("%s: %.1f MB", r.name(), float64(r.memory(t, "Pss"))/1e6)
		sum += r.memory(t, "Pss")
	}
	return sum
}

// watchesOfRoles takes the highest of a few counts, since a watch is always being renewed.
func (w *world) watchesOfRoles(t *testing.T) (most int) {
	for range 5 {
		most = max(most, w.addedWatches(t, 0))
		time.Sleep(100 * time.Millisecond)
	}
	return most
}

func timeCall(t *testing.T, function string) time.Duration {
	began := time.Now()
	testutil.Check(t, sendBy(poller, http.MethodGet, routerURL+"/"+function).from(function))
	return time.Since(began)
}

func (w *world) measureStatus(t *testing.T, subject string) {
	var ours, plain []time.Duration
	for range 5 {
		began := time.Now()
		testutil.Check(t, w.Nswatch("status").Want(0))
		between := time.Now()
		testutil.Must(w.Kubectl(t.Context(), "", "get", "namespaces,rolebindings,resourcequotas", "--all-namespaces"))(t)
		ours, plain = append(ours, between.Sub(began)), append(plain, time.Since(between))
	}
	w.figure(t, subject+"nswatch status, p50, beside kubectl's list of namespaces, bindings and quotas", "%d ms, %.2fx",
		median(ours).Milliseconds(), float64(median(ours))/float64(median(plain)))
}

// measureWake uses real pods. The cold start is of a second function, once the pool has refilled.
func (w *world) measureWake(t *testing.T, subject string, tenants []string) {
	var wakes, floors []time.Duration
	for _, tenant := range tenants {
		if _, err := w.read(tenant, "functions", "second"); err != nil {
			testutil.Check(t, w.createBrief(tenant, "second", "poolmgr", 0, fromCode))
			awaitRoute(t, tenant+"/second")
		}
		wakes = append(wakes, timeCall(t, tenant+"/hello"))
		deployments := w.Client.AppsV1().Deployments(tenant)
		plain := testutil.Must(deployments.List(t.Context(), metav1.ListOptions{}))(t).Items[0].Spec
		w.awaitReadyPod(t, tenant, "managed=true")
		time.Sleep(200 * time.Millisecond) // Fission queues a pod 100 ms after it has seen it.
		coldStart := timeCall(t, tenant+"/second")
		w.awaitReadyPod(t, tenant, "managed=true")

		plain.Selector.MatchLabels = map[string]string{"app": "plain"}
		plain.Template.Labels = plain.Selector.MatchLabels
		began := time.Now()
		testutil.Must(deployments.Create(t.Context(), &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "plain"}, Spec: plain}, metav1.CreateOptions{}))(t)
		w.awaitReadyPod(t, tenant, "app=plain")
		floors = append(floors, coldStart+time.Since(began))
		testutil.Check(t, deployments.Delete(t.Context(), "plain", metav1.DeleteOptions{}))
	}
	ratio := float64(median(wakes)) / float64(median(floors))
	w.figure(t, subject+"a first call, p50, beside a cold start and a plain Deployment (target: 1.3x)", "%d ms, %.2fx, %s", median(wakes).Milliseconds(), ratio, verdict(ratio <= 1.3))
	w.awaitParked(t, tenants...)
}

func (w *world) awaitReadyPod(t *testing.T, namespace, selector string) {
	timeout := int64(patience.Seconds())
	pods := testutil.Must(w.Client.CoreV1().Pods(namespace).Watch(t.Context(), metav1.ListOptions{LabelSelector: selector, TimeoutSeconds: &timeout}))(t)
	defer pods.Stop()
	for event := range pods.ResultChan() {
		pod, isPod := event.Object.(*corev1.Pod)
		if isPod && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue }) {
			return
		}
	}
	t.Fatalf("no pod of %s in %s became ready", selector, namespace)
}

// timeAmongIdle uses the stand-in for the kubelet, in tenants that it then removes.
func (w *world) timeAmongIdle(t *testing.T, count int, neverCalled []string) (times timings) {
	newcomers := numbered(fmt.Sprintf("new%d-", count), 15)
	w.namespaces(t, nil, newcomers...)
	forEach(t, newcomers, func(name string) error { return errors.Join(w.createPackage(name), w.createStandIn(name)) })
	var labels, calls, restarts []time.Duration
	for _, name := range newcomers {
		labels = append(labels, timeTo200(t, name, func(name string) error { return w.Label(t.Context(), name) }))
	}
	last := newcomers[len(newcomers)-1]
	time.Sleep(2 * time.Second) // The tenants' conditions are still being written.
	for range 1000 {
		calls = append(calls, timeCall(t, last+"/hello"))
	}
	forEach(t, newcomers[:len(newcomers)-1], func(name string) error { return w.Unlabel(t.Context(), name) })
	w.awaitParked(t, newcomers[:len(newcomers)-1]...)

	mark := testutil.Must(w.AuditMark())(t)
	for range 3 {
		old, pod := w.role(t, "executor"), call(last+"/hello").Pod
		testutil.Check(t, w.Client.CoreV1().Pods(old.Namespace).Delete(t.Context(), old.Name, *metav1.NewDeleteOptions(1)))
		eventually(t, "a new executor to take calls", func() error {
			roles, err := w.roles()
			others := slices.DeleteFunc(roles, func(r role) bool { return r.name() != "executor" })
			return errors.Join(err, unless(len(others) == 1 && others[0].UID != old.UID && others[0].container().Ready, "there is none"))
		})
		eventually(t, "a cold start", func() error {
			r := call(last + "/hello")
			return errors.Join(r.from(last+"/hello"), unless(r.Pod != pod, "the old pod answers"))
		})
		restarts = append(restarts, time.Since(w.role(t, "executor").started(t)))
	}
	writes := slices.DeleteFunc(w.requestsIn(t, mark, neverCalled), func(r node.Request) bool { return !r.IsWrite() })
	testutil.Check(t, unless(len(writes) == 0, "a restart must write nothing in a parked tenant: %+v", writes[:min(len(writes), 5)]))
	testutil.Check(t, w.Unlabel(t.Context(), last))
	w.awaitParked(t, last)
	return timings{median(calls), median(labels), median(restarts)}
}
