//go:build linux

package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"nswatch-tests/internal/cluster"
)

// create makes a Fission object from YAML in which NS stands for its namespace.
func (w *world) create(namespace, resource, name, body string) error {
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(strings.ReplaceAll(body, "NS", namespace)), &object.Object); err != nil {
		return err
	}
	object.SetAPIVersion("fission.io/v1")
	object.SetKind(cluster.FissionKinds[resource])
	object.SetName(name)
	_, err := w.Dynamic.Resource(cluster.FissionResource(resource)).Namespace(namespace).Create(context.Background(), object, metav1.CreateOptions{})
	return err
}

func (w *world) createEnvironment(namespace string) error {
	return w.create(namespace, "environments", "env", `spec: {version: 3, poolsize: 1, runtime: {image: runtime}}`)
}

func (w *world) createPackage(namespace string) error {
	return w.create(namespace, "packages", "code", `
spec: {environment: {namespace: NS, name: env}, deployment: {type: literal, literal: Y29kZQ==}}
status: {buildstatus: none}`)
}

// createFunction also gives it the route /namespace/name. more holds further fields of its spec.
func (w *world) createFunction(namespace, name, executor, more string) error {
	environment := "{namespace: NS, name: env}"
	if executor == "container" {
		environment = `{namespace: "", name: ""}`
	}
	return errors.Join(
		w.create(namespace, "functions", name, fmt.Sprintf(`
spec:
  environment: %s
  package: {packageref: {namespace: NS, name: code}}
  InvokeStrategy: {StrategyType: execution, ExecutionStrategy: {ExecutorType: %s, MinScale: 1, MaxScale: 1}}
  requestsPerPod: 100
  idletimeout: 3600
  %s`, environment, executor, more)),
		w.create(namespace, "httptriggers", name, fmt.Sprintf(
			`spec: {relativeurl: /NS/%[1]s, methods: [GET], functionref: {type: name, name: %[1]s}}`, name)))
}

// createHello makes all that the route /namespace/hello needs.
func (w *world) createHello(namespace string) error {
	return errors.Join(w.createEnvironment(namespace), w.createPackage(namespace), w.createFunction(namespace, "hello", "poolmgr", ""))
}

func (w *world) createNamespace(name string) error {
	_, err := w.CreateNamespace(context.Background(), name, nil)
	return err
}

func (w *world) createTenant(name string) error {
	return errors.Join(w.createNamespace(name), w.Label(context.Background(), name))
}

// workloads names what runs, or would make something run, in a namespace.
func (w *world) workloads(namespace string) (string, error) {
	return w.Kubectl(context.Background(), "", "get", "--namespace", namespace, "--output", "name",
		"pods,deployments,services,horizontalpodautoscalers,scaledobjects")
}

func (w *world) hasNoWorkloads(namespace string) error {
	names, err := w.workloads(namespace)
	if err == nil && names != "" {
		return fmt.Errorf("%s has:\n%s", namespace, names)
	}
	return err
}
