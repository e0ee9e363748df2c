package compat_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"nswatch"
	"nswatch/fission"
	"nswatch/fission/buildermgr"
	"nswatch/fission/executor"
	"nswatch/fission/router"
	"nswatch/informers"
	"nswatch/native"
	"nswatch/nswatchtest"
	"nswatch/observe"
)

var dispatchRemove = nswatch.Options{RemovalStrategy: nswatch.NamespaceRemovalStrategyDispatchRemove}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

type diary chan string

func (d diary) hooks(who string) fission.Hooks {
	note := func(what string) fission.Hook {
		return func(_ context.Context, namespace string) error { d <- who + what + namespace; return nil }
	}
	return fission.Hooks{Add: note("+"), Remove: note("-")}
}

func (d diary) read() (lines []string) {
	for len(d) > 0 {
		lines = append(lines, <-d)
	}
	return lines
}

func listen(t *testing.T, m nswatch.NamespaceManager) diary {
	heard := make(diary, 100)
	_, err := m.Subscribe("listener", nswatch.Funcs{EventFunc: func(_ context.Context, e nswatch.NamespaceEvent) error {
		heard <- strings.TrimSpace(fmt.Sprintf("%s %s %s", e.Type, e.Record.Name, e.Record.Reason))
		return nil
	}}, nswatch.WithConcurrency(1), nswatch.WithStuckAfter(time.Minute), nswatch.WithRetry(time.Millisecond, time.Second))
	must(t, err)
	return heard
}

func TestDispatchRemove(t *testing.T) {
	m, ctx := nswatchtest.New(t, dispatchRemove), t.Context()
	heard := listen(t, m)
	m.List("a")
	m.Unlabel("a")
	m.Label("a")
	m.Recreate("a")
	m.Terminate("a")
	must(t, m.DispatchAdd(ctx, "b"))
	must(t, m.DispatchResync(ctx, "b"))
	must(t, m.DispatchRemove(ctx, "b"))
	must(t, m.WaitSettled(ctx))
	same(t, heard.read(), []string{
		"added a", "removed a unlabelled", "released a unlabelled",
		"added a", "removed a recreated", "released a recreated",
		"added a", "removed a terminating", "released a terminating",
		"added b", "resynced b", "removed b manual", "released b manual",
	})
}

func TestTheDefaultIsTrackOnly(t *testing.T) {
	m := nswatchtest.New(t, nswatch.Options{})
	heard := listen(t, m)
	m.List("a")
	m.Unlabel("a")
	record, err := m.Record("a")
	must(t, err)
	same(t, record.Phase, nswatch.NamespacePhaseRetained)
	t.Setenv("FISSION_BUILDER_NAMESPACE", "b")
	t.Setenv("FISSION_DEFAULT_NAMESPACE", "d")
	t.Setenv("FISSION_FUNCTION_NAMESPACE", "f")
	same(t, m.SnapshotWithOptions(nswatch.WithFunctionNs(), nswatch.WithBuilderNs(), nswatch.WithDefaultNs()), []string{"a", "b", "d", "f"})
	m.Delete("a")
	same(t, heard.read(), []string{"added a", "released a deleted"})
}

func TestKindsOfError(t *testing.T) {
	m, ctx := nswatchtest.New(t, dispatchRemove), t.Context()
	is := func(err, kind error) {
		t.Helper()
		if !errors.Is(err, kind) {
			t.Errorf("got %v, want %v", err, kind)
		}
	}
	must(t, m.Bootstrap(ctx, "static"))
	is(m.DispatchRemove(ctx, "static"), nswatch.ErrConflict)
	is(m.DispatchAdd(ctx, "Not A Name"), nswatch.ErrInvalidArgument)
	_, err := m.Record("unknown")
	is(err, nswatch.ErrNotFound)
	_, err = native.Open(nswatch.Options{KubeconfigData: []byte("{")})
	is(err, nswatch.ErrConfig)
	_, err = m.Subscribe("refuser", nswatch.Funcs{AddFunc: func(context.Context, nswatch.NamespaceRecord) error {
		return nswatch.Final(errors.New("no"))
	}})
	must(t, err)
	is(m.DispatchAdd(ctx, "a"), nswatch.ErrDelivery)
	must(t, m.Close())
	is(m.Close(), nswatch.ErrClosed)
}

func TestMetricsAndProbes(t *testing.T) {
	m := nswatchtest.New(t, dispatchRemove)
	listen(t, m)
	handler := observe.Handler(m)
	probe := func(path string) int {
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
		return answer.Code
	}
	same(t, []int{probe("/readyz"), probe("/healthz"), probe("/status")}, []int{503, 503, 200})
	m.List("a")
	same(t, []int{probe("/readyz"), probe("/healthz")}, []int{200, 200})
	m.Outage("down")
	same(t, []int{probe("/readyz"), probe("/healthz")}, []int{200, 503})

	registry := prometheus.NewPedanticRegistry()
	must(t, registry.Register(observe.NewCollector(m)))
	families, err := registry.Gather()
	must(t, err)
	var series []string
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			line := family.GetType().String() + " " + family.GetName()
			for _, label := range metric.GetLabel() {
				line += " " + label.GetName() + "=" + label.GetValue()
			}
			series = append(series, line)
		}
	}
	for _, want := range []string{
		"GAUGE nswatch_synced",
		"GAUGE nswatch_healthy",
		"GAUGE nswatch_watch_staleness_seconds",
		"COUNTER nswatch_relists_total",
		"GAUGE nswatch_tenants phase=discovered",
		"GAUGE nswatch_tenants phase=registering",
		"GAUGE nswatch_tenants phase=active",
		"GAUGE nswatch_tenants phase=failed",
		"GAUGE nswatch_tenants phase=retained",
		"GAUGE nswatch_tenants phase=deregistering",
		"GAUGE nswatch_tenants phase=removed",
		"HISTOGRAM nswatch_delivery_duration_seconds subscriber=listener",
		"COUNTER nswatch_delivery_failures_total subscriber=listener",
		"GAUGE nswatch_deliveries state=queued subscriber=listener",
		"GAUGE nswatch_deliveries state=running subscriber=listener",
		"GAUGE nswatch_deliveries state=stuck subscriber=listener",
	} {
		if !slices.Contains(series, want) {
			t.Errorf("%q is not among %q", want, series)
		}
	}
}

func TestFissionsRoles(t *testing.T) {
	heard := make(diary, 100)
	for want, role := range map[string]nswatch.NamespaceSubscriber{
		"resolver+a accounts+a poolmgr+a poolmgr-a resolver-a": executor.NewNamespaceSubscriber(executor.Config{
			Resolver: heard.hooks("resolver"), EnsureNamespaceSA: heard.hooks("accounts").Add,
			Types: map[string]fission.Hooks{"poolmgr": heard.hooks("poolmgr")},
		}),
		"resolver+a triggers+a triggers-a resolver-a": router.NewNamespaceSubscriber(router.Config{
			Resolver: heard.hooks("resolver"), Triggers: heard.hooks("triggers"),
		}),
		"environments+a packages+a packages-a environments-a": buildermgr.NewNamespaceSubscriber(buildermgr.Config{
			Environments: heard.hooks("environments"), Packages: heard.hooks("packages"),
		}),
	} {
		m := nswatchtest.New(t, dispatchRemove)
		_, err := m.Subscribe("role", role)
		must(t, err)
		m.List("a")
		m.Unlabel("a")
		same(t, strings.Join(heard.read(), " "), want)
	}
}

func TestInformers(t *testing.T) {
	for _, mode := range []informers.Mode{informers.Cluster, informers.Namespaced} {
		client := fake.NewClientset(
			&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "pod"}},
			&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "b", Name: "pod"}})
		m := nswatchtest.New(t, dispatchRemove)
		m.List("a")
		factory := informers.NewSharedInformerFactoryForNamespaces(client, informers.Follow(m), informers.Options{Mode: mode})
		pods := factory.Core().V1().Pods().Informer().GetStore()
		factory.Start(t.Context().Done())
		eventually(t, "only a's pod is there", func() bool { return slices.Equal(pods.ListKeys(), []string{"a/pod"}) })
		m.List("b")
		eventually(t, "only b's pod is there", func() bool { return slices.Equal(pods.ListKeys(), []string{"b/pod"}) })
	}
}
