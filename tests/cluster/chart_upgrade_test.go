package cluster_test

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

// useReleasedChart replaces the release with a new install of an earlier version's chart, and of its own files of values.
func useReleasedChart(t *testing.T, version, values string, files ...string) {
	t.Helper()
	chart, err := cluster.ReleasedChart(version, t.TempDir())
	if err != nil {
		t.Skipf("the chart %s comes from git's history, which this checkout lacks: %v", version, err)
	}
	for _, file := range files {
		values += "\n" + string(testutil.Must(os.ReadFile(filepath.Join(chart, file)))(t))
	}
	uninstall(t)
	testutil.Check(t, plane.InstallChartFrom(t.Context(), chart, *parse[cluster.Values](t, values)))
}

// upgrade changes some values and keeps the rest. It returns what Helm tells the operator.
func upgrade(t *testing.T, values string) string {
	t.Helper()
	installed = nil
	notes, err := plane.Helm(t.Context(), values, "upgrade", "nswatch", cluster.Chart(), "--namespace", fissionNS, "--reuse-values", "--values", "-")
	testutil.Check(t, err)
	testutil.Check(t, plane.WaitForPolicies(t.Context()))
	return notes
}

func chartData(t *testing.T, key string) string {
	t.Helper()
	configMap, err := plane.Client.CoreV1().ConfigMaps(fissionNS).Get(t.Context(), "nswatch", metav1.GetOptions{})
	testutil.Check(t, err)
	return configMap.Data[key]
}

func TestUpgradeFromTheReleasedChartKeepsTheProfileAndGuardsBeforeItGrants(t *testing.T) {
	useReleasedChart(t, "0.1", isolatedValues(t))
	profile := chartData(t, "profile.json")
	if notes := upgrade(t, "{}"); strings.Contains(notes, "WARNING") {
		t.Errorf("nothing has changed, but Helm says:\n%s", notes)
	}
	testutil.Check(t, testutil.Holds(*parse[any](t, chartData(t, "profile.json")), *parse[any](t, profile)))
	guardsCameFirst(t, "nswatch-report", "nswatch-announce", "nswatch-announcements")

	// The released chart's values lack the newer ones, which must get their defaults.
	upgraded := chartData(t, "settings.json")
	manifest, err := render(t, isolatedValues(t), policyAPI, "--show-only=templates/profile.yaml")
	testutil.Check(t, err)
	if want := parse[corev1.ConfigMap](t, manifest).Data["settings.json"]; strings.TrimSpace(upgraded) != strings.TrimSpace(want) {
		t.Errorf("settings.json is:\n%s\na new install has:\n%s", upgraded, want)
	}
	settings := *parse[cluster.Values](t, upgraded)
	for key, want := range *parse[cluster.Values](t, `{confirmedSelector: "", previousSelectors: [], provisioner: executor, removal: dispatch-remove,
		routes: {hostSuffix: "", mode: prefix, pathPrefix: /}, selector: fission.io/managed=true, version: 2}`) {
		if !reflect.DeepEqual(settings[key], want) {
			t.Errorf("settings.json has %s: %v, want %v", key, settings[key], want)
		}
	}
}

func TestUpgradeFromTheLastChartKeepsEverySetting(t *testing.T) {
	useReleasedChart(t, "0.2", "fissionVersion: v1.24", "values-layer3.yaml")
	stored := map[string]string{"profile.json": chartData(t, "profile.json"), "settings.json": chartData(t, "settings.json")}
	upgrade(t, "{}")
	for key, text := range stored {
		was := *parse[cluster.Values](t, text)
		delete(was, "version")
		testutil.Check(t, testutil.Holds(*parse[any](t, chartData(t, key)), was))
	}
}

func TestUpgradeSaysWhatWouldStopAndWhatReusedValuesLeaveOpen(t *testing.T) {
	useReleasedChart(t, "0.2", "callers: {cacheSeconds: 7}")
	tenant := newTenant(t)
	putFissionObject(t, tenant, "environments", "on-node", `{runtime: {podspec: {hostPID: true}}}`)
	putFissionObject(t, tenant, "messagequeuetriggers", "shared", `{topic: orders}`)
	putFissionObject(t, tenant, "messagequeuetriggers", "own", `{topic: `+tenant+`.orders}`)
	wantReported := func(check string, wantNote bool) {
		t.Helper()
		var report struct{ Findings, Notes []finding }
		startCommand(t, operator, "doctor", tenant, "--output", "json").exits(t, 1, &report)
		var named []string
		for _, f := range report.Findings {
			if f.Check == check {
				named = append(named, strings.Fields(f.Message)[2])
			}
		}
		hasNote := slices.ContainsFunc(report.Notes, func(f finding) bool { return f.Check == "isolation-off" })
		if !slices.Equal(named, []string{"on-node", "shared"}) || hasNote != wantNote {
			t.Errorf("want %s for two objects, and a note: %v; got %+v", check, wantNote, report)
		}
	}
	wantReported("stops-at-upgrade", true)

	notes := upgrade(t, "{}")
	for _, want := range []string{"archives.isolate", "betweenTenants.enforce", "betweenTenants.routes.mode", "--reset-then-reuse-values"} {
		if !strings.Contains(notes, want) {
			t.Errorf("Helm does not name %s:\n%s", want, notes)
		}
	}
	// Helm forgets a value at the second null.
	upgrade(t, "callers: null")
	helm := []string{"upgrade", "nswatch", cluster.Chart(), "--namespace", fissionNS}
	if _, err := plane.Helm(t.Context(), "", append(helm, "--reuse-values", "--set", "callers=null")...); err == nil || !strings.Contains(err.Error(), "callers is empty") {
		t.Errorf("err = %v", err)
	}

	notes = testutil.Must(plane.Helm(t.Context(), "", append(helm, "--reset-then-reuse-values")...))(t)
	if strings.Contains(notes, "WARNING") {
		t.Errorf("the defaults are in force, but Helm says:\n%s", notes)
	}
	wantReported("broken-rule", false)
}

// No role runs here: the policies alone keep such a tenant working and confined.
func TestPoliciesCoverTheOldLabelUntilTheNewOneIsConfirmed(t *testing.T) {
	useReleasedChart(t, "0.1", `tenantLabel: {key: example.com/tenant, value: "1"}`)
	tenant := newCustomTenant(t)
	bind(t, tenant, ourBinding(t, tenant, "executor"))
	executor := clientOf(t, fissionNS, "fission-executor")
	startPool := func() error {
		return errOf(executor.AppsV1().Deployments(tenant).Create(t.Context(), poolDeployment(t), dryCreate))
	}

	// The second upgrade must still know of the first label.
	for _, key := range []string{"example.com/tenat", "example.com/customer"} {
		notes := upgrade(t, "tenantLabel: {key: "+key+"}")
		if !strings.Contains(notes, "have only example.com/tenant=1 keep") || !strings.Contains(notes, "removal.confirmedLabel="+key+"=1") {
			t.Errorf("Helm does not ask for a confirmation:\n%s", notes)
		}
		testutil.Check(t, startPool())
		checkVerdicts(t, tenant, verdict{"packages", `{environment: {namespace: other}}`, "spec.environment.namespace"})
	}

	if notes := upgrade(t, "removal: {confirmedLabel: example.com/customer=1}"); strings.Contains(notes, "removal.confirmedLabel") {
		t.Errorf("the label is confirmed, but Helm says:\n%s", notes)
	}
	wantRefusal(t, "a new pool", startPool(), onlyDelete)
}

// A tool that renders the chart away from the cluster cannot look the old label up.
func TestLastConfirmedLabelIsThePreviousOneWithoutACluster(t *testing.T) {
	manifest, err := render(t, "{tenantLabel: {key: typo}, removal: {confirmedLabel: fission.io/managed=true}}", policyAPI, "--show-only=templates/references.yaml")
	testutil.Check(t, err)
	if !strings.Contains(manifest, `key: "fission.io/managed"`) {
		t.Errorf("the policy does not cover the old label:\n%s", manifest)
	}
}
