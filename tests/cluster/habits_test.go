package cluster_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

func TestValuesAsPeopleWriteThemRenderLikeTheirCleanForm(t *testing.T) {
	const clean = `
fissionVersion: v1.27
tenantLabel: {value: "1"}
plans: {a: {requestsPerSecond: 0.5, burst: 2000000, storage: "0.5", resourceQuota: {hard: {pods: "3"}}}}
limits: {minPods: 2000000, objects: {pods: 0}}
usage: {enabled: true, intervalSeconds: 60, url: "http://a", tokenSecret: "123"}
archives: {isolate: false}
removal: {revokeAfterSeconds: 0}
provisioner: {mode: separate, image: a, replicas: 2, nodeSelector: {enabled: "true"}}
monitoring: {podMonitor: {enabled: true, port: 9000, labels: {release: "2"}}}
isolation: {fissionPods: {extraEgress: [{to: [{podSelector: {matchLabels: {port: "1"}}}], ports: [{port: 53}, {port: dns}]}]}}
betweenTenants: {references: {sharedNamespaces: ["2024"]}, topics: {allowed: []}, ingress: {annotations: [a]}}`
	const set = "tenantLabel.value=1,plans.a.requestsPerSecond=0.5,plans.a.burst=2000000,plans.a.storage=0.5,plans.a.resourceQuota.hard.pods=3," +
		"limits.minPods=2000000,limits.objects.pods=0,usage.enabled=true,usage.intervalSeconds=60,usage.url=http://a,usage.tokenSecret=123," +
		"archives.isolate=false,removal.revokeAfterSeconds=0,provisioner.mode=separate,provisioner.image=a,provisioner.replicas=2," +
		"provisioner.nodeSelector.enabled=true,monitoring.podMonitor.enabled=true,monitoring.podMonitor.port=9000,monitoring.podMonitor.labels.release=2," +
		"isolation.fissionPods.extraEgress[0].to[0].podSelector.matchLabels.port=1,isolation.fissionPods.extraEgress[0].ports[0].port=53," +
		"isolation.fissionPods.extraEgress[0].ports[1].port=dns,isolation.fissionPods.extraIngress={},namespaceWebhooks.labels={}," +
		"betweenTenants.references.sharedNamespaces={2024},betweenTenants.topics.allowed={},betweenTenants.ingress.annotations=a"
	want := testutil.Must(render(t, clean, policyAPI))(t)
	unquoted := strings.NewReplacer(`"1"`, "1", `"2"`, "2", `"3"`, "3", `"123"`, "123", `"2024"`, "2024", `"0.5"`, "0.5", `"true"`, "true", "v1.27", "1.27")
	for name, args := range map[string][]string{
		"--set":                 {"", "--set", set, "--set", "plans.a.concurrentCalls=null"},
		"--set-string":          {"", "--set-string", set},
		"no quotes":             {unquoted.Replace(clean)},
		"from Windows":          {"\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n")},
		"a plain helm template": {clean},
	} {
		got := strings.Split(testutil.Must(render(t, args[0], args[1:]...))(t), "\n")
		for i, line := range strings.Split(want, "\n") {
			if i >= len(got) || got[i] != line {
				t.Errorf("with %s, line %d is not %q: %q", name, i, line, got[min(i, len(got)-1)])
				break
			}
		}
	}
}

func TestEveryTemplateNormalizesTheValuesFirst(t *testing.T) {
	for _, path := range testutil.Must(filepath.Glob(filepath.Join(cluster.Chart(), "templates", "[^_]*")))(t) {
		if text := testutil.Must(os.ReadFile(path))(t); !strings.HasPrefix(string(text), `{{- include "nswatch.normalize" . -}}`) {
			t.Errorf("%s does not", path)
		}
	}
}

func TestOneUpgradeRemovesAPlanAndKeepsTheOtherValues(t *testing.T) {
	useChart(t, "plans: {old: {}, kept: {requestsPerSecond: 1, burst: 7}}")
	installed = nil
	testutil.Must(plane.Helm(t.Context(), "", "upgrade", "nswatch", cluster.Chart(), "--namespace", fissionNS, "--reset-then-reuse-values",
		"--set", "plans.old=null,plans.kept.requestsPerSecond=2.5"))(t)
	stored := testutil.Must(plane.Client.CoreV1().ConfigMaps(fissionNS).Get(t.Context(), "nswatch", metav1.GetOptions{}))(t)
	var settings struct{ Plans map[string]map[string]float64 }
	testutil.Check(t, json.Unmarshal([]byte(stored.Data["settings.json"]), &settings))
	plans := settings.Plans
	if len(plans) != 1 || plans["kept"]["requestsPerSecond"] != 2.5 || plans["kept"]["burst"] != 7 {
		t.Errorf("the plans are %v", plans)
	}
}

// Argo CD applies RBAC before the kinds that it does not know, within one wave.
func TestWhatTheGuardConfinesIsBoundInALaterWave(t *testing.T) {
	list := parse[unstructured.UnstructuredList](t, testutil.Must(render(t, "", "--show-only=templates/grant.yaml"))(t))
	waves := map[bool][]string{}
	for _, item := range list.Items {
		isGrant := strings.HasSuffix(item.GetKind(), "RoleBinding")
		waves[isGrant] = append(waves[isGrant], item.GetAnnotations()["argocd.argoproj.io/sync-wave"])
	}
	if len(waves[false]) == 0 || strings.Join(waves[false], "") != "" || strings.Join(waves[true], "") != "11111" {
		t.Errorf("the guards have the waves %q, and the grants %q", waves[false], waves[true])
	}
}
