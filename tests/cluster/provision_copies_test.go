package cluster_test

import (
	"fmt"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch"
	"nswatch-tests/internal/testutil"
)

const doNotPropagate = "propagate.hnc.x-k8s.io/none"

// propagate copies a parent's bindings into a child, as the Hierarchical Namespace Controller does.
func propagate(t *testing.T, bindings []rbacv1.RoleBinding, child, managedBy string) {
	t.Helper()
	for _, binding := range bindings {
		if binding.Annotations[doNotPropagate] == "true" {
			continue
		}
		copied := binding.DeepCopy()
		copied.ObjectMeta = metav1.ObjectMeta{Name: binding.Name, Labels: copied.Labels, Annotations: copied.Annotations}
		copied.Labels["hnc.x-k8s.io/inherited-from"], copied.Labels["app.kubernetes.io/managed-by"] = binding.Namespace, managedBy
		bind(t, child, copied)
	}
}

func TestOurBindingsAskNotToBeCopiedToChildNamespaces(t *testing.T) {
	useChart(t, defaultValues)
	parent, child := provisionedTenant(t, startProvisioner(t)), newNamespace(t, "child")
	propagate(t, ourBindings(t, parent), child, "nswatch")
	if copies := len(ourBindings(t, child)); copies != 0 {
		t.Errorf("%d bindings were copied, so the parent's fetcher can read the child's Secrets", copies)
	}
}

// releasedParent is a tenant with two bindings as the release 0.1 wrote them, which do not ask to be left out.
func releasedParent(t *testing.T) string {
	parent := newTenant(t)
	fetcher := ourBinding(t, parent, "fetcher")
	fetcher.Subjects[0].Namespace = parent
	bind(t, parent, fetcher)
	bind(t, parent, ourBinding(t, parent, "router"))
	return parent
}

// A copy may keep our label managed-by, or get the controller's own.
var copiers = []string{"nswatch", "hnc.x-k8s.io"}

func TestCopiedBindingsAreReplacedInATenant(t *testing.T) {
	useChart(t, defaultValues)
	for _, managedBy := range copiers {
		t.Run("managed by "+managedBy, func(t *testing.T) {
			parent, child, witness := releasedParent(t), newTenant(t), newTenant(t)
			propagate(t, ourBindings(t, parent), child, managedBy)
			fetcher := account{parent, "fission-fetcher"}
			fetcher.can(t, child, "get secrets")

			options := as(t, routerAccount)
			options.WaitForRole = nswatch.RoleRouter
			router := open(t, options)
			waitForPhase(t, router, parent, nswatch.NamespacePhaseActive)
			bind(t, witness, ourBinding(t, witness, "router"))
			waitForPhase(t, router, witness, nswatch.NamespacePhaseActive)
			if router.IsTenant(child) {
				t.Error("the router took a copy for its own binding")
			}

			startProvisioner(t)
			waitForPhase(t, router, child, nswatch.NamespacePhaseActive)
			fetcher.loses(t, child, "get secrets")
			account{child, "fission-fetcher"}.can(t, child, "get secrets")
		})
	}
}

// Deleting such a copy would only have its controller make it again.
func TestCopiesElsewhereAreWithdrawnByMarkingTheOriginals(t *testing.T) {
	useChart(t, defaultValues)
	for _, managedBy := range copiers {
		t.Run("managed by "+managedBy, func(t *testing.T) {
			parent, child, former := releasedParent(t), newNamespace(t, "child"), newNamespace(t, "former")
			propagate(t, ourBindings(t, parent), child, managedBy)
			bind(t, former, ourBinding(t, former, "router"))
			p := newProxy(t, nil)
			m := startProvisioner(t, shortGrace, p.carries)
			testutil.Eventually(t, func() error {
				for _, binding := range ourBindings(t, parent) {
					if binding.Annotations[doNotPropagate] != "true" {
						return fmt.Errorf("%s is still copied to the child", binding.Name)
					}
				}
				return nil
			})

			// Once a real former tenant has lost its rights, the child's turn has passed too.
			waitForBindings(t, former, 0)
			provisionedTenant(t, m)
			if writes := p.requests(func(r request) bool { return r.isWrite() && r.namespace == child }); len(writes) > 0 {
				t.Errorf("it wrote in the child: %v", writes)
			}
		})
	}
}
