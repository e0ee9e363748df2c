//go:build cgo

package roles

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	"nswatch"
	"nswatch/bundle/cleanup"
	"nswatch/bundle/internal/rig"
	"nswatch/internal/testutil"
)

func start(t *testing.T, role nswatch.Role, objects ...runtime.Object) *rig.Rig {
	r, config := rig.Configure(t, role, objects...)
	process, err := Start(t.Context(), Config{Config: config})
	testutil.Check(t, err)
	r.Runtime = process.Runtime
	return r.Confirm(t)
}

func TestSuspensionSweepsUnderTrackOnlyAndEndsWithTheLabel(t *testing.T) {
	t.Setenv("NSWATCH_REMOVAL_STRATEGY", "track-only")
	for _, role := range []nswatch.Role{nswatch.RoleExecutor, nswatch.RoleBuildermgr, nswatch.RoleKeda} {
		r := start(t, role, rig.MadeFor("x", "a"), rig.MadeFor("x", "b"), rig.Workload("Pod", "a", "own", false))
		r.Cluster.Label("b")
		r.Cluster.Suspend("a")
		if left := append(r.Names(t, cleanup.Deployments), r.Names(t, cleanup.Pods)...); !slices.Equal(left, []string{"b/x", "a/own"}) {
			t.Errorf("the %s left %q", role, left)
		}
		if r.Tenants.Has("a") || r.Phase("a") != nswatch.NamespacePhaseActive {
			t.Errorf("the %s still serves the tenant, or has not confirmed: it is %s", role, r.Phase("a"))
		}
		if r.Cluster.Resume("a"); !r.Tenants.Has("a") {
			t.Errorf("the %s does not serve it again", role)
		}
	}
}

func TestRouterAndLoggerKeepASuspendedTenant(t *testing.T) {
	for role, keeps := range map[nswatch.Role]bool{nswatch.RoleRouter: true, nswatch.RoleLogger: true, nswatch.RoleTimer: false} {
		r := start(t, role)
		if r.Cluster.Suspend("a"); r.Tenants.Has("a") != keeps {
			t.Errorf("the %s keeps it: %t", role, !keeps)
		}
	}
}
