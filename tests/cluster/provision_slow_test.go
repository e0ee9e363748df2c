package cluster_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"nswatch"
	"nswatch-tests/internal/testutil"
)

func TestHangingWritesHoldUpNoOtherTenant(t *testing.T) {
	useChart(t, defaultValues)
	for _, c := range []struct {
		count int
		// With more slow tenants than it works on at once, the provisioner has them take
		// turns. A write that it drops this early was dropped for that, and did not time out.
		turn time.Duration
	}{{8, 0}, {size(24, 100), 10 * time.Second}} {
		t.Run(fmt.Sprint(c.count, " tenants"), func(t *testing.T) {
			slow, healthy := newNamespaces(t, "slow", c.count), newNamespace(t, "healthy")
			var hanging sync.Map
			var abandoned atomic.Int64
			released := make(chan struct{})
			serveWebhook(t, func(ctx context.Context, write *admissionRequest) (string, error) {
				if strings.HasPrefix(write.Namespace, "slow") {
					hanging.Store(write.Namespace, true)
					start := time.Now()
					select {
					case <-released:
					case <-ctx.Done():
						if time.Since(start) > c.turn {
							abandoned.Add(1)
						}
					}
				}
				return "", nil
			})
			m := startProvisioner(t)
			labelAll(t, slow)
			testutil.Eventually(t, func() error {
				tenants := 0
				for range hanging.Range {
					tenants++
				}
				if tenants < 8 {
					return fmt.Errorf("writes hang in only %d tenants", tenants)
				}
				return nil
			})

			start := time.Now()
			testutil.Check(t, plane.Label(t.Context(), healthy))
			waitForPhase(t, m, healthy, nswatch.NamespacePhaseActive)
			t.Logf("the healthy tenant took %v", time.Since(start))
			if ended := abandoned.Load(); ended > 0 {
				t.Errorf("the healthy tenant was provisioned only after %d hanging writes had timed out", ended)
			}
			close(released)
			waitUntilActive(t, m, slow)
		})
	}
}

// The API server gives a webhook up to 30 seconds.
func TestWriteOutwaitsASlowWebhook(t *testing.T) {
	if !fullSize {
		t.Skip("it waits 25 seconds for a webhook: set NSWATCH_FULL_SIZE=1 to run it")
	}
	useChart(t, defaultValues)
	var tries atomic.Int64
	serveWebhook(t, func(ctx context.Context, write *admissionRequest) (string, error) {
		if write.Name == "nswatch-executor" {
			tries.Add(1)
			select {
			case <-time.After(25 * time.Second):
			case <-ctx.Done():
			}
		}
		return "", nil
	})
	provisionedTenant(t, startProvisioner(t))
	// Admission may not have known of the label at the first try.
	if got := tries.Load(); got > 2 {
		t.Errorf("the slow write was tried %d times", got)
	}
}
