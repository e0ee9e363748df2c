package executor

import (
	"context"
	"slices"
	"testing"
	"time"

	"nswatch"
	"nswatch/internal/faketime"
	"nswatch/internal/testutil"
)

// hanging never finishes provisioning a tenant, as behind a webhook that hangs on one object.
type hanging struct {
	nswatch.NamespaceManager
	asked []string
}

func (h *hanging) Record(name string) (nswatch.NamespaceRecord, error) {
	return nswatch.NamespaceRecord{Name: name, Sources: []nswatch.NamespaceSource{nswatch.NamespaceSourceWatcher}}, nil
}

func (h *hanging) EnsureNamespaceSA(ctx context.Context, name string) error {
	h.asked = append(h.asked, name)
	<-ctx.Done()
	return ctx.Err()
}

func TestAnotherRolesBindingDoesNotHoldUpAnExecutorThatHasItsOwn(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		m, began := &hanging{}, time.Now()
		testutil.Check(t, ensureIfLabelled(m, true)(t.Context(), "a"))
		if waited := time.Since(began); !slices.Equal(m.asked, []string{"a"}) || waited != 2*time.Second {
			t.Errorf("it asked to provision %q and waited %v, want one request and 2s", m.asked, waited)
		}
	})
}
