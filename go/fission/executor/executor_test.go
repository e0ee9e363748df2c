//go:build cgo

package executor

import (
	"context"
	"testing"

	"nswatch"
	"nswatch/nswatchtest"
)

// hanging never finishes provisioning, as behind a webhook that hangs on one object.
type hanging struct{ nswatch.NamespaceManager }

func (hanging) EnsureNamespaceSA(ctx context.Context, _ string) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestAnotherRolesBindingDoesNotHoldUpAnExecutorThatHasItsOwn(t *testing.T) {
	m := nswatchtest.New(t, nswatch.Options{})
	m.Label("a")
	if err := ensureIfLabelled(hanging{m}, true)(t.Context(), "a"); err != nil {
		t.Error(err)
	}
}
