//go:build linux

package e2e

import (
	"errors"
	"net/http"
	"slices"
	"testing"
	"time"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

// grace is how long a former tenant keeps its bindings in this step.
const grace = 2 * time.Second

// changeSettings upgrades our chart, and waits until every role announces the new settings.
func (w *world) changeSettings(t *testing.T, key, strategy string, flags ...string) {
	t.Helper()
	w.installChart(t, cluster.Chart(), append(flags, "--set", "removal.revokeAfterSeconds=2",
		"--set", "tenantLabel.key="+key, "--set", "removal.strategy="+strategy)...)
	w.awaitSettings(t, key+"=true", strategy)
}

func (w *world) awaitSettings(t *testing.T, selector, strategy string) {
	t.Helper()
	patiently(t, "every role to announce its settings", func() error {
		announcements, err := w.Announcements(t.Context())
		announced := map[string]bool{}
		for _, a := range announcements {
			announced[a.Pod] = a.Synced && a.Selector == selector && a.Removal == strategy
		}
		for _, r := range testutil.Must(w.roles())(t) {
			if r.followsTenants() && !announced[r.Name] {
				return errors.Join(err, unless(false, "%s has not: %+v", r.Name, announcements))
			}
		}
		return err
	})
}

// untouched returns a check that a tenant has lost no call, workload or binding.
// The check first waits out the grace period, after which a wrong removal would show.
func (w *world) untouched(t *testing.T, tenant string) (verify func()) {
	workloads, bindings, verifyCalls := testutil.Must(w.workloads(tenant))(t), w.bindings(t, tenant), undisturbed(t, tenant+"/hello")
	return func() {
		t.Helper()
		time.Sleep(2 * grace)
		verifyCalls()
		// Fission may add pods meanwhile.
		left := testutil.Must(w.workloads(tenant))(t)
		lost := slices.ContainsFunc(workloads, func(name string) bool { return !slices.Contains(left, name) })
		testutil.Check(t, unless(len(workloads) > 0 && !lost, "the workloads of %s were %q, and are %q", tenant, workloads, left))
		now := w.bindings(t, tenant)
		testutil.Check(t, unless(len(now) > 0 && slices.Equal(now, bindings), "the bindings of %s were %q, and are %q", tenant, bindings, now))
	}
}

func (w *world) awaitRemoved(t *testing.T, tenant string) {
	t.Helper()
	awaitNotFound(t, tenant+"/hello")
	patiently(t, "the workloads and bindings of "+tenant+" to go", func() error {
		return errors.Join(w.hasOnly(tenant), unless(len(w.bindings(t, tenant)) == 0, "it has bindings"))
	})
}

// changedSettings changes the selector and the strategy with Helm alone, and no restart.
func (w *world) changedSettings(t *testing.T) {
	const old, both = "old-label", "both-labels"
	defer w.withNoRestart(t)()
	w.servedTenant(t, old)
	w.servedTenant(t, both)
	testutil.Check(t, w.PatchLabels(t.Context(), both, map[string]any{otherLabel: "true"}))
	defer undisturbed(t, both+"/hello")()

	t.Run("TypoDeletesNothing", func(t *testing.T) {
		defer w.untouched(t, old)()
		w.changeSettings(t, "fission.io/manged", "dispatch-remove")
		w.awaitFinding(t, "unconfirmed-label", "fission.io/manged")
	})
	t.Run("NewLabelJoinsAtOnce", func(t *testing.T) {
		defer w.untouched(t, old)()
		w.changeSettings(t, otherLabel, "dispatch-remove")
		w.namespaces(t, map[string]string{otherLabel: "true"}, "new-label")
		testutil.Check(t, errors.Join(w.createHello("new-label"), w.awaitCondition("True", "new-label")))
		awaitServed(t, "new-label/hello")
	})
	t.Run("OldLabelLeavesOnceConfirmed", func(t *testing.T) {
		w.changeSettings(t, otherLabel, "dispatch-remove", "--set", "removal.confirmedLabel="+otherLabel+"=true")
		w.awaitRemoved(t, old)
	})
	t.Run("TrackOnlyKeepsAnUnlabelledTenant", func(t *testing.T) {
		w.changeSettings(t, tenantLabel, "track-only")
		awaitServed(t, old+"/hello")
		defer w.untouched(t, old)()
		testutil.Check(t, w.Unlabel(t.Context(), old))
	})
	t.Run("DispatchRemoveLetsItGo", func(t *testing.T) {
		testutil.Check(t, w.Label(t.Context(), old))
		w.changeSettings(t, tenantLabel, "dispatch-remove")
		testutil.Check(t, errors.Join(call(old+"/hello").want(http.StatusOK), w.Unlabel(t.Context(), old)))
		w.awaitRemoved(t, old)
	})
}
