//go:build cgo

package copies

import (
	"testing"

	"nswatch"
	"nswatch/bundle/internal/rig"
)

func TestOnlyASharedNamespaceIsCopiedFrom(t *testing.T) {
	r := rig.New(t, nswatch.RoleExecutor).Serve(t)
	c := Copies{r.Runtime}
	r.Cluster.Settings(`{"betweenTenants": {"references": {"enabled": true, "sharedNamespaces": ["common"]}}}`)
	if !c.isShared("a", "common") || c.isShared("a", "b") || c.isShared("a", "a") || c.isShared("a", "") || c.isShared("static", "b") {
		t.Error("what is shared differs from the list")
	}
	r.Cluster.Settings(`{"betweenTenants": {"references": {"enabled": false}}}`)
	if c.isShared("a", "b") {
		t.Error("with no rule on references, a tenant would be given another's objects")
	}
}
