package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"nswatch"
	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

const (
	slotCount = 40
	// pace keeps the changes within what the provisioner can write on a small machine.
	pace = 20 * time.Millisecond
)

// A slot is a place for one namespace. Its name is empty while there is none.
type slot struct {
	name                  string
	labelled, terminating bool
}

// churn changes namespaces in an order that depends only on its seed.
type churn struct {
	t      *testing.T
	plane  *cluster.Cluster
	random *rand.Rand
	slots  [slotCount]slot
	total  int
	counts map[string]int
}

func (c *churn) run(duration time.Duration) {
	ticks := time.NewTicker(pace)
	defer ticks.Stop()
	for end := time.Now().Add(duration); time.Now().Before(end); <-ticks.C {
		c.counts[c.change(&c.slots[c.random.IntN(slotCount)])]++
		c.total++
	}
}

func (c *churn) change(s *slot) string {
	switch roll := c.random.IntN(10); {
	case s.name == "":
		// A name is never used again once it is deleted, so whatever is kept per name adds up.
		c.create(s, fmt.Sprintf("tenant-%06d", c.total))
		return "create"
	case roll < 2:
		c.do(c.plane.DeleteNamespace, s.name)
		c.create(s, s.name)
		return "recreate"
	case roll < 4 || s.terminating:
		c.do(c.plane.DeleteNamespace, s.name)
		*s = slot{}
		return "delete"
	case roll < 5:
		c.do(c.plane.Terminate, s.name)
		s.terminating = true
		return "terminate"
	case !s.labelled:
		c.do(c.plane.Label, s.name)
		s.labelled = true
		return "label"
	case roll < 7:
		c.do(c.plane.Unlabel, s.name)
		c.do(c.plane.Label, s.name)
		return "flap"
	default:
		c.do(c.plane.Unlabel, s.name)
		s.labelled = false
		return "unlabel"
	}
}

func (c *churn) create(s *slot, name string) {
	c.do(func(ctx context.Context, name string) error {
		_, err := c.plane.CreateNamespace(ctx, name, map[string]string{nswatch.ManagedNamespaceLabelKey: nswatch.ManagedNamespaceLabelValue})
		return err
	}, name)
	*s = slot{name: name, labelled: true}
}

// do retries, since the first requests after a kill can meet a dead connection.
func (c *churn) do(request func(context.Context, string) error, name string) {
	testutil.Eventually(c.t, func() error {
		if err := request(c.t.Context(), name); !apierrors.IsNotFound(err) && !apierrors.IsAlreadyExists(err) {
			return err
		}
		return nil
	})
}
