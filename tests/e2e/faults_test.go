//go:build linux

package e2e

import (
	"errors"
	"net/http"
	"slices"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch-tests/internal/node"
	"nswatch-tests/internal/testutil"
)

// outage is longer than the 30 seconds after which stock kubewatcher exits.
const outage = 35 * time.Second

// underTraffic requires that another tenant sees no error during a fault.
func (w *world) underTraffic(fault func(*testing.T)) func(*testing.T) {
	return w.installed(func(t *testing.T) {
		defer undisturbed(t, w.bystander(t)+"/hello")()
		fault(t)
	})
}

// leaver makes a busy tenant that also has a pod of its own, with a label of Fission's.
func (w *world) leaver(t *testing.T, tenant string) (functions []string) {
	functions = w.busyTenant(t, tenant)
	own := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "own", Labels: map[string]string{"executorType": "poolmgr"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: node.Busybox}}},
	}
	testutil.Must(w.Client.CoreV1().Pods(tenant).Create(t.Context(), own, metav1.CreateOptions{}))(t)
	return functions
}

func (w *world) awaitOnlyOwnPod(t *testing.T, tenant string) {
	t.Helper()
	patiently(t, "Fission's workloads to go", func() error { return w.hasOnly(tenant, "pods/own") })
}

func (w *world) unlabel(t *testing.T) {
	const tenant = "leaver"
	functions := w.leaver(t, tenant)
	stop := traffic(t, functions[0])
	began := time.Now()
	testutil.Check(t, w.Unlabel(t.Context(), tenant))
	for _, function := range functions {
		awaitNotFound(t, function)
	}
	notFound := time.Since(began)
	w.awaitOnlyOwnPod(t, tenant)
	stop()
	t.Logf("404 after %v, and no pod left after %v", notFound.Round(time.Millisecond), time.Since(began).Round(time.Millisecond))
	testutil.Check(t, w.awaitCondition("False", tenant))

	// Its functions and packages were kept, so the label alone brings it back.
	testutil.Check(t, w.Label(t.Context(), tenant))
	for _, function := range functions {
		awaitServed(t, function)
	}
	testutil.Check(t, w.awaitCondition("True", tenant))
}

// unlabelWhileDown takes a label off while no role that makes workloads runs.
func (w *world) unlabelWhileDown(t *testing.T) {
	const tenant = "unseen"
	functions := w.leaver(t, tenant)
	start := w.stop(t, "executor", "buildermgr", "mqtrigger-keda")
	testutil.Check(t, w.Unlabel(t.Context(), tenant))
	for _, function := range functions {
		awaitNotFound(t, function)
	}
	start()
	w.awaitOnlyOwnPod(t, tenant)
	w.awaitRoles(t)
}

func (w *world) deleteAndRecreate(t *testing.T) {
	const tenant = "phoenix"
	old := w.servedTenant(t, tenant)
	defer traffic(t, tenant+"/hello")()
	testutil.Check(t, w.Terminate(t.Context(), tenant))
	awaitNotFound(t, tenant+"/hello")
	patiently(t, "the namespace to go", func() error {
		return gone(w.Client.CoreV1().Namespaces().Get(t.Context(), tenant, metav1.GetOptions{}))
	})
	testutil.Check(t, unless(w.servedTenant(t, tenant).Pod != old.Pod, "the old namespace's pod answers"))
}

// fetcherAccountDeleted leaves a warm pod with a token that the API server no longer takes.
func (w *world) fetcherAccountDeleted(t *testing.T) {
	const tenant = "tokenless"
	w.tenants(t, tenant)
	testutil.Check(t, w.createHello(tenant))
	var warm string
	awaitWarmPod := func() {
		patiently(t, "a new warm pod, and no other", func() error {
			pods := testutil.Must(w.Client.CoreV1().Pods(tenant).List(t.Context(), metav1.ListOptions{}))(t).Items
			if err := unless(len(pods) == 1 && pods[0].Name != warm && isReady(pods[0]), "there are %d pods, and the old one was %q", len(pods), warm); err != nil {
				return err
			}
			warm = pods[0].Name
			return nil
		})
	}
	awaitWarmPod()
	testutil.Check(t, w.Client.CoreV1().ServiceAccounts(tenant).Delete(t.Context(), "fission-fetcher", metav1.DeleteOptions{}))
	awaitWarmPod()
	first := call(tenant + "/hello")
	testutil.Check(t, first.from(tenant+"/hello"))
	testutil.Check(t, unless(first.Pod == warm, "answered by %s, not by the new warm pod %s", first.Pod, warm))
}

func isReady(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func (w *world) apiServerOutage(t *testing.T) {
	w.storeArchives(t) // The pruner's next round then falls in this step or the next, and need not be waited for.
	w.servedTenant(t, "watcher")
	testutil.Check(t, w.createWatchTrigger("watcher", "watch", "replicationcontroller"))
	w.requireWatchFires(t, "watcher")
	roles := testutil.Must(w.roles())(t)
	defer w.withNoRestart(t)()
	defer undisturbed(t, w.bystander(t)+"/hello")()

	// Kubernetes' own controllers sleep through it, or they would back off for a minute afterwards.
	wake := func() { testutil.Check(t, w.SignalControllers(syscall.SIGCONT)) }
	defer wake()
	testutil.Check(t, errors.Join(w.SignalControllers(syscall.SIGSTOP), w.StopAPIServer()))
	time.Sleep(outage)
	var unready error
	for _, r := range roles {
		if r.followsTenants() {
			unready = errors.Join(unready, get(r.statusURL("/readyz")).want(http.StatusOK))
		}
	}
	testutil.Check(t, errors.Join(unready, w.StartAPIServer()))
	wake()

	w.servedTenant(t, "latecomer")
	w.requireWatchFires(t, "watcher")
}

// routes returns a function of each executor type, in three tenants.
func (w *world) routes(t *testing.T, prefix string) []string {
	deployed, boxed := prefix+"-deployed", prefix+"-boxed"
	w.tenants(t, deployed, boxed)
	testutil.Check(t, errors.Join(w.createEnvironment(deployed, 0, ""), w.createPackage(deployed),
		w.createFunction(deployed, "deployed", "newdeploy", fromCode), w.createFunction(boxed, "boxed", "container", fromImage)))
	functions := []string{w.bystander(t) + "/hello", deployed + "/deployed", boxed + "/boxed"}
	for _, function := range functions {
		awaitServed(t, function)
	}
	return functions
}

// routerRestart calls every route from the moment that the chart's readiness
// probe would pass again. No call is repeated.
func (w *world) routerRestart(t *testing.T) {
	functions := w.routes(t, "router")
	defer traffic(t, functions[0])()
	router := w.kill(t, "router")
	awaitProbe(t, router)
	forEach(t, functions, func(function string) error { return get(router.url(8888, "/"+function)).from(function) })
	w.awaitRestart(t, router)
}

func awaitProbe(t *testing.T, r role) {
	t.Helper()
	testutil.Check(t, poll("the "+r.name()+"'s probe", 5*time.Millisecond, 5*time.Millisecond, func() error { return get(r.probeURL()).want(http.StatusOK) }))
}

// executorRestart does the same from the moment that the executor's pod is ready.
func (w *world) executorRestart(t *testing.T) {
	functions := w.routes(t, "executor")
	defer traffic(t, functions[0])()
	w.awaitRestart(t, w.kill(t, "executor"))
	forEach(t, functions, func(function string) error { return call(function).from(function) })
}
