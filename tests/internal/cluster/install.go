package cluster

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// FissionNamespace is the chart's default for Fission's own namespace.
const FissionNamespace = "fission"

// Values are a chart's values, as a values file would give them.
type Values = map[string]any

// Chart returns the directory of our chart.
func Chart() string { return filepath.Join(Root(), "deploy", "chart") }

// releases gives each earlier version's commit.
var releases = map[string]string{"0.1": "75dd0bb", "0.2": "172c8f4"}

// ReleasedChart unpacks an earlier version's chart into dir, from git's history, and returns its directory.
func ReleasedChart(version, dir string) (string, error) {
	archive := filepath.Join(dir, "chart.tar")
	if _, err := output(exec.Command("git", "-C", Root(), "archive", "--output", archive, releases[version], "deploy/chart")); err != nil {
		return "", err
	}
	_, err := output(exec.Command("tar", "-xf", archive, "-C", dir))
	return filepath.Join(dir, "deploy", "chart"), err
}

// Helm runs helm as the admin, with this standard input, and returns its output.
func (c *Cluster) Helm(ctx context.Context, stdin string, args ...string) (string, error) {
	return c.run(ctx, "helm", stdin, args)
}

// Kubectl runs kubectl as the admin, with this standard input, and returns its output.
func (c *Cluster) Kubectl(ctx context.Context, stdin string, args ...string) (string, error) {
	return c.run(ctx, "kubectl", stdin, args)
}

func (c *Cluster) run(ctx context.Context, tool, stdin string, args []string) (string, error) {
	path, err := Tool(tool)
	if err != nil {
		return "", err
	}
	command := exec.CommandContext(ctx, path, args...)
	command.Stdin = strings.NewReader(stdin)
	// HELM_KUBEAPISERVER and its kin would point at the user's own cluster.
	for _, variable := range os.Environ() {
		if !strings.HasPrefix(variable, "HELM_") && !strings.HasPrefix(variable, "KUBERNETES_") {
			command.Env = append(command.Env, variable)
		}
	}
	command.Env = append(command.Env, "KUBECONFIG="+c.Kubeconfig, "KUBECACHEDIR="+filepath.Join(c.Dir, "cache"))
	return output(command)
}

// Apply applies a manifest of any number of objects, in order.
func (c *Cluster) Apply(ctx context.Context, manifest string) error {
	_, err := c.Kubectl(ctx, manifest, "apply", "--server-side", "--force-conflicts", "--filename", "-")
	return err
}

// InstallChart installs or upgrades the release "nswatch" with exactly these
// values, which may be nil, and creates Fission's namespace if it is missing.
// It returns once the chart's policies are enforced.
func (c *Cluster) InstallChart(ctx context.Context, values Values) error {
	return c.InstallChartFrom(ctx, Chart(), values)
}

// InstallChartFrom is InstallChart with the chart in another directory.
func (c *Cluster) InstallChartFrom(ctx context.Context, chart string, values Values) error {
	encoded, err := json.Marshal(values)
	if err != nil {
		return err
	}
	if namespace, ok := values["fissionNamespace"].(string); ok {
		if _, err := c.CreateNamespace(ctx, namespace, nil); err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	// The API server validates the objects too, and much faster.
	_, err = c.Helm(ctx, string(encoded), "upgrade", "--install", "nswatch", chart, "--disable-openapi-validation",
		"--namespace", FissionNamespace, "--create-namespace", "--reset-values", "--values", "-")
	if err != nil {
		return err
	}
	return c.WaitForPolicies(ctx)
}

// UninstallChart removes the release, and then the marker that Helm keeps.
func (c *Cluster) UninstallChart(ctx context.Context) error {
	if _, err := c.Helm(ctx, "", "uninstall", "nswatch", "--namespace", FissionNamespace, "--ignore-not-found"); err != nil {
		return err
	}
	_, err := c.Kubectl(ctx, "", "delete", "clusterrole,clusterrolebinding", "nswatch-installed", "--ignore-not-found")
	return err
}

// WaitForPolicies returns once every admission policy written so far is
// enforced. The API server loads them all together, about once a second, so it
// is enough to see it enforce one more.
func (c *Cluster) WaitForPolicies(ctx context.Context) (err error) {
	meta := metav1.ObjectMeta{Name: "sentinel-" + strings.ToLower(rand.Text())}
	policies := c.Client.AdmissionregistrationV1().ValidatingAdmissionPolicies()
	bindings := c.Client.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings()
	_, err = policies.Create(ctx, &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{
			ResourceNames: []string{meta.Name},
			RuleWithOperations: admissionv1.RuleWithOperations{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"configmaps"}},
			},
		}}},
		Validations: []admissionv1.Validation{{Expression: "false", Message: "the sentinel is in force"}},
	}}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, policies.Delete(ctx, meta.Name, metav1.DeleteOptions{})) }()
	_, err = bindings.Create(ctx, &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName:        meta.Name,
		ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, bindings.Delete(ctx, meta.Name, metav1.DeleteOptions{})) }()

	return Eventually(ctx, func() error {
		_, err := c.Client.CoreV1().ConfigMaps("kube-system").Create(ctx,
			&corev1.ConfigMap{ObjectMeta: meta}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil {
			return errors.New("a new admission policy is not enforced")
		}
		if strings.Contains(err.Error(), "the sentinel is in force") {
			return nil
		}
		return err
	})
}

// FissionKinds maps each of Fission's resources to its kind.
var FissionKinds = map[string]string{
	"canaryconfigs":           "CanaryConfig",
	"environments":            "Environment",
	"functions":               "Function",
	"httptriggers":            "HTTPTrigger",
	"kuberneteswatchtriggers": "KubernetesWatchTrigger",
	"messagequeuetriggers":    "MessageQueueTrigger",
	"packages":                "Package",
	"timetriggers":            "TimeTrigger",
}

// FissionResource names one of FissionKinds for a dynamic client.
func FissionResource(resource string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: "fission.io", Version: "v1", Resource: resource}
}

// InstallStandInCRDs defines FissionKinds with no schema, and waits until they are served.
func (c *Cluster) InstallStandInCRDs(ctx context.Context) error {
	definitions := c.Dynamic.Resource(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"})
	for resource, kind := range FissionKinds {
		definition := &unstructured.Unstructured{Object: Values{
			"apiVersion": "apiextensions.k8s.io/v1",
			"kind":       "CustomResourceDefinition",
			"metadata":   Values{"name": resource + ".fission.io"},
			"spec": Values{
				"group": "fission.io",
				"scope": "Namespaced",
				"names": Values{"plural": resource, "kind": kind},
				"versions": []any{Values{
					"name": "v1", "served": true, "storage": true,
					"schema": Values{"openAPIV3Schema": Values{"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
				}},
			},
		}}
		if _, err := definitions.Create(ctx, definition, metav1.CreateOptions{}); err != nil {
			return fmt.Errorf("define %s: %w", resource, err)
		}
	}
	return Eventually(ctx, func() error {
		for resource := range FissionKinds {
			if _, err := c.Dynamic.Resource(FissionResource(resource)).List(ctx, metav1.ListOptions{Limit: 1}); err != nil {
				return err
			}
		}
		return nil
	})
}
