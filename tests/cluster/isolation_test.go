package cluster_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatch"
	"nswatch-tests/internal/testutil"
	"nswatch/native"
)

func TestIsolatedTenantAdmitsFissionsPodsAndNoPrivilegedOne(t *testing.T) {
	useChart(t, isolatedValues(t))
	tenant := provisionedTenant(t, startProvisioner(t))

	// A quota is enforced once its controller has written its status.
	quotas := plane.Client.CoreV1().ResourceQuotas(tenant)
	quota, err := quotas.Get(t.Context(), "nswatch", metav1.GetOptions{})
	testutil.Check(t, err)
	quota.Status = corev1.ResourceQuotaStatus{Hard: quota.Spec.Hard, Used: corev1.ResourceList{}}
	for name := range quota.Spec.Hard {
		quota.Status.Used[name] = resource.Quantity{}
	}
	testutil.Check(t, errOf(quotas.UpdateStatus(t.Context(), quota, metav1.UpdateOptions{})))

	pods := clientOf(t, fissionNS, "fission-executor").CoreV1().Pods(tenant)
	try := func(edit func(*corev1.PodSpec)) error {
		pod := &corev1.Pod{ObjectMeta: named("pool"), Spec: poolDeployment(t).Spec.Template.Spec}
		edit(&pod.Spec)
		return errOf(pods.Create(t.Context(), pod, dryCreate))
	}
	testutil.Eventually(t, func() error {
		return refusal(try(func(pod *corev1.PodSpec) {
			pod.Containers[0].Resources.Limits = corev1.ResourceList{"cpu": resource.MustParse("1000")}
		}), "exceeded quota")
	})
	testutil.Eventually(t, func() error {
		return refusal(try(func(pod *corev1.PodSpec) { pod.HostNetwork = true }), "violates PodSecurity")
	})
	testutil.Check(t, try(func(*corev1.PodSpec) {}))
}

// No network plugin runs here, so this reads the policy and does not send packets.
func TestNetworkPolicyAdmitsOnlyTheTenantAndFission(t *testing.T) {
	useChart(t, isolatedValues(t))
	tenant := provisionedTenant(t, startProvisioner(t))
	policy, err := plane.Client.NetworkingV1().NetworkPolicies(tenant).Get(t.Context(), "nswatch", metav1.GetOptions{})
	testutil.Check(t, err)
	var got []string
	for _, rule := range policy.Spec.Ingress {
		line := ""
		for _, peer := range rule.From {
			line += metav1.FormatLabelSelector(peer.NamespaceSelector) + " " + metav1.FormatLabelSelector(peer.PodSelector)
		}
		for _, port := range rule.Ports {
			line += " " + port.Port.String()
		}
		got = append(got, strings.TrimPrefix(line, "kubernetes.io/metadata.name="))
	}
	want := []string{"<none> <none>", "fission svc=buildermgr 8000 8001", "fission svc=executor 8000 8888", "fission svc=router"}
	if !slices.Equal(got, want) || policy.Spec.PodSelector.Size() != 0 {
		t.Errorf("ingress = %q for the pods %v, want %q for all", got, policy.Spec.PodSelector, want)
	}
}

func TestIsolationDriftIsRepaired(t *testing.T) {
	useChart(t, isolatedValues(t))
	tenant := provisionedTenant(t, startProvisioner(t))
	state := func() (string, error) {
		return plane.Kubectl(t.Context(), "", "get", "--namespace", tenant,
			"namespace/"+tenant, "networkpolicy/nswatch", "resourcequota/nswatch", "limitrange/nswatch",
			`--output=jsonpath={range .items[*]}{.metadata.labels}{.spec}{"\n"}{end}`)
	}
	want, err := state()
	testutil.Check(t, err)

	// One at a time, so that one repair cannot hide the lack of another.
	for _, damage := range []func() error{
		func() error {
			return plane.Client.CoreV1().LimitRanges(tenant).Delete(t.Context(), "nswatch", metav1.DeleteOptions{})
		},
		func() error {
			return errOf(plane.Client.CoreV1().ResourceQuotas(tenant).Patch(t.Context(), "nswatch",
				types.MergePatchType, []byte(`{"spec":{"hard":{"pods":"5000"}}}`), metav1.PatchOptions{}))
		},
		func() error {
			return errOf(plane.Client.NetworkingV1().NetworkPolicies(tenant).Patch(t.Context(), "nswatch",
				types.MergePatchType, []byte(`{"spec":{"podSelector":{"matchLabels":{"only":"these"}}}}`), metav1.PatchOptions{}))
		},
		func() error {
			return errOf(plane.Client.NetworkingV1().NetworkPolicies(tenant).Patch(t.Context(), "nswatch",
				types.JSONPatchType, []byte(`[{"op":"add","path":"/spec/ingress/-","value":{}}]`), metav1.PatchOptions{}))
		},
		func() error {
			return plane.PatchLabels(t.Context(), tenant, map[string]any{"pod-security.kubernetes.io/enforce": "privileged"})
		},
	} {
		testutil.Check(t, damage())
		testutil.Eventually(t, func() error {
			got, err := state()
			if err == nil && got != want {
				return fmt.Errorf("got:\n%swant:\n%s", got, want)
			}
			return err
		})
	}
}

func TestRestartWritesNothingUnderIsolation(t *testing.T) {
	useChart(t, isolatedValues(t))
	restartWritesNothing(t, 3)
}

func TestGuardConfinesTheRightsThatIsolationAdds(t *testing.T) {
	useChart(t, isolatedValues(t))
	executor := clientOf(t, fissionNS, "fission-executor")
	plain := newNamespace(t, "plain")
	labelForNow(t, "kube-system")
	labelForNow(t, fissionNS)
	tenant := newTenant(t)
	patch := func(namespace, metadata string) error {
		return errOf(executor.CoreV1().Namespaces().Patch(t.Context(), namespace, types.MergePatchType, []byte(`{"metadata":{`+metadata+`}}`), dryPatch))
	}
	create := func(namespace, name string) []error {
		return []error{
			errOf(executor.NetworkingV1().NetworkPolicies(namespace).Create(t.Context(), &networkingv1.NetworkPolicy{ObjectMeta: named(name)}, dryCreate)),
			errOf(executor.CoreV1().ResourceQuotas(namespace).Create(t.Context(), &corev1.ResourceQuota{ObjectMeta: named(name)}, dryCreate)),
			errOf(executor.CoreV1().LimitRanges(namespace).Create(t.Context(), &corev1.LimitRange{ObjectMeta: named(name)}, dryCreate)),
		}
	}
	const level = `"pod-security.kubernetes.io/enforce":"baseline"`
	const labels = `"labels":{` + level + `}`
	testutil.Eventually(t, func() error { return errors.Join(create(tenant, "nswatch")...) })
	testutil.Check(t, patch(tenant, labels))

	for _, metadata := range []string{
		`"labels":{"pod-security.kubernetes.io/enforce":"privileged"}`,
		`"labels":{` + level + `,"pod-security.kubernetes.io/enforce-version":"v1.0"}`,
		`"labels":{` + level + `,"fission.io/managed":null}`,
		`"labels":{` + level + `,"fission.io/managed":"false"}`,
		labels + `,"annotations":{"a":"b"}`,
		labels + `,"finalizers":["example.com/hold"]`,
		labels + `,"ownerReferences":[{"apiVersion":"v1","kind":"Namespace","name":"gone","uid":"1"}]`,
	} {
		wantRefusal(t, metadata, patch(tenant, metadata), "nothing on a namespace but")
	}
	for _, err := range create(tenant, "another") {
		wantRefusal(t, "another name", err, wrongName)
	}
	wantRefusal(t, "making a tenant", patch(plain, `"labels":{`+level+`,"fission.io/managed":"true"}`), notATenant)
	for namespace, reason := range map[string]string{plain: notATenant, "kube-system": reserved, fissionNS: reserved} {
		for _, err := range append(create(namespace, "nswatch"), patch(namespace, labels)) {
			wantRefusal(t, namespace, err, reason)
		}
	}
	testutil.Check(t, plane.PatchLabels(t.Context(), tenant, map[string]any{"pod-security.kubernetes.io/enforce": "restricted"}))
	wantRefusal(t, "a lower level", patch(tenant, labels), "may not lower")
	executorAccount.cannot(t, tenant, "delete networkpolicies.networking.k8s.io, delete resourcequotas, delete limitranges")
}

func profileWith(field string) string {
	return `{"version": 1, "fissionNamespace": "fission", "revokeAfterSeconds": 30,
		"bindings": [{"role": "executor", "serviceAccount": "fission-executor"}], ` + field + `}`
}

func TestInvalidProfileIsRefusedAtStartByField(t *testing.T) {
	useChart(t, isolatedValues(t))
	for field, want := range map[string]string{
		`"isolaton": {}`:                                                    "isolaton",
		`"isolation": {"podSecurity": "strict"}`:                            "podSecurity",
		`"isolation": {"resourceQuota": {"hard": {"limits.cpu": "4"}}}`:     "limitRange",
		`"isolation": {"networkPolicy": {"podSelector": {}, "ingres": []}}`: "ingres",
	} {
		options := as(t, executorAccount)
		options.Provision, options.Profile = true, []byte(profileWith(field))
		m, err := native.Open(options)
		if err == nil {
			stop(t, m)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want an error that names %s, got: %v", field, want, err)
		}
	}
}

func TestInvalidProfileInTheClusterIsReportedUntilMended(t *testing.T) {
	useChart(t, isolatedValues(t))
	good := writeChartData(t, "profile.json", profileWith(`"isolation": {"podSecurity": "strict"}`))
	tenant := newTenant(t)
	options := as(t, executorAccount)
	options.Provision = true
	m := open(t, options)
	waitUnhealthy(t, m, "podSecurity")
	waitForBindings(t, tenant, 0)

	writeChartData(t, "profile.json", good)
	waitForPhase(t, m, tenant, nswatch.NamespacePhaseActive)
	waitForBindings(t, tenant, boundRoles)
}

func TestBuildermgrRunsUnderTheExecutorsAccount(t *testing.T) {
	useChart(t, isolatedValues(t))
	runThreeRoles(t, executorAccount)
	account{fissionNS, "fission-buildermgr"}.cannot(t, "", "list namespaces")
}
