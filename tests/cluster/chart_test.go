package cluster_test

import (
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch-tests/internal/cluster"
)

const policyAPI = "--api-versions=admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy"

func render(t *testing.T, values string, flags ...string) (string, error) {
	return plane.Helm(t.Context(), values, append([]string{"template", "nswatch", cluster.Chart(), "--values", "-"}, flags...)...)
}

func TestChartRefusesAClusterWithoutAdmissionPoliciesUnlessTold(t *testing.T) {
	if _, err := render(t, ""); err == nil || !strings.Contains(err.Error(), "allowUnguarded=true") {
		t.Errorf("err = %v", err)
	}
	manifest, err := render(t, "allowUnguarded: true")
	check(t, err)
	if strings.Contains(manifest, "kind: ValidatingAdmissionPolicy") || !strings.Contains(manifest, "kind: ClusterRole, name: nswatch-provisioner") {
		t.Errorf("want the grant and no policy:\n%s", manifest)
	}
}

func TestChartRefusesBadValuesByName(t *testing.T) {
	for values, want := range map[string]string{
		`fissionNamespace: 'a" || true || "'`:                      "fissionNamespace",
		`tenantLabel: {value: "a,b"}`:                              "value",
		`roles: {routr: {enabled: false}}`:                         "routr",
		`roles: {executor: {enabled: false}}`:                      "roles.executor.enabled",
		`isolation: {podSecurity: restricted}`:                     "podSecurity",
		`isolation: {resourceQuota: {hard: {pods: lots}}}`:         "pods",
		`isolation: {resourceQuota: {hard: {limits.memory: 1Gi}}}`: "default.memory",
		`betweenTenants: {routes: {mode: host}}`:                   "hostSuffix",
	} {
		if _, err := render(t, values, policyAPI); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want an error that names %s, got: %v", values, want, err)
		}
	}
}

func TestTrackOnlyLeavesFormerTenantsWritable(t *testing.T) {
	manifest, err := render(t, "removal: {strategy: track-only}", policyAPI)
	check(t, err)
	if strings.Contains(manifest, "nswatch-guard-former-tenants") || !strings.Contains(manifest, "nswatch-guard-namespaces") {
		t.Errorf("want every guard but the one on former tenants:\n%s", manifest)
	}
}

func uninstall(t *testing.T) {
	t.Helper()
	installed = nil
	check(t, errOf(plane.Helm(t.Context(), "", "uninstall", "nswatch", "--namespace", fissionNS, "--ignore-not-found")))
	remaining, err := plane.Kubectl(t.Context(), "", "get", "--all-namespaces", "--output=name", "--selector=app.kubernetes.io/part-of=nswatch",
		"validatingadmissionpolicies,validatingadmissionpolicybindings,clusterroles,clusterrolebindings,roles,rolebindings,configmaps")
	if err != nil || remaining != "" {
		t.Errorf("left after uninstall: %q, %v", remaining, err)
	}
}

func TestGuardIsInstalledBeforeTheGrant(t *testing.T) {
	uninstall(t)
	useChart(t, defaultValues)
	// With one etcd, resource versions count writes in order.
	writtenAt := func(object metav1.Object, err error) int {
		check(t, err)
		version, err := strconv.Atoi(object.GetResourceVersion())
		check(t, err)
		return version
	}
	grant := writtenAt(plane.Client.RbacV1().ClusterRoleBindings().Get(t.Context(), "nswatch-provisioner", metav1.GetOptions{}))
	admission := plane.Client.AdmissionregistrationV1()
	for _, name := range []string{"nswatch-guard", "nswatch-guard-namespaces"} {
		policy := writtenAt(admission.ValidatingAdmissionPolicies().Get(t.Context(), name, metav1.GetOptions{}))
		binding := writtenAt(admission.ValidatingAdmissionPolicyBindings().Get(t.Context(), name, metav1.GetOptions{}))
		if max(policy, binding) > grant {
			t.Errorf("%s was written after the grant", name)
		}
	}
}
