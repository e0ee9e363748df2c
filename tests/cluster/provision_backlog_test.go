package cluster_test

import (
	"fmt"
	"testing"
)

// A subscriber never hears of a tenant that leaves while its add is queued, but
// the provisioner must: an earlier run has granted rights there.
func TestRightsAreRevokedIfTheLabelGoesBehindABacklog(t *testing.T) {
	useChart(t, defaultValues)
	m := startProvisioner(t, shortGrace)
	// Deliveries go in the order of names.
	last := newNamespace(t, "zz")
	check(t, plane.Label(t.Context(), last))
	waitForBindings(t, last, boundRoles)
	stop(t, m)
	for range 60 {
		newTenant(t)
	}

	options := as(t, executorAccount)
	options.Provision = true
	shortGrace(t, &options)
	m = open(t, options)
	eventually(t, func() error {
		if subscribers := m.Status().Subscribers; len(subscribers) == 0 || subscribers[0].Delivered < 8 {
			return fmt.Errorf("the provisioner has not begun on the backlog: %+v", subscribers)
		}
		return nil
	})
	check(t, plane.Unlabel(t.Context(), last))
	waitForBindings(t, last, 0)
}
