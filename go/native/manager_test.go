package native_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"nswatch"
	"nswatch/internal/testutil"
	"nswatch/native"
	"nswatch/nswatchtest"
)

type record = nswatch.NamespaceRecord

var (
	quiet    = slog.New(slog.DiscardHandler)
	dispatch = nswatch.Options{RemovalStrategy: nswatch.NamespaceRemovalStrategyDispatchRemove, Logger: quiet}
)

type journal struct {
	mu    sync.Mutex
	lines []string
}

func (j *journal) subscriber(prefix string) nswatch.Funcs {
	return nswatch.Funcs{EventFunc: func(_ context.Context, event nswatch.NamespaceEvent) error {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.lines = append(j.lines, strings.TrimSpace(fmt.Sprint(prefix, " ", event.Type, " ", event.Record.Name, " ", event.Record.Reason)))
		return nil
	}}
}

func (j *journal) expect(t *testing.T, want ...string) {
	t.Helper()
	j.mu.Lock()
	defer j.mu.Unlock()
	equal(t, j.lines, want...)
	j.lines = nil
}

func equal(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func fails(t *testing.T, err, kind error, mention string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), mention) {
		t.Fatalf("got %v, want %v that mentions %q", err, kind, mention)
	}
}

func subscribe(t *testing.T, m nswatch.NamespaceManager, name string, s nswatch.NamespaceSubscriber, options ...nswatch.SubscribeOption) nswatch.Subscription {
	t.Helper()
	subscription, err := m.Subscribe(name, s, options...)
	testutil.Check(t, err)
	return subscription
}

func phase(m nswatch.NamespaceManager, name string) nswatch.NamespacePhase {
	found, _ := m.Record(name)
	return found.Phase
}

func TestSubscribersHearInOrderAndLetGoInReverse(t *testing.T) {
	m, j := nswatchtest.New(t, dispatch), &journal{}
	subscribe(t, m, "executor", j.subscriber("executor"))
	subscribe(t, m, "router", j.subscriber("router"), nswatch.After("executor"))
	m.Label("a")
	j.expect(t, "executor added a", "router added a")
	m.Unlabel("a")
	j.expect(t, "router removed a unlabelled", "router released a unlabelled", "executor removed a unlabelled", "executor released a unlabelled")
	if found, _ := m.Record("a"); !found.IsTerminal() || found.Reason != nswatch.ReasonUnlabelled {
		t.Fatalf("record: %+v", found)
	}
}

func TestTrackOnlyServesAnUnlabelledTenantUntilItIsDeleted(t *testing.T) {
	m, j := nswatchtest.New(t, nswatch.Options{}), &journal{}
	subscribe(t, m, "s", j.subscriber(""))
	m.List("a")
	m.Unlabel("a")
	if found, _ := m.Record("a"); found.Phase != nswatch.NamespacePhaseRetained || !found.IsActive() || !m.IsTenant("a") {
		t.Fatalf("record: %+v", found)
	}
	m.Delete("a")
	j.expect(t, "added a", "released a deleted")
}

func TestTheDispatchMethodsReturnOnceSubscribersHaveAnswered(t *testing.T) {
	m, j := nswatchtest.New(t, nswatch.Options{}), &journal{}
	subscribe(t, m, "s", j.subscriber(""), nswatch.WithConcurrency(1))
	testutil.Check(t, m.Bootstrap(t.Context(), "z", "b"))
	testutil.Check(t, m.DispatchAdd(t.Context(), "a"))
	testutil.Check(t, m.DispatchAdd(t.Context(), "a"))
	equal(t, m.Snapshot(), "a", "b", "z")
	testutil.Check(t, m.DispatchResync(t.Context(), "b"))
	testutil.Check(t, m.DispatchRemove(t.Context(), "a"))
	testutil.Check(t, m.DispatchRemove(t.Context(), "never-added"))
	testutil.Check(t, m.DispatchResync(t.Context(), ""))
	j.expect(t, "added z", "added b", "added a", "resynced b", "removed a manual", "released a manual", "resynced b", "resynced z")

	fails(t, m.DispatchRemove(t.Context(), "z"), nswatch.ErrConflict, "static")
	fails(t, m.DispatchResync(t.Context(), "unknown"), nswatch.ErrNotFound, "unknown")
	fails(t, m.Bootstrap(t.Context(), "fine", "Not_Fine"), nswatch.ErrInvalidArgument, "Not_Fine")
	fails(t, m.DispatchAdd(t.Context(), "b\x00ad"), nswatch.ErrInvalidArgument, "NUL")
	fails(t, m.DispatchAdd(t.Context(), "\xff"), nswatch.ErrInvalidArgument, "UTF-8")
	equal(t, m.Snapshot(), "b", "z")
}

func TestAddNamespaceReportsANewTenantToOneCallerOnly(t *testing.T) {
	m := nswatchtest.New(t, dispatch)
	var winners atomic.Int32
	var callers sync.WaitGroup
	for range 16 {
		callers.Go(func() {
			if isNew, err := m.AddNamespace("a"); err != nil || !m.IsTenant("a") {
				t.Errorf("not a tenant after the add: %v", err)
			} else if isNew {
				winners.Add(1)
			}
		})
	}
	callers.Wait()
	if winners.Load() != 1 {
		t.Fatalf("%d callers were told that the tenant is new", winners.Load())
	}
}

func TestTheSnapshotIsTheCallersAndTakesFissionsOptions(t *testing.T) {
	t.Setenv("FISSION_BUILDER_NAMESPACE", "builder")
	t.Setenv("FISSION_FUNCTION_NAMESPACE", "c")
	t.Setenv("FISSION_DEFAULT_NAMESPACE", "")
	m := nswatchtest.New(t, dispatch)
	m.List("c", "a")
	m.Snapshot()[0] = "scribbled"
	equal(t, m.SnapshotWithOptions(nswatch.WithBuilderNs(), nswatch.WithFunctionNs(), nswatch.WithDefaultNs()), "a", "builder", "c")
	equal(t, m.Snapshot(), "a", "c")
}

func TestStaticNamespacesComeFromTheEnvironment(t *testing.T) {
	t.Setenv("FISSION_DEFAULT_NAMESPACE", "main")
	t.Setenv("FISSION_RESOURCE_NAMESPACES", "b,a,b,")
	m, _, err := native.OpenInjected(nswatch.Options{})
	testutil.Check(t, err)
	equal(t, m.Snapshot(), "a", "b", "main")
	if found, _ := m.Record("a"); !found.HasSource(nswatch.NamespaceSourceEnv) {
		t.Fatalf("record: %+v", found)
	}
	testutil.Check(t, m.Close())

	t.Setenv("FISSION_RESOURCE_NAMESPACES", "a, b")
	_, _, err = native.OpenInjected(nswatch.Options{})
	fails(t, err, nswatch.ErrInvalidArgument, `FISSION_RESOURCE_NAMESPACES: " b"`)
}

func TestAHandlerSeesItsOwnTenantInALongList(t *testing.T) {
	m := nswatchtest.New(t, dispatch)
	var seen atomic.Int32
	subscribe(t, m, "s", nswatch.Funcs{AddFunc: func(_ context.Context, tenant record) error {
		if m.IsTenant(tenant.Name) {
			seen.Add(1)
		}
		return nil
	}})
	names := make([]string, 3000)
	for i := range names {
		names[i] = fmt.Sprintf("t%04d", i)
	}
	m.List(names...)
	if int(seen.Load()) != len(names) {
		t.Fatalf("%d of %d handlers saw their tenant", seen.Load(), len(names))
	}
	m.List(names[:5]...)
	equal(t, m.Snapshot(), names[:5]...)
}

func TestTheContextLastsFromTheFirstTryUntilTheRelease(t *testing.T) {
	m := nswatchtest.New(t, dispatch)
	contexts := make(chan context.Context, 3)
	var tries atomic.Int32
	subscription := subscribe(t, m, "s", nswatch.Funcs{
		AddFunc: func(ctx context.Context, _ record) error {
			contexts <- ctx
			if tries.Add(1) == 1 {
				return errors.New("not yet")
			}
			return nil
		},
		RemoveFunc:  func(ctx context.Context, _ record) error { return ctx.Err() },
		ReleaseFunc: func(ctx context.Context, _ record) error { return ctx.Err() },
	}, nswatch.WithRetry(time.Millisecond, time.Millisecond))
	m.Label("a")
	first, retry := <-contexts, <-contexts
	if first != retry || first.Err() != nil {
		t.Fatal("a retry got another context, or an ended one")
	}
	m.Recreate("a")
	successor := <-contexts
	if first.Err() == nil || successor.Err() != nil {
		t.Fatalf("after a recreation: old %v, new %v", first.Err(), successor.Err())
	}
	subscription.Unsubscribe()
	subscription.Unsubscribe()
	<-successor.Done()
	<-subscription.Done()
}

type nilError struct{ text string }

func (e *nilError) Error() string { return e.text }

func TestEveryWayOfFailingIsRetriedForThatTenantAlone(t *testing.T) {
	for mention, fail := range map[string]func() error{
		"plain":               func() error { return errors.New("plain\x00\xff") },
		"panicked: boom":      func() error { panic("boom") },
		"nil pointer":         func() error { return (*nilError)(nil) },
		"ended its goroutine": func() error { runtime.Goexit(); return nil },
	} {
		m := nswatchtest.New(t, dispatch)
		var mended atomic.Bool
		subscribe(t, m, "s", nswatch.Funcs{AddFunc: func(_ context.Context, tenant record) error {
			if tenant.Name == "bad" && !mended.Load() {
				return fail()
			}
			return nil
		}}, nswatch.WithRetry(time.Millisecond, 5*time.Millisecond))
		fails(t, m.DispatchAdd(t.Context(), "bad"), nswatch.ErrDelivery, mention)
		testutil.Check(t, m.DispatchAdd(t.Context(), "good"))
		mended.Store(true)
		testutil.Eventually(t, func() bool { return phase(m, "bad") == nswatch.NamespacePhaseActive })
	}
}

func TestAFinalErrorWaitsForAResync(t *testing.T) {
	m := nswatchtest.New(t, dispatch)
	var tries atomic.Int32
	subscribe(t, m, "s", nswatch.Funcs{AddFunc: func(context.Context, record) error {
		if tries.Add(1) == 1 {
			return fmt.Errorf("wrapped: %w", nswatch.Final(errors.New("no")))
		}
		return nil
	}})
	m.Label("a")
	want := nswatch.SubscriberState{Subscriber: "s", Tenant: "a", Phase: nswatch.SubscriberGaveUp, Failures: 1, LastError: "wrapped: no"}
	if status := m.Status(); !slices.Equal(status.Problems, []nswatch.SubscriberState{want}) || status.Tenants[nswatch.NamespacePhaseFailed] != 1 {
		t.Fatalf("status: %+v", status)
	}
	testutil.Check(t, m.DispatchResync(t.Context(), "a"))
	counters := m.Status().Subscribers[0]
	if counters.Delivered != 1 || counters.Failures != 1 || counters.Latency[len(counters.Latency)-1].Count != 1 {
		t.Fatalf("counters: %+v", counters)
	}
}

func TestAHungHandlerIsReportedAndHoldsUpNobody(t *testing.T) {
	m := nswatchtest.New(t, dispatch)
	subscribe(t, m, "s", nswatch.Funcs{AddFunc: func(ctx context.Context, tenant record) error {
		if tenant.Name == "hangs" {
			<-ctx.Done()
		}
		return nil
	}}, nswatch.WithConcurrency(1), nswatch.WithStuckAfter(20*time.Millisecond))
	fails(t, m.DispatchAdd(t.Context(), "hangs"), nswatch.ErrDelivery, "s on hangs (stuck)")
	m.Label("other")
	testutil.Eventually(t, func() bool { return phase(m, "other") == nswatch.NamespacePhaseActive })
}

func TestAnAddThatWaitsOnItsContextDoesNotBlockTheNextTenantOfThatName(t *testing.T) {
	m := nswatchtest.New(t, dispatch)
	subscribe(t, m, "s", nswatch.Funcs{
		AddFunc: func(ctx context.Context, tenant record) error {
			if tenant.UID == "uid-1" {
				<-ctx.Done()
			}
			return ctx.Err()
		},
		RemoveFunc: func(ctx context.Context, _ record) error { return ctx.Err() },
	}, nswatch.WithStuckAfter(time.Millisecond))
	m.Label("a")
	m.Recreate("a")
	testutil.Eventually(t, func() bool { return phase(m, "a") == nswatch.NamespacePhaseActive })
}

func TestAHandlerMayCallAnything(t *testing.T) {
	m := nswatchtest.New(t, dispatch)
	self, result := make(chan nswatch.Subscription, 1), make(chan error, 1)
	self <- subscribe(t, m, "s", nswatch.Funcs{AddFunc: func(_ context.Context, tenant record) error {
		if tenant.Name != "a" {
			return nil
		}
		ctx := context.Background()
		_, err := m.Subscribe("inner", nswatch.Funcs{})
		err = errors.Join(err, m.DispatchAdd(ctx, "b"), m.DispatchAdd(ctx, "a"), m.DispatchResync(ctx, ""))
		if m.WaitSettled(ctx) == nil || len(m.Snapshot()) != 2 {
			err = errors.New("a handler waited for itself, or missed its own add")
		}
		(<-self).Unsubscribe()
		result <- errors.Join(err, m.Close())
		return nil
	}}, nswatch.WithConcurrency(1), nswatch.WithStuckAfter(time.Hour))
	_, err := m.AddNamespace("a")
	testutil.Check(t, err)
	testutil.Check(t, <-result)
	<-m.Done()
}

func TestOnlyTheHandlersOwnGoroutineIsSparedTheWait(t *testing.T) {
	m := nswatchtest.New(t, dispatch)
	var deep func(int) error
	deep = func(frames int) error {
		if frames > 0 {
			return deep(frames - 1)
		}
		return m.DispatchAdd(context.Background(), "a")
	}
	kept := make(chan context.Context, 1)
	subscribe(t, m, "s", nswatch.Funcs{AddFunc: func(ctx context.Context, tenant record) error {
		if tenant.Name == "refused" {
			return nswatch.Final(errors.New("no"))
		}
		kept <- ctx
		return deep(1000)
	}}, nswatch.WithStuckAfter(5*time.Second))
	testutil.Check(t, m.DispatchAdd(t.Context(), "a"))
	fails(t, m.DispatchAdd(<-kept, "refused"), nswatch.ErrDelivery, "s on refused")
}

// onlyThree has the methods of NamespaceSubscriber, and no other.
type onlyThree struct{ nswatch.NamespaceSubscriber }

func TestASubscriberThatCannotHearReleasesGetsOneRemoval(t *testing.T) {
	for _, options := range []nswatch.Options{{Logger: quiet}, dispatch} {
		m := nswatchtest.New(t, options)
		removals, contexts := make(chan string, 10), make(chan context.Context, 10)
		handlers := func(name string) nswatch.Funcs {
			var tries atomic.Int32
			return nswatch.Funcs{RemoveFunc: func(ctx context.Context, tenant record) error {
				if tries.Add(1) == 1 {
					return errors.New("not yet")
				}
				removals <- fmt.Sprint(name, " ", tenant.Reason, " ", ctx.Err())
				contexts <- ctx
				return nil
			}}
		}
		pointer, hearing := handlers("pointer"), handlers("hearing")
		hearing.ReleaseFunc = func(context.Context, record) error { return nil }
		subscribe(t, m, "funcs", handlers("funcs"))
		subscribe(t, m, "methods", onlyThree{handlers("methods")})
		subscribe(t, m, "pointer", &pointer)
		subscribe(t, m, "hearing", hearing)
		m.Label("a")
		m.Delete("a")
		testutil.Eventually(t, func() bool { return phase(m, "a") == nswatch.NamespacePhaseRemoved })

		var heard []string
		for len(removals) > 0 {
			heard = append(heard, <-removals)
			if ctx := <-contexts; ctx.Err() == nil {
				t.Error("a context has outlived its tenant")
			}
		}
		want := []string{"funcs deleted <nil>", "methods deleted <nil>", "pointer deleted <nil>"}
		if options.RemovalStrategy != "" {
			want = slices.Insert(want, 1, "hearing deleted <nil>")
		}
		equal(t, slices.Sorted(slices.Values(heard)), want...)
	}
}

func TestAPanicInTheCoreIsReported(t *testing.T) {
	heard := make(chan error)
	m, inject, err := native.OpenInjected(nswatch.Options{Logger: quiet, OnPanic: func(err error) { heard <- err }})
	testutil.Check(t, err)
	testutil.Check(t, inject([]byte(`{"type":"LIST","items":[]}`)))
	fails(t, inject([]byte(`{"type":"PANIC"}`)), nswatch.ErrPanic, "injected")
	fails(t, <-heard, nswatch.ErrPanic, "injected")
	fails(t, m.WaitSynced(t.Context()), nswatch.ErrPanic, "injected")
	testutil.Check(t, m.Close())
	<-m.Done()
}

func TestAClosedManagerRefusesCallsAndKeepsItsLastSnapshot(t *testing.T) {
	m := nswatchtest.New(t, dispatch)
	m.Label("a")
	waiting := make(chan error)
	go func() { waiting <- m.WaitSynced(context.Background()) }()
	testutil.Check(t, m.Close())
	_, subscribeErr := m.Subscribe("late", nswatch.Funcs{})
	for _, err := range []error{<-waiting, m.Close(), subscribeErr, m.DispatchAdd(t.Context(), "b")} {
		fails(t, err, nswatch.ErrClosed, "closed")
	}
	if !m.IsTenant("a") || m.Status().Healthy {
		t.Fatal("a closed manager lost its tenant, or is healthy")
	}
}

func TestSyncedAndHealthyAreSeparateAndAWaitSaysWhy(t *testing.T) {
	m := nswatchtest.New(t, dispatch)
	m.List("a")
	m.Outage("the server is away")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	testutil.Check(t, m.WaitSynced(ctx))
	fails(t, m.WaitHealthy(ctx), context.Canceled, "the server is away")
	equal(t, m.Snapshot(), "a")
}

func TestARoleHearsOfATenantOnlyOnceItHasRights(t *testing.T) {
	options := dispatch
	options.WaitForRole, options.StaticNamespaces = nswatch.RoleRouter, []string{"static"}
	m, j := nswatchtest.New(t, options), &journal{}
	subscribe(t, m, "s", j.subscriber(""))
	m.List("a")
	j.expect(t, "added static")
	if m.IsTenant("a") || phase(m, "a") != nswatch.NamespacePhaseDiscovered {
		t.Fatal("the tenant was served before the grant")
	}
	m.Grant("a")
	m.Recreate("a")
	j.expect(t, "added a", "removed a recreated", "released a recreated")
}

func TestOnlyKeptLabelsAreCarriedAndAChangeIsAResync(t *testing.T) {
	m, j := nswatchtest.New(t, nswatch.Options{Selector: "team in (x,y)", KeepLabels: []string{"plan"}}), &journal{}
	subscribe(t, m, "s", j.subscriber(""))
	for _, labels := range []map[string]string{
		{"team": "z"}, {"team": "x", "plan": "free"}, {"team": "y", "plan": "free"}, {"team": "y", "plan": "paid"},
	} {
		m.Apply(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: labels}})
	}
	j.expect(t, "added a", "resynced a")
	if found, _ := m.Record("a"); len(found.Labels) != 1 || found.Labels["plan"] != "paid" {
		t.Fatalf("labels: %v", found.Labels)
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	t.Setenv("KUBECONFIG", t.TempDir()+"/absent")
	for mention, options := range map[string]nswatch.Options{
		"at most one":     {Kubeconfig: "a", InCluster: true},
		"no contexts":     {RESTConfig: &rest.Config{Host: "127.0.0.1:1"}, Context: "c"},
		"is empty":        {KubeconfigData: []byte{}},
		"RemovalStrategy": {RemovalStrategy: "drop"},
		"selector":        {Selector: "a=b c"},
		"wait_for_role":   {WaitForRole: "admin"},
		"StaleAfter":      {StaleAfter: -time.Second},
		"keep_labels":     {KeepLabels: []string{"a b"}},
	} {
		_, err := native.Open(options)
		fails(t, err, nswatch.ErrInvalidArgument, mention)
	}
	_, err := native.Open(nswatch.Options{})
	fails(t, err, nswatch.ErrConfig, "KUBECONFIG")

	m := nswatchtest.New(t, dispatch)
	subscribe(t, m, "s", nswatch.Funcs{})
	_, err = m.Subscribe("s", nswatch.Funcs{})
	fails(t, err, nswatch.ErrConflict, `"s"`)
	_, err = m.Subscribe("t", nswatch.Funcs{}, nswatch.After("nobody"))
	fails(t, err, nswatch.ErrNotFound, `"nobody"`)
}

func TestAThousandManagersLeakNothing(t *testing.T) {
	count := func(directory string) int {
		entries, err := os.ReadDir(directory)
		testutil.Check(t, err)
		return len(entries)
	}
	descriptors, goroutines := count("/proc/self/fd"), runtime.NumGoroutine()
	for range 1000 {
		m, _, err := native.OpenInjected(nswatch.Options{})
		testutil.Check(t, err)
		subscribe(t, m, "s", nswatch.Funcs{})
		testutil.Check(t, m.Close())
		<-m.Done()
	}
	testutil.Eventually(t, func() bool {
		return count("/proc/self/fd") <= descriptors+2 && runtime.NumGoroutine() <= goroutines
	})
}
