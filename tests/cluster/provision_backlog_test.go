package cluster_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatch"
	"nswatch-tests/internal/testutil"
)

// A subscriber never hears of a tenant that leaves while its add is queued, but
// the provisioner must: an earlier run has granted rights there.
func TestRightsAreRevokedIfTheLabelGoesBehindABacklog(t *testing.T) {
	useChart(t, defaultValues)
	m := startProvisioner(t, shortGrace)
	// Deliveries go in the order of names.
	last := newNamespace(t, "zz")
	testutil.Check(t, plane.Label(t.Context(), last))
	waitForBindings(t, last, boundRoles)
	stop(t, m)
	labelAll(t, newNamespaces(t, "tenant", 60))

	options := as(t, executorAccount)
	options.Provision = true
	shortGrace(t, &options)
	m = open(t, options)
	testutil.Eventually(t, func() error {
		if subscribers := m.Status().Subscribers; len(subscribers) == 0 || subscribers[0].Delivered < 8 {
			return fmt.Errorf("the provisioner has not begun on the backlog: %+v", subscribers)
		}
		return nil
	})
	testutil.Check(t, plane.Unlabel(t.Context(), last))
	waitForBindings(t, last, 0)
}

// The backlog is there at the start, as after an outage, or comes as a burst of labels.
func TestLiveTenantGoesAheadOfABacklog(t *testing.T) {
	useChart(t, defaultValues)
	for _, backlogComes := range []string{"before the start", "in a burst"} {
		t.Run(backlogComes, func(t *testing.T) {
			// Its name is in the middle, so that no order of names favours it.
			count := size(32, 450)
			backlog := append(newNamespaces(t, "a", count), newNamespaces(t, "z", count)...)
			live := newNamespace(t, "m")
			options := as(t, executorAccount)
			options.Provision = true
			var m nswatch.NamespaceManager
			if backlogComes == "in a burst" {
				m = startProvisioner(t)
				labelAll(t, backlog)
			} else {
				labelAll(t, backlog)
				m = open(t, options)
				testutil.Eventually(t, func() error {
					// An earlier test's tenant may still have its bindings.
					if !slices.ContainsFunc(ourBindings(t, ""), func(b rbacv1.RoleBinding) bool { return slices.Contains(backlog, b.Namespace) }) {
						return errors.New("the provisioner has not begun on the backlog")
					}
					return nil
				})
			}

			start := time.Now()
			label := []byte(`{"metadata": {"labels": {"fission.io/managed": "true"}}}`)
			labelled, err := plane.Client.CoreV1().Namespaces().Patch(t.Context(), live, types.MergePatchType, label, metav1.PatchOptions{})
			testutil.Check(t, err)
			waitUntilActive(t, m, []string{live})
			took := time.Since(start)
			waitUntilActive(t, m, backlog)

			// The router's binding is a tenant's last write.
			done := map[string]int{}
			for _, binding := range ourBindings(t, "") {
				if binding.Name == "nswatch-router" {
					done[binding.Namespace] = writtenAt(t, &binding)
				}
			}
			waiting, overtaken := 0, 0
			for _, tenant := range backlog {
				if done[tenant] > writtenAt(t, labelled) {
					waiting++
				}
				if done[tenant] > done[live] {
					overtaken++
				}
			}
			t.Logf("labelled while %d others waited, it was done ahead of %d of them, after %v", waiting, overtaken, took)
			if 2*overtaken <= waiting {
				t.Error("the live tenant waited for most of the backlog")
			}
		})
	}
}
