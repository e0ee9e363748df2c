package cluster_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"nswatch-tests/internal/testutil"
)

// promtool runs that program in a folder that holds these files.
func promtool(t *testing.T, files map[string]any, args ...string) []byte {
	t.Helper()
	if _, err := exec.LookPath("promtool"); err != nil {
		t.Skip("promtool is not on PATH: install the package prometheus, from conda-forge or Debian")
	}
	command := exec.CommandContext(t.Context(), "promtool", args...)
	stderr := &lockedBuffer{}
	command.Dir, command.Stderr = t.TempDir(), stderr
	for name, content := range files {
		data, err := yaml.Marshal(content)
		testutil.Check(t, err)
		testutil.Check(t, os.WriteFile(filepath.Join(command.Dir, name), data, 0o600))
	}
	stdout, err := command.Output()
	if err != nil {
		t.Fatalf("promtool %s: %v\n%s%s", args, err, stdout, stderr)
	}
	return stdout
}

// monitoringSpec renders the one object that these values of monitoring turn on, and checks that it has the label team=a.
func monitoringSpec[T any](t *testing.T, values string) T {
	t.Helper()
	manifest, err := render(t, "monitoring: "+values, policyAPI, "--show-only=templates/monitoring.yaml")
	testutil.Check(t, err)
	var object struct {
		Metadata metav1.ObjectMeta
		Spec     T
	}
	testutil.Check(t, yaml.Unmarshal([]byte(manifest), &object))
	if object.Metadata.Labels["team"] != "a" || strings.Count(manifest, "apiVersion: monitoring.coreos.com/v1") != 1 {
		t.Fatalf("want one object, with the label team=a:\n%s", manifest)
	}
	return object.Spec
}

func TestMonitoringIsOffByDefault(t *testing.T) {
	manifest, err := render(t, "", policyAPI)
	testutil.Check(t, err)
	if strings.Contains(manifest, "monitoring.coreos.com") {
		t.Error("the chart needs the Prometheus Operator")
	}
}

// make e2e checks the metrics and labels that they name against those of real roles.
func TestTheDashboardsQueriesAreValid(t *testing.T) {
	manifest := testutil.Must(render(t, "monitoring: {dashboard: {enabled: true}}", "--show-only=templates/monitoring.yaml"))(t)
	stored := parse[corev1.ConfigMap](t, manifest)
	var rules []map[string]string
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	testutil.Check(t, json.Unmarshal([]byte(stored.Data["nswatch-tenant.json"]), &dashboard))
	for _, panel := range dashboard.Panels {
		rules = append(rules, map[string]string{"record": fmt.Sprint("panel", len(rules)), "expr": strings.ReplaceAll(panel.Targets[0].Expr, "$__rate_interval", "1m")})
	}
	if len(rules) == 0 || stored.Labels["grafana_dashboard"] != "1" {
		t.Fatalf("Grafana would find no panel:\n%s", manifest)
	}
	promtool(t, map[string]any{"rules.yaml": map[string]any{"groups": []any{map[string]any{"name": "dashboard", "rules": rules}}}}, "check", "rules", "rules.yaml")
}

func TestAlertsFireOnLastingTroubleOnly(t *testing.T) {
	cases, err := os.ReadFile("testdata/alerts-test.yaml")
	testutil.Check(t, err)
	promtool(t, map[string]any{
		"alerts.yaml": monitoringSpec[any](t, "{prometheusRule: {enabled: true, labels: {team: a}}}"),
		"test.yaml":   parse[any](t, string(cases)),
	}, "test", "rules", "test.yaml")
}

// Prometheus relabels targets like those that its discovery of pods gives, one for each container
// and port, by the rules that the Prometheus Operator makes of a PodMonitor. Nothing is scraped.
func TestPodMonitorFindsEachRolesPodOnce(t *testing.T) {
	monitor := monitoringSpec[struct {
		Selector            metav1.LabelSelector
		PodMetricsEndpoints []struct{ Relabelings []map[string]any }
	}](t, "{podMonitor: {enabled: true, labels: {team: a}}}")
	relabelings := *parse[[]map[string]any](t, `
- {source_labels: [__meta_kubernetes_pod_container_name], target_label: container}
- {source_labels: [__meta_kubernetes_pod_name], target_label: pod}`)
	for _, rule := range monitor.PodMetricsEndpoints[0].Relabelings {
		for camel, snake := range map[string]string{"sourceLabels": "source_labels", "targetLabel": "target_label"} {
			if value, found := rule[camel]; found {
				rule[snake] = value
				delete(rule, camel)
			}
		}
		relabelings = append(relabelings, rule)
	}

	selector, err := metav1.LabelSelectorAsSelector(&monitor.Selector)
	testutil.Check(t, err)
	var discovered []map[string]any
	for _, c := range []struct{ svc, container, ip, address string }{
		{"router", "router", "127.0.0.2", "127.0.0.2:8080"},
		{"router", "router", "127.0.0.2", "127.0.0.2:8888"},
		{"logger", "logger", "127.0.0.3", "127.0.0.3"},
		{"logger", "fluentbit", "127.0.0.3", "127.0.0.3"},
		{"mqtrigger-keda", "keda", "::1", "[::1]:8080"},
		{"storagesvc", "storagesvc", "127.0.0.5", "127.0.0.5:8000"},
		{"webhook-service", "webhook", "127.0.0.4", "127.0.0.4:9443"},
	} {
		if selector.Matches(labels.Set{"svc": c.svc}) {
			discovered = append(discovered, map[string]any{"targets": []string{c.address}, "labels": map[string]string{
				"__meta_kubernetes_pod_name": c.svc, "__meta_kubernetes_pod_container_name": c.container, "__meta_kubernetes_pod_ip": c.ip,
			}})
		}
	}
	config := map[string]any{"scrape_configs": []map[string]any{{"job_name": "nswatch", "static_configs": discovered, "relabel_configs": relabelings}}}

	want := []string{"logger 127.0.0.3:8079 ", "mqtrigger-keda [::1]:8079 ", "router 127.0.0.2:8079 ", "storagesvc 127.0.0.5:8079 "}
	testutil.Eventually(t, func() error {
		var targets []struct{ Labels map[string]string }
		testutil.Check(t, json.Unmarshal(promtool(t, map[string]any{"prometheus.yaml": config},
			"check", "service-discovery", "--timeout=500ms", "prometheus.yaml", "nswatch"), &targets))
		var got []string
		for _, target := range targets {
			got = append(got, target.Labels["pod"]+" "+target.Labels["__address__"]+" "+target.Labels["container"])
		}
		// Prometheus merges targets whose labels are equal.
		if got = slices.Compact(slices.Sorted(slices.Values(got))); !slices.Equal(got, want) {
			return fmt.Errorf("targets = %q, want %q", got, want)
		}
		return nil
	})
}
