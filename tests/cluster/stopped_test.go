package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatch"
	"nswatch-tests/internal/testutil"
)

// ruledTenant is served by roles that can honour the default values.
func ruledTenant(t *testing.T) string {
	standInFission(t, defaultValues)
	return servedTenant(t)
}

func TestDoctorLooksForThePodsOfAStoppedTenant(t *testing.T) {
	tenant := ruledTenant(t)
	pods := plane.Client.CoreV1().Pods(tenant)
	for name, labels := range map[string]string{"own": "executorType: poolmgr", "old": "executorType: poolmgr, environmentUid: u", "new": "nswatch.fission.io/made-by: keda"} {
		pod := parse[corev1.Pod](t, fmt.Sprintf("{metadata: {name: %s, labels: {%s}}, spec: {serviceAccountName: fission-fetcher, containers: [{name: c, image: i}]}}", name, labels))
		testutil.Check(t, errOf(pods.Create(t.Context(), pod, metav1.CreateOptions{})))
	}
	t.Cleanup(func() {
		testutil.Check(t, pods.DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	})
	stillRunning := func() (found []finding) {
		var report struct{ Findings []finding }
		startCommand(t, operator, "doctor", "--output", "json", tenant).exits(t, 1, &report)
		for _, f := range report.Findings {
			if f.Check == "still-running" {
				found = append(found, f)
			}
		}
		return found
	}
	testutil.Check(t, plane.PatchLabels(t.Context(), tenant, map[string]any{nswatch.SuspendedLabelKey: "true"}))
	says(t, stillRunning(), "suspended, but 2 of")
	testutil.Check(t, errors.Join(plane.Unlabel(t.Context(), tenant), pods.Delete(t.Context(), "old", metav1.DeleteOptions{})))
	says(t, stillRunning(), "no longer a tenant, but 1 of")
	testutil.Check(t, plane.Terminate(t.Context(), tenant))
	says(t, stillRunning(), "being deleted, but 1 of")
	testutil.Check(t, pods.Delete(t.Context(), "new", metav1.DeleteOptions{}))
	if found := stillRunning(); len(found) > 0 {
		t.Errorf("it blames a pod that is not Fission's: %v", found)
	}
}

func TestDoctorWarnsOfARegistryThatTenantsShare(t *testing.T) {
	tenant := ruledTenant(t)
	other := servedTenant(t)
	standInFlags["buildermgr"] = "--builderMgr"
	deployStandIn(t, "buildermgr")
	deployments := plane.Client.AppsV1().Deployments(fissionNS)
	container := testutil.Must(deployments.Get(t.Context(), "buildermgr", metav1.GetOptions{}))(t).Spec.Template.Spec.Containers[0].Name
	testutil.Must(deployments.Patch(t.Context(), "buildermgr", types.StrategicMergePatchType, fmt.Appendf(nil,
		`{"spec": {"template": {"spec": {"containers": [{"name": %q, "env": [{"name": "PACKAGE_REGISTRY_ENABLED", "value": "true"},
		{"name": "PACKAGE_REGISTRY_REPOSITORY_PREFIX", "value": "registry.test/code"}, {"name": "PACKAGE_REGISTRY_PUSH_SECRET", "value": "push"}]}]}}}}`,
		container), metav1.PatchOptions{}))(t)
	for _, namespace := range []string{tenant, other} {
		secret := &corev1.Secret{ObjectMeta: named("push"), StringData: map[string]string{"login": "the same"}}
		testutil.Check(t, errOf(plane.Client.CoreV1().Secrets(namespace).Create(t.Context(), secret, metav1.CreateOptions{})))
	}
	says(t, diagnoses(t, []string{tenant}, "open-registry", "shared-registry-credential "+tenant), "registries[0]=registry.test/code")

	testutil.Check(t, plane.Client.CoreV1().Secrets(other).Delete(t.Context(), "push", metav1.DeleteOptions{}))
	useChart(t, "betweenTenants: {images: {registries: [registry.test/code]}}")
	diagnoses(t, []string{tenant})
}

func TestAStaticNamespacesUsageHasItsUID(t *testing.T) {
	useChart(t, defaultValues)
	static := newNamespace(t, "static")
	router := startRole(t, nswatch.RoleRouter, func(_ *testing.T, options *nswatch.Options) { options.StaticNamespaces = []string{static} })
	biller, owners := router.NamespaceManager.(nswatch.Biller), make(chan string, 10)
	testutil.Check(t, biller.SetBillingCallback(func(_ context.Context, batch []nswatch.BillingEvent) error {
		for _, event := range batch {
			if event.Type == nswatch.BillingUsage {
				owners <- event.Data.Tenant + "/" + event.Data.UID
			}
		}
		return nil
	}))
	router.admit(t, nswatch.Call{Tenant: static, Function: "f"})
	testutil.Check(t, biller.FlushBilling(patient(t)))
	if len(owners) != 1 {
		t.Fatalf("there are %d usage events", len(owners))
	}
	if got, want := <-owners, ownerIn(t, static); got != want {
		t.Errorf("the usage is of %s, want %s", got, want)
	}
}
