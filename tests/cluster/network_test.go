package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

// No network plugin runs here, so these tests read the policies. tests/e2e sends packets.

var (
	toPods   = []string{"nswatch-to-builders", "nswatch-to-functions"}
	fromPods = []string{"nswatch-from-builders", "nswatch-from-functions"}
	toRoles  = []string{"nswatch-to-mcp", "nswatch-to-other-roles", "nswatch-to-router", "nswatch-to-storagesvc", "nswatch-to-webhook"}
	ours     = metav1.ListOptions{LabelSelector: "app.kubernetes.io/managed-by=nswatch"}
)

func waitForPolicies(t *testing.T, namespace string, want ...[]string) {
	t.Helper()
	testutil.Eventually(t, func() error {
		var names []string
		for _, policy := range testutil.Must(plane.Client.NetworkingV1().NetworkPolicies(namespace).List(t.Context(), ours))(t).Items {
			names = append(names, policy.Name)
		}
		if sorted := slices.Sorted(slices.Values(slices.Concat(want...))); !slices.Equal(names, sorted) {
			return fmt.Errorf("%s has the policies %q, want %q", namespace, names, sorted)
		}
		return nil
	})
}

// waitForPolicy waits until a policy reads so: its selector, and then each rule's peers and ports.
func waitForPolicy(t *testing.T, namespace, name string, want ...string) {
	t.Helper()
	describe := func(peers []networkingv1.NetworkPolicyPeer, ports []networkingv1.NetworkPolicyPort) string {
		var words []string
		for _, peer := range peers {
			switch {
			case peer.IPBlock != nil:
				words = append(words, strings.Join(append([]string{peer.IPBlock.CIDR}, peer.IPBlock.Except...), " but "))
			case peer.NamespaceSelector == nil:
				words = append(words, "own")
			default:
				words = append(words, metav1.FormatLabelSelector(peer.NamespaceSelector)+"/"+metav1.FormatLabelSelector(peer.PodSelector))
			}
		}
		for _, port := range ports {
			words = append(words, port.Port.String())
		}
		return strings.NewReplacer("<none>", "*", "kubernetes.io/metadata.name=", "").Replace(strings.Join(words, ", "))
	}
	testutil.Eventually(t, func() error {
		policy, err := plane.Client.NetworkingV1().NetworkPolicies(namespace).Get(t.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		got := []string{metav1.FormatLabelSelector(&policy.Spec.PodSelector)}
		for _, rule := range policy.Spec.Ingress {
			got = append(got, describe(rule.From, rule.Ports))
		}
		for _, rule := range policy.Spec.Egress {
			got = append(got, describe(rule.To, rule.Ports))
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("%s/%s = %q, want %q", namespace, name, got, want)
		}
		return nil
	})
}

const (
	allButLinkLocal = "0.0.0.0/0 but 169.254.0.0/16 but 168.63.129.16/32 but 100.100.100.200/32, " +
		"::/0 but fe80::/10 but fd00:ec2::/32 but fd20:ce::254/128, */*"
	dns          = "53, 53"
	outsiders    = "own, fission.io/managed notin (true)/*"
	fromRouter   = "fission/svc=router"
	fromExecutor = "fission/svc=executor, 8000, 8888"
)

// addPolicy writes a policy of the operator's, until remove or the test's end.
func addPolicy(t *testing.T, namespace, manifest string) (remove func()) {
	t.Helper()
	policies := plane.Client.NetworkingV1().NetworkPolicies(namespace)
	policy := testutil.Must(policies.Create(t.Context(), parse[networkingv1.NetworkPolicy](t, manifest), metav1.CreateOptions{}))(t)
	remove = func() { _ = policies.Delete(context.Background(), policy.Name, metav1.DeleteOptions{}) } // It may be gone.
	t.Cleanup(remove)
	return remove
}

// makeStatic gives the executor a namespace, as Fission's chart does.
func makeStatic(t *testing.T, namespace string) {
	t.Helper()
	testutil.Must(plane.Client.RbacV1().Roles(namespace).Create(t.Context(), parse[rbacv1.Role](t,
		`{metadata: {name: listed}, rules: [{apiGroups: [apps], resources: [deployments], verbs: [create]}]}`), metav1.CreateOptions{}))(t)
	bind(t, namespace, executorAccount.binding("listed", "Role", "listed"))
}

func TestNetworkIsClosedBeforeAnyRoleMayStartAPod(t *testing.T) {
	useChart(t, defaultValues)
	tenant := provisionedTenant(t, startProvisioner(t))
	waitForPolicies(t, tenant, toPods, fromPods)
	waitForPolicy(t, tenant, "nswatch-to-functions", "executorType", "own", fromRouter, fromExecutor)
	waitForPolicy(t, tenant, "nswatch-to-builders", "owner in (buildermgr)", "own", "fission/svc=buildermgr, 8000, 8001")
	waitForPolicy(t, tenant, "nswatch-from-functions", "executorType", allButLinkLocal, dns)
	waitForPolicy(t, tenant, "nswatch-from-builders", "owner in (buildermgr)", allButLinkLocal, dns)
	policies := plane.Client.NetworkingV1().NetworkPolicies(tenant)
	for _, policy := range testutil.Must(policies.List(t.Context(), ours))(t).Items {
		for _, binding := range ourBindings(t, tenant) {
			if writtenAt(t, &binding) < writtenAt(t, &policy) {
				t.Errorf("%s was written before %s", binding.Name, policy.Name)
			}
		}
	}

	testutil.Must(policies.Patch(t.Context(), "nswatch-from-functions", types.MergePatchType, []byte(`{"spec":{"egress":[{}]}}`), metav1.PatchOptions{}))(t)
	testutil.Check(t, policies.Delete(t.Context(), "nswatch-to-builders", metav1.DeleteOptions{}))
	waitForPolicy(t, tenant, "nswatch-from-functions", "executorType", allButLinkLocal, dns)
	waitForPolicies(t, tenant, toPods, fromPods)
}

func TestNetworkPoliciesOpenNothingThatAnotherCloses(t *testing.T) {
	useChart(t, defaultValues)
	tenant := newNamespace(t, "tenant")
	remove := addPolicy(t, tenant, `{metadata: {name: closed}, spec: {podSelector: {}, policyTypes: [Ingress, Egress]}}`)
	testutil.Check(t, plane.Label(t.Context(), tenant))
	startProvisioner(t)
	waitForPolicy(t, tenant, "nswatch-from-functions", "executorType")
	waitForPolicy(t, tenant, "nswatch-to-functions", "executorType", fromRouter, fromExecutor)
	if policy := testutil.Must(plane.Client.NetworkingV1().NetworkPolicies(tenant).Get(t.Context(), "nswatch-from-functions", metav1.GetOptions{}))(t); policy.Generation != 1 {
		t.Error("it was open at first")
	}
	testutil.Eventually(t, func() error { return startCommand(t, operator, "wait", tenant, "--for", "provisioned").Wait() })

	addPolicy(t, tenant, `{metadata: {name: more, labels: {nswatch.fission.io/adds: "true"}}, spec: {podSelector: {}, policyTypes: [Egress]}}`)
	addPolicy(t, tenant, `{metadata: {name: one}, spec: {podSelector: {matchLabels: {functionName: vault}}, policyTypes: [Egress]}}`)
	remove()
	waitForPolicy(t, tenant, "nswatch-from-functions", "executorType,functionName notin (vault)", allButLinkLocal, dns)
	waitForPolicy(t, tenant, "nswatch-to-functions", "executorType", "own", fromRouter, fromExecutor)

	const router = "application in (fission-router),svc in (router)"
	waitForPolicy(t, fissionNS, "nswatch-to-router", router, outsiders, "8888, 8889, internal")
	remove = addPolicy(t, fissionNS, `{metadata: {name: theirs}, spec: {podSelector: {matchLabels: {svc: router, application: fission-router}}}}`)
	waitForPolicy(t, fissionNS, "nswatch-to-router", router)
	remove()
	waitForPolicy(t, fissionNS, "nswatch-to-router", router, outsiders, "8888, 8889, internal")
}

func TestNetworkRulesOfTheChartAddButDoNotReopenLinkLocal(t *testing.T) {
	useChart(t, `
isolation:
  networkPolicy: {enabled: true, egress: [{ports: [{port: 80}]}]}
  fissionPods:
    extraEgress: [{to: [{ipBlock: {cidr: 169.254.77.77/32}}]}]
    extraIngress: [{from: [{namespaceSelector: {matchLabels: {team: metrics}}}]}]`)
	tenant := provisionedTenant(t, startProvisioner(t))
	waitForPolicy(t, tenant, "nswatch", "<none>", "own", "fission/svc=buildermgr, 8000, 8001", fromExecutor, fromRouter, allButLinkLocal+", 80")
	waitForPolicy(t, tenant, "nswatch-from-functions", "executorType", "169.254.77.77/32")
	waitForPolicy(t, tenant, "nswatch-to-functions", "executorType", fromRouter, fromExecutor, "team=metrics/*")

	// The API server would drop the mistyped field, and so admit everyone.
	_, err := plane.Helm(t.Context(), `isolation: {fissionPods: {extraIngress: [{form: [{podSelector: {}}]}]}}`,
		"upgrade", "nswatch", cluster.Chart(), "--namespace", fissionNS, "--dry-run", "--values", "-")
	if err == nil || !strings.Contains(err.Error(), "form") {
		t.Errorf("want a refusal that names the field, got: %v", err)
	}
}

func TestStaticNamespaceIsClosedToTenantsAndOtherwiseAsBefore(t *testing.T) {
	useChart(t, defaultValues)
	static, plain := newNamespace(t, "static"), newNamespace(t, "plain")
	startProvisioner(t)
	waitForPolicies(t, fissionNS, toPods, toRoles)
	makeStatic(t, static)
	waitForPolicies(t, static, toPods)
	waitForPolicy(t, static, "nswatch-to-functions", "executorType", outsiders)

	testutil.Check(t, plane.Label(t.Context(), static))
	waitForPolicy(t, static, "nswatch-to-functions", "executorType", "own", fromRouter, fromExecutor)
	waitForBindings(t, static, boundRoles)
	testutil.Check(t, plane.Unlabel(t.Context(), static))
	waitForPolicy(t, static, "nswatch-to-functions", "executorType", outsiders)
	waitForPolicies(t, static, toPods)
	testutil.Eventually(t, func() error {
		if quotas := testutil.Must(plane.Client.CoreV1().ResourceQuotas(static).List(t.Context(), ours))(t).Items; len(quotas) > 0 {
			return errors.New("it keeps a tenant's quota")
		}
		return nil
	})
	waitForPolicies(t, plain)
}

func TestGuardAdmitsOutsideTenantsOnlyPoliciesThatCloseFissionsPods(t *testing.T) {
	useChart(t, defaultValues)
	executor := clientOf(t, fissionNS, "fission-executor").NetworkingV1()
	static, system, plain, tenant := newNamespace(t, "static"), newNamespace(t, "kube-static"), newNamespace(t, "plain"), newTenant(t)
	makeStatic(t, system)
	makeStatic(t, static)
	testutil.Check(t, plane.Client.NetworkingV1().NetworkPolicies(fissionNS).DeleteCollection(t.Context(), metav1.DeleteOptions{}, ours))
	try := func(namespace, name, spec string) error {
		policy := parse[networkingv1.NetworkPolicy](t, fmt.Sprintf(`{metadata: {name: %s}, spec: {%s}}`, name, spec))
		return errOf(executor.NetworkPolicies(namespace).Create(t.Context(), policy, dryCreate))
	}
	const (
		functions = `podSelector: {matchExpressions: [{key: executorType, operator: Exists}]}`
		roles     = `podSelector: {matchExpressions: [{key: svc, operator: In, values: [router]}]}`
	)
	testutil.Eventually(t, func() error {
		return errors.Join(try(static, "nswatch-to-functions", functions), try(fissionNS, "nswatch-to-router", roles), try(tenant, "nswatch-from-functions", functions))
	})
	for _, c := range []struct{ namespace, name, spec, reason string }{
		{plain, "nswatch-to-functions", functions, notATenant},
		{system, "nswatch-to-functions", functions, reserved},
		{static, "nswatch-to-functions", `podSelector: {}`, notATenant},
		{static, "nswatch-to-functions", `podSelector: {matchExpressions: [{key: owner, operator: In, values: [buildermgr, team]}]}`, notATenant},
		{static, "nswatch-to-functions", functions + ", policyTypes: [Ingress, Egress]", notATenant},
		{static, "nswatch-from-functions", functions, notATenant},
		{static, "nswatch-to-router", roles, notATenant},
		{fissionNS, "nswatch-to-router", `podSelector: {}`, reserved},
		{fissionNS, "nswatch-to-router", roles + ", policyTypes: [Egress]", reserved},
		{fissionNS, "another", roles, reserved},
		{tenant, "nswatch-to-router", roles, wrongName},
	} {
		wantRefusal(t, fmt.Sprint(c), try(c.namespace, c.name, c.spec), c.reason)
	}

	addPolicy(t, tenant, `{metadata: {name: nswatch-from-functions, labels: {app.kubernetes.io/managed-by: nswatch}}}`)
	addPolicy(t, plain, `{metadata: {name: nswatch-from-functions}}`)
	wantRefusal(t, "deleting a tenant's", executor.NetworkPolicies(tenant).Delete(t.Context(), "nswatch-from-functions", dryDelete), wrongName)
	wantRefusal(t, "deleting another's", executor.NetworkPolicies(plain).Delete(t.Context(), "nswatch-from-functions", dryDelete), notATenant)
}
