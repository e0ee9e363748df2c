package informers_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"nswatch"
	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
	"nswatch/bundle"
	"nswatch/bundle/roles"
	"nswatch/fission"
	"nswatch/fission/router"
	"nswatch/native"
)

// role is what a ported bundle runs. The executor has an informer of pods.
type role struct {
	*bundle.Runtime
	roles.Process
	manager nswatch.NamespaceManager
	pods    cache.SharedIndexInformer
	log     journal
	rest    *rest.Config
	fission clientset
	ctx     context.Context
	stop    func()
}

func (r *role) Write(line []byte) (int, error) {
	r.log.add("", string(line))
	return len(line), nil
}

func (r *role) config(t *testing.T, name nswatch.Role) bundle.Config {
	config, err := c.ServiceAccountConfig(t.Context(), cluster.FissionNamespace, "fission-"+string(name))
	testutil.Check(t, err)
	return bundle.Config{
		Role: name, Version: "v1.22.0", RESTConfig: config, Logger: slog.New(slog.NewTextHandler(r, nil)),
		Open: func(options nswatch.Options) (_ nswatch.NamespaceManager, err error) {
			r.manager, err = native.Open(options)
			return r.manager, err
		},
	}
}

func startRole(t *testing.T, name nswatch.Role) *role {
	t.Setenv("NSWATCH_STATUS_ADDR", "off")
	r := &role{}
	ctx, cancel := context.WithCancel(t.Context())
	config := r.config(t, name)
	r.ctx, r.rest, r.fission = ctx, config.RESTConfig, clientset{dynamic.NewForConfigOrDie(config.RESTConfig)}
	var err error
	r.Process, err = roles.Start(ctx, roles.Config{Config: config, Scheme: runtime.NewScheme()})
	r.Runtime = r.Process.Runtime
	r.stop = func() {
		cancel()
		<-r.manager.Done()
	}
	testutil.Check(t, err)
	t.Cleanup(func() {
		if r.stop(); t.Failed() {
			t.Log(strings.Join(r.log.of(""), ""))
		}
	})
	return r
}

func startExecutor(t *testing.T) *role {
	r := startRole(t, nswatch.RoleExecutor)
	_, client := asExecutor(t)
	r.pods = r.Informer(client, &corev1.Pod{}, 0, bundle.Selectors{})
	go r.pods.RunWithContext(r.ctx)
	return r
}

// awaitConfirmed also requires that the tenant's pod was cached by then.
func (r *role) awaitConfirmed(t *testing.T, namespace string) {
	t.Helper()
	testutil.Check(t, cluster.Eventually(t.Context(), func() error {
		if record, err := r.manager.Record(namespace); record.Phase != nswatch.NamespacePhaseActive {
			return fmt.Errorf("%s is %+v: %v", namespace, record, err)
		}
		return nil
	}))
	if _, cached, _ := r.pods.GetStore().GetByKey(namespace + "/x"); !cached {
		t.Fatalf("%s was confirmed without its pod", namespace)
	}
}

func TestStaticNamespacesAreServedBeforeAndAfterTheChart(t *testing.T) {
	static, tenant := newNamespace(t, nil), newNamespace(t, nil)
	createPod(t, static)
	createPod(t, tenant)
	t.Setenv("FISSION_RESOURCE_NAMESPACES", static)
	// As Fission's own chart does.
	for _, command := range []string{"role fission --verb=list,watch --resource=pods", "rolebinding fission --role=fission --serviceaccount=fission:fission-executor"} {
		_, err := c.Kubectl(t.Context(), "", append([]string{"--namespace", static, "create"}, strings.Fields(command)...)...)
		testutil.Check(t, err)
	}
	testutil.Check(t, c.UninstallChart(t.Context()))
	t.Cleanup(func() { testutil.Check(t, c.InstallChart(context.Background(), nil)) })
	testutil.Check(t, c.Label(t.Context(), tenant))

	executor := startExecutor(t)
	executor.awaitConfirmed(t, static)
	if adopted, err := executor.Executor.TenantsWithWorkloads(t.Context()); !slices.Equal(adopted, []string{static}) {
		t.Errorf("it would adopt in %q: %v", adopted, err)
	}
	heard, config := &journal{}, (&role{}).config(t, nswatch.RoleRouter)
	forks, err := router.StartNSWatcher(t.Context(), fission.Options{Options: nswatch.Options{RESTConfig: config.RESTConfig, Logger: config.Logger}},
		router.Config{Triggers: fission.Hooks{Add: func(_ context.Context, namespace string) error {
			heard.add(namespace, "added")
			return nil
		}}})
	testutil.Check(t, err)
	testutil.Check(t, forks.WaitSynced(t.Context()))
	heard.awaitLast(t, static, "added")
	testutil.Check(t, cluster.Eventually(t.Context(), func() error {
		if log := strings.Join(executor.log.of(""), ""); strings.Count(log, "level=WARN") != 1 || !strings.Contains(log, "nswatch chart") {
			return fmt.Errorf("want one warning of what is missing, got:\n%s", log)
		}
		return nil
	}))

	testutil.Check(t, c.InstallChart(t.Context(), nil))
	executor.awaitConfirmed(t, tenant)
	heard.awaitLast(t, tenant, "added")

	// An open watch outlives its rights, but not the API server.
	testutil.Check(t, c.UninstallChart(t.Context()))
	testutil.Check(t, c.RestartAPIServer())
	setCount(t, static, 7)
	testutil.Check(t, cluster.Eventually(t.Context(), func() error {
		if pod, _, _ := executor.pods.GetStore().GetByKey(static + "/x"); pod == nil || pod.(*corev1.Pod).Annotations["count"] != "7" {
			return fmt.Errorf("the static namespace's pod is %v", pod)
		}
		return nil
	}))
}

func TestStartSweepsAFormerTenantButNotAfterATypo(t *testing.T) {
	tenant := newNamespace(t, nil)
	createPod(t, tenant)
	pods := c.Client.CoreV1().Pods(tenant)
	_, err := pods.Patch(t.Context(), "x", types.MergePatchType,
		[]byte(`{"metadata":{"labels":{"executorType":"poolmgr"},"annotations":{"executorInstanceId":"id"}}}`), metav1.PatchOptions{})
	testutil.Check(t, err)
	testutil.Check(t, c.Label(t.Context(), tenant))
	first := startExecutor(t)
	first.awaitConfirmed(t, tenant)
	first.stop()
	startAndCountPods := func(selector string) int {
		t.Setenv("NSWATCH_SELECTOR", selector)
		startExecutor(t).stop()
		list, err := pods.List(t.Context(), metav1.ListOptions{})
		testutil.Check(t, err)
		return len(list.Items)
	}

	if startAndCountPods("fission.io/manged=true") != 1 {
		t.Fatal("a mistyped selector has cost a tenant its pod")
	}
	testutil.Check(t, c.Unlabel(t.Context(), tenant))
	if startAndCountPods("") != 0 {
		t.Error("a former tenant has kept its pod")
	}
}

func TestSuspensionSweepsATenantWhileTheRoleRunsAndAfterItWasDown(t *testing.T) {
	tenant := newNamespace(t, nil)
	createPod(t, tenant)
	testutil.Check(t, c.Label(t.Context(), tenant))
	t.Setenv("NSWATCH_REMOVAL_STRATEGY", "track-only")
	pods := c.Client.CoreV1().Pods(tenant)
	specialize := func() {
		_, err := pods.Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "specialized", Labels: map[string]string{"executorType": "poolmgr"}, Annotations: map[string]string{"executorInstanceId": "id"}},
			Spec:       corev1.PodSpec{AutomountServiceAccountToken: new(bool), Containers: []corev1.Container{{Name: "app", Image: "app"}}},
		}, metav1.CreateOptions{})
		testutil.Check(t, err)
	}
	suspend := func(value string) {
		_, err := c.Client.CoreV1().Namespaces().Patch(t.Context(), tenant, types.MergePatchType,
			[]byte(`{"metadata":{"labels":{"`+nswatch.SuspendedLabelKey+`":`+value+`}}}`), metav1.PatchOptions{})
		testutil.Check(t, err)
	}
	// The customer's own pod stays in the cluster, and is cached only while the tenant is served.
	await := func(executor *role, cached int) {
		t.Helper()
		testutil.Check(t, cluster.Eventually(t.Context(), func() error {
			list, err := pods.List(t.Context(), metav1.ListOptions{})
			keys, _ := executor.pods.GetIndexer().IndexKeys(cache.NamespaceIndex, tenant)
			if record, _ := executor.manager.Record(tenant); err != nil || len(list.Items) != 1 || list.Items[0].Name != "x" || len(keys) != cached || !record.IsActive() {
				return fmt.Errorf("%d pods, %q cached, and the tenant is %+v: %v", len(list.Items), keys, record, err)
			}
			return nil
		}))
	}

	first := startExecutor(t)
	first.awaitConfirmed(t, tenant)
	specialize()
	suspend(`"true"`)
	await(first, 0)
	suspend("null")
	await(first, 1)

	first.stop()
	specialize()
	suspend(`"true"`)
	second := startExecutor(t)
	await(second, 0)
	suspend("null")
	await(second, 1)
}

func TestStorageServiceAnnouncesItself(t *testing.T) {
	_, err := roles.Start(t.Context(), roles.Config{Config: (&role{}).config(t, nswatch.RoleStoragesvc)})
	testutil.Check(t, err)
	testutil.Check(t, cluster.Eventually(t.Context(), func() error {
		leases, err := c.Client.CoordinationV1().Leases(cluster.FissionNamespace).List(t.Context(),
			metav1.ListOptions{LabelSelector: "nswatch.fission.io/role=storagesvc"})
		if err == nil && (len(leases.Items) != 1 || !strings.Contains(leases.Items[0].Annotations["nswatch.fission.io/announcement"], `"v1.22.0"`)) {
			return fmt.Errorf("the Leases are %v", leases.Items)
		}
		return err
	}))
}
