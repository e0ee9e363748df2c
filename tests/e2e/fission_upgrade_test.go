//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

// fissionUpgrade goes from the ported release before this one, as docs/porting.md says: our chart
// first, and then Fission's. It is the first step, since Fission cannot be downgraded.
func (w *world) fissionUpgrade(t *testing.T) {
	if given.previousBundle == "" || given.previousCheckout == "" {
		t.Skip("SKIPPED: an upgrade of Fission needs E2E_PREVIOUS_BUNDLE and E2E_PREVIOUS_SRC: see docs/testing.md")
	}
	const busy, idle, between = "upgraded", "upgraded-idle", "upgraded-between"
	previous := testutil.Must(minorOf(given.previousCheckout))(t)
	w.installChart(t, cluster.Chart(), "--set", fmt.Sprint("archives.isolate=true,fissionVersion=v1.", previous))
	w.installFission(t, release{bundle: given.previousBundle, checkout: given.previousCheckout})
	w.tenants(t, busy, idle)
	testutil.Check(t, errors.Join(w.createHelloWith(busy, withBuilder), w.createHello(idle), w.createSource(busy), w.awaitCondition("True", busy, idle)))
	w.awaitBuild(t, busy)
	uploaded := testutil.Must(w.storageFrom(t, idle).Upload(largeCode))(t)
	testutil.Check(t, w.createPackageOf(idle, "large", uploaded))
	built, bindings := w.archiveOf(t, busy, "source"), slices.Concat(w.bindings(t, busy), w.bindings(t, idle))

	seen := w.during(t, busy, func() {
		w.installChart(t, cluster.Chart(), "--set", "archives.isolate=true")
		w.servedTenant(t, between)
		w.installFission(t, release{bundle: given.bundle})
		testutil.Check(t, w.awaitCondition("True", busy, idle, between))
	})
	w.figure(t, fmt.Sprintf("An upgrade from v1.%d to v1.%d", previous, given.minor), "%v; %d were repeated", seen, seen.repeated)
	testutil.Check(t, unless(seen.notFound == 0, "a route was missing: %v", seen.firstFailures()))

	awaitServed(t, between+"/hello")
	w.requireRuns(t, busy, "built", "poolmgr", "source", strings.ToUpper(codeOf(busy)))
	w.requireRuns(t, idle, "large", "poolmgr", "large", largeCode)
	fromBusy, fromIdle := w.storageFrom(t, busy), w.storageFrom(t, idle)
	testutil.Check(t, errors.Join(fromBusy.Lists(built), fromIdle.Lists(uploaded), fromBusy.CannotUse(uploaded), fromIdle.CannotUse(built)))
	now := slices.Concat(w.bindings(t, busy), w.bindings(t, idle))
	testutil.Check(t, unless(slices.Equal(now, bindings), "the bindings were %q, and are %q", bindings, now))
	w.requireDoctorSilent(t)
}
