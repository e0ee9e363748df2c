package cluster_test

import (
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

const policyAPI = "--api-versions=admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy"

func render(t *testing.T, values string, flags ...string) (string, error) {
	if !strings.Contains(values, "fissionVersion") {
		flags = append(flags, "--set=fissionVersion=v1.27")
	}
	return plane.Helm(t.Context(), values, append([]string{"template", "nswatch", cluster.Chart(), "--values", "-"}, flags...)...)
}

func TestChartRefusesAClusterWithoutAdmissionPoliciesUnlessTold(t *testing.T) {
	if _, err := render(t, "", "--api-versions=v1/Pod"); err == nil || !strings.Contains(err.Error(), "allowUnguarded=true") {
		t.Errorf("err = %v", err)
	}
	manifest, err := render(t, "allowUnguarded: true")
	testutil.Check(t, err)
	if strings.Contains(manifest, "kind: ValidatingAdmissionPolicy") || !strings.Contains(manifest, "kind: ClusterRole, name: nswatch-provisioner") {
		t.Errorf("want the grant and no policy:\n%s", manifest)
	}
}

func TestChartRefusesBadValuesByName(t *testing.T) {
	for values, want := range map[string]string{
		`fissionNamespace: 'a" || true || "'`:                      "fissionNamespace",
		`fissionVersion: v1.21`:                                    "fissionVersion",
		`fissionVersion: 1.30`:                                     "fissionVersion",
		`fissionVersion: ""`:                                       "cannot look at the cluster",
		`{fissionVersion: v1.25, roles: {mcp: {enabled: true}}}`:   "only from v1.26",
		`tenantLabel: {value: "a,b"}`:                              "value",
		`roles: {routr: {enabled: false}}`:                         "routr",
		`roles: {executor: {enabled: false}}`:                      "roles.executor.enabled",
		`isolation: {podSecurity: restricted}`:                     "podSecurity",
		`isolation: {resourceQuota: {hard: {pods: lots}}}`:         "pods",
		`isolation: {resourceQuota: {hard: {limits.memory: 1Gi}}}`: "default.memory",
		`removal: {confirmedLabel: "true"}`:                        "confirmedLabel",
		`namespaceWebhooks: {labels: [fission.io/managed]}`:        "namespaceWebhooks.labels",
		`namespaceWebhooks: {annotations: ['a"]']}`:                "annotations",
		`monitoring: {podMonitor: {port: metrics}}`:                "port",
		`betweenTenants: {routes: {mode: host}}`:                   "hostSuffix",

		`namespaceWebhooks: {labels: [nswatch.fission.io/plan]}`: "namespaceWebhooks.labels",
		`plans: {"free tier": {}}`:                               `"free tier", which no label can hold`,
		`plans: {a: {requestsPerSecond: 0}}`:                     "requestsPerSecond",
		`plans: {a: {burst: 5}}`:                                 "plans.a has a burst but no requestsPerSecond",
		`plans: {a: {resourceQuota: {hard: {cpu: 1}}}}`:          "defaultRequest.cpu to plans.a.limitRange",
		`plans: {a: {requestsPerSecond: "0.0001"}}`:              "requestsPerSecond",
		`removal: {stopSeconds: "46"}`:                           "stopSeconds",
		`tenantLabel: {value: 1.10}`:                             "value",
		`provisioner: {nodeSelector: {a: 1.10}}`:                 "provisioner.nodeSelector.a",
		`archives: {isolate: "maybe"}`:                           "isolate",
		`usage: {url: "ftp://meter"}`:                            "usage.url",
		`usage: {url: "https://me:password@meter"}`:              "usage.url",
		`usage: {tokenSecret: meter}`:                            "usage.url is empty",
		`betweenTenants: {topics: {allowed: ["{tenant}.*"]}}`:    "betweenTenants.topics.allowed",
		`customer: {serviceAccount: fission-fetcher}`:            "customer.serviceAccount",
	} {
		if _, err := render(t, values, policyAPI); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want an error that names %s, got: %v", values, want, err)
		}
	}
}

func TestEachFeatureBringsOnlyItsOwnRights(t *testing.T) {
	const (
		ranges = `resources: ["limitranges"]`
		tokens = `name: nswatch-token-timer`
		secret = `resourceNames: ["meter"]`
	)
	for values, want := range map[string][]string{
		defaultValues:                   nil,
		`plans: {a: {}, removed: null}`: nil,
		`plans: {a: {limitRange: {limits: [{type: Pod, max: {cpu: 1}}]}}}`:              {ranges},
		`callers: {mode: authenticated}`:                                                {tokens},
		`usage: {enabled: true, url: "https://[::1]:8/events?a=b", tokenSecret: meter}`: {secret},
	} {
		manifest, err := render(t, values, policyAPI)
		testutil.Check(t, err)
		for _, right := range []string{ranges, tokens, secret} {
			if got := strings.Contains(manifest, right); got != slices.Contains(want, right) {
				t.Errorf("%s: %s is granted: %v", values, right, got)
			}
		}
	}
}

func TestTrackOnlyLeavesFormerTenantsWritable(t *testing.T) {
	manifest, err := render(t, "removal: {strategy: track-only}", policyAPI)
	testutil.Check(t, err)
	if strings.Contains(manifest, "nswatch-guard-former-tenants") || !strings.Contains(manifest, "nswatch-guard-namespaces") {
		t.Errorf("want every guard but the one on former tenants:\n%s", manifest)
	}
}

func uninstall(t *testing.T) {
	t.Helper()
	installed = nil
	testutil.Check(t, plane.UninstallChart(t.Context()))
	// With --output=name, an empty list of policies on Kubernetes 1.30 prints a line too.
	remaining, err := plane.Kubectl(t.Context(), "", "get", "--all-namespaces", "--output=jsonpath={.items[*].metadata.name}", "--selector=app.kubernetes.io/part-of=nswatch",
		"validatingadmissionpolicies,validatingadmissionpolicybindings,clusterroles,clusterrolebindings,roles,rolebindings,configmaps")
	if err != nil || remaining != "" {
		t.Errorf("left after uninstall: %q, %v", remaining, err)
	}
}

// guardsCameFirst checks that each of these grants was written after the policies that confine it.
func guardsCameFirst(t *testing.T, grants ...string) {
	t.Helper()
	version := func(object metav1.Object, err error) int {
		testutil.Check(t, err)
		return writtenAt(t, object)
	}
	guards := map[string][]string{
		"nswatch-provisioner":   {"nswatch-guard", "nswatch-guard-namespaces"},
		"nswatch-report":        {"nswatch-guard-status", "nswatch-guard-events"},
		"nswatch-write-keys":    {"nswatch-guard-keys"},
		"nswatch-announce":      {"nswatch-guard-leases"},
		"nswatch-announcements": {"nswatch-guard-leases"},
	}
	rbac, admission := plane.Client.RbacV1(), plane.Client.AdmissionregistrationV1()
	for _, grant := range grants {
		var granted int
		if strings.HasPrefix(grant, "nswatch-announce") {
			granted = version(rbac.RoleBindings(fissionNS).Get(t.Context(), grant, metav1.GetOptions{}))
		} else {
			granted = version(rbac.ClusterRoleBindings().Get(t.Context(), grant, metav1.GetOptions{}))
		}
		for _, name := range guards[grant] {
			policy := version(admission.ValidatingAdmissionPolicies().Get(t.Context(), name, metav1.GetOptions{}))
			binding := version(admission.ValidatingAdmissionPolicyBindings().Get(t.Context(), name, metav1.GetOptions{}))
			if max(policy, binding) > granted {
				t.Errorf("%s was written after the grant %s", name, grant)
			}
		}
	}
}

func TestGuardIsInstalledBeforeTheGrant(t *testing.T) {
	uninstall(t)
	useChart(t, defaultValues)
	guardsCameFirst(t, "nswatch-provisioner", "nswatch-report", "nswatch-write-keys", "nswatch-announce", "nswatch-announcements")
}

func TestChartSaysWhenFissionsNamespaceIsMissing(t *testing.T) {
	_, err := render(t, "fissionNamespace: absent", "--dry-run=server", policyAPI)
	if err == nil || !strings.Contains(err.Error(), "--namespace absent --create-namespace") {
		t.Errorf("err = %v", err)
	}
}
