package cluster_test

import (
	"context"
	"errors"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

// isServed wants `wait --for served` and `status` to agree on this answer.
func isServed(t *testing.T, tenant string, want bool) (complaint string) {
	t.Helper()
	p := startCommand(t, operator, "wait", tenant, "--for", "served", "--timeout", "0s")
	p.exits(t, map[bool]int{true: 0, false: 1}[want], nil)
	if got := servedField(t, operator); got != want {
		t.Errorf("status says served=%v, want %v", got, want)
	}
	return p.stderr.String()
}

// servedField returns what `status` says of the one tenant, which must be provisioned.
func servedField(t *testing.T, a account) any {
	t.Helper()
	var status struct{ Tenants []map[string]any }
	startCommand(t, a, "status", "--output", "json").exits(t, 0, &status)
	served, ok := status.Tenants[0]["served"]
	if len(status.Tenants) != 1 || status.Tenants[0]["state"] != "provisioned" || !ok {
		t.Fatalf("status: %v", status)
	}
	return served
}

func TestWaitAndDoctorFailWhenARoleDoes(t *testing.T) {
	tenant, executor, router := healthyTenant(t)
	announcing := func(key string, value any) func() { return func() { router.announces(map[string]any{key: value}) } }
	for _, outage := range []struct {
		name     string
		begin    func()
		served   bool
		check    string
		mentions []string
	}{
		{"a mistyped selector", announcing("selector", "fission.io/manged=true"), false, "settings-mismatch", []string{"manged", "NSWATCH_SELECTOR"}},
		{"another strategy", announcing("removal", "track-only"), true, "settings-mismatch", []string{"track-only", "removal.strategy"}},
		{"an older nswatch", announcing("version", "0.1.9"), true, "wrong-version", []string{"the router", "0.1.9"}},
		{"an older Fission", announcing("hostVersion", "v1.9.0"), true, "wrong-version", []string{"the router", "v1.9.0"}},
		{"an error", announcing("error", "cannot watch namespaces"), true, "role-unhealthy", []string{"cannot watch namespaces"}},
		{"no first list", announcing("synced", false), false, "role-unhealthy", []string{"has not started"}},
		{"a hung role", func() { router.announcedAt(time.Now().Add(-time.Minute), nil) }, false, "role-unhealthy", []string{"stopped renewing"}},
		{"a stock image", router.fallsSilent, false, "no-watcher role-too-old", []string{"kubectl set image -n fission deployment/router main="}},
		// In these two the Lease is still live.
		{"a crash loop", func() {
			router.shows(`state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 1}}`)
		}, false, "role-down", []string{"CrashLoopBackOff", "kubectl logs -n fission router-pod -c main --previous"}},
		{"a missing image", func() { router.shows(`state: {waiting: {reason: ImagePullBackOff}}`) }, false, "role-down", []string{"ImagePullBackOff", "the-image:1"}},
	} {
		t.Log(outage.name)
		outage.begin()
		isServed(t, tenant, outage.served)
		says(t, diagnoses(t, nil, strings.Fields(outage.check)...), outage.mentions...)
		router.recovers()
	}
	isServed(t, tenant, true)

	// The pod has gone, but its Lease and the tenant's true condition have not.
	testutil.Check(t, errOf(plane.Kubectl(t.Context(), "", "scale", "--namespace", fissionNS, "deployment/executor", "--replicas=0")))
	testutil.Check(t, plane.Client.CoreV1().Pods(fissionNS).Delete(t.Context(), executor.name, metav1.DeleteOptions{}))
	if complaint := isServed(t, tenant, false); !strings.Contains(complaint, "no executor") {
		t.Errorf("wait says: %s", complaint)
	}
	says(t, diagnoses(t, []string{tenant}, "role-down"), "scaled to 0", "kubectl scale -n fission deployment/executor --replicas=1")
	startCommand(t, operator, "wait", tenant, "--timeout", "0s").exits(t, 0, nil)
}

func TestServedNeedsTheConditionOnlyWhileAProvisionerKeepsIt(t *testing.T) {
	tenant, executor, router := healthyTenant(t)
	// Every write of the condition is a new version of the namespace, which roles have yet to speak of.
	router.announces(map[string]any{"namespacesVersion": 1})
	isServed(t, tenant, true)

	router.announces(nil)
	showCondition(t, tenant, corev1.ConditionFalse, "the timer has not confirmed it")
	isServed(t, tenant, false)
	says(t, diagnoses(t, nil, "not-served "+tenant), "the timer has not confirmed it")

	executor.announces(map[string]any{"provisions": false})
	isServed(t, tenant, true)
	says(t, diagnoses(t, nil, "role-down"), "no provisioner")
	showCondition(t, tenant, corev1.ConditionTrue, "")
	router.announces(map[string]any{"namespacesVersion": 1})
	isServed(t, tenant, false)
}

func TestStatusNeedsNoRightToReadLeases(t *testing.T) {
	tenant, _, _ := healthyTenant(t)
	console := account{"default", "console"}
	console.grantEverywhere(t, "console", `[{apiGroups: ["", rbac.authorization.k8s.io, networking.k8s.io],
		resources: [namespaces, configmaps, serviceaccounts, rolebindings, networkpolicies, resourcequotas], verbs: [list]}]`)
	console.can(t, "", "list namespaces")
	if served := servedField(t, console); served != nil {
		t.Errorf("served = %v", served)
	}
	p := startCommand(t, console, "wait", tenant, "--for", "served", "--timeout", "1h")
	if p.exits(t, 1, nil); !strings.Contains(p.stderr.String(), "cannot list leases") {
		t.Error("wait does not name the right that it lacks")
	}
	// This account may list Leases, but not pods.
	if served := servedField(t, executorAccount); served != true {
		t.Errorf("served = %v", served)
	}
}

func TestDoctorWaitsForARoleThatHasJustStarted(t *testing.T) {
	_, _, router := healthyTenant(t)
	router.fallsSilent()
	router.shows(runningFor(0))
	looks := make(chan struct{}, 1000)
	kubeconfig := behindProxy(t, func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if server.ServeHTTP(w, r); strings.HasSuffix(r.URL.Path, "/leases") {
			looks <- struct{}{}
		}
	})
	p := start(t, commandPath(), "doctor", "--kubeconfig", kubeconfig)
	for range 2 {
		select {
		case <-looks:
		case <-patient(t).Done():
			t.Fatal("doctor did not look again")
		}
	}
	router.announces(nil)
	p.exits(t, 0, nil)

	router.fallsSilent()
	router.shows(runningFor(28 * time.Second))
	diagnoses(t, nil, "no-watcher", "role-too-old")
}

func TestDoctorFindsATenantsPodsThatCannotBeMadeOrStarted(t *testing.T) {
	tenant, _, _ := healthyTenant(t)
	quotas := plane.Client.CoreV1().ResourceQuotas(tenant)
	quota, err := quotas.Create(t.Context(), parse[corev1.ResourceQuota](t, `{metadata: {name: theirs}, spec: {hard: {pods: "0"}}}`), metav1.CreateOptions{})
	testutil.Check(t, err)
	says(t, diagnoses(t, nil, "quota-exhausted "+tenant), "pods: 0 of 0", "kubectl edit resourcequota")
	for used, want := range map[string][]string{"1": nil, "2": {"quota-exhausted " + tenant}} {
		quota.Spec = *parse[corev1.ResourceQuotaSpec](t, `hard: {pods: "2"}`)
		quota, err = quotas.Update(t.Context(), quota, metav1.UpdateOptions{})
		testutil.Check(t, err)
		quota.Status = *parse[corev1.ResourceQuotaStatus](t, `{hard: {pods: "2"}, used: {pods: "`+used+`"}}`)
		quota, err = quotas.UpdateStatus(t.Context(), quota, metav1.UpdateOptions{})
		testutil.Check(t, err)
		diagnoses(t, nil, want...)
	}
	testutil.Check(t, errOf(plane.Client.CoreV1().LimitRanges(tenant).Create(t.Context(),
		parse[corev1.LimitRange](t, `{metadata: {name: theirs}, spec: {limits: [{type: Container, default: {memory: 1Gi}}]}}`), metav1.CreateOptions{})))
	quota.Spec = *parse[corev1.ResourceQuotaSpec](t, `hard: {limits.memory: 900Mi}`)
	testutil.Check(t, errOf(quotas.Update(t.Context(), quota, metav1.UpdateOptions{})))
	says(t, diagnoses(t, nil, "quota-exhausted "+tenant), "limits.memory: 900Mi", "default of 1Gi")
	testutil.Check(t, quotas.Delete(t.Context(), "theirs", metav1.DeleteOptions{}))

	pool := poolDeployment(t)
	pool.Labels = map[string]string{"executorType": "poolmgr"}
	pool, err = plane.Client.AppsV1().Deployments(tenant).Create(t.Context(), pool, metav1.CreateOptions{})
	testutil.Check(t, err)
	pool.Status = *parse[appsv1.DeploymentStatus](t, `conditions: [{type: ReplicaFailure, status: "True", message: violates PodSecurity}]`)
	testutil.Check(t, errOf(plane.Client.AppsV1().Deployments(tenant).UpdateStatus(t.Context(), pool, metav1.UpdateOptions{})))
	for name, labels := range map[string]map[string]string{"builder": {"owner": "buildermgr"}, "not-fissions": nil} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}, Spec: pool.Spec.Template.Spec}
		testutil.Check(t, errOf(plane.Client.CoreV1().Pods(tenant).Create(t.Context(), pod, metav1.CreateOptions{})))
		showPod(t, tenant, name, `state: {waiting: {reason: CreateContainerConfigError, message: secret not found}}`)
	}
	findings := diagnoses(t, nil, "pods-not-created "+tenant, "pods-not-started "+tenant)
	if says(t, findings, "violates PodSecurity", "the pod builder", "secret not found"); strings.Contains(findings[1].Message, "first of") {
		t.Errorf("a pod that is not Fission's was counted: %v", findings[1])
	}
}

// applyHelmFix runs the helm command that ends a finding's fix.
func applyHelmFix(t *testing.T, f finding) {
	t.Helper()
	_, command, _ := strings.Cut(f.Fix, "helm ")
	installed = nil
	words := strings.Fields(strings.ReplaceAll(command, "'", ""))
	words[slices.Index(words, "deploy/chart")] = cluster.Chart()
	testutil.Check(t, errOf(plane.Helm(t.Context(), "", words...)))
}

func TestCommandsFollowTheChartsLabelAndDoctorFindsAnUnconfirmedChange(t *testing.T) {
	tenant, executor, router := healthyTenant(t)
	upgrade(t, `tenantLabel: {key: example.com/tenant}`)
	for _, role := range []standIn{executor, router} {
		role.announces(map[string]any{"selector": "example.com/tenant=true"})
	}
	says(t, diagnoses(t, []string{tenant}, "unconfirmed-label "+tenant, "open-to-tenants "+fissionNS), "example.com/tenant=true")
	startCommand(t, operator, "wait", tenant, "--timeout", "0s").exits(t, 1, nil)
	startCommand(t, operator, "wait", tenant, "--timeout", "0s", "--selector", "fission.io/managed=true").exits(t, 0, nil)

	provisioner := startCommand(t, executorAccount, "provision")
	createNamespace(t, "relabelled", map[string]string{"example.com/tenant": "true"})
	startCommand(t, operator, "wait", "relabelled", "--for", "served").exits(t, 0, nil)
	provisioner.endsQuietlyOn(t, os.Interrupt)
	dropLeases(t, "in (provisioner)")
	isServed(t, "relabelled", true)

	applyHelmFix(t, diagnoses(t, nil, "unconfirmed-label")[0])
	// The policies of Fission's namespace name the old label until a provisioner runs again.
	diagnoses(t, nil, "open-to-tenants "+fissionNS)
	testutil.Check(t, plane.DeleteNamespace(t.Context(), "relabelled"))
	says(t, diagnoses(t, nil, "near-miss-label "+tenant, "open-to-tenants "+fissionNS), "matches no namespace")
	uninstall(t)
}

func TestDoctorSaysWhatItCannotKnowUnderTheReleasedChart(t *testing.T) {
	tenant, _, _ := healthyTenant(t)
	useReleasedChart(t, "0.1", defaultValues)
	dropLeases(t, "")
	routerAccount.can(t, tenant, "get packages.fission.io")
	if served := servedField(t, operator); served != nil {
		t.Errorf("served = %v", served)
	}
	startCommand(t, operator, "wait", tenant, "--for", "served", "--timeout", "1h").exits(t, 1, nil)
	applyHelmFix(t, diagnoses(t, nil, "outdated-chart")[0])
	routerAccount.can(t, fissionNS, "patch leases.coordination.k8s.io")
	diagnoses(t, nil, "no-watcher", "role-too-old")
}

func TestDoctorNamesWhatRefusesThePodSecurityLevel(t *testing.T) {
	standInFission(t, `isolation: {podSecurity: baseline}`)
	refused, stamped := newTenant(t), newTenant(t)
	serveWebhook(t, func(_ context.Context, write *admissionRequest) (string, error) {
		switch {
		case write.Resource.Resource != "namespaces":
			return "", nil
		case write.Name == refused:
			return "", errors.New(`as "rancher.cattle.io.namespaces" would say: Unauthorized`)
		}
		return `[{"op": "add", "path": "/metadata/labels/example.com~1audit", "value": "1"}]`, nil
	})
	provisioner := startCommand(t, executorAccount, "provision")
	testutil.Check(t, errOf(plane.Kubectl(t.Context(), "", "wait", "--for=condition=FissionServed=false", "--timeout=1m", "namespace/"+refused, "namespace/"+stamped)))
	provisioner.endsQuietlyOn(t, os.Interrupt)
	dropLeases(t, "in (provisioner)")

	says(t, diagnoses(t, []string{refused}, "pod-security-refused "+refused), "Unauthorized", "--set namespaceWebhooks.rancher=true")
	applyHelmFix(t, diagnoses(t, []string{stamped}, "pod-security-refused "+stamped)[0])
	provisioner = startCommand(t, executorAccount, "provision")
	startCommand(t, operator, "wait", stamped).exits(t, 0, nil)
	provisioner.endsQuietlyOn(t, os.Interrupt)
}
