//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"nswatch-tests/internal/cluster"
)

const (
	staticNamespace = "static"
	prometheusPort  = "19090"
	kafkaPort       = "19092"
)

// KEDA's operator is not under test, so its kind needs no schema.
const scaledObjectCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: scaledobjects.keda.sh}
spec:
  group: keda.sh
  scope: Namespaced
  names: {plural: scaledobjects, kind: ScaledObject}
  versions:
    - {name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

// install applies the checkout's CRDs, its chart's accounts and RBAC, and our
// chart. It returns the pods that Fission's chart would run, by name.
func install(t *testing.T, c *cluster.Cluster, checkout, mode string) map[string]corev1.PodSpec {
	for _, name := range []string{cluster.FissionNamespace, staticNamespace} {
		must(c.CreateNamespace(t.Context(), name, nil))(t)
	}
	definitions := must(filepath.Glob(filepath.Join(checkout, "crds", "v1", "fission.io_*.yaml")))(t)
	if len(definitions) == 0 {
		t.Fatalf("%q has no crds/v1: set FISSION_SRC to the checkout that the bundle was built from", checkout)
	}
	manifests := []string{scaledObjectCRD}
	for _, name := range definitions {
		manifests = append(manifests, string(must(os.ReadFile(name))(t)))
	}

	rendered := must(c.Helm(t.Context(), "", "template", "fission", filepath.Join(checkout, "charts", "fission-all"),
		"--namespace", cluster.FissionNamespace, "--no-hooks",
		"--set", "additionalFissionNamespaces={"+staticNamespace+"}",
		"--set", "canaryDeployment.enabled=true,prometheus.serviceEndpoint=http://127.0.0.1:"+prometheusPort,
		"--set", "kafka.enabled=true,kafka.brokers=127.0.0.1:"+kafkaPort,
		"--set", "influxdb.enabled=true", // brings the logger
		"--set", "storagesvc.archivePruner.interval=1",
		"--set", "internalAuth.enabled=false"))(t)
	pods := map[string]corev1.PodSpec{}
	for document := range strings.SplitSeq(rendered, "\n---") {
		var object unstructured.Unstructured
		check(t, yaml.Unmarshal([]byte(document), &object.Object))
		switch kind := object.GetKind(); {
		case kind == "Deployment" || kind == "DaemonSet":
			var workload appsv1.Deployment
			check(t, yaml.Unmarshal([]byte(document), &workload))
			pods[workload.Name] = workload.Spec.Template.Spec
		case slices.Contains([]string{"ServiceAccount", "ConfigMap", "Role", "RoleBinding"}, kind):
			if object.GetNamespace() == "" {
				object.SetNamespace(cluster.FissionNamespace)
			}
			fallthrough
		case kind == "ClusterRole" || kind == "ClusterRoleBinding":
			manifests = append(manifests, string(must(yaml.Marshal(object.Object))(t)))
		}
	}
	check(t, c.Apply(t.Context(), strings.Join(manifests, "\n---\n")))
	must(c.Kubectl(t.Context(), "", "wait", "--for=condition=Established", "crd", "--all"))(t)
	check(t, c.InstallChart(t.Context(), cluster.Values{"informers": cluster.Values{"mode": mode}}))
	return pods
}
