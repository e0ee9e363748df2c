package cluster_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch"
	"nswatch-tests/internal/testutil"
)

// planValues gives a tenant with no plan no isolation object.
const planValues = `
removal: {strategy: track-only}
plans:
  tiny:
    resourceQuota: {hard: {pods: 2}}
    limitRange: {limits: [{type: Container, max: {memory: 1Gi}}]}
    requestsPerSecond: 0.001
    burst: 2
  big: {resourceQuota: {hard: {pods: 20}}}
`

// setLabel removes the label if value is nil.
func setLabel(t *testing.T, tenant, key string, value any) {
	t.Helper()
	testutil.Check(t, plane.PatchLabels(t.Context(), tenant, map[string]any{key: value}))
}

// waitForQuota waits until the tenant may have this many pods, "" for any, and has this many limit ranges.
func waitForQuota(t *testing.T, tenant, pods string, ranges int) {
	t.Helper()
	testutil.Eventually(t, func() error {
		quota, err := plane.Client.CoreV1().ResourceQuotas(tenant).Get(t.Context(), "nswatch", metav1.GetOptions{})
		if err != nil {
			return err
		}
		limits, err := plane.Client.CoreV1().LimitRanges(tenant).Get(t.Context(), "nswatch", metav1.GetOptions{})
		if err != nil {
			return err
		}
		var got string
		if amount, isSet := quota.Spec.Hard[corev1.ResourcePods]; isSet {
			got = amount.String()
		}
		if got != pods || len(limits.Spec.Limits) != ranges {
			return fmt.Errorf("want %q pods and %d ranges, got %+v and %+v", pods, ranges, quota.Spec, limits.Spec)
		}
		return nil
	})
}

func TestLabelsSetATenantsPlanAndSuspendIt(t *testing.T) {
	useChart(t, planValues)
	startRole(t, nswatch.RoleExecutor)
	router, tenant := startRole(t, nswatch.RoleRouter), newTenant(t)
	call := nswatch.Call{Tenant: tenant, Function: "f"}
	waitForCondition(t, tenant, "True", "Served")
	if quotas, err := plane.Client.CoreV1().ResourceQuotas(tenant).List(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=nswatch"}); err != nil || len(quotas.Items) > 0 {
		t.Errorf("a tenant with no plan has the quotas %v: %v", quotas, err)
	}
	heard := []string{"added"}
	change := func(key string, value any) {
		t.Helper()
		setLabel(t, tenant, key, value)
		heard = append(heard, "resynced")
		router.heard.is(t, tenant, heard...)
	}

	change(nswatch.PlanLabelKey, "tiny")
	waitForQuota(t, tenant, "2", 1)
	if a, b, c := router.admit(t, call), router.admit(t, call), router.admit(t, call); a.Status != 200 || b.Status != 200 || c.Status != 429 || c.RetryAfter == 0 {
		t.Errorf("a burst of two, and one more: %+v, %+v, %+v", a, b, c)
	}

	change(nswatch.PlanLabelKey, "big")
	waitForQuota(t, tenant, "20", 0)
	router.answers(t, call, 200)

	change(nswatch.PlanLabelKey, "typo")
	waitForQuota(t, tenant, "0", 0)
	waitForCondition(t, tenant, "False", "UnknownPlan", "plans.typo")
	router.answers(t, call, 503)

	change(nswatch.PlanLabelKey, nil)
	waitForQuota(t, tenant, "", 0)
	waitForCondition(t, tenant, "True", "Served")

	change(nswatch.SuspendedLabelKey, "true")
	waitForCondition(t, tenant, "False", "Suspended")
	router.answers(t, call, 403)
	waitForBindings(t, tenant, boundRoles)

	change(nswatch.SuspendedLabelKey, nil)
	waitForCondition(t, tenant, "True", "Served")
	router.answers(t, call, 200)

	// Under track-only, losing the tenant's label lifts no suspension.
	change(nswatch.SuspendedLabelKey, "yes")
	testutil.Check(t, plane.Unlabel(t.Context(), tenant))
	waitForPhase(t, router, tenant, nswatch.NamespacePhaseRetained)
	if got := router.admit(t, call); got.Status != 403 {
		t.Errorf("a retained tenant that is suspended got %+v", got)
	}
}
