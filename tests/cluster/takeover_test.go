package cluster_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch"
	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

// This follows "Moving a fork off cluster-admin" in docs/migration.md, there and back.
func TestConsoleTenantIsTakenOverAndRolledBackUnharmed(t *testing.T) {
	useChart(t, defaultValues)
	const tenant = "console-made"
	kubectl := func(args ...string) string {
		t.Helper()
		out, err := plane.Kubectl(t.Context(), "", args...)
		testutil.Check(t, err)
		return out
	}

	// The tenant as the fork's console makes it, and the fork's own cluster-wide grant.
	createNamespace(t, tenant, map[string]string{"managed-by": "fission-console", "fission.io/managed": "true"})
	for _, name := range []string{"fission-fetcher", "fission-builder"} {
		theirs := &corev1.ServiceAccount{ObjectMeta: named(name), ImagePullSecrets: []corev1.LocalObjectReference{{Name: "registry"}}}
		testutil.Check(t, errOf(plane.Client.CoreV1().ServiceAccounts(tenant).Create(t.Context(), theirs, metav1.CreateOptions{})))
	}
	testutil.Check(t, errOf(plane.Dynamic.Resource(cluster.FissionResource("functions")).Namespace(tenant).Create(t.Context(),
		fissionObject(t, "functions", "{}"), metav1.CreateOptions{})))
	bindAdmins := func() {
		for _, a := range []account{executorAccount, routerAccount} {
			bind(t, tenant, a.binding(a.name, "ClusterRole", "cluster-admin"))
			a.can(t, tenant, "delete secrets")
		}
	}
	bindAdmins()
	revokeForksGrant := executorAccount.grantEverywhere(t, "fission-executor-sa-provisioner", `
- {apiGroups: [""], resources: [serviceaccounts], verbs: [get, create]}
- {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [get, create]}`)
	// The output has resource versions, so any write would show.
	snapshot := func(objects ...string) string {
		return kubectl(append([]string{"get", "--namespace", tenant, "--output=yaml"}, objects...)...)
	}
	lasting := []string{"namespace/" + tenant, "serviceaccount/fission-fetcher", "serviceaccount/fission-builder", "function/example"}
	all := append([]string{"rolebinding/fission-executor", "rolebinding/fission-router"}, lasting...)
	lastingBefore, allBefore := snapshot(lasting...), snapshot(all...)

	// The fork's old executor goes on working beside the chart, though not in kube-system.
	oldExecutor := clientOf(t, fissionNS, "fission-executor")
	testutil.Check(t, errOf(oldExecutor.RbacV1().Roles(tenant).Create(t.Context(), &rbacv1.Role{ObjectMeta: named("fetch")}, metav1.CreateOptions{})))
	testutil.Check(t, tryBinding(t, oldExecutor, tenant, account{tenant, "fission-fetcher"}.binding("fetch", "Role", "fetch")))
	wantRefusal(t, "kube-system", tryAccount(t, oldExecutor, "kube-system", "fission-fetcher"), reserved)

	m := startProvisioner(t)
	waitForPhase(t, m, tenant, nswatch.NamespacePhaseActive)
	waitForBindings(t, tenant, boundRoles)
	if after := snapshot(all...); after != allBefore {
		t.Errorf("the takeover changed the console's objects:\n%s\nwas:\n%s", after, allBefore)
	}

	kubectl("delete", "rolebinding", "--namespace", tenant, "fission-executor", "fission-router")
	revokeForksGrant()
	for _, a := range []account{executorAccount, routerAccount} {
		a.loses(t, tenant, "delete secrets, create roles.rbac.authorization.k8s.io")
		a.can(t, tenant, needs[a.name].allowed)
	}
	// The provisioner keeps the right to create Secrets, but only for the tenant's key.
	secret := &corev1.Secret{ObjectMeta: named("other")}
	wantRefusal(t, "a Secret", errOf(oldExecutor.CoreV1().Secrets(tenant).Create(t.Context(), secret, dryCreate)), "only the Opaque Secret")
	account{tenant, "fission-fetcher"}.can(t, tenant, needs["fission-fetcher"].allowed)

	bindAdmins()
	stop(t, m)
	uninstall(t)
	kubectl("delete", "rolebindings", "--wait=false", "--all-namespaces", "--selector", "app.kubernetes.io/managed-by=nswatch")
	waitForBindings(t, tenant, 0)
	executorAccount.can(t, tenant, needs["fission-executor"].allowed)
	if after := snapshot(lasting...); after != lastingBefore {
		t.Errorf("the round trip changed the console's objects:\n%s\nwas:\n%s", after, lastingBefore)
	}
}
