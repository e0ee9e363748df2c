//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// outage is longer than the 30 seconds after which stock kubewatcher exits.
const outage = 35 * time.Second

// traffic calls a function every 20 ms. stop returns the number of calls and those that failed.
func traffic(function string) (stop func() (calls int, failures []error)) {
	quit, done := make(chan struct{}), make(chan struct{})
	var calls int
	var failures []error
	go func() {
		defer close(done)
		for ; ; calls++ {
			select {
			case <-quit:
				return
			case <-time.After(20 * time.Millisecond):
			}
			if err := call(function).from(function); err != nil {
				failures = append(failures, err)
			}
		}
	}()
	return func() (int, []error) {
		close(quit)
		<-done
		return calls, failures
	}
}

// underTraffic requires that another tenant sees no error during a fault.
func (w *world) underTraffic(fault func(*testing.T)) func(*testing.T) {
	return func(t *testing.T) {
		bystander := "beside-" + strings.ToLower(t.Name()[strings.LastIndex(t.Name(), "/")+1:])
		check(t, errors.Join(w.createTenant(bystander), w.createHello(bystander)))
		w.serve(t, bystander+"/hello")
		stop := traffic(bystander + "/hello")
		defer func() {
			calls, failures := stop()
			t.Logf("another tenant made %d calls meanwhile, and %d failed", calls, len(failures))
			if calls == 0 || len(failures) > 0 {
				t.Errorf("its failures: %v", errors.Join(failures...))
			}
		}()
		fault(t)
	}
}

// busyTenant makes a tenant with a workload of each kind, and returns its functions.
func (w *world) busyTenant(t *testing.T, tenant string) (functions []string) {
	functions = []string{tenant + "/hello", tenant + "/deployed", tenant + "/boxed"}
	check(t, errors.Join(w.createTenant(tenant), w.createHello(tenant), w.createBuild(tenant), w.createTimeTrigger(tenant),
		w.createFunction(tenant, "deployed", "newdeploy", ""), w.createFunction(tenant, "boxed", "container", containerSpec),
		w.createQueueTrigger(tenant, "keda")))
	for _, function := range functions {
		awaitServed(t, function)
	}
	w.awaitBuild(t, tenant)
	w.awaitWorkload(t, tenant, "scaledobject.keda.sh/keda")

	// The tenant's own pod has a label of Fission's, but was not made by it.
	own := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "own", Labels: map[string]string{"executorType": "poolmgr"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}
	must(w.Client.CoreV1().Pods(tenant).Create(t.Context(), own, metav1.CreateOptions{}))(t)
	return functions
}

func (w *world) awaitOnlyOwnPod(t *testing.T, tenant string) {
	t.Helper()
	eventually(t, "Fission's workloads to go", func() error {
		names, err := w.workloads(tenant)
		if err == nil && names != "pod/own\n" {
			return fmt.Errorf("want only the tenant's own pod, found:\n%s", names)
		}
		return err
	})
}

func (w *world) unlabel(t *testing.T) {
	const tenant = "leaver"
	functions := w.busyTenant(t, tenant)
	stop := traffic(functions[0])
	began := time.Now()
	check(t, w.Unlabel(t.Context(), tenant))
	for _, function := range functions {
		awaitNotFound(t, function)
	}
	notFound := time.Since(began)
	w.awaitOnlyOwnPod(t, tenant)
	stop()
	t.Logf("404 after %v, and no pod left after %v", notFound.Round(time.Millisecond), time.Since(began).Round(time.Millisecond))

	// Its functions and packages were kept, so the label alone brings it back.
	check(t, w.Label(t.Context(), tenant))
	for _, function := range functions {
		w.serve(t, function)
	}
}

// unlabelWhileDown takes a label off while no role that makes workloads runs.
func (w *world) unlabelWhileDown(t *testing.T) {
	const tenant = "unseen"
	functions := w.busyTenant(t, tenant)
	makers := []*role{w.roles["executor"], w.roles["buildermgr"], w.roles["mqtrigger-keda"]}
	for _, r := range makers {
		r.kill()
	}
	check(t, w.Unlabel(t.Context(), tenant))
	for _, function := range functions {
		awaitNotFound(t, function)
	}
	for _, r := range makers {
		r.start(t)
	}
	w.awaitOnlyOwnPod(t, tenant)
	for _, r := range makers {
		r.await(t, r.readyURL)
	}
}

func (w *world) deleteAndRecreate(t *testing.T) {
	const tenant = "phoenix"
	check(t, errors.Join(w.createTenant(tenant), w.createHello(tenant)))
	old := awaitServed(t, tenant+"/hello")

	stop := traffic(tenant + "/hello")
	defer stop()
	check(t, w.Terminate(t.Context(), tenant))
	awaitNotFound(t, tenant+"/hello")
	eventually(t, "the namespace to go", func() error {
		if _, err := w.Client.CoreV1().Namespaces().Get(t.Context(), tenant, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return errors.Join(errors.New("it is still there"), err)
		}
		return nil
	})
	check(t, errors.Join(w.createTenant(tenant), w.createHello(tenant)))
	if w.serve(t, tenant+"/hello").Pod == old.Pod {
		t.Error("the old namespace's pod answers")
	}
}

func (w *world) apiServerOutage(t *testing.T) {
	check(t, errors.Join(w.createTenant("watcher"), w.createHello("watcher"), w.createWatchTrigger("watcher")))
	w.serve(t, "watcher/hello")
	w.requireWatchFires(t, "watcher")

	check(t, w.StopAPIServer())
	time.Sleep(outage)
	for _, r := range w.roles {
		r.requireAlive(t)
		check(t, get(r.readyURL).want(http.StatusOK))
	}
	check(t, w.StartAPIServer())

	check(t, errors.Join(w.createTenant("latecomer"), w.createHello("latecomer")))
	w.serve(t, "latecomer/hello")
	w.requireWatchFires(t, "watcher")
}

// restart kills a role, and calls every route from the moment that the chart's
// readiness probe passes again. No call is repeated.
func (w *world) restart(name string) func(*testing.T) {
	return func(t *testing.T) {
		tenant := "before-" + name
		check(t, errors.Join(w.createTenant(tenant), w.createHello(tenant)))
		w.serve(t, tenant+"/hello")
		stop := traffic(tenant + "/hello")
		defer stop()

		r := w.roles[name]
		r.kill()
		r.start(t)
		r.await(t, r.probeURL)
		forEach(t, w.served, func(function string) error { return call(function).from(function) })
		t.Logf("%d routes answered 200 on the first call", len(w.served))
		r.await(t, r.readyURL)
	}
}
