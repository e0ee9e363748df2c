//go:build linux

package e2e

import (
	"errors"
	"slices"
	"testing"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

// upgrade compares an upgrade from the last release of nswatch with a restart of stock
// Fission. Both replace every role's pod through Helm, under the same traffic.
func (w *world) upgrade(t *testing.T) {
	if given.stockBundle == "" || given.oldBundle == "" || given.oldChart == "" {
		w.figure(t, "Upgrade", "SKIPPED")
		t.Skip("SKIPPED: the upgrade needs E2E_STOCK_BUNDLE, E2E_OLD_BUNDLE and E2E_OLD_CHART: see docs/testing.md")
	}
	w.installChart(t, given.oldChart)
	var stock calls
	if !t.Run("StockRestart", func(t *testing.T) {
		w.installFission(t, release{bundle: given.stockBundle})
		w.useStaticNamespace(t)
		stock = w.during(t, staticNamespace, func() { w.installFission(t, release{bundle: given.stockBundle, tag: "restarted"}) })
		w.figure(t, "A restart of stock Fission", "%v; %d were repeated", stock, stock.repeated)
	}) {
		return
	}

	image := func(t *testing.T) { w.installFission(t, release{bundle: given.bundle}) }
	for _, order := range []struct {
		name, words, tenant string
		first, second       func(*testing.T)
	}{
		{"ChartThenImage", "chart first", "chart-first", w.upgradeChart, image},
		{"ImageThenChart", "image first", "image-first", image, w.upgradeChart},
	} {
		t.Run(order.name, func(t *testing.T) {
			defer w.explainFailure(t)
			w.installChart(t, given.oldChart)
			w.installFission(t, release{bundle: given.oldBundle})
			busy, idle, between := order.tenant, order.tenant+"-idle", order.tenant+"-between"
			w.tenants(t, busy, idle)
			testutil.Check(t, errors.Join(w.createHello(busy), w.createHello(idle), w.Nswatch("wait", busy).Want(0), w.Nswatch("wait", idle).Want(0)))
			bindings, verifyArchives := slices.Concat(w.bindings(t, busy), w.bindings(t, idle)), w.keepsArchives(t, busy)

			ours := w.during(t, busy, func() {
				order.first(t)
				w.servedTenant(t, between) // Half an upgrade takes new tenants too.
				order.second(t)
				testutil.Check(t, w.awaitCondition("True", busy, idle, between))
			})
			w.figure(t, "An upgrade, "+order.words, "%v; %d were repeated", ours, ours.repeated)
			if len(ours.failures) > len(stock.failures) || ours.notFound > 0 {
				t.Errorf("want no 404, and at most the %d failures of stock Fission: %v", len(stock.failures), ours.firstFailures())
			}
			forEach(t, []string{idle + "/hello", between + "/hello"}, func(function string) error { return call(function).from(function) })
			now := slices.Concat(w.bindings(t, busy), w.bindings(t, idle))
			lost := slices.DeleteFunc(bindings, func(binding string) bool { return slices.Contains(now, binding) })
			testutil.Check(t, unless(len(lost) == 0, "these bindings were replaced: %q", lost))
			verifyArchives()
			w.requireDoctorSilent(t)
		})
	}
}

// upgradeChart takes the step of CHANGELOG.md, which turns the new defaults on.
func (w *world) upgradeChart(t *testing.T) {
	w.chart = nil
	testutil.Must(w.Helm(t.Context(), "", "upgrade", "nswatch", cluster.Chart(), "--namespace", cluster.FissionNamespace, "--reset-then-reuse-values"))(t)
}

// during calls a pool's function and a newdeploy one, until both answer after a change.
func (w *world) during(t *testing.T, namespace string, change func()) calls {
	testutil.Check(t, w.createFunction(namespace, "deployed", "newdeploy", fromCode))
	functions := []string{namespace + "/hello", namespace + "/deployed"}
	awaitAll := func() {
		for _, function := range functions {
			awaitServed(t, function)
		}
	}
	awaitAll()
	stop := trafficAcrossRouters(t, functions...)
	change()
	awaitAll()
	all := stop()
	if len(all.failures) > 0 {
		t.Logf("the first failures:\n%v", all.firstFailures())
	}
	return all
}
