//go:build linux

package e2e

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"nswatch-tests/internal/cluster"
)

// create makes a Fission object from YAML in which $NS stands for its namespace.
func (w *world) create(namespace, resource, name, body string) error {
	object := &unstructured.Unstructured{}
	// Through v1.24 a reference must have a name, and from v1.25 it may not have an empty one.
	if given.minor >= 25 {
		body = strings.ReplaceAll(body, `namespace: "", name: ""`, `namespace: ""`)
	}
	if err := yaml.Unmarshal([]byte(strings.ReplaceAll(body, "$NS", namespace)), &object.Object); err != nil {
		return err
	}
	object.SetAPIVersion("fission.io/v1")
	object.SetKind(cluster.FissionKinds[resource])
	object.SetName(name)
	_, err := w.Dynamic.Resource(cluster.FissionResource(resource)).Namespace(namespace).Create(context.Background(), object, metav1.CreateOptions{})
	return err
}

func (w *world) read(namespace, resource, name string) (*unstructured.Unstructured, error) {
	return w.Dynamic.Resource(cluster.FissionResource(resource)).Namespace(namespace).Get(context.Background(), name, metav1.GetOptions{})
}

// createEnvironment makes "env". more holds further fields of its spec.
func (w *world) createEnvironment(namespace string, pool int, more string) error {
	return w.create(namespace, "environments", "env", fmt.Sprintf(`spec: {version: 3, poolsize: %d, runtime: {image: %q}, %s}`, pool, runtimeImage, more))
}

func codeOf(namespace string) string { return "the code of " + namespace }

func literal(namespace string) string {
	return fmt.Sprintf("{type: literal, literal: %q}", base64.StdEncoding.EncodeToString([]byte(codeOf(namespace))))
}

func (w *world) createPackage(namespace string) error {
	return w.create(namespace, "packages", "code", `
spec: {environment: {namespace: $NS, name: env}, deployment: `+literal(namespace)+`}
status: {buildstatus: none}`)
}

const (
	fromCode   = "environment: {namespace: $NS, name: env}, package: {packageref: {namespace: $NS, name: code}}"
	fromSource = "environment: {namespace: $NS, name: env}, package: {packageref: {namespace: $NS, name: source}}"
	// fromImage suits the function named "boxed".
	fromImage = `environment: {namespace: "", name: ""}, package: {}, podspec: {terminationGracePeriodSeconds: 1, containers: [
  {name: boxed, image: "` + runtimeImage + `", ports: [{containerPort: 8888}], env: [{name: FUNCTION, value: $NS/boxed}]}]}`
)

// createFunction also gives it the route /namespace/name. fields are further fields of its spec.
func (w *world) createFunction(namespace, name, executor, fields string) error {
	return errors.Join(
		w.create(namespace, "functions", name, fmt.Sprintf(`spec: {%s, requestsPerPod: 100, idletimeout: 3600,
  InvokeStrategy: {StrategyType: execution, ExecutionStrategy: {ExecutorType: %s, MinScale: 1, MaxScale: 1}}}`, fields, executor)),
		w.create(namespace, "httptriggers", name, fmt.Sprintf(
			`spec: {relativeurl: /$NS/%[1]s, methods: [GET], functionref: {type: name, name: %[1]s}}`, name)))
}

// createHello makes all that the route /namespace/hello needs.
func (w *world) createHello(namespace string) error { return w.createHelloWith(namespace, "") }

func (w *world) createHelloWith(namespace, environment string) error {
	return errors.Join(w.createEnvironment(namespace, 1, environment), w.createPackage(namespace), w.createFunction(namespace, "hello", "poolmgr", fromCode))
}

// withBuilder is the field of an environment that createSource needs.
const withBuilder = `builder: {image: "` + builderImage + `", command: build}`

func (w *world) createSource(namespace string) error {
	return w.create(namespace, "packages", "source", `
spec: {environment: {namespace: $NS, name: env}, source: `+literal(namespace)+`}
status: {buildstatus: pending}`)
}

func (w *world) createTimeTrigger(namespace string) error {
	return w.create(namespace, "timetriggers", "tick", `spec: {cron: "@every 1s", method: POST, functionref: {type: name, name: hello}}`)
}

func (w *world) createWatchTrigger(namespace, name, watched string) error {
	return w.create(namespace, "kuberneteswatchtriggers", name, `spec: {namespace: $NS, type: `+watched+`, functionref: {type: name, name: hello}}`)
}

func (w *world) createQueueTrigger(namespace, kind string) error {
	return w.create(namespace, "messagequeuetriggers", kind,
		`spec: {mqtkind: `+kind+`, messageQueueType: kafka, topic: $NS.topic, functionref: {type: name, name: hello}}`)
}
