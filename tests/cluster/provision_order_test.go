package cluster_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch"
	"nswatch-tests/internal/cluster"
)

func inTheExecutor(_ *testing.T, options *nswatch.Options) {
	options.WaitForRole = nswatch.RoleExecutor
}

// boundBeforeTheRouter labels a new namespace, waits for all of its bindings, and
// returns the roles of those that were written before the router's.
func boundBeforeTheRouter(t *testing.T, m nswatch.NamespaceManager, hasEnvironment bool) (roles []string) {
	t.Helper()
	tenant := newNamespace(t, "tenant")
	if hasEnvironment {
		environments := plane.Dynamic.Resource(cluster.FissionResource("environments")).Namespace(tenant)
		check(t, errOf(environments.Create(t.Context(), fissionObject(t, "environments", "{}"), metav1.CreateOptions{})))
	}
	check(t, plane.Label(t.Context(), tenant))
	waitForPhase(t, m, tenant, nswatch.NamespacePhaseActive)
	bindings := ourBindings(t, tenant)
	router := slices.IndexFunc(bindings, func(b rbacv1.RoleBinding) bool { return b.Name == "nswatch-router" })
	if len(bindings) != boundRoles || router < 0 {
		t.Fatalf("an active tenant has %d of its %d bindings", len(bindings), boundRoles)
	}
	version := func(binding rbacv1.RoleBinding) int {
		n, err := strconv.Atoi(binding.ResourceVersion)
		check(t, err)
		return n
	}
	for _, binding := range bindings {
		if version(binding) < version(bindings[router]) {
			roles = append(roles, strings.TrimPrefix(binding.Name, "nswatch-"))
		}
	}
	return roles
}

func TestRoutersBindingIsWrittenLast(t *testing.T) {
	useChart(t, defaultValues)
	wantLast := func(t *testing.T, m nswatch.NamespaceManager, hasEnvironment bool) {
		if roles := boundBeforeTheRouter(t, m, hasEnvironment); len(roles) != boundRoles-1 {
			t.Errorf("only %v came before the router", roles)
		}
	}
	t.Run("in a tenant with no environment", func(t *testing.T) {
		wantLast(t, startProvisioner(t, inTheExecutor), false)
	})
	t.Run("by a process that starts no pool", func(t *testing.T) {
		wantLast(t, startProvisioner(t), true)
	})
	t.Run("by an executor that waits for the provisioner", func(t *testing.T) {
		m := startProvisioner(t, inTheExecutor)
		check(t, errOf(m.Subscribe("pools", nswatch.Funcs{}, nswatch.After(nswatch.ProvisionerSubscriber))))
		wantLast(t, m, true)
	})
}

func TestOtherRolesAreBoundAfterAPoolsHeadStart(t *testing.T) {
	useChart(t, defaultValues)
	m := startProvisioner(t, inTheExecutor)
	// A slow API server forfeits the head start, so another tenant may be needed.
	eventually(t, func() error {
		roles := boundBeforeTheRouter(t, m, true)
		if !slices.Contains(roles, "executor") || !slices.Contains(roles, "fetcher") {
			t.Fatalf("the router could call before the executor could act: only %v came before it", roles)
		}
		if len(roles) > 2 {
			return fmt.Errorf("%v came before the router", roles)
		}
		return nil
	})
}
