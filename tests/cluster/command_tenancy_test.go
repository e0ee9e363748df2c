package cluster_test

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

const planLabelKey, suspendedLabelKey = "nswatch.fission.io/plan", "nswatch.fission.io/suspended"

// everyFeature is what the roles of an up-to-date port announce between them.
var everyFeature = []string{"calls", "triggers", "rules", "suspension", "archives", "keys", "isolation", "parking", "storage", "billing", "customers"}

func (s standIn) has(features ...string) {
	s.t.Helper()
	s.announces(map[string]any{"features": features})
}

// notesOf runs a doctor that must find no fault, and returns its notes.
func notesOf(t *testing.T, args ...string) []finding {
	t.Helper()
	var report struct{ Notes []finding }
	startCommand(t, operator, append([]string{"doctor", "--output", "json"}, args...)...).exits(t, 0, &report)
	return report.Notes
}

func TestCommandsKnowPlansSuspensionAndRolesThatAreTooOld(t *testing.T) {
	executor, router := standInFission(t, strangersValues(t))
	timer := deployStandIn(t, "timer")
	timer.has("rules")
	says(t, diagnoses(t, nil, "role-too-old"), "the router router-pod is too old to honour the chart's callers.mode",
		"usage.enabled", "the executor executor-pod is too old to honour the chart's parkAfterSeconds", "the timer")
	for _, role := range []standIn{executor, router, timer} {
		role.has(everyFeature...)
	}

	provisioner := startCommand(t, executorAccount, "provision")
	for name, labels := range map[string]map[string]string{
		"mistyped": {planLabelKey: "smal"}, "paying": {planLabelKey: "small"}, "unpaid": {planLabelKey: "large", suspendedLabelKey: "true"},
	} {
		labels["fission.io/managed"] = "true"
		createNamespace(t, name, labels)
	}
	startCommand(t, operator, "wait", "paying", "--for", "served").exits(t, 0, nil)
	for name, cause := range map[string]string{"mistyped": "unknown plan smal", "unpaid": "is suspended"} {
		p := startCommand(t, operator, "wait", name)
		if p.exits(t, 0, nil); !strings.Contains(p.stdout.String(), cause) {
			t.Errorf("wait %s does not say %q", name, cause)
		}
		p = startCommand(t, operator, "wait", name, "--for", "served", "--timeout", "0s")
		if p.exits(t, 1, nil); !strings.Contains(p.stderr.String(), cause) {
			t.Errorf("wait %s --for served does not say %q", name, cause)
		}
		// What the executor may still have there is no second fault.
		pool := poolDeployment(t)
		pool.Labels = map[string]string{"executorType": "poolmgr"}
		deployments := plane.Client.AppsV1().Deployments(name)
		pool, err := deployments.Create(t.Context(), pool, metav1.CreateOptions{})
		testutil.Check(t, err)
		t.Cleanup(func() { testutil.Check(t, deployments.Delete(context.Background(), pool.Name, metav1.DeleteOptions{})) })
		pool.Status = *parse[appsv1.DeploymentStatus](t, `conditions: [{type: ReplicaFailure, status: "True", message: exceeded quota}]`)
		testutil.Check(t, errOf(deployments.UpdateStatus(t.Context(), pool, metav1.UpdateOptions{})))
	}
	testutil.Check(t, errOf(plane.Kubectl(t.Context(), "", "wait", "--for=condition=FissionServed=false", "--timeout=1m", "namespace/mistyped", "namespace/unpaid")))
	provisioner.endsQuietlyOn(t, os.Interrupt)
	dropLeases(t, "in (provisioner)")
	routerAccount.can(t, "mistyped", "get packages.fission.io")

	var status struct {
		Tenants []struct {
			Name, Plan                     string
			Served, UnknownPlan, Suspended bool
		}
	}
	startCommand(t, operator, "status", "--output", "json").exits(t, 0, &status)
	if got := fmt.Sprint(status.Tenants); got != "[{mistyped smal false true false} {paying small true false false} {unpaid large false false true}]" {
		t.Errorf("status: %s", got)
	}
	p := startCommand(t, operator, "status")
	if p.exits(t, 0, nil); !regexp.MustCompile(`(?m)^unpaid +yes +no +large +0 +\? +\? +\? +it is suspended`).MatchString(p.stdout.String()) {
		t.Error("status does not show the plan and the suspension")
	}

	says(t, diagnoses(t, nil, "unknown-plan mistyped"), "it has large, small", planLabelKey+"=small")
	says(t, notesOf(t, "unpaid"), "suspended unpaid", suspendedLabelKey+"-")
	timer.has("rules", "triggers", "isolation")
	diagnoses(t, []string{"paying"})
	says(t, diagnoses(t, []string{"unpaid"}, "role-too-old"), "the timer timer-pod is too old to honour the suspension of a tenant such as unpaid")
	// As a role that was built with 0.1.
	timer.fallsSilent()
	says(t, diagnoses(t, []string{"paying"}, "no-watcher", "role-too-old"), "callers.mode", "kubectl set image -n fission deployment/timer")
	timer.has(everyFeature...)

	// A trigger that is not served takes nobody's requests.
	evadePolicies(t, "mistyped")
	putFissionObject(t, "mistyped", "httptriggers", "greedy", `{prefix: /}`)
	putFissionObject(t, "paying", "httptriggers", "modest", `{prefix: /paying}`)
	testutil.Check(t, plane.Label(t.Context(), "mistyped"))
	says(t, diagnoses(t, nil, "unknown-plan mistyped", "broken-rule mistyped"), "HTTPTrigger greedy breaks a rule, so it is not served")
}

func TestDoctorReportsObjectsThatWereMadeWhileTheLabelWasOff(t *testing.T) {
	const values = `{removal: {strategy: track-only}, betweenTenants: {enforce: false, references: {sharedNamespaces: [runtimes]}}}`
	executor, router := standInFission(t, values)
	announce := func(version string) {
		for _, role := range []standIn{executor, router} {
			role.announces(map[string]any{"removal": "track-only", "hostVersion": version})
		}
	}
	announce("v1.22.0")
	tenant, outsider := servedTenant(t), newNamespace(t, "outsider")
	routerAccount.can(t, tenant, "get packages.fission.io")
	evadePolicies(t, tenant)
	putFissionObject(t, outsider, "functions", "free", foreignFunction)
	putFissionObject(t, tenant, "functions", "foreign", foreignFunction)
	// No policy refuses this without enforce.
	putFissionObject(t, tenant, "timetriggers", "climbing", `{subpath: /../../other/f}`)
	// Under track-only it is served with no label too.
	diagnoses(t, nil, "broken-rule "+tenant)
	testutil.Check(t, plane.Label(t.Context(), tenant))
	findings := diagnoses(t, []string{tenant}, "broken-rule "+tenant)
	says(t, findings, `Function foreign`, `spec.environment.namespace has "other"`, "TimeTrigger climbing", "served all the same")
	applyFixes(t, findings)

	putFissionObject(t, tenant, "packages", "shared", `{environment: {namespace: runtimes}}`)
	says(t, diagnoses(t, []string{tenant}, "unusable-reference "+tenant), "neither a tenant nor")
	createNamespace(t, "runtimes", tenantLabel)
	diagnoses(t, []string{tenant})
	announce("v1.24.0")
	says(t, diagnoses(t, []string{tenant}, "unusable-reference "+tenant), "Fission v1.24.0 refuses")
	announce("v1.23.1")
	putFissionObject(t, tenant, "functions", "secretive", `{secrets: [{namespace: runtimes}]}`)
	says(t, diagnoses(t, []string{tenant}, "unusable-reference "+tenant), "Function secretive", "only from a function's own")
}

func TestDoctorFindsUnusablePlansAndKeysThatAreMissingOrTheMaster(t *testing.T) {
	executor, router := standInFission(t, `
archives: {isolate: false}
plans:
  fine: {resourceQuota: {hard: {limits.memory: 1Gi}}, limitRange: {limits: [{type: Container, default: {memory: 512Mi}}]}}
  tiny: {resourceQuota: {hard: {requests.memory: 100Mi}}, limitRange: {limits: [{type: Container, default: {memory: 512Mi}}]}}`)
	router.has(everyFeature...)
	tenant := servedTenant(t)
	routerAccount.can(t, tenant, "get packages.fission.io")
	deployStandIn(t, "storagesvc")
	var report struct{ Findings, Notes []finding }
	startCommand(t, operator, "doctor", "--output", "json").exits(t, 1, &report)
	if len(report.Findings) != 1 {
		t.Errorf("findings: %v", report.Findings)
	}
	says(t, report.Findings, "unusable-plan", "the plan tiny", "default of 512Mi")
	says(t, report.Notes, "open-archives", "archives.isolate=true")

	testutil.Check(t, errOf(plane.Kubectl(t.Context(), "", "set", "env", "--namespace", fissionNS, "deployment/storagesvc", "FISSION_INTERNAL_AUTH_SECRET=master")))
	says(t, diagnoses(t, nil, "unusable-plan", "role-too-old"), "the executor executor-pod is too old to give tenants keys")
	executor.has(everyFeature...)
	diagnoses(t, nil, "unusable-plan", "missing-key "+tenant)
	for _, namespace := range []string{fissionNS, tenant} {
		secrets := plane.Client.CoreV1().Secrets(namespace)
		testutil.Check(t, errOf(secrets.Create(t.Context(), parse[corev1.Secret](t, `{metadata: {name: fission-internal-auth}, stringData: {secret: master}}`), metav1.CreateOptions{})))
		t.Cleanup(func() {
			testutil.Check(t, secrets.Delete(context.Background(), "fission-internal-auth", metav1.DeleteOptions{}))
		})
	}
	diagnoses(t, nil, "unusable-plan", "master-key-in-tenant "+tenant)
	testutil.Check(t, errOf(plane.Client.CoreV1().Secrets(tenant).Update(t.Context(), parse[corev1.Secret](t,
		`{metadata: {name: fission-internal-auth, labels: {app.kubernetes.io/managed-by: nswatch}}, stringData: {secret: derived}}`), metav1.UpdateOptions{})))
	diagnoses(t, nil, "unusable-plan")
}

const foreignFunction = `{environment: {namespace: other}}`

// evadePolicies takes a tenant's label off, and waits until admission has seen that.
func evadePolicies(t *testing.T, namespace string) {
	t.Helper()
	testutil.Check(t, plane.Unlabel(t.Context(), namespace))
	functions := plane.Dynamic.Resource(cluster.FissionResource("functions")).Namespace(namespace)
	testutil.Eventually(t, func() error {
		return errOf(functions.Create(t.Context(), fissionObject(t, "functions", foreignFunction), dryCreate))
	})
}
