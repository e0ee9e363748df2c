//go:build linux

package e2e

import (
	"encoding/base64"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch-tests/internal/testutil"
)

// kept names, with their UIDs, the customer's objects, its accounts and the guards.
func (w *world) kept(t *testing.T, tenant string) []string {
	const kinds = "functions,environments,packages,httptriggers,timetriggers,messagequeuetriggers," +
		"serviceaccounts,rolebindings,networkpolicies,resourcequotas,limitranges"
	return strings.Fields(testutil.Must(w.Kubectl(t.Context(), "", "get", kinds, "--namespace", tenant,
		"--output", "jsonpath={range .items[*]}{.kind}/{.metadata.name}/{.metadata.uid} {end}"))(t))
}

func (w *world) suspension(t *testing.T) {
	const tenant, grace = "debtor", "removal.revokeAfterSeconds=1"
	w.installForStrangers(t, "--set", grace) // A wrong removal would cost it its bindings at once.
	defer w.withNoRestart(t)()
	functions := w.busyTenant(t, tenant)
	debtor, other := w.customer(t, tenant), w.customer(t, w.bystander(t))
	defer undisturbed(t, other.hello)()
	testutil.Check(t, w.create(tenant, "packages", "slow", `
spec: {environment: {namespace: $NS, name: env}, source: {type: literal, literal: `+base64.StdEncoding.EncodeToString([]byte("5s"))+`}}
status: {buildstatus: pending}`))
	w.awaitBuildStatus(t, tenant, "slow", "running")
	uid, kept := w.uid(t, tenant), w.kept(t, tenant)

	// The calls come from another tenant's pod, since its own go.
	suspend := func(t *testing.T) {
		w.setLabel(t, tenant, suspendedLabel, "true")
		for _, function := range functions {
			eventually(t, "403 from "+function, func() error { return other.call(function, debtor.token).saying(http.StatusForbidden, "suspended") })
		}
		w.awaitReason(t, tenant, "Suspended")
		patiently(t, "its workloads to go", func() error { return w.hasOnly(tenant) })
		// A timer that went on would be refused, and counted.
		refusals := w.routerMetric(t, "nswatch_calls_refused_total", `code="403"`)
		time.Sleep(2 * time.Second)
		testutil.Check(t, unless(refusals > 0 && w.routerMetric(t, "nswatch_calls_refused_total", `code="403"`) == refusals, "its timer still fires"))
		now := w.kept(t, tenant)
		testutil.Check(t, errors.Join(w.hasOnly(tenant), unless(slices.Equal(now, kept), "it had %q, and has %q", kept, now)))
	}

	t.Run("StopsEverythingAndKeepsEverything", func(t *testing.T) {
		suspend(t)
		testutil.Check(t, forbidden(w.create(tenant, "httptriggers", "foreign", ruleBreakers[0].body)))
		w.awaitBuildStatus(t, tenant, "slow", "pending")
		testutil.Check(t, w.Nswatch("status").Want(0, "suspended"))
	})
	t.Run("EndsWithTheLabel", func(t *testing.T) {
		w.setLabel(t, tenant, suspendedLabel, "")
		testutil.Check(t, w.awaitCondition("True", tenant))
		for _, function := range functions {
			eventually(t, "200 from "+function, func() error { return other.call(function, debtor.token).from(function) })
		}
		patiently(t, "the timer and KEDA's connector", func() error {
			return unless(w.heard(t, tenant, "timer") > 0 && slices.Contains(testutil.Must(w.workloads(tenant))(t), "deployments/keda"), "one is not back")
		})
		w.awaitBuildStatus(t, tenant, "slow", "succeeded")
	})
	t.Run("HoldsUnderTrackOnly", func(t *testing.T) {
		w.installForStrangers(t, "--set", grace+",removal.strategy=track-only")
		w.awaitSettings(t, tenantLabel+"=true", "track-only")
		suspend(t)
	})
	t.Run("IsNoRemoval", func(t *testing.T) { awaitLife(t, uid, "joined", "suspended", "resumed", "suspended") })
	t.Run("HangsNoDeletion", func(t *testing.T) {
		testutil.Check(t, w.Terminate(t.Context(), tenant))
		patiently(t, "the namespace to go", func() error {
			return gone(w.Client.CoreV1().Namespaces().Get(t.Context(), tenant, metav1.GetOptions{}))
		})
		awaitLife(t, uid, "joined", "suspended", "resumed", "suspended", "left")
	})
}
