package cluster_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

type finding struct{ Check, Namespace, Message, Fix string }

// diagnoses runs doctor, and wants exactly these findings, each as "check" or "check namespace".
func diagnoses(t *testing.T, args []string, want ...string) []finding {
	t.Helper()
	var report struct{ Findings []finding }
	startCommand(t, operator, append([]string{"doctor", "--output", "json"}, args...)...).exits(t, min(len(want), 1), &report)
	var got []string
	for _, f := range report.Findings {
		got = append(got, strings.TrimSpace(f.Check+" "+f.Namespace))
		if f.Message == "" || f.Fix == "" {
			t.Errorf("a finding lacks its message or fix: %+v", f)
		}
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(slices.Compact(got), want) {
		t.Fatalf("findings:\n got %q\nwant %q", got, want)
	}
	return report.Findings
}

// applyFixes runs the kubectl command in each finding's fix.
func applyFixes(t *testing.T, findings []finding) {
	t.Helper()
	for _, f := range findings {
		_, command, _ := strings.Cut(f.Fix, "kubectl ")
		testutil.Check(t, errOf(plane.Kubectl(t.Context(), "", strings.Fields(command)...)))
	}
}

// says wants these words in some finding's message or fix.
func says(t *testing.T, findings []finding, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(fmt.Sprint(findings), word) {
			t.Errorf("no finding says %q: %v", word, findings)
		}
	}
}

// healthyTenant returns a served tenant of an installation in which doctor finds nothing.
func healthyTenant(t *testing.T) (tenant string, executor, router standIn) {
	t.Helper()
	executor, router = standInFission(t, defaultValues)
	tenant = servedTenant(t)
	routerAccount.can(t, tenant, "get packages.fission.io")
	diagnoses(t, nil)
	return tenant, executor, router
}

func TestDoctorExplainsANamespaceThatIsNotServed(t *testing.T) {
	healthy, _, _ := healthyTenant(t)
	plain, nearMiss, dying := newNamespace(t, "plain"), newNamespace(t, "near-miss"), newTenant(t)
	testutil.Check(t, plane.PatchLabels(t.Context(), nearMiss, map[string]any{"fission.io/managed": "True"}))
	testutil.Check(t, plane.Terminate(t.Context(), dying))
	labelForNow(t, "kube-system")
	diagnoses(t, nil, "near-miss-label "+nearMiss, "terminating "+dying, "protected-namespace kube-system")

	diagnoses(t, []string{healthy})
	diagnoses(t, []string{plain}, "not-labelled "+plain)
	diagnoses(t, []string{"absent"}, "missing-namespace absent")
	applyFixes(t, diagnoses(t, []string{nearMiss}, "near-miss-label "+nearMiss))
	diagnoses(t, []string{nearMiss}, "not-provisioned "+nearMiss)
}

func TestDoctorFindsWhatBlocksATenantsFunctions(t *testing.T) {
	tenant, _, _ := healthyTenant(t)
	rival := servedTenant(t)
	testutil.Check(t, errOf(plane.Client.CoreV1().ResourceQuotas(tenant).Create(t.Context(),
		parse[corev1.ResourceQuota](t, `{metadata: {name: theirs}, spec: {hard: {limits.cpu: "4"}}}`), metav1.CreateOptions{})))
	for namespace, spec := range map[string]string{tenant: `{relativeurl: /hello, methods: [GET]}`, rival: `{prefix: /, methods: [GET]}`} {
		testutil.Check(t, errOf(plane.Dynamic.Resource(cluster.FissionResource("httptriggers")).Namespace(namespace).Create(t.Context(),
			fissionObject(t, "httptriggers", spec), metav1.CreateOptions{})))
	}
	diagnoses(t, nil, "quota-without-limits "+tenant, "refused-route "+rival)

	testutil.Check(t, errOf(plane.Client.CoreV1().LimitRanges(tenant).Create(t.Context(),
		parse[corev1.LimitRange](t, `{metadata: {name: theirs}, spec: {limits: [{type: Container, default: {cpu: "1"}}]}}`), metav1.CreateOptions{})))
	diagnoses(t, []string{tenant})
}

func TestDoctorFindsTheForksLeftoversAndItsFixesRemoveThem(t *testing.T) {
	tenant, _, _ := healthyTenant(t)
	bind(t, tenant, routerAccount.binding("console", "ClusterRole", "cluster-admin"))
	routerAccount.grantEverywhere(t, "fission-router-ns-watcher", `[{apiGroups: [""], resources: [namespaces], verbs: [list, watch]}]`)
	applyFixes(t, diagnoses(t, nil, "cluster-admin-binding "+tenant, "fork-cluster-role"))
	diagnoses(t, nil)
}

func TestDoctorFindsABrokenInstallation(t *testing.T) {
	tenant, _, router := healthyTenant(t)
	installed = nil
	testutil.Check(t, errOf(plane.Kubectl(t.Context(), "", "delete", "validatingadmissionpolicybinding/nswatch-guard",
		"clusterrolebinding/nswatch-watcher", "clusterrole/nswatch-tenant-timer", "clusterrole/nswatch-report")))
	executorAccount.loses(t, "", "create events")
	routerAccount.loses(t, "", "list namespaces")
	account{fissionNS, "fission-timer"}.loses(t, tenant, "get packages.fission.io")
	testutil.Check(t, plane.Client.CoreV1().ServiceAccounts(fissionNS).Delete(t.Context(), "fission-router", metav1.DeleteOptions{}))

	testutil.Check(t, errOf(plane.Kubectl(t.Context(), "", "set", "serviceaccount", "--namespace", fissionNS, "deployment/router", "gateway")))
	router.fallsSilent()

	says(t, diagnoses(t, nil, "missing-guard", "missing-permission", "missing-permission "+tenant,
		"missing-service-account", "wrong-service-account", "no-watcher", "role-too-old"), "watch namespaces", "patch namespaces/status")
	diagnoses(t, []string{"--fission-namespace", "default"}, "missing-profile", "role-down")

	// The fix for the first three is to install the chart again.
	useChart(t, defaultValues)
	diagnoses(t, nil, "missing-service-account", "wrong-service-account", "no-watcher", "role-too-old")
}

func TestDoctorSaysWhatItMayNotCheck(t *testing.T) {
	useChart(t, defaultValues)
	var report struct{ Findings []finding }
	startCommand(t, routerAccount, "doctor", "--output", "json").exits(t, 1, &report)
	if len(report.Findings) == 0 || slices.ContainsFunc(report.Findings, func(f finding) bool { return f.Check != "check-failed" }) {
		t.Errorf("findings = %+v", report.Findings)
	}
}
