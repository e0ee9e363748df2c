package cluster_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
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
	"nswatch-tests/internal/testutil"
)

var backlogPages = metav1.ListOptions{LabelSelector: "nswatch.fission.io/billing"}

// meter is a receiver whose answers a test chooses. It fails the test if one id has two contents.
type meter struct {
	mu     sync.Mutex
	answer func([]nswatch.BillingEvent) int
	seen   map[string]nswatch.BillingEvent
	taken  map[string]nswatch.BillingEvent
}

// startMeter also installs the chart for it, and empties the backlog.
func startMeter(t *testing.T, intervalSeconds int) *meter {
	m := &meter{seen: map[string]nswatch.BillingEvent{}, taken: map[string]nswatch.BillingEvent{}}
	m.answers(func([]nswatch.BillingEvent) int { return http.StatusOK })
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var batch []nswatch.BillingEvent
		if json.NewDecoder(r.Body).Decode(&batch) != nil {
			return // Its router has been closed.
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		status := m.answer(batch)
		for _, event := range batch {
			if before, wasSeen := m.seen[event.ID]; wasSeen && before != event && !event.Data.Start.IsZero() {
				t.Errorf("%+v came again as %+v", before, event)
			}
			if m.seen[event.ID] = event; status == http.StatusOK {
				m.taken[event.ID] = event
			}
		}
		w.WriteHeader(status)
	}))
	t.Cleanup(server.Close)
	useChart(t, fmt.Sprintf("usage: {enabled: true, intervalSeconds: %d, url: %q}", intervalSeconds, server.URL))
	testutil.Check(t, plane.Client.CoreV1().ConfigMaps(fissionNS).DeleteCollection(t.Context(), metav1.DeleteOptions{}, backlogPages))
	dropLeases(t, "")
	return m
}

func (m *meter) answers(answer func([]nswatch.BillingEvent) int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.answer = answer
}

// await waits until a value of the tenant's events adds up to want, and returns those in which it is not 0.
func (m *meter) await(t *testing.T, tenant string, value func(nswatch.BillingData) float64, want float64) (events []nswatch.BillingEvent) {
	t.Helper()
	testutil.Eventually(t, func() error {
		m.mu.Lock()
		defer m.mu.Unlock()
		sum := 0.0
		events = nil
		for _, event := range m.taken {
			if event.Data.Tenant == tenant && value(event.Data) != 0 {
				sum, events = sum+value(event.Data), append(events, event)
			}
		}
		if math.Abs(sum-want) > 1e-6 {
			return fmt.Errorf("%d events add up to %v, want %v", len(events), sum, want)
		}
		return nil
	})
	return events
}

func callsOf(data nswatch.BillingData) float64 { return float64(data.Calls) }

func (r runningRole) flush(t *testing.T) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	testutil.Check(t, r.NamespaceManager.(nswatch.Biller).FlushBilling(ctx))
}

// losesAnswers has the server make every second update of a page, and tells the role that it timed out.
func losesAnswers(t *testing.T, options *nswatch.Options) {
	transport := testutil.Must(rest.TransportFor(rest.AnonymousClientConfig(plane.Admin)))(t)
	var updates atomic.Int32
	proxy := testutil.Must(plane.StartProxy(func(r *http.Request) int {
		if r.Method != http.MethodPut || !strings.Contains(r.URL.Path, "nswatch-billing") || updates.Add(1)%2 == 0 {
			return 0
		}
		made := r.Clone(r.Context())
		made.URL.Scheme, made.URL.Host, made.RequestURI = "https", strings.TrimPrefix(plane.Admin.Host, "https://"), ""
		if response, err := transport.RoundTrip(made); err == nil {
			_ = response.Body.Close()
		}
		return http.StatusGatewayTimeout
	}))(t)
	t.Cleanup(proxy.Close)
	options.RESTConfig.Host = proxy.URL
}

func TestWaitingEventsOutlastTheirRouterAndAreBilledOnce(t *testing.T) {
	const functions, rounds = 2100, 3 // More than a page holds.
	m := startMeter(t, 3600)
	m.answers(func([]nswatch.BillingEvent) int { return http.StatusServiceUnavailable })
	startProvisioner(t)
	tenant, first := newTenant(t), startRole(t, nswatch.RoleRouter, losesAnswers)
	first.heard.is(t, tenant, "added")
	for range rounds {
		for i := range functions {
			first.admit(t, nswatch.Call{Tenant: tenant, Function: fmt.Sprint("f", i)})
		}
		first.flush(t)
	}
	finds(t, "billing-stuck", "HTTP 503")
	testutil.Check(t, first.Close())
	routerAccount.cannot(t, fissionNS, "update configmaps, create configmaps")

	// The test need not wait for the first router's claim to end.
	pages := plane.Client.CoreV1().ConfigMaps(fissionNS)
	for _, page := range testutil.Must(pages.List(t.Context(), backlogPages))(t).Items {
		page.Data["summary.json"] = strings.Replace(page.Data["summary.json"], `"claim"`, `"ended"`, 1)
		testutil.Must(pages.Update(t.Context(), &page, metav1.UpdateOptions{}))(t)
	}
	m.answers(func([]nswatch.BillingEvent) int { return http.StatusOK })
	startRole(t, nswatch.RoleRouter)
	startRole(t, nswatch.RoleRouter)
	events := m.await(t, tenant, callsOf, functions*rounds)
	if sameHour := events[0].Data.Start.Hour() == time.Now().UTC().Hour() && time.Now().Minute() > 1; sameHour && len(events) > 2*functions {
		t.Errorf("%d events were not merged", len(events))
	}
	finds(t, "!billing-")
}

func TestOneRefusedEventIsSetAsideAndCanBeSentAgain(t *testing.T) {
	m := startMeter(t, 3600)
	m.answers(func(batch []nswatch.BillingEvent) int {
		if len(batch) > 20 {
			return http.StatusRequestEntityTooLarge
		} else if slices.ContainsFunc(batch, func(event nswatch.BillingEvent) bool { return event.Data.Function == "f7" }) {
			return http.StatusBadRequest
		}
		return http.StatusOK
	})
	startProvisioner(t)
	tenant, router := newTenant(t), startRole(t, nswatch.RoleRouter)
	router.heard.is(t, tenant, "added")
	testutil.Must(plane.Kubectl(t.Context(), "", "annotate", "namespace", tenant, "nswatch.fission.io/customer= cus_42\n"))(t)
	router.heard.is(t, tenant, "added", "resynced")
	for i := range 100 {
		router.admit(t, nswatch.Call{Tenant: tenant, Function: fmt.Sprint("f", i)})
	}
	router.flush(t)
	if events := m.await(t, tenant, callsOf, 99); events[0].Subject != "cus_42" {
		t.Errorf("the subject is %q", events[0].Subject)
	}
	finds(t, "billing-refused", "!billing-stuck")
	var shown struct {
		Refused []struct {
			Cause string
			Event nswatch.BillingEvent
		}
	}
	startCommand(t, operator, "billing", "--output", "json").exits(t, 0, &shown)
	if len(shown.Refused) != 1 || shown.Refused[0].Event.Data.Function != "f7" || !strings.Contains(shown.Refused[0].Cause, "HTTP 400") {
		t.Fatalf("the command shows %+v", shown)
	}
	m.answers(func([]nswatch.BillingEvent) int { return http.StatusOK })
	startCommand(t, operator, "billing", "--resend").exits(t, 0, nil)
	m.await(t, tenant, callsOf, 100)
	finds(t, "!billing-")
}

func TestResourcesAreBilledOnceByTwoReplicas(t *testing.T) {
	m := startMeter(t, 1)
	first, second := startRole(t, nswatch.RoleExecutor, losesAnswers), startRole(t, nswatch.RoleExecutor)
	tenant := newTenant(t)
	startRole(t, nswatch.RoleRouter)
	builds, storage := startRole(t, nswatch.RoleBuildermgr), startRole(t, nswatch.RoleStoragesvc, func(_ *testing.T, o *nswatch.Options) { o.WaitForRole = "" })
	for _, role := range []runningRole{first, second, builds, storage} {
		role.heard.is(t, tenant, "added")
	}

	pods := plane.Client.CoreV1().Pods(tenant)
	pod := testutil.Must(pods.Create(t.Context(), parse[corev1.Pod](t, `
metadata: {name: hello, labels: {executorType: poolmgr, functionName: hello, environmentName: go}}
spec: {serviceAccountName: fission-fetcher, containers: [{name: a, image: a, resources: {requests: {cpu: 250m, memory: 1Mi}}}]}`), metav1.CreateOptions{}))(t)
	began := time.Now().Add(time.Second).Truncate(time.Second)
	pod.Status = corev1.PodStatus{Phase: corev1.PodSucceeded, StartTime: &metav1.Time{Time: began}, ContainerStatuses: []corev1.ContainerStatus{{
		Name: "a", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{FinishedAt: metav1.NewTime(began.Add(4 * time.Second))}}}}}
	testutil.Must(pods.UpdateStatus(t.Context(), pod, metav1.UpdateOptions{}))(t)
	uid := string(testutil.Must(plane.Client.CoreV1().Namespaces().Get(t.Context(), tenant, metav1.GetOptions{}))(t).UID)
	stores := storage.NamespaceManager.(nswatch.ResourceBiller)
	testutil.Check(t, errors.Join(builds.NamespaceManager.(nswatch.ResourceBiller).CountBuild(tenant, "go", 1500*time.Millisecond),
		stores.CountStorage(tenant, uid, 300), stores.CountStorage(tenant, "a-namesake's", 5000)))

	m.await(t, tenant, func(d nswatch.BillingData) float64 { return d.BuildSeconds }, 1.5)
	m.await(t, tenant, func(d nswatch.BillingData) float64 { return float64(d.StorageBytes) }, 300)
	m.await(t, tenant, func(d nswatch.BillingData) float64 { return d.PodSeconds }, 4)
	time.Sleep(3 * time.Second) // For a second bill to arrive.
	m.await(t, tenant, func(d nswatch.BillingData) float64 { return d.MemoryByteSeconds / (1 << 20) }, 4)
	for _, event := range m.await(t, tenant, func(d nswatch.BillingData) float64 { return d.CPUSeconds }, 1) {
		if d := event.Data; event.Type != nswatch.BillingResources || event.Subject != uid || d.Kind != "function" || d.Function != "hello" || d.Environment != "go" {
			t.Errorf("wrong event: %+v", event)
		}
	}
}
