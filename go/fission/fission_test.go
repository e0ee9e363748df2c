package fission_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"nswatch"
	"nswatch/fission"
	"nswatch/fission/buildermgr"
	"nswatch/fission/executor"
	"nswatch/fission/router"
	"nswatch/nswatchtest"
)

const (
	trackOnly      = nswatch.NamespaceRemovalStrategyTrackOnly
	dispatchRemove = nswatch.NamespaceRemovalStrategyDispatchRemove
)

// journal records hook calls as "+component/namespace" and "-component/namespace".
type journal struct {
	mu       sync.Mutex
	calls    []string
	faults   map[string][]error
	contexts []context.Context
}

var (
	errPassing = errors.New("passing fault")
	errPanic   = errors.New("panic instead")
)

func (j *journal) hook(label string) fission.Hook {
	return func(ctx context.Context, namespace string) error {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.calls = append(j.calls, label+"/"+namespace)
		j.contexts = append(j.contexts, ctx)
		if len(j.faults[label]) == 0 {
			return nil
		}
		err := j.faults[label][0]
		j.faults[label] = j.faults[label][1:]
		if errors.Is(err, errPanic) {
			panic("boom")
		}
		return err
	}
}

func (j *journal) hooks(name string) fission.Hooks {
	return fission.Hooks{Add: j.hook("+" + name), Remove: j.hook("-" + name)}
}

func (j *journal) executor() nswatch.NamespaceSubscriber {
	return executor.NewNamespaceSubscriber(executor.Config{
		Resolver:          j.hooks("resolver"),
		EnsureNamespaceSA: j.hook("ensure"),
		Types:             map[string]fission.Hooks{"pool": j.hooks("pool"), "deploy": j.hooks("deploy")},
	})
}

// expect waits for the calls since the last expect, given with spaces between.
func (j *journal) expect(t *testing.T, calls string) {
	t.Helper()
	want := strings.Fields(calls)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		j.mu.Lock()
		got := j.calls
		if len(got) >= len(want) || time.Now().After(deadline) {
			j.calls = nil
			j.mu.Unlock()
			if !slices.Equal(got, want) {
				t.Fatalf("calls:\n got %v\nwant %v", got, want)
			}
			return
		}
		j.mu.Unlock()
	}
}

func subscribe(t *testing.T, strategy nswatch.NamespaceRemovalStrategy, subscriber nswatch.NamespaceSubscriber) *nswatchtest.Manager {
	t.Helper()
	m := nswatchtest.New(t, nswatch.Options{RemovalStrategy: strategy})
	if _, err := m.Subscribe("role", subscriber, nswatch.WithRetry(time.Millisecond, time.Millisecond)); err != nil {
		t.Fatal(err)
	}
	m.List()
	return m
}

const (
	addA    = "+resolver/a ensure/a +deploy/a +pool/a "
	removeA = "-pool/a -deploy/a -resolver/a "
)

func TestExecutorAddsInOrderAndRemovesBackwards(t *testing.T) {
	j := &journal{}
	m := subscribe(t, dispatchRemove, j.executor())
	m.Label("a")
	j.expect(t, addA)
	m.Unlabel("a")
	j.expect(t, removeA)
	m.Label("a")
	j.expect(t, addA)
}

func TestTrackOnlyForgetsATenantOnlyWhenItIsDeleted(t *testing.T) {
	j := &journal{}
	m := subscribe(t, trackOnly, j.executor())
	m.Label("a")
	j.expect(t, addA)
	m.Delete("a")
	j.expect(t, removeA)
	if j.contexts[0].Err() == nil {
		t.Error("the context of Add outlives the tenant")
	}

	m.Label("a")
	m.Unlabel("a")
	j.expect(t, addA)
}

func TestRecreatedNamespaceIsProvisionedAgain(t *testing.T) {
	for _, strategy := range []nswatch.NamespaceRemovalStrategy{trackOnly, dispatchRemove} {
		j := &journal{}
		m := subscribe(t, strategy, j.executor())
		m.Label("a")
		m.Recreate("a")
		j.expect(t, addA+removeA+addA)
	}
}

func TestRetryRunsOnlyWhatHasNotSucceeded(t *testing.T) {
	for name, c := range map[string]struct {
		faults map[string][]error
		want   string
	}{
		"a type fails":  {map[string][]error{"+deploy": {errPassing}}, addA + "+deploy/a"},
		"a type panics": {map[string][]error{"+deploy": {errPanic}}, addA + "+deploy/a"},
		"provisioning fails": {
			map[string][]error{"ensure": {errPassing}},
			"+resolver/a ensure/a ensure/a +deploy/a +pool/a",
		},
		"one type gives up and another does not": {
			map[string][]error{"+deploy": {nswatch.Final(errPassing)}, "+pool": {errPassing}},
			addA + "+deploy/a +pool/a",
		},
	} {
		t.Run(name, func(t *testing.T) {
			j := &journal{faults: c.faults}
			subscribe(t, dispatchRemove, j.executor()).Label("a")
			j.expect(t, c.want)
		})
	}
}

func TestRefusedTenantReachesNoTypeAndIsRemovedFromTheResolver(t *testing.T) {
	j := &journal{faults: map[string][]error{"ensure": {nswatch.ErrRefused}}}
	m := subscribe(t, dispatchRemove, j.executor())
	m.Label("a")
	record, err := m.Record("a")
	if err != nil || record.Subscribers[0].Phase != nswatch.SubscriberGaveUp {
		t.Fatalf("record = %+v, %v", record, err)
	}
	m.Unlabel("a")
	j.expect(t, "+resolver/a ensure/a -resolver/a")
}

func TestFailedRemovalDoesNotKeepTheTenantInTheResolver(t *testing.T) {
	j := &journal{faults: map[string][]error{"-pool": {errPassing}}}
	m := subscribe(t, dispatchRemove, j.executor())
	m.Label("a")
	m.Unlabel("a")
	j.expect(t, addA+removeA+"-pool/a")
}

func TestResyncRepeatsOnlyProvisioning(t *testing.T) {
	j := &journal{}
	m := subscribe(t, dispatchRemove, j.executor())
	m.Label("a")
	if err := m.DispatchResync(t.Context(), "a"); err != nil {
		t.Fatal(err)
	}
	j.expect(t, addA+"ensure/a")
}

func TestStaticTenantThatGetsTheLabelIsNotAddedAgain(t *testing.T) {
	j := &journal{}
	m := subscribe(t, dispatchRemove, router.NewNamespaceSubscriber(router.Config{Triggers: j.hooks("triggers")}))
	if err := m.Bootstrap(t.Context(), "a"); err != nil {
		t.Fatal(err)
	}
	m.Label("a")
	if err := m.DispatchResync(t.Context(), "a"); err != nil {
		t.Fatal(err)
	}
	j.expect(t, "+triggers/a")
}

func TestSubscriberStartsAfreshOnAnotherManager(t *testing.T) {
	j := &journal{}
	subscriber := j.executor()
	first := subscribe(t, dispatchRemove, subscriber)
	first.Label("a")
	if err := first.Close(); err != nil {
		t.Fatal(err)
	}
	<-first.Done()
	subscribe(t, dispatchRemove, subscriber).Label("a")
	j.expect(t, addA+addA)
}

func TestRouter(t *testing.T) {
	j := &journal{}
	m := subscribe(t, dispatchRemove, router.NewNamespaceSubscriber(router.Config{
		Resolver: j.hooks("resolver"), Triggers: j.hooks("triggers"),
	}))
	m.Label("a")
	m.Terminate("a")
	j.expect(t, "+resolver/a +triggers/a -triggers/a -resolver/a")
}

func TestBuildermgrWatchesEnvironmentsBeforePackages(t *testing.T) {
	j := &journal{faults: map[string][]error{"+env": {errPassing}}}
	m := subscribe(t, dispatchRemove, buildermgr.NewNamespaceSubscriber(buildermgr.Config{
		Environments: j.hooks("env"), Packages: j.hooks("pkg"),
	}))
	m.Label("a")
	j.expect(t, "+env/a +env/a +pkg/a")
	m.Delete("a")
	j.expect(t, "-pkg/a -env/a")
}

func TestStartNamesTheRoleInItsError(t *testing.T) {
	options := fission.Options{Options: nswatch.Options{Kubeconfig: t.TempDir() + "/missing"}}
	_, err := router.StartNSWatcher(t.Context(), options, router.Config{})
	if !errors.Is(err, nswatch.ErrConfig) || !strings.Contains(err.Error(), "router") {
		t.Errorf("err = %v", err)
	}
}

func TestSuspendEndsOnlyTheComponentsThatHaveIt(t *testing.T) {
	j := &journal{faults: map[string][]error{"~pool": {errPassing}}}
	pool := j.hooks("pool")
	pool.Suspend = j.hook("~pool")
	config := executor.Config{Resolver: j.hooks("resolver"), Types: map[string]fission.Hooks{"pool": pool}}
	m := subscribe(t, trackOnly, executor.NewNamespaceSubscriber(config))
	m.Label("a")
	j.expect(t, "+resolver/a +pool/a")
	m.Suspend("a")
	j.expect(t, "~pool/a ~pool/a")
	if j.contexts[0].Err() != nil || j.contexts[1].Err() == nil {
		t.Error("only the context of the pool's Add should have ended")
	}
	m.SetPlan("a", "small")
	m.Resume("a")
	j.expect(t, "+pool/a")
	if j.contexts[4].Err() != nil {
		t.Error("the tenant has returned with an ended context")
	}

	m.Suspend("b")
	m.Label("b")
	j.expect(t, "~pool/b +resolver/b")
	m.Delete("b")
	j.expect(t, "-pool/b -resolver/b")
}
