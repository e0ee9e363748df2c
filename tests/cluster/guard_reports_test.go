package cluster_test

import (
	"context"
	"fmt"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coordinationapply "k8s.io/client-go/applyconfigurations/coordination/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"nswatch-tests/internal/testutil"
)

// patchStatus sends a strategic merge patch, given as YAML, to a namespace's status.
func patchStatus(t *testing.T, client kubernetes.Interface, namespace, patch string, options metav1.PatchOptions) error {
	data, err := yaml.YAMLToJSON([]byte(patch))
	testutil.Check(t, err)
	return errOf(client.CoreV1().Namespaces().Patch(t.Context(), namespace, types.StrategicMergePatchType, data, options, "status"))
}

func servedPatch(status string) string {
	return fmt.Sprintf("status: {conditions: [{type: FissionServed, status: %q}]}\n", status)
}

func TestGuardLetsOnlyOurConditionChangeInAStatus(t *testing.T) {
	useChart(t, defaultValues)
	executor := clientOf(t, fissionNS, "fission-executor")
	tenant := newTenant(t)
	testutil.Check(t, patchStatus(t, executor, tenant, servedPatch("False"), dryPatch))
	testutil.Check(t, patchStatus(t, plane.Client, tenant, `{metadata: {annotations: {owner: a}}, status: {conditions: [{type: Theirs, status: "True"}]}}`, metav1.PatchOptions{}))
	for _, status := range []string{"True", "False", "True"} {
		testutil.Check(t, patchStatus(t, executor, tenant, servedPatch(status), metav1.PatchOptions{}))
	}

	for _, patch := range []string{
		`metadata: {labels: {fission.io/managed: null}}`,
		`metadata: {labels: {fission.io/managed: "false"}}`,
		`metadata: {labels: {pod-security.kubernetes.io/enforce: privileged}}`,
		`metadata: {annotations: {owner: b}}`,
		`metadata: {annotations: null}`,
		`metadata: {finalizers: [example.com/hold]}`,
		`metadata: {ownerReferences: [{apiVersion: v1, kind: Namespace, name: gone, uid: "1"}]}`,
		`status: {conditions: [{type: Theirs, status: "False"}]}`,
		`status: {conditions: [{type: Theirs, $patch: delete}]}`,
		`status: {conditions: [{type: Another, status: "True"}]}`,
		`status: {conditions: null}`,
	} {
		wantRefusal(t, patch, patchStatus(t, executor, tenant, patch, dryPatch), "but the condition FissionServed")
	}
	wantRefusal(t, "the router", patchStatus(t, clientOf(t, fissionNS, "fission-router"), tenant, servedPatch("True"), dryPatch), byRBAC)

	testutil.Check(t, plane.Terminate(t.Context(), tenant))
	testutil.Check(t, patchStatus(t, executor, tenant, servedPatch("False"), dryPatch))
}

func TestGuardLetsTheConditionOnlyTurnFalseOutsideTenants(t *testing.T) {
	useChart(t, defaultValues)
	executor := clientOf(t, fissionNS, "fission-executor")
	former, plain := newTenant(t), newNamespace(t, "plain")
	testutil.Check(t, patchStatus(t, executor, former, servedPatch("True"), metav1.PatchOptions{}))
	testutil.Check(t, plane.Unlabel(t.Context(), former))
	testutil.Check(t, patchStatus(t, executor, former, servedPatch("False"), metav1.PatchOptions{}))

	const onlyFalse, relabel = "only turn an existing condition", `metadata: {labels: {fission.io/managed: "true"}}`
	for _, patch := range []string{servedPatch("True"), servedPatch("Unknown"), `status: {conditions: null}`, servedPatch("True") + relabel} {
		wantRefusal(t, patch, patchStatus(t, executor, former, patch, dryPatch), onlyFalse)
	}
	wantRefusal(t, "the label", patchStatus(t, executor, former, relabel, dryPatch), "but the condition FissionServed")
	for _, patch := range []string{servedPatch("False"), relabel} {
		wantRefusal(t, patch, patchStatus(t, executor, plain, patch, dryPatch), onlyFalse)
	}
	for _, name := range []string{"kube-system", fissionNS} {
		labelForNow(t, name)
		wantRefusal(t, name, patchStatus(t, executor, name, servedPatch("False"), dryPatch), reserved)
	}
}

// grantIn gives an account these rules, as YAML, in one namespace until the test ends.
func (a account) grantIn(t *testing.T, namespace, rules string) {
	t.Helper()
	rbac := plane.Client.RbacV1()
	role := &rbacv1.Role{ObjectMeta: named("another-grant"), Rules: *parse[[]rbacv1.PolicyRule](t, rules)}
	testutil.Check(t, errOf(rbac.Roles(namespace).Create(t.Context(), role, metav1.CreateOptions{})))
	bind(t, namespace, a.binding(role.Name, "Role", role.Name))
	t.Cleanup(func() {
		testutil.Check(t, rbac.RoleBindings(namespace).Delete(context.Background(), role.Name, metav1.DeleteOptions{}))
		testutil.Check(t, rbac.Roles(namespace).Delete(context.Background(), role.Name, metav1.DeleteOptions{}))
	})
}

func TestGuardKeepsEventsToTenantsAndToOtherGrants(t *testing.T) {
	useChart(t, defaultValues)
	executor := clientOf(t, fissionNS, "fission-executor")
	record := func(namespace string) error {
		return errOf(executor.CoreV1().Events(namespace).Create(t.Context(), &corev1.Event{
			ObjectMeta: named("example"), InvolvedObject: corev1.ObjectReference{Kind: "Namespace", Name: namespace, Namespace: namespace},
		}, dryCreate))
	}
	labelForNow(t, "kube-system")
	labelForNow(t, fissionNS)
	static, tenant := newNamespace(t, "static"), newTenant(t)
	testutil.Eventually(t, func() error { return record(tenant) })
	for _, name := range []string{static, "kube-system", fissionNS} {
		wantRefusal(t, name, record(name), notATenant)
	}
	executorAccount.grantIn(t, static, `[{apiGroups: [""], resources: [events], verbs: [create, patch]}]`)
	testutil.Eventually(t, func() error { return record(static) })
}

func TestGuardKeepsEachAccountToItsOwnLeases(t *testing.T) {
	useChart(t, defaultValues)
	const notItsOwn = "for a role of its own"
	announce := func(a account, name, role string) error {
		lease := coordinationapply.Lease(name, fissionNS).WithLabels(map[string]string{"nswatch.fission.io/role": role})
		return errOf(clientOf(t, a.namespace, a.name).CoordinationV1().Leases(fissionNS).Apply(t.Context(), lease,
			metav1.ApplyOptions{FieldManager: "test", Force: true, DryRun: dryPatch.DryRun}))
	}
	for role, name := range map[string]string{"router": "router", "logger": "fluentbit", "storagesvc": "storagesvc", "executor": "executor", "provisioner": "executor"} {
		testutil.Check(t, announce(account{fissionNS, "fission-" + name}, "nswatch-"+role+"-pod", role))
	}

	leases := plane.Client.CoordinationV1().Leases(fissionNS)
	for name, labels := range map[string]map[string]string{"leader": nil, "nswatch-timer-pod": {"nswatch.fission.io/role": "timer"}} {
		testutil.Check(t, errOf(leases.Create(t.Context(), &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}, metav1.CreateOptions{})))
		t.Cleanup(func() { _ = leases.Delete(context.Background(), name, metav1.DeleteOptions{}) }) // It matters to no other test.
	}
	for _, c := range [][2]string{
		{"nswatch-executor-pod", "executor"}, {"nswatch-router-pod", "executor"}, {"nswatch-router-pod", ""},
		{"nswatch-timer-pod", "timer"}, {"nswatch-timer-pod", "router"}, {"leader", "router"},
	} {
		wantRefusal(t, fmt.Sprint(c), announce(routerAccount, c[0], c[1]), notItsOwn)
	}
	executors := clientOf(t, fissionNS, "fission-executor").CoordinationV1().Leases(fissionNS)
	testutil.Check(t, executors.Delete(t.Context(), "nswatch-timer-pod", dryDelete))
	wantRefusal(t, "deleting another program's", executors.Delete(t.Context(), "leader", dryDelete), notItsOwn)
	executorAccount.can(t, fissionNS, "list leases.coordination.k8s.io, watch leases.coordination.k8s.io")
	routerAccount.cannot(t, fissionNS, "list leases.coordination.k8s.io, delete leases.coordination.k8s.io")
	routerAccount.cannot(t, "default", "create leases.coordination.k8s.io, patch leases.coordination.k8s.io")

	// From v1.25, Fission's own chart grants this for leader election.
	routerAccount.grantIn(t, fissionNS, `[{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, update, patch]}]`)
	testutil.Eventually(t, func() error { return announce(routerAccount, "leader", "") })
}

// With no provisioner, the executor has only what every role needs.
func TestRolesReadOnlyOurConfigMapAndTheirPodsAccount(t *testing.T) {
	useChart(t, "provisioner: {mode: none}")
	executorAccount.loses(t, "", "patch namespaces/status, create events, list serviceaccounts")
	for _, a := range []account{executorAccount, routerAccount, {fissionNS, "fission-storagesvc"}} {
		a.can(t, "", "read settings.nswatch.fission.io")
		configMaps := clientOf(t, a.namespace, a.name).CoreV1().ConfigMaps(fissionNS)
		testutil.Check(t, errOf(configMaps.List(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=nswatch"})))
		a.cannot(t, fissionNS, "list configmaps, get configmaps, patch configmaps")
	}
	for role, own := range map[string]string{"fission-executor": "fission-fetcher", "fission-buildermgr": "fission-builder"} {
		accounts := clientOf(t, fissionNS, role).CoreV1().ServiceAccounts("")
		testutil.Check(t, errOf(accounts.List(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + own})))
		wantRefusal(t, "another account", errOf(accounts.List(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=default"})), byRBAC)
	}
}
