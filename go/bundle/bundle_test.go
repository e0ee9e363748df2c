//go:build cgo

package bundle

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	metadatafake "k8s.io/client-go/metadata/fake"
	"k8s.io/client-go/tools/cache"

	"nswatch"
	"nswatch/informers"
	"nswatch/internal/faketime"
	"nswatch/native"
	"nswatch/nswatchtest"
	"nswatch/observe"
)

// rig is a role on the real core, with fake clients. Its first tenant is "a".
type rig struct {
	*Runtime
	cluster  *nswatchtest.Manager
	client   *fake.Clientset
	metadata *metadatafake.FakeMetadataClient
	options  nswatch.Options
	// former and formerErr are the core's answer to FormerTenants.
	former    []string
	formerErr error
}

type rigManager struct {
	*nswatchtest.Manager
	rig *rig
}

func (m rigManager) FormerTenants(context.Context) ([]string, error) {
	return m.rig.former, m.rig.formerErr
}

// start returns a role that has an informer, and so confirms its tenants.
func start(t *testing.T, role nswatch.Role, objects ...runtime.Object) *rig {
	r := open(t, Config{Role: role}, objects...)
	go r.Informer(r.client, &corev1.Service{}, 0, "").RunWithContext(t.Context())
	<-r.started
	return r
}

func open(t *testing.T, config Config, objects ...runtime.Object) *rig {
	t.Setenv("NSWATCH_STATUS_ADDR", statusOff)
	scheme := runtime.NewScheme()
	must(t, metav1.AddMetaToScheme(scheme))
	r := &rig{client: fake.NewClientset(), metadata: metadatafake.NewSimpleMetadataClient(scheme, objects...)}
	var err error
	r.Runtime, err = Start(t.Context(), Config{
		Role: config.Role, Version: "v1.22.0", HealthURL: config.HealthURL, Finalizer: config.Finalizer, ReconcilesRoutes: config.ReconcilesRoutes,
		Logger: slog.New(slog.DiscardHandler), metadata: r.metadata,
		Open: func(options nswatch.Options) (nswatch.NamespaceManager, error) {
			r.options, options.WaitForRole = options, ""
			// The fake leaves the environment unread.
			options.StaticNamespaces = strings.Fields(os.Getenv("FISSION_RESOURCE_NAMESPACES"))
			r.cluster = nswatchtest.New(t, options)
			r.cluster.List("a")
			return rigManager{r.cluster, r}, nil
		},
		Mounts: func(function any) (bool, bool) { return function.(metav1.Object).GetLabels()["secret"] != "", false },
	})
	must(t, err)
	eventually(t, func() bool { return r.tenants.Has("a") })
	return r
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if !waitUntil(ctx, condition) {
		t.Fatal("gave up waiting")
	}
}

func (r *rig) runPods(t *testing.T, keys ...string) cache.SharedIndexInformer {
	for _, key := range keys {
		namespace, name, _ := strings.Cut(key, "/")
		must(t, r.client.Tracker().Add(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: name, Labels: map[string]string{"owner": name},
		}, Status: corev1.PodStatus{ContainerStatuses: make([]corev1.ContainerStatus, 1)}}))
	}
	informer := r.Informer(r.client, &corev1.Pod{}, 0, "")
	go informer.RunWithContext(t.Context())
	r.WaitForCaches(t.Context())
	return informer
}

func TestDefaultsAndTheirSwitches(t *testing.T) {
	executor, router := start(t, nswatch.RoleExecutor), start(t, nswatch.RoleRouter)
	if o := executor.options; !o.Provision || o.WaitForRole != nswatch.RoleExecutor || o.Role != nswatch.RoleExecutor ||
		o.HostVersion != "v1.22.0" || o.Selector != "" || o.RemovalStrategy != nswatch.NamespaceRemovalStrategyChart {
		t.Errorf("the executor's options are %+v", o)
	}
	if router.options.Provision || executor.mode != informers.Auto {
		t.Errorf("the router provisions, or the mode is not Auto")
	}

	t.Setenv("NSWATCH_PROVISION", "false")
	t.Setenv("NSWATCH_WAIT_FOR_ROLE", " 0 ")
	t.Setenv("NSWATCH_REMOVAL_STRATEGY", "track-only")
	t.Setenv("NSWATCH_INFORMER_MODE", "namespaced")
	t.Setenv("NSWATCH_SELECTOR", "fission.io/managed")
	executor = start(t, nswatch.RoleExecutor)
	if o := executor.options; o.Provision || o.WaitForRole != "" || o.RemovalStrategy != "track-only" || o.Selector != "fission.io/managed" || executor.mode != informers.Namespaced {
		t.Errorf("the executor's options are %+v", o)
	}
}

func TestRoleExitsAfterAPanicInTheCore(t *testing.T) {
	if os.Getenv("PANICKING_ROLE") != "" {
		manager, inject, err := native.OpenInjected(settings{}.managerOptions(Config{}))
		must(t, err)
		_ = inject([]byte(`{"type":"PANIC"}`))
		<-manager.Done()
	}
	role := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name(), "-test.timeout", "1m")
	role.Env = append(os.Environ(), "PANICKING_ROLE=true")
	if out, _ := role.CombinedOutput(); role.ProcessState.ExitCode() != 1 || !strings.Contains(string(out), "can no longer follow tenants") {
		t.Errorf("%v:\n%s", role.ProcessState, out)
	}
}

func TestEveryBadSettingIsNamed(t *testing.T) {
	variables := []string{"NSWATCH_PROVISION", "NSWATCH_WAIT_FOR_ROLE", "NSWATCH_REMOVAL_STRATEGY", "NSWATCH_INFORMER_MODE", "NSWATCH_STATUS_ADDR"}
	for _, variable := range variables {
		t.Setenv(variable, "wrong\x1b")
	}
	_, err := Start(t.Context(), Config{})
	for _, variable := range variables {
		if err == nil || !strings.Contains(err.Error(), variable+` is "wrong\x1b": set it to`) {
			t.Errorf("%s: %v", variable, err)
		}
	}
}

func TestFissionsOwnTenancyIsRefused(t *testing.T) {
	for mode, isRefused := range map[string]bool{"": false, "static": false, "dynamic": true, "Cluster": true} {
		t.Setenv("FISSION_TENANCY_MODE", mode)
		if _, err := readSettings(); (err != nil) != isRefused || isRefused && !strings.Contains(err.Error(), "set tenancy.mode=static") {
			t.Errorf("with the mode %q: %v", mode, err)
		}
	}
}

func TestKeyPrefersTheNamespacesOwnEntry(t *testing.T) {
	m := map[string]int{"a": 1}
	if Key(m, "a") != "a" || Key(m, "b") != "b" {
		t.Error("a stock map's keys have changed")
	}
	if Collapse(m, 2); len(m) != 1 || m[Key(m, "a")] != 2 {
		t.Errorf("the map is %v", m)
	}
}

func TestPodsOfTenantsAndWorkingNamespaces(t *testing.T) {
	t.Setenv("FISSION_BUILDER_NAMESPACE", "builders")
	r := start(t, nswatch.RoleBuildermgr)
	informer := r.runPods(t, "a/buildermgr", "a/other", "builders/buildermgr", "stranger/buildermgr")
	if cached := Cached[corev1.Pod](t.Context(), r.Runtime); len(cached) != 2 {
		t.Errorf("%d pods are cached", len(cached))
	}
	for namespace, want := range map[string]string{"a": "a", "builders": "builders", "stranger": ""} {
		if found := r.BuilderPods(informer, namespace); len(found) != 1 || found[0].(*corev1.Pod).Namespace != want {
			t.Errorf("the builders of %s are %v", namespace, found)
		}
	}
}

func TestSecretsAreWatchedOnlyWhereAFunctionRefersToOne(t *testing.T) {
	r := start(t, nswatch.RoleExecutor)
	must(t, r.client.Tracker().Add(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "key"}}))
	secrets := r.Informer(r.client, &corev1.Secret{}, 0, "")
	go secrets.RunWithContext(t.Context())
	r.WaitForCaches(t.Context())
	holds := func(n int) { eventually(t, func() bool { return len(secrets.GetStore().List()) == n }) }
	function := func(name, secret string) any {
		return &metav1.ObjectMeta{Namespace: "a", Name: name, Labels: map[string]string{"secret": secret}}
	}

	handler := r.mountHandler()
	handler.OnAdd(function("plain", ""), false)
	if r.secretUsers.scope.Has("a") {
		t.Fatal("watched with no need")
	}
	handler.OnAdd(function("one", "key"), false)
	handler.OnAdd(function("two", "key"), false)
	handler.OnDelete(function("one", "key"))
	holds(1)
	handler.OnUpdate(nil, function("two", ""))
	holds(0)
	for _, action := range r.client.Actions() {
		if action.GetResource().Resource == "secrets" && action.GetNamespace() != "a" {
			t.Errorf("Secrets were read in %q", action.GetNamespace())
		}
	}
}

func TestEventsAreWatchedOnlyWhereThereAreFunctions(t *testing.T) {
	t.Setenv("FISSION_FUNCTION_NAMESPACE", "working")
	r := start(t, nswatch.RoleExecutor)
	r.cluster.Label("empty")
	for _, namespace := range []string{"a", "empty", "working"} {
		must(t, r.client.Tracker().Add(&corev1.Event{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "x"}}))
	}
	events := r.Informer(r.client, &corev1.Event{}, 0, "")
	go events.RunWithContext(t.Context())
	r.mountHandler().OnAdd(&metav1.ObjectMeta{Namespace: "a", Name: "function"}, false)
	eventually(t, func() bool { return len(events.GetStore().List()) >= 2 })
	for _, action := range r.client.Actions() {
		if namespace := action.GetNamespace(); action.GetResource().Resource == "events" && namespace != "a" && namespace != "working" {
			t.Errorf("Events were read in %q", namespace)
		}
	}
}

func TestPanicInAColdStartFailsThatRequest(t *testing.T) {
	r := start(t, nswatch.RoleExecutor)
	_, err := ColdStart(t.Context(), r.Runtime, "a", cache.ObjectName{}, func(context.Context) (int, error) { panic("no pool") })
	if err == nil || !strings.Contains(err.Error(), "no pool") {
		t.Errorf("got %v", err)
	}
}

func TestColdStart(t *testing.T) {
	r := start(t, nswatch.RoleExecutor)
	// Pods stand in for environments.
	environments := r.runPods(t, "a/env", "late/env")
	r.byKind["Environment"] = environments
	coldStart := func(namespace string, start func()) <-chan error {
		done := make(chan error, 1)
		go func() {
			_, err := ColdStart(t.Context(), r.Runtime, namespace, cache.NewObjectName(namespace, "env"), func(context.Context) (int, error) {
				start()
				return 0, nil
			})
			done <- err
		}()
		return done
	}

	stranger := coldStart("stranger", func() { t.Error("a stranger's function was started") })
	late := coldStart("late", func() {
		if _, cached, _ := environments.GetStore().GetByKey("late/env"); !cached {
			t.Error("started before the environment was in")
		}
	})
	r.cluster.Label("late")
	must(t, <-late)

	began := make(chan struct{})
	leaver := coldStart("a", func() {
		close(began)
		<-t.Context().Done()
	})
	<-began
	r.cluster.Unlabel("a")
	for _, done := range []<-chan error{leaver, stranger} {
		if err := <-done; !errors.Is(err, ErrNotTenant) {
			t.Errorf("got %v", err)
		}
	}
}

func TestPatientWatchOutlastsFailuresAndEndsWithItsTrigger(t *testing.T) {
	r := start(t, nswatch.RoleKubewatcher)
	source := watch.NewRaceFreeFake()
	source.Add(&corev1.Pod{})
	var tries atomic.Int32
	var stopped atomic.Bool
	events := r.PatientWatch(t.Context(), stopped.Load, func() (watch.Interface, error) {
		if tries.Add(1) < 3 {
			return nil, errors.New("down")
		}
		return source, nil
	}).ResultChan()
	if event := <-events; event.Type != watch.Added {
		t.Fatalf("got %v", event)
	}
	stopped.Store(true)
	source.Add(&corev1.Pod{})
	if event, open := <-events; open || !source.IsStopped() {
		t.Errorf("a stopped trigger got %v", event)
	}
}

func TestLoopsLeaveABusyServerAlone(t *testing.T) {
	r := &Runtime{config: Config{Logger: slog.New(slog.DiscardHandler)}}
	busy, never := apierrors.NewTooManyRequests("busy", 40), func() bool { return false }
	// keepWatching opens a watch again as soon as it ends, as Fission does.
	keepWatching := func(ctx context.Context, open func() (watch.Interface, error)) {
		for ctx.Err() == nil {
			w := r.PatientWatch(ctx, never, open)
			select {
			case <-w.ResultChan():
			case <-ctx.Done():
			}
			w.Stop()
		}
	}
	for name, c := range map[string]struct {
		most int32
		loop func(ctx context.Context, try func())
	}{
		"start-up": {2, func(ctx context.Context, try func()) {
			_ = r.retryUntilDone(ctx, "start", func(context.Context) error { try(); return busy })
		}},
		"a refused watch": {2, func(ctx context.Context, try func()) {
			keepWatching(ctx, func() (watch.Interface, error) { try(); return nil, busy })
		}},
		"a watch that is cut off": {2, func(ctx context.Context, try func()) {
			keepWatching(ctx, func() (watch.Interface, error) {
				try()
				w := watch.NewRaceFreeFake()
				w.Error(&busy.ErrStatus)
				return w, nil
			})
		}},
		"a watch that ends at once": {61, func(ctx context.Context, try func()) {
			keepWatching(ctx, func() (watch.Interface, error) { try(); return watch.NewEmptyWatch(), nil })
		}},
	} {
		t.Run(name, func(t *testing.T) {
			faketime.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				var tries atomic.Int32
				c.loop(ctx, func() {
					if tries.Add(1) > 100 {
						cancel()
					}
				})
				if n := tries.Load(); n < 2 || n > c.most {
					t.Errorf("%d tries in a minute", n)
				}
			})
		})
	}
}

func TestReadinessWaitsForCachesAndTheRolesOwnProbe(t *testing.T) {
	var serving atomic.Bool
	probe := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !serving.Load() {
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	defer probe.Close()
	r := open(t, Config{Role: nswatch.RoleRouter, HealthURL: probe.URL})
	handler := r.statusHandler(observe.NewCollector(r.manager))
	expect := func(path, peer string, status int, text string) {
		t.Helper()
		request, response := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
		request.RemoteAddr = peer
		if handler.ServeHTTP(response, request); response.Code != status || !strings.Contains(response.Body.String(), text) {
			t.Errorf("%s: %d %s", path, response.Code, response.Body)
		}
	}

	const pod, local = "10.0.0.7:1", "127.0.0.1:1"
	expect("/readyz", pod, http.StatusServiceUnavailable, "not all in")
	r.runPods(t)
	expect("/readyz", pod, http.StatusServiceUnavailable, "not serving yet")
	serving.Store(true)
	expect("/readyz", pod, http.StatusOK, "ok")
	eventually(t, func() bool { return r.phase("a") == nswatch.NamespacePhaseActive })
	expect("/metrics", pod, http.StatusOK, `nswatch_tenants{phase="active"} 1`)
	expect("/status", pod, http.StatusForbidden, "port-forward")
	expect("/status", local, http.StatusOK, `"synced":true`)
}
