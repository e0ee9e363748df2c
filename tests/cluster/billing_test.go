package cluster_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch"
	"nswatch-tests/internal/testutil"
)

// receiver stores events by their id, and then fails every second batch, so that events come twice.
type receiver struct {
	mu      sync.Mutex
	batches int
	events  []nswatch.BillingEvent
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	var batch []nswatch.BillingEvent
	if request.Header.Get("Authorization") != "Bearer key" || request.Header.Get("Content-Type") != "application/cloudevents-batch+json" ||
		json.NewDecoder(request.Body).Decode(&batch) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, event := range batch {
		if !slices.ContainsFunc(r.events, func(known nswatch.BillingEvent) bool { return known.ID == event.ID }) {
			r.events = append(r.events, event)
		}
	}
	if r.batches++; r.batches%2 == 1 {
		w.WriteHeader(http.StatusInternalServerError)
	}
}

// createSecret puts one in Fission's namespace until the test ends.
func createSecret(t *testing.T, name string, data map[string]string) {
	secrets := plane.Client.CoreV1().Secrets(fissionNS)
	testutil.Must(secrets.Create(t.Context(), &corev1.Secret{ObjectMeta: named(name), StringData: data}, metav1.CreateOptions{}))(t)
	t.Cleanup(func() { testutil.Check(t, secrets.Delete(context.Background(), name, metav1.DeleteOptions{})) })
}

func TestTwoRoutersBillEachCallAndEachStepOfATenantOnce(t *testing.T) {
	received := &receiver{}
	server := httptest.NewServer(received)
	t.Cleanup(server.Close)
	useChart(t, fmt.Sprintf("{plans: {big: {}}, usage: {enabled: true, intervalSeconds: 3600, tokenSecret: billing, url: %q}}", server.URL))
	createSecret(t, "billing", map[string]string{"token": "\ufeffkey\r\n"})

	startProvisioner(t)
	early := newTenant(t)
	routers := []runningRole{startRole(t, nswatch.RoleRouter), startRole(t, nswatch.RoleRouter)}
	tenant, heard := newTenant(t), []string{}
	// Each router then makes three calls, of which those of a suspended tenant are refused.
	both := func(events ...string) {
		t.Helper()
		heard = append(heard, events...)
		for _, router := range routers {
			router.heard.is(t, tenant, heard...)
			for range 3 {
				router.admit(t, nswatch.Call{Tenant: tenant, Function: "f"})
			}
		}
	}
	both("added")
	setLabel(t, tenant, nswatch.PlanLabelKey, "big")
	both("resynced")
	setLabel(t, tenant, nswatch.SuspendedLabelKey, "true")
	both("resynced")
	setLabel(t, tenant, nswatch.SuspendedLabelKey, nil)
	both("resynced")
	testutil.Check(t, plane.Unlabel(t.Context(), tenant))
	both("removed unlabelled", "released unlabelled")
	for _, router := range routers {
		testutil.Check(t, router.NamespaceManager.(nswatch.Biller).FlushBilling(patient(t)))
	}

	namespace, err := plane.Client.CoreV1().Namespaces().Get(t.Context(), tenant, metav1.GetOptions{})
	testutil.Check(t, err)
	received.mu.Lock()
	defer received.mu.Unlock()
	var steps []nswatch.BillingEventType
	calls, wasListed := map[string]uint64{}, false
	for _, event := range received.events {
		switch data := event.Data; {
		case data.Tenant != tenant:
			wasListed = wasListed || data.Tenant == early && event.Type == nswatch.BillingJoined && data.Listed
		case data.UID != string(namespace.UID) || event.Subject != data.UID || data.Listed || data.BytesIn != 3*data.Calls || data.BytesOut != 5*data.Calls2xx:
			t.Errorf("wrong event: %+v", event)
		case event.Type == nswatch.BillingUsage:
			calls[data.Plan] += data.Calls
		default:
			steps = append(steps, event.Type)
		}
	}
	want := []nswatch.BillingEventType{nswatch.BillingJoined, nswatch.BillingPlanChanged, nswatch.BillingSuspended, nswatch.BillingResumed, nswatch.BillingLeft}
	if !slices.Equal(steps, want) || calls[""] != 6 || calls["big"] != 12 || !wasListed {
		t.Errorf("steps %v, calls by plan %v, the early tenant was listed: %v", steps, calls, wasListed)
	}
}
