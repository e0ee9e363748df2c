//go:build linux

package e2e

import (
	"fmt"
	"os"
	"slices"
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
	if os.Getenv("COMPARE") != "" && os.Getenv(sideVariable) == "" {
		if err := compareSides(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	os.Exit(node.Run(m, given.node))
}

type step struct {
	name string
	run  func(*testing.T)
}

// A stage is a stretch of steps that share an installation, since changing it takes time.
type stage int

const (
	// withDefaults has our chart's default values.
	withDefaults stage = iota
	// withEverythingOn has values-layer3.yaml: see forStrangers.
	withEverythingOn
)

var added = map[stage][]func(*world) step{}

// addStep is for a file's init function. The step finds its stage's installation in place.
func addStep(to stage, name string, run func(*world, *testing.T)) {
	added[to] = append(added[to], func(w *world) step {
		install := map[stage]func(func(*testing.T)) func(*testing.T){withDefaults: w.installed, withEverythingOn: w.forStrangers}[to]
		return step{name, install(func(t *testing.T) { run(w, t) })}
	})
}

func (w *world) stepsOf(at stage) (steps []step) {
	for _, add := range added[at] {
		steps = append(steps, add(w))
	}
	return steps
}

// The steps share one node and run in order. Each makes its own tenants, so any
// of them can run alone.
func TestBundle(t *testing.T) {
	if os.Getenv("FISSION_BUNDLE") == "" {
		t.Skip("FISSION_BUNDLE is not set: run make e2e FISSION_BUNDLE=path FISSION_SRC=path")
	}
	w := newWorld(t)
	for _, step := range slices.Concat([]step{
		{"FissionUpgrade", w.fissionUpgrade},
		{"StartWithNoChart", w.startWithNoChart},

		{"LabelThenObjects", w.installed(w.labelThenObjects)},
		{"ObjectsThenLabel", w.installed(w.objectsThenLabel)},
		{"StaticNamespace", w.installed(w.staticNamespace)},
		{"UnlabelledNamespace", w.installed(w.unlabelledNamespace)},
		{"EveryRole", w.installed(w.everyRole)},
		{"Smoke", w.installed(w.smoke)},
		{"FirstCall", w.installed(w.firstCall)},
	}, w.stepsOf(withDefaults), []step{
		{"FetcherAccountDeleted", w.underTraffic(w.fetcherAccountDeleted)},
		{"Unlabel", w.underTraffic(w.unlabel)},
		{"DeleteAndRecreate", w.underTraffic(w.deleteAndRecreate)},
		{"ChangedSettings", w.installed(w.changedSettings)},
		{"RouterRestart", w.installed(w.routerRestart)},
		{"ExecutorRestart", w.installed(w.executorRestart)},
		{"UnlabelWhileDown", w.installed(w.unlabelWhileDown)},
		{"Outages", w.installed(w.outages)},
		{"Upgrade", w.upgrade},

		{"RulesAtAnyTime", w.forStrangers(w.rulesAtAnyTime)},
		{"Ingresses", w.forStrangers(w.ingresses)},
		{"Callers", w.forStrangers(w.callers)},
		{"CustomerAccount", w.forStrangers(w.customerAccount)},
		{"Plans", w.forStrangers(w.plans)},
		{"Suspension", w.forStrangers(w.suspension)},
		{"Billing", w.forStrangers(w.billing)},
		{"SmokeWithAuthentication", w.forStrangers(w.smoke)},
	}, w.stepsOf(withEverythingOn), []step{
		{"Throughput", w.forStrangers(w.measureThroughput)},
		{"GreedyNeighbour", w.forStrangers(w.measureGreedyNeighbour)},
		{"ExactUsage", w.forStrangers(w.exactUsage)},

		// From here on, the roles that Fission's chart leaves out by default run too.
		{"HarmlessObjects", w.withOddTenants(w.harmlessObjects)},
		{"FairQueues", w.withOddTenants(w.fairQueues)},
		{"KafkaTriggers", w.withOddTenants(w.kafkaTriggers)},
		{"RefusedTriggers", w.refusedTriggers},
		{"OddObjects", w.withOddTenants(w.oddObjects)},
		{"OptionalRoles", w.withEveryRole(w.optionalRoles)},
		{"APIServerOutage", w.withEveryRole(w.apiServerOutage)},
		{"EmptyTenants", w.withEveryRole(w.measureEmptyTenants)},
		{"Pruner", w.withEveryRole(w.pruner)},
		{"RestartWritesNothing", w.withEveryRole(w.restartWritesNothing)},
		{"LabelTo200", w.withEveryRole(w.measureLabelTo200)},
		{"RouterRestartAtScale", w.withEveryRole(w.measureRouterRestart)},
	}) {
		t.Run(step.name, func(t *testing.T) {
			defer w.explainFailure(t)
			defer w.requireNoRoleExited(t)
			step.run(t)
		})
	}
	w.printFigures()
}
