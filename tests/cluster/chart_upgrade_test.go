package cluster_test

import (
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

// useReleasedChart replaces the release with a new install of an earlier version's chart.
func useReleasedChart(t *testing.T, version, values string) {
	t.Helper()
	chart, err := cluster.ReleasedChart(version, t.TempDir())
	if err != nil {
		t.Skipf("the chart %s comes from git's history, which this checkout lacks: %v", version, err)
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
	if got := chartData(t, "profile.json"); got != profile {
		t.Errorf("the profile became:\n%s\nwas:\n%s", got, profile)
	}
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
		routes: {hostSuffix: "", mode: prefix, pathPrefix: /}, selector: fission.io/managed=true, version: 1}`) {
		if !reflect.DeepEqual(settings[key], want) {
			t.Errorf("settings.json has %s: %v, want %v", key, settings[key], want)
		}
	}
}

func TestUpgradeFromTheLastChartKeepsEverySetting(t *testing.T) {
	useReleasedChart(t, "0.2", strangersValues(t))
	stored := map[string]string{"profile.json": chartData(t, "profile.json"), "settings.json": chartData(t, "settings.json")}
	if notes := upgrade(t, "{}"); strings.Contains(notes, "WARNING") {
		t.Errorf("nothing has changed, but Helm says:\n%s", notes)
	}
	for key, was := range stored {
		testutil.Check(t, testutil.Holds(*parse[any](t, chartData(t, key)), *parse[any](t, was)))
	}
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

	if notes := upgrade(t, "removal: {confirmedLabel: example.com/customer=1}"); strings.Contains(notes, "WARNING") {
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
