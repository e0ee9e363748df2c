//go:build linux

package e2e

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch-tests/internal/testutil"
)

// requireDoctorSilent gives pods that are starting the time to do so.
func (w *world) requireDoctorSilent(t *testing.T) {
	t.Helper()
	patiently(t, "the doctor to find nothing", func() error { return w.Nswatch("doctor").Want(0) })
}

func (w *world) awaitFinding(t *testing.T, name string, texts ...string) {
	t.Helper()
	patiently(t, "the doctor's finding", func() error {
		finding, err := w.Diagnose(name, texts...)
		if err == nil {
			t.Logf("doctor: %s: %s\nfix: %s", finding.Check, finding.Message, finding.Fix)
		}
		return err
	})
}

// A rolling update would keep the old pod, and so there would be no outage.
const replaceContainer = "spec: {strategy: {type: Recreate, rollingUpdate: null}, template: {spec: {containers: [{name: NAME, CHANGE}]}}}"

func withContainer(change string) string {
	return strings.Replace(replaceContainer, "CHANGE", change, 1)
}

// outages breaks Fission in five ways that leave every tenant provisioned.
func (w *world) outages(t *testing.T) {
	tenant := w.bystander(t)
	requireHealthy := func(t *testing.T) {
		w.awaitRoles(t)
		testutil.Check(t, w.Nswatch("wait", tenant, "--for", "served").Want(0))
		w.requireDoctorSilent(t)
	}
	requireHealthy(t)

	for _, outage := range []struct {
		name, role, patch string
		finding, text     string
	}{
		{"MistypedSelector", "router", withContainer("env: [{name: NSWATCH_SELECTOR, value: fission.io/manged=true}]"), "settings-mismatch", "fission.io/manged"},
		{"CrashLoopingRole", "router", withContainer("env: [{name: NSWATCH_INFORMER_MODE, value: nonsense}]"), "role-down", "CrashLoopBackOff"},
		{"ImageCannotBePulled", "router", withContainer("image: local.test/missing:1"), "role-down", "local.test/missing:1"},
		{"ExecutorScaledToZero", "executor", "spec: {replicas: 0}", "role-down", "scaled to 0"},
	} {
		t.Run(outage.name, func(t *testing.T) {
			defer w.explainFailure(t)
			undo := w.edit(t, outage.patch, outage.role)
			w.awaitFinding(t, outage.finding, outage.role, outage.text)
			// The tenant was served before, so its condition may still say so.
			result := w.Nswatch("wait", tenant, "--for", "served", "--timeout", "1s")
			testutil.Check(t, result.Want(1, outage.role))
			t.Logf("wait --for served: %s", strings.TrimSpace(result.Stderr))
			testutil.Check(t, w.Nswatch("wait", tenant, "--timeout", "0s").Want(0))
			if outage.role == "router" { // Without an executor, the router holds a call for half a minute.
				testutil.Check(t, unless(call(tenant+"/hello").status != http.StatusOK, "the tenant is served, so this is no outage"))
			}
			undo()
			requireHealthy(t)
		})
	}
	t.Run("QuotaAdmitsNoPod", func(t *testing.T) {
		defer w.explainFailure(t)
		const cramped = "cramped"
		w.tenants(t, cramped)
		quotas := w.Client.CoreV1().ResourceQuotas(cramped)
		testutil.Must(quotas.Create(t.Context(), &corev1.ResourceQuota{
			ObjectMeta: metav1.ObjectMeta{Name: "none"},
			Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("0")}},
		}, metav1.CreateOptions{}))(t)
		testutil.Check(t, errors.Join(w.awaitCondition("True", cramped), w.createHello(cramped)))
		w.awaitFinding(t, "quota-exhausted", "none")
		testutil.Check(t, quotas.Delete(t.Context(), "none", metav1.DeleteOptions{}))
		awaitServed(t, cramped+"/hello")
		requireHealthy(t)
	})
	awaitServed(t, tenant+"/hello")
}
