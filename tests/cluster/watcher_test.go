package cluster_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch"
	"nswatch-tests/internal/testutil"
)

func wantSnapshot(t *testing.T, m nswatch.NamespaceManager, want ...string) {
	t.Helper()
	slices.Sort(want)
	if got := m.Snapshot(); !slices.Equal(got, want) {
		t.Errorf("snapshot = %q, want %q", got, want)
	}
}

func recreate(t *testing.T, tenant string) (uid string) {
	t.Helper()
	testutil.Check(t, plane.DeleteNamespace(t.Context(), tenant))
	namespace, err := plane.CreateNamespace(t.Context(), tenant, tenantLabel)
	testutil.Check(t, err)
	return string(namespace.UID)
}

func TestDispatchRemoveFollowsANamespacesLife(t *testing.T) {
	useChart(t, defaultValues)
	early, dying, nearMiss := newTenant(t), newTenant(t), newNamespace(t, "near-miss")
	testutil.Check(t, plane.Terminate(t.Context(), dying))
	testutil.Check(t, plane.PatchLabels(t.Context(), nearMiss, map[string]any{"fission.io/managed": "True"}))

	m := open(t, as(t, routerAccount))
	heard := listen(t, m)
	heard.is(t, early, "added")
	unlabelled, terminating, reborn := newTenant(t), newTenant(t), newTenant(t)
	for _, tenant := range []string{unlabelled, terminating, reborn} {
		heard.is(t, tenant, "added")
	}
	wantSnapshot(t, m, early, unlabelled, terminating, reborn)

	testutil.Check(t, plane.Unlabel(t.Context(), unlabelled))
	heard.is(t, unlabelled, left("unlabelled")...)
	testutil.Check(t, plane.Terminate(t.Context(), terminating))
	heard.is(t, terminating, left("terminating")...)
	testutil.Check(t, plane.DeleteNamespace(t.Context(), reborn))
	heard.is(t, reborn, left("terminating")...)
	wantSnapshot(t, m, early)

	namespace, err := plane.CreateNamespace(t.Context(), reborn, tenantLabel)
	testutil.Check(t, err)
	heard.is(t, reborn, append(left("terminating"), "added")...)
	if record, err := m.Record(reborn); err != nil || record.UID != string(namespace.UID) {
		t.Errorf("record = %+v, %v; want the UID %s", record, err, namespace.UID)
	}
	heard.is(t, dying)
	heard.is(t, nearMiss)
}

func TestTrackOnlyServesAnUnlabelledTenantUntilItIsDeleted(t *testing.T) {
	useChart(t, defaultValues)
	options := as(t, routerAccount)
	options.RemovalStrategy = trackOnly
	m := open(t, options)
	heard := listen(t, m)
	retained, deleted := newTenant(t), newTenant(t)
	heard.is(t, retained, "added")
	heard.is(t, deleted, "added")

	testutil.Check(t, plane.Unlabel(t.Context(), retained))
	testutil.Check(t, plane.DeleteNamespace(t.Context(), deleted))
	heard.is(t, deleted, "added", "released terminating")
	waitForPhase(t, m, retained, nswatch.NamespacePhaseRetained)
	heard.is(t, retained, "added")
	wantSnapshot(t, m, retained)

	testutil.Check(t, plane.DeleteNamespace(t.Context(), retained))
	testutil.Check(t, m.DispatchResync(patient(t), ""))
	waitForPhase(t, m, retained, nswatch.NamespacePhaseRemoved)
	wantSnapshot(t, m)
}

func TestStaticTenantOutlastsItsLabel(t *testing.T) {
	useChart(t, defaultValues)
	static, witness := newTenant(t), newTenant(t)
	t.Setenv("FISSION_DEFAULT_NAMESPACE", "default")
	t.Setenv("FISSION_RESOURCE_NAMESPACES", static)
	options := as(t, routerAccount)
	options.IgnoreEnv = false
	m := open(t, options)
	heard := listen(t, m)
	heard.is(t, witness, "added")

	testutil.Check(t, plane.Unlabel(t.Context(), static))
	testutil.Check(t, plane.Unlabel(t.Context(), witness))
	heard.is(t, witness, left("unlabelled")...)
	wantSnapshot(t, m, "default", static)
}

// One restart serves three watchers, since it takes seconds.
func TestWatchersConvergeAfterTheAPIServerIsKilled(t *testing.T) {
	useChart(t, defaultValues)
	steady, unlabelled, deleted, reborn := newTenant(t), newTenant(t), newTenant(t), newTenant(t)

	// This one is cut off while the cluster changes, and the restart leaves it no history to resume from.
	wire := newLink(t)
	config := configOf(t, fissionNS, "fission-router")
	config.Host = wire.url
	cutOff := open(t, optionsFor(t, config))
	heardLate := listen(t, cutOff)

	// This one's token is revoked, and the restart clears the server's memory of it.
	tokenFile := filepath.Join(t.TempDir(), "token")
	config = configOf(t, fissionNS, "fission-timer")
	testutil.Check(t, os.WriteFile(tokenFile, []byte(config.BearerToken+"\n"), 0o600))
	config.BearerTokenFile = tokenFile
	rotating := open(t, optionsFor(t, config))
	heardLive := listen(t, rotating)

	for _, tenant := range []string{steady, unlabelled, deleted, reborn} {
		heardLate.is(t, tenant, "added")
		heardLive.is(t, tenant, "added")
	}
	wire.cut()
	waitUnhealthy(t, cutOff)
	testutil.Check(t, plane.Unlabel(t.Context(), unlabelled))
	testutil.Check(t, plane.DeleteNamespace(t.Context(), deleted))
	uid := recreate(t, reborn)
	joined := newTenant(t)
	heardLive.is(t, joined, "added")
	testutil.Check(t, plane.Client.CoreV1().ServiceAccounts(fissionNS).Delete(t.Context(), "fission-timer", metav1.DeleteOptions{}))
	newToken, err := plane.Token(t.Context(), fissionNS, "fission-timer")
	testutil.Check(t, err)

	// This one starts while there is no API server.
	options := as(t, routerAccount)
	options.StaticNamespaces = []string{"default"}
	testutil.Check(t, plane.StopAPIServer())
	t.Cleanup(func() { testutil.Check(t, plane.StartAPIServer()) })
	newcomer := open(t, options)
	listen(t, newcomer).is(t, "default", "added")
	waitUnhealthy(t, newcomer, "127.0.0.1")
	waitUnhealthy(t, rotating)
	wantSnapshot(t, cutOff, steady, unlabelled, deleted, reborn)
	wantSnapshot(t, rotating, steady, reborn, joined)

	testutil.Check(t, plane.StartAPIServer())
	testutil.Check(t, newcomer.WaitSynced(patient(t)))
	wantSnapshot(t, newcomer, "default", steady, reborn, joined)

	waitUnhealthy(t, rotating, "401")
	testutil.Check(t, os.WriteFile(tokenFile, []byte(newToken+"\n"), 0o600))
	wire.mend()
	heardLate.is(t, unlabelled, left("unlabelled")...)
	heardLate.is(t, deleted, left("deleted")...)
	heardLate.is(t, reborn, append(left("recreated"), "added")...)
	heardLate.is(t, joined, "added")
	if record, err := cutOff.Record(reborn); err != nil || record.UID != uid {
		t.Errorf("record = %+v, %v; want the UID %s", record, err, uid)
	}

	last := newTenant(t)
	for m, heard := range map[nswatch.NamespaceManager]*history{cutOff: heardLate, rotating: heardLive} {
		heard.is(t, last, "added")
		heard.is(t, steady, "added")
		testutil.Check(t, m.WaitHealthy(patient(t)))
		wantSnapshot(t, m, steady, reborn, joined, last)
	}
}

func TestWatcherNoticesARestoredBackup(t *testing.T) {
	useChart(t, defaultValues)
	m := open(t, as(t, routerAccount))
	heard := listen(t, m)
	kept := newTenant(t)
	testutil.Check(t, plane.Backup())
	// Enough writes that the restored server does not soon reach the same resource version.
	for i := range 100 {
		testutil.Check(t, plane.PatchLabels(t.Context(), kept, map[string]any{"round": string(rune('a' + i%2))}))
	}
	lost := newTenant(t)
	heard.is(t, lost, "added")

	testutil.Check(t, plane.Restore())
	heard.is(t, lost, left("deleted")...)
	heard.is(t, newTenant(t), "added")
	heard.is(t, kept, "added")
}

func TestForbiddenWatcherSaysWhyAndHealsWhenGranted(t *testing.T) {
	for missing, held := range map[string]string{"list": "watch", "watch": "list"} {
		t.Run(missing, func(t *testing.T) {
			useChart(t, defaultValues)
			newcomer := account{fissionNS, "cannot-" + missing}
			newcomer.grantEverywhere(t, "held", `[{apiGroups: [""], resources: [namespaces], verbs: [`+held+`]}]`)
			newcomer.can(t, "", held+" namespaces")
			m := open(t, as(t, newcomer))
			heard := listen(t, m)
			waitUnhealthy(t, m, "cannot "+missing+" resource", "namespaces", "system:serviceaccount:fission:"+newcomer.name)
			tenant := newTenant(t)

			newcomer.grantEverywhere(t, "missing", `[{apiGroups: [""], resources: [namespaces], verbs: [`+missing+`]}]`)
			testutil.Check(t, m.WaitHealthy(patient(t)))
			heard.is(t, tenant, "added")
		})
	}
}
