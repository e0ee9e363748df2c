package cluster_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatch"
)

func TestWhatAWebhookAddsIsNotDrift(t *testing.T) {
	useChart(t, isolatedValues(t))
	serveWebhook(t, func(_ context.Context, write *admissionRequest) (string, error) {
		if write.Resource.Resource == "namespaces" {
			return "", nil
		}
		return stamp(write, "example.com/audit")
	})
	restartWritesNothing(t, 2)
}

func TestRefusedIsolationObjectHoldsBackEveryBinding(t *testing.T) {
	useChart(t, isolatedValues(t))
	var mended atomic.Bool
	serveWebhook(t, func(_ context.Context, write *admissionRequest) (string, error) {
		if write.Resource.Resource == "networkpolicies" && !mended.Load() {
			return "", errors.New("no policies here")
		}
		return "", nil
	})
	log := shownOnFailure(t, "the provisioner's log")
	m := startProvisioner(t, log.records)
	tenant := newTenant(t)
	log.says(t, "no policies here")
	if got := len(ourBindings(t, tenant)); got != 0 {
		t.Errorf("a tenant with no NetworkPolicy has %d bindings", got)
	}
	mended.Store(true)
	waitForPhase(t, m, tenant, nswatch.NamespacePhaseActive)
}

// The webhook asks for the right that Rancher's does, and then marks the namespace.
func TestChartCanAllowWhatWebhooksOnNamespacesNeed(t *testing.T) {
	useChart(t, isolatedValues(t))
	serveWebhook(t, func(ctx context.Context, write *admissionRequest) (string, error) {
		if write.Resource.Resource != "namespaces" {
			return "", nil
		}
		allowed, err := plane.Allowed(ctx, fissionNS, executorAccount.name,
			authorizationv1.ResourceAttributes{Verb: "updatepsa", Group: "management.cattle.io", Resource: "projects"})
		if err != nil || !allowed {
			return "", errors.Join(errors.New("Unauthorized"), err)
		}
		return stamp(write, "example.com/audit")
	})
	log := shownOnFailure(t, "the provisioner's log")
	startProvisioner(t, log.records)
	tenant := newTenant(t)
	log.says(t, "denied the request: Unauthorized")

	useChart(t, isolatedValues(t)+`namespaceWebhooks: {rancher: true, labels: [example.com/audit], annotations: [example.com/audit]}`)
	waitForBindings(t, tenant, boundRoles)

	namespaces := clientOf(t, fissionNS, executorAccount.name).CoreV1().Namespaces()
	for patch, advice := range map[string]string{
		`{"metadata": {"labels": {"example.com/other": "1"}}}`:      "list example.com/other in the nswatch chart's namespaceWebhooks.labels",
		`{"metadata": {"annotations": {"example.com/other": "1"}}}`: "list example.com/other in the nswatch chart's namespaceWebhooks.annotations",
	} {
		wantRefusal(t, patch, errOf(namespaces.Patch(t.Context(), tenant, types.MergePatchType, []byte(patch), metav1.PatchOptions{})), advice)
	}
}
