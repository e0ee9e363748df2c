package cluster_test

import (
	"testing"
	"time"

	"nswatch"
	"nswatch-tests/internal/testutil"
)

// mistypedSelectorRevokesNothing provisions two tenants, takes the label off one
// while no provisioner runs, and starts one whose selector has a typo.
func mistypedSelectorRevokesNothing(t *testing.T, options func() nswatch.Options, key, value string, bindings int) {
	start := func(selector string) nswatch.NamespaceManager {
		o := options()
		o.Provision, o.Selector = true, selector
		return open(t, o)
	}
	m := start(key + "=" + value)
	kept, former := newNamespace(t, "kept"), newNamespace(t, "former")
	for _, tenant := range []string{kept, former} {
		testutil.Check(t, plane.PatchLabels(t.Context(), tenant, map[string]any{key: value}))
		waitForPhase(t, m, tenant, nswatch.NamespacePhaseActive)
	}
	stop(t, m)
	testutil.Check(t, plane.PatchLabels(t.Context(), former, map[string]any{key: nil}))

	m = start(key + "x=" + value)
	// The grace period of both began at the start, and lasts a second.
	waitForBindings(t, former, 0)
	time.Sleep(time.Second / 2)
	stop(t, m)
	if got := len(ourBindings(t, kept)); got != bindings {
		t.Errorf("a namespace with the chart's label has %d of its %d bindings left", got, bindings)
	}
}

func TestMistypedSelectorRevokesNothing(t *testing.T) {
	useChart(t, defaultValues)
	mistypedSelectorRevokesNothing(t, func() nswatch.Options {
		options := as(t, executorAccount)
		shortGrace(t, &options)
		return options
	}, "fission.io/managed", "true", boundRoles)
}
