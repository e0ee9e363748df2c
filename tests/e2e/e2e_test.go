//go:build linux

package e2e

import (
	"fmt"
	"os"
	"testing"

	"nswatch-tests/internal/node"
)

func TestMain(m *testing.M) {
	if os.Getenv("FISSION_BUNDLE") == "" {
		os.Exit(m.Run())
	}
	if err := given.read(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
	os.Exit(node.Run(m, given.node))
}

// The steps share one node and run in order. Each makes its own tenants, so any
// of them can run alone.
func TestBundle(t *testing.T) {
	if os.Getenv("FISSION_BUNDLE") == "" {
		t.Skip("FISSION_BUNDLE is not set: run make e2e FISSION_BUNDLE=path FISSION_SRC=path")
	}
	w := newWorld(t)
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"StartWithNoChart", w.startWithNoChart},

		{"LabelThenObjects", w.installed(w.labelThenObjects)},
		{"ObjectsThenLabel", w.installed(w.objectsThenLabel)},
		{"StaticNamespace", w.installed(w.staticNamespace)},
		{"UnlabelledNamespace", w.installed(w.unlabelledNamespace)},
		{"EveryRole", w.installed(w.everyRole)},
		{"Smoke", w.installed(w.smoke)},
		{"FirstCall", w.installed(w.firstCall)},

		{"FetcherAccountDeleted", w.underTraffic(w.fetcherAccountDeleted)},
		{"Unlabel", w.underTraffic(w.unlabel)},
		{"DeleteAndRecreate", w.underTraffic(w.deleteAndRecreate)},
		{"ChangedSettings", w.installed(w.changedSettings)},
		{"RouterRestart", w.installed(w.routerRestart)},
		{"ExecutorRestart", w.installed(w.executorRestart)},
		{"UnlabelWhileDown", w.installed(w.unlabelWhileDown)},
		{"Outages", w.installed(w.outages)},
		{"Upgrade", w.upgrade},

		// From here on, the roles that Fission's chart leaves out by default run too.
		{"OptionalRoles", w.withEveryRole(w.optionalRoles)},
		{"APIServerOutage", w.withEveryRole(w.apiServerOutage)},
		{"Pruner", w.withEveryRole(w.pruner)},
		{"EmptyTenants", w.withEveryRole(w.measureEmptyTenants)},
		{"RestartWritesNothing", w.withEveryRole(w.restartWritesNothing)},
		{"LabelTo200", w.withEveryRole(w.measureLabelTo200)},
		{"RouterRestartAtScale", w.withEveryRole(w.measureRouterRestart)},
	} {
		t.Run(step.name, func(t *testing.T) {
			defer w.explainFailure(t)
			defer w.requireNoRoleExited(t)
			step.run(t)
		})
	}
	w.printFigures()
}
