package cluster_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatch"
	"nswatch-tests/internal/testutil"
)

const oneSeat = `---
{apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: PriorityLevelConfiguration, metadata: {name: one-seat},
 spec: {type: Limited, limited: {nominalConcurrencyShares: 0, borrowingLimitPercent: 0, lendablePercent: 0, limitResponse: {type: Reject}}}}
---
{apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: FlowSchema, metadata: {name: one-seat},
 spec: {matchingPrecedence: 100, priorityLevelConfiguration: {name: one-seat}, rules: [{
   subjects: [{kind: ServiceAccount, serviceAccount: {namespace: fission, name: fission-executor}}],
   resourceRules: [{verbs: [create, update, patch, delete], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}]}]}}
`

func TestWritesSlowDownForAPriorityLevelThatRejects(t *testing.T) {
	useChart(t, defaultValues)
	tenants := newNamespaces(t, "seated", 30)
	testutil.Check(t, plane.Apply(t.Context(), oneSeat))
	t.Cleanup(func() {
		testutil.Check(t, errOf(plane.Kubectl(context.Background(), oneSeat, "delete", "--filename", "-")))
	})
	testutil.Check(t, errOf(plane.Kubectl(t.Context(), "", "wait", "--for=condition=Dangling=False", "flowschema/one-seat")))
	m := startProvisioner(t)
	began := time.Now()
	labelAll(t, tenants)
	waitUntilActive(t, m, tenants)
	t.Logf("%d tenants took %v", len(tenants), time.Since(began))
	metrics := testutil.Must(plane.Client.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(t.Context()))(t)
	if !strings.Contains(string(metrics), `apiserver_flowcontrol_rejected_requests_total{flow_schema="one-seat"`) {
		t.Error("the API server rejected no write")
	}
}

func TestWhatAWebhookMakesOfAQuotaStandsAndAnEditIsRepaired(t *testing.T) {
	useChart(t, `isolation: {resourceQuota: {hard: {pods: "40"}}}`)
	adds, halves := newNamespace(t, "adds"), newNamespace(t, "halves")
	var writes atomic.Int64
	serveWebhook(t, func(_ context.Context, write *admissionRequest) (string, error) {
		var quota corev1.ResourceQuota
		if write.Resource.Resource != "resourcequotas" || write.Name != "nswatch" || write.Operation == admissionv1.Delete {
			return "", nil
		}
		writes.Add(1)
		if err := json.Unmarshal(write.Object.Raw, &quota); err != nil || write.Namespace == adds {
			return `[{"op": "add", "path": "/spec/hard/services", "value": "3"}]`, err
		}
		return fmt.Sprintf(`[{"op": "replace", "path": "/spec/hard/pods", "value": "%d"}]`, quota.Spec.Hard.Pods().Value()/2), nil
	})
	awaitQuota := func(tenant, want string) {
		t.Helper()
		testutil.Eventually(t, func() error {
			quota, err := plane.Client.CoreV1().ResourceQuotas(tenant).Get(t.Context(), "nswatch", metav1.GetOptions{})
			if got, _ := json.Marshal(quota.Spec.Hard); err == nil && string(got) != want {
				return fmt.Errorf("the quota is %s, want %s", got, want)
			}
			return err
		})
	}
	m := startProvisioner(t)
	labelAll(t, []string{adds, halves})
	waitUntilActive(t, m, []string{adds, halves})
	awaitQuota(adds, `{"pods":"40","services":"3"}`)
	awaitQuota(halves, `{"pods":"20"}`)

	stop(t, m)
	before := writes.Load()
	waitForPhase(t, startProvisioner(t), halves, nswatch.NamespacePhaseActive)
	var report any
	startCommand(t, operator, "doctor", halves, "--output", "json").exits(t, 1, &report)
	testutil.Check(t, testutil.Holds(report, map[string]any{"notes": []any{map[string]any{"check": "changed-by-webhook", "namespace": halves, "message": `..."pods":"20"`}}}))
	if writes.Load() != before {
		t.Error("a restarted provisioner wrote a quota again")
	}

	testutil.Check(t, errOf(plane.Client.CoreV1().ResourceQuotas(halves).Patch(t.Context(), "nswatch", types.MergePatchType, []byte(`{"spec": {"hard": {"pods": "99"}}}`), metav1.PatchOptions{})))
	awaitQuota(halves, `{"pods":"20"}`)
}
