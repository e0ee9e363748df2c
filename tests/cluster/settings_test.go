package cluster_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatch"
	"nswatch-tests/internal/testutil"
	"nswatch/fission"
	"nswatch/fission/executor"
	"nswatch/fission/router"
)

const (
	otherKey    = "example.com/tenant"
	disagrees   = "disagrees with the chart"
	shortValues = "removal: {revokeAfterSeconds: 1}"
)

// runningRole is one of Fission's roles, configured as a ported bundle with no variable set.
type runningRole struct {
	nswatch.NamespaceManager
	heard *history
	log   *lockedBuffer
}

func openRole(t *testing.T, role nswatch.Role, changes ...func(*testing.T, *nswatch.Options)) runningRole {
	t.Helper()
	options, log := as(t, account{fissionNS, "fission-" + string(role)}), shownOnFailure(t, "the "+string(role)+"'s log")
	options.Role, options.WaitForRole, options.Provision = role, role, role == nswatch.RoleExecutor
	options.RemovalStrategy = nswatch.NamespaceRemovalStrategyChart
	log.records(t, &options)
	for _, change := range changes {
		change(t, &options)
	}
	return runningRole{NamespaceManager: open(t, options), log: log}
}

func startRole(t *testing.T, role nswatch.Role, changes ...func(*testing.T, *nswatch.Options)) runningRole {
	t.Helper()
	r := openRole(t, role, changes...)
	r.heard = listen(t, r)
	testutil.Check(t, r.WaitSynced(patient(t)))
	return r
}

func setOtherLabel(t *testing.T, namespace string, value any) string {
	t.Helper()
	testutil.Check(t, plane.PatchLabels(t.Context(), namespace, map[string]any{otherKey: value}))
	return namespace
}

// comesAndGoes takes a tenant with the other label through its life, which outlasts a grace period.
func comesAndGoes(t *testing.T, r runningRole) {
	t.Helper()
	tenant := setOtherLabel(t, newNamespace(t, "new"), "true")
	r.heard.is(t, tenant, "added")
	setOtherLabel(t, tenant, nil)
	r.heard.is(t, tenant, left("unlabelled")...)
	waitForBindings(t, tenant, 0)
}

func TestRolesFollowHelmAndAChangedLabelRemovesNothingUntilConfirmed(t *testing.T) {
	useChart(t, shortValues)
	p := newProxy(t, nil)
	executor, router := startRole(t, nswatch.RoleExecutor, p.carries), startRole(t, nswatch.RoleRouter)
	old, relabelled := newTenant(t), setOtherLabel(t, newTenant(t), "true")
	for _, r := range []runningRole{executor, router} {
		r.heard.is(t, old, "added")
		r.heard.is(t, relabelled, "added")
	}

	upgrade(t, "tenantLabel: {key: "+otherKey+"}")
	comesAndGoes(t, router)
	for _, r := range []runningRole{executor, router} {
		waitForPhase(t, r, old, nswatch.NamespacePhaseRetained)
		r.heard.is(t, old, "added")
	}
	stop(t, executor)
	executor = startRole(t, nswatch.RoleExecutor, p.carries)
	comesAndGoes(t, executor)
	// The guard would refuse these, which must not be all that saves the tenant.
	if deletes := p.requests(func(r request) bool { return r.verb == "DELETE" && r.namespace == old }); len(deletes) > 0 {
		t.Errorf("it tried to revoke before the confirmation: %v", deletes)
	}
	waitForBindings(t, old, boundRoles)

	upgrade(t, "removal: {confirmedLabel: "+otherKey+"=true}")
	router.heard.is(t, old, left("unlabelled")...)
	waitForBindings(t, old, 0)
	router.heard.is(t, relabelled, "added")
	waitForBindings(t, relabelled, boundRoles)
}

func TestRolesOwnSettingsWinAndDeleteNothing(t *testing.T) {
	useChart(t, defaultValues)
	provisioner := startRole(t, nswatch.RoleExecutor)
	ownSelector := startRole(t, nswatch.RoleRouter, func(_ *testing.T, o *nswatch.Options) { o.Selector = otherKey + "=true" })
	ownStrategy := startRole(t, nswatch.RoleTimer, func(_ *testing.T, o *nswatch.Options) { o.RemovalStrategy = trackOnly })
	ownSelector.log.says(t, disagrees)
	ownStrategy.log.says(t, disagrees)

	chartsOnly := provisionedTenant(t, provisioner)
	both := setOtherLabel(t, newTenant(t), "true")
	ownSelector.heard.is(t, both, "added")
	ownSelector.heard.is(t, chartsOnly)
	setOtherLabel(t, both, nil)
	waitForPhase(t, ownSelector, both, nswatch.NamespacePhaseRetained)
	ownSelector.heard.is(t, both, "added")

	ownStrategy.heard.is(t, chartsOnly, "added")
	testutil.Check(t, plane.Unlabel(t.Context(), chartsOnly))
	waitForPhase(t, ownStrategy, chartsOnly, nswatch.NamespacePhaseRetained)
	if strings.Contains(provisioner.log.String(), disagrees) {
		t.Error("a role with no setting of its own disagrees with the chart")
	}
}

// The other order is the released binaries with this chart, whose profile is as it was.
func TestNewRolesUseDefaultsUnderTheReleasedChartAndFollowItsUpgrade(t *testing.T) {
	useReleasedChart(t, "0.1", shortValues)
	executor, router := startRole(t, nswatch.RoleExecutor), startRole(t, nswatch.RoleRouter)
	staying, leaving := newTenant(t), newTenant(t)
	for _, r := range []runningRole{executor, router} {
		r.heard.is(t, staying, "added")
		r.heard.is(t, leaving, "added")
		testutil.Check(t, r.WaitHealthy(patient(t)))
	}
	testutil.Check(t, plane.Unlabel(t.Context(), leaving))
	router.heard.is(t, leaving, left("unlabelled")...)
	waitForBindings(t, leaving, 0)

	upgrade(t, "removal: {strategy: track-only}")
	waitForCondition(t, staying, "True", "Served")
	for _, role := range []nswatch.Role{nswatch.RoleExecutor, nswatch.RoleRouter} {
		announces(t, role, `"track-only"`)
	}
	// With its own dispatch-remove against the chart's track-only, an executor deletes nothing either.
	stubborn := startRole(t, nswatch.RoleExecutor, func(_ *testing.T, o *nswatch.Options) { o.RemovalStrategy = dispatchRemove })
	stubborn.log.says(t, disagrees)
	stubborn.heard.is(t, staying, "added")
	testutil.Check(t, plane.Unlabel(t.Context(), staying))
	for _, r := range []runningRole{executor, router} {
		waitForPhase(t, r, staying, nswatch.NamespacePhaseRetained)
		// The upgrade told them the rules between tenants, by which they judge each object anew.
		r.heard.is(t, staying, "added", "resynced")
	}
	waitForPhase(t, stubborn, staying, nswatch.NamespacePhaseRetained)
	stubborn.heard.is(t, staying, "added")
	waitForBindings(t, staying, boundRoles)
}

// writeChartData changes a key of the chart's ConfigMap until the test ends, and returns what it held.
func writeChartData(t *testing.T, key, value string) (previous string) {
	t.Helper()
	configMaps := plane.Client.CoreV1().ConfigMaps(fissionNS)
	configMap, err := configMaps.Get(t.Context(), "nswatch", metav1.GetOptions{})
	testutil.Check(t, err)
	// As Helm's own field manager, so that its next upgrade meets no conflict.
	write := func(value string) {
		configMap.Data[key] = value
		patch, err := json.Marshal(map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "data": configMap.Data,
			"metadata": map[string]any{"name": configMap.Name, "labels": configMap.Labels, "annotations": configMap.Annotations}})
		testutil.Check(t, err)
		force := true
		testutil.Check(t, errOf(configMaps.Patch(context.Background(), "nswatch", types.ApplyPatchType, patch, metav1.PatchOptions{FieldManager: "helm", Force: &force})))
	}
	previous = configMap.Data[key]
	t.Cleanup(func() { write(previous) })
	write(value)
	return previous
}

func TestRoleKeepsItsLastSettingsWhenItCannotReadThem(t *testing.T) {
	useChart(t, defaultValues)
	writeChartData(t, "settings.json", strings.NewReplacer("fission.io/managed", otherKey, `"version"`, `"later": 1, "version"`).Replace(chartData(t, "settings.json")))
	var status atomic.Int64
	p := newProxy(t, func(r request) int {
		if r.resource == "configmaps" {
			return int(status.Load())
		}
		return 0
	})
	router := startRole(t, nswatch.RoleRouter, p.carries, func(_ *testing.T, o *nswatch.Options) { o.WaitForRole = "" })
	byDefault := newTenant(t)
	followsTheOtherLabel := func(t *testing.T) {
		router.heard.is(t, setOtherLabel(t, newNamespace(t, "tenant"), "true"), "added")
		router.heard.is(t, byDefault)
	}
	followsTheOtherLabel(t)

	for _, code := range []int{http.StatusForbidden, http.StatusInternalServerError} {
		t.Run(http.StatusText(code), func(t *testing.T) {
			reads := func() int { return len(p.requests(func(r request) bool { return r.resource == "configmaps" })) }
			before := reads()
			status.Store(int64(code))
			defer status.Store(0)
			p.CloseClientConnections()
			// By its second try, it has acted on the first answer.
			testutil.Eventually(t, func() error {
				if reads() < before+2 {
					return errors.New("it has not tried twice")
				}
				return nil
			})
			followsTheOtherLabel(t)
		})
	}
	t.Run("invalid", func(t *testing.T) {
		writeChartData(t, "settings.json", `{"version": 1, "selector": "a b c"}`)
		router.log.says(t, "settings.json")
		followsTheOtherLabel(t)
	})
	t.Run("deleted", func(t *testing.T) {
		writeChartData(t, "settings.json", chartData(t, "settings.json"))
		reviews := func() int {
			return len(p.requests(func(r request) bool { return r.resource == "selfsubjectaccessreviews" }))
		}
		before := reviews()
		testutil.Check(t, plane.Client.CoreV1().ConfigMaps(fissionNS).Delete(t.Context(), "nswatch", metav1.DeleteOptions{}))
		testutil.Eventually(t, func() error {
			if reviews() == before {
				return errors.New("it has not asked whether there is a chart")
			}
			return nil
		})
		followsTheOtherLabel(t)
	})
}

func TestStaticNamespacesAreServedWithoutTheChartAndTenantsOnceItArrives(t *testing.T) {
	useChart(t, defaultValues) // It makes Fission's namespace.
	uninstall(t)
	routerAccount.loses(t, "", "list namespaces")
	static, tenant := newNamespace(t, "static"), newTenant(t)
	heard, logs := &history{}, map[account]*lockedBuffer{}
	optionsOf := func(a account) fission.Options {
		options := as(t, a)
		options.StaticNamespaces, options.RemovalStrategy, logs[a] = []string{static}, "", shownOnFailure(t, a.name)
		logs[a].records(t, &options)
		return fission.Options{Options: options}
	}
	hooks := fission.Hooks{Add: func(_ context.Context, namespace string) error {
		heard.add(namespace, "added")
		return nil
	}}
	// Fission's roles wait for both before they serve anything.
	started := func(m nswatch.NamespaceManager, err error) nswatch.NamespaceManager {
		testutil.Check(t, err)
		t.Cleanup(func() { stop(t, m) })
		testutil.Check(t, errors.Join(m.WaitSynced(patient(t)), m.WaitSettled(patient(t))))
		waitUnhealthy(t, m, "namespaces", "chart")
		return m
	}
	managers := []nswatch.NamespaceManager{
		started(router.StartNSWatcher(t.Context(), optionsOf(routerAccount), router.Config{Triggers: hooks})),
		started(executor.StartNSWatcher(t.Context(), optionsOf(executorAccount), executor.Config{Types: map[string]fission.Hooks{"poolmgr": hooks}})),
	}
	heard.is(t, static, "added", "added")
	heard.is(t, tenant)
	// Counted now, since a role may also miss a right while Helm is half way.
	for a, log := range logs {
		if count := strings.Count(log.String(), "as the nswatch chart does"); count != 1 {
			t.Errorf("%s said %d times what was missing", a.name, count)
		}
	}

	useChart(t, defaultValues)
	heard.is(t, tenant, "added", "added")
	for _, m := range managers {
		testutil.Check(t, m.WaitHealthy(patient(t)))
	}
	heard.is(t, static, "added", "added")
	for _, log := range logs {
		// StartNSWatcher stays track-only, and the chart says dispatch-remove.
		log.says(t, disagrees)
	}
}
