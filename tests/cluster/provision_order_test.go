package cluster_test

import (
	"slices"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch"
	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

func TestRoutersBindingIsWrittenLast(t *testing.T) {
	useChart(t, defaultValues)
	m := startProvisioner(t, func(_ *testing.T, options *nswatch.Options) { options.WaitForRole = nswatch.RoleExecutor })
	tenant := newNamespace(t, "tenant")
	environments := plane.Dynamic.Resource(cluster.FissionResource("environments")).Namespace(tenant)
	testutil.Check(t, errOf(environments.Create(t.Context(), fissionObject(t, "environments", "{}"), metav1.CreateOptions{})))
	testutil.Check(t, plane.Label(t.Context(), tenant))
	waitForPhase(t, m, tenant, nswatch.NamespacePhaseActive)

	bindings := ourBindings(t, tenant)
	if len(bindings) != boundRoles {
		t.Fatalf("an active tenant has %d of its %d bindings", len(bindings), boundRoles)
	}
	last := slices.MaxFunc(bindings, func(a, b rbacv1.RoleBinding) int { return writtenAt(t, &a) - writtenAt(t, &b) })
	if last.Name != "nswatch-router" {
		t.Errorf("%s was written after the router's binding", last.Name)
	}
}
