package cluster_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"nswatch"
	"nswatch-tests/internal/testutil"
	"nswatch/fission"
	"nswatch/fission/executor"
)

// fightsQuietly lets a fight over the timer's binding run for a while. Repairs
// that back off are few however long that is, and a slow machine makes fewer.
func fightsQuietly(t *testing.T, p *proxy, log *lockedBuffer, tenant string) {
	t.Helper()
	window := size(2*time.Second, 10*time.Second)
	time.Sleep(window)
	writes := len(p.requests(func(r request) bool { return r.isWrite() && r.name == "nswatch-timer" }))
	t.Logf("%d writes in %v", writes, window)
	if writes > 20 {
		t.Fatal("the repairs do not back off")
	}
	log.says(t, "the RoleBinding "+tenant+"/nswatch-timer keeps being changed or deleted")
}

func TestFightWithAControllerBacksOffAndIsReported(t *testing.T) {
	useChart(t, defaultValues)
	p, log := newProxy(t, nil), shownOnFailure(t, "the provisioner's log")
	tenant := provisionedTenant(t, startProvisioner(t, p.carries, log.records))
	bindings := plane.Client.RbacV1().RoleBindings(tenant)
	timers, err := bindings.Watch(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=nswatch-timer", ResourceVersion: "0"})
	testutil.Check(t, err)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for event := range timers.ResultChan() {
			if event.Type == watch.Added {
				_ = bindings.Delete(t.Context(), "nswatch-timer", metav1.DeleteOptions{}) // If it fails, no fight is reported.
			}
		}
	}()
	fightsQuietly(t, p, log, tenant)

	timers.Stop()
	<-ended
	waitForBindings(t, tenant, boundRoles)
}

func TestFightBetweenTwoProfilesBacksOffAndIsReported(t *testing.T) {
	useChart(t, defaultValues)
	p, log := newProxy(t, nil), shownOnFailure(t, "the provisioner's log")
	tenant := provisionedTenant(t, startProvisioner(t, p.carries, log.records))
	rival := startProvisioner(t, shortGrace, log.records, func(t *testing.T, options *nswatch.Options) {
		var profile map[string]any
		testutil.Check(t, json.Unmarshal(options.Profile, &profile))
		profile["bindings"] = slices.DeleteFunc(profile["bindings"].([]any), func(b any) bool { return b.(map[string]any)["role"] == "timer" })
		var err error
		options.Profile, err = json.Marshal(profile)
		testutil.Check(t, err)
	})
	fightsQuietly(t, p, log, tenant)

	stop(t, rival)
	waitForBindings(t, tenant, boundRoles)
}

func TestFightWithAWebhookBacksOffAndIsReported(t *testing.T) {
	useChart(t, defaultValues)
	var mended atomic.Bool
	serveWebhook(t, func(_ context.Context, write *admissionRequest) (string, error) {
		if write.Name != "nswatch-timer" || write.Operation == "DELETE" || mended.Load() {
			return "", nil
		}
		return `[{"op": "replace", "path": "/metadata/labels/nswatch.fission.io~1role", "value": "edited"}]`, nil
	})
	p, log := newProxy(t, nil), shownOnFailure(t, "the provisioner's log")
	startProvisioner(t, p.carries, log.records)
	tenant := newTenant(t)
	waitForBindings(t, tenant, boundRoles)
	fightsQuietly(t, p, log, tenant)

	mended.Store(true)
	testutil.Eventually(t, func() error {
		binding, err := plane.Client.RbacV1().RoleBindings(tenant).Get(t.Context(), "nswatch-timer", metav1.GetOptions{})
		if err == nil && binding.Labels["nswatch.fission.io/role"] != "timer" {
			return fmt.Errorf("the binding is not repaired: %v", binding.Labels)
		}
		return err
	})
}

func TestRefusedOptionalBindingHoldsUpNothingElse(t *testing.T) {
	useChart(t, defaultValues)
	var mended atomic.Bool
	serveWebhook(t, func(_ context.Context, write *admissionRequest) (string, error) {
		if write.Name == "nswatch-kafka" && !mended.Load() {
			return "", errors.New("no Kafka here")
		}
		return "", nil
	})
	heard, log, options := &history{}, shownOnFailure(t, "the executor's log"), as(t, executorAccount)
	log.records(t, &options)
	m, err := executor.StartNSWatcher(t.Context(), fission.Options{Options: options}, executor.Config{
		Types: map[string]fission.Hooks{"poolmgr": {Add: func(_ context.Context, namespace string) error {
			heard.add(namespace, "added")
			return nil
		}}},
	})
	testutil.Check(t, err)
	t.Cleanup(func() { stop(t, m) })

	tenant := newTenant(t)
	routerAccount.can(t, tenant, "get httptriggers.fission.io")
	waitForBindings(t, tenant, boundRoles-1)
	heard.is(t, tenant, "added")
	log.says(t, "no Kafka here")

	mended.Store(true)
	waitForBindings(t, tenant, boundRoles)
}

func TestRevocationIsReportedOnlyOnceAFinalizerLetsGo(t *testing.T) {
	useChart(t, defaultValues)
	log := shownOnFailure(t, "the provisioner's log")
	m := startProvisioner(t, shortGrace, log.records)
	leaving, returning := provisionedTenant(t, m), provisionedTenant(t, m)
	setFinalizers := func(tenant, finalizers string) {
		testutil.Check(t, errOf(plane.Client.RbacV1().RoleBindings(tenant).Patch(t.Context(), "nswatch-executor",
			types.MergePatchType, []byte(`{"metadata": {"finalizers": `+finalizers+`}}`), metav1.PatchOptions{})))
	}
	for _, tenant := range []string{leaving, returning} {
		setFinalizers(tenant, `["example.com/hold"]`)
		testutil.Check(t, plane.Unlabel(t.Context(), tenant))
	}
	for _, tenant := range []string{leaving, returning} {
		waitForBindings(t, tenant, 1)
		executorAccount.can(t, tenant, "get secrets")
		log.says(t, tenant+"/nswatch-executor is held by a finalizer")
	}
	const revoked = "revoked the RoleBindings of the former tenant "
	if strings.Contains(log.String(), revoked) {
		t.Error("the log says that rights are revoked while they hold")
	}

	setFinalizers(leaving, "null")
	log.says(t, revoked+leaving)
	waitForBindings(t, leaving, 0)

	// The binding that was held goes after the label is back, and is made again.
	testutil.Check(t, plane.Label(t.Context(), returning))
	waitForBindings(t, returning, boundRoles)
	setFinalizers(returning, "null")
	waitForBindings(t, returning, boundRoles)
}
