//go:build linux

package node

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

func (w world) createCanary(t *testing.T, namespace, name string) error {
	object := &unstructured.Unstructured{Object: cluster.Values{
		"apiVersion": "fission.io/v1", "kind": "CanaryConfig", "metadata": cluster.Values{"name": name}, "spec": cluster.Values{},
	}}
	_, err := w.Dynamic.Resource(cluster.FissionResource("canaryconfigs")).Namespace(namespace).Create(t.Context(), object, metav1.CreateOptions{})
	return err
}

// Kubernetes cannot count a kind that is not defined yet, and refuses every create under a limit that it has not counted.
func (w world) tenantMayBeOlderThanFissionsKinds(t *testing.T) {
	w.tenant(t, "early")
	testutil.Eventually(t, func() error {
		quota, err := w.Client.CoreV1().ResourceQuotas("early").Get(t.Context(), "nswatch-objects", metav1.GetOptions{})
		if err == nil && len(quota.Status.Hard) <= len(cluster.FissionKinds) {
			return fmt.Errorf("the quota does not hold for pods and each of Fission's kinds: %+v", quota.Status)
		}
		return err
	})
	testutil.Check(t, w.InstallStandInCRDs(t.Context()))
	testutil.Check(t, w.createCanary(t, "early", "first"))
}

func (w world) numberOfObjectsIsLimited(t *testing.T) {
	const tenant = "hoarder"
	testutil.Must(w.CreateNamespace(t.Context(), tenant, nil))(t)
	testutil.Check(t, w.Label(t.Context(), tenant))
	// These meet the quota at every stage of its making.
	for i := range 30 {
		testutil.Check(t, w.createCanary(t, tenant, fmt.Sprint("stored-", i)))
	}

	w.install(t, "--set", "limits.objects.canaryconfigs=2,plans.gold.concurrentCalls=5")
	testutil.Check(t, w.PatchLabels(t.Context(), tenant, map[string]any{"nswatch.fission.io/plan": "gold"}))
	tries := 0
	testutil.Eventually(t, func() error {
		tries++
		err := w.createCanary(t, tenant, fmt.Sprint("more-", tries))
		if apierrors.IsForbidden(err) && strings.Contains(err.Error(), "limited: count/canaryconfigs.fission.io=2") {
			return nil
		}
		return errors.Join(errors.New("want a refusal that names the limit"), err)
	})
	testutil.Must(w.Dynamic.Resource(cluster.FissionResource("canaryconfigs")).Namespace(tenant).Patch(t.Context(), "stored-0",
		types.MergePatchType, []byte(`{"spec":{"weightincrement":5}}`), metav1.PatchOptions{}))(t)
	if found := w.Nswatch("doctor", tenant).Stdout; strings.Contains(found, "quota-") {
		t.Errorf("the quota refuses no pod, but the doctor says:\n%s", found)
	}
}
