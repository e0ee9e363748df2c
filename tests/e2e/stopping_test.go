//go:build linux

package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch-tests/internal/node"
	"nswatch-tests/internal/testutil"
)

func init() {
	addStep(withDefaults, "StoppedMeansStopped", (*world).stoppedMeansStopped)
	addStep(withDefaults, "QuickResumption", (*world).quickResumption)
}

// stubborn is a podspec that asks for a day to end, and has a container that uses it.
const stubborn = `{terminationGracePeriodSeconds: 86400, containers: [{name: stubborn, image: "` + node.Busybox + `",
  command: [sh, -c, "trap '' TERM; while :; do sleep 86400; done", "stubborn-in-$NS"], lifecycle: {preStop: {exec: {command: [sleep, "86400"]}}}}]}`

// stubbornIn counts those containers by their processes, since a pod's object can go before they do.
func stubbornIn(t *testing.T, namespace string) (count int) {
	for _, file := range testutil.Must(filepath.Glob("/proc/[0-9]*/cmdline"))(t) {
		// A process may end meanwhile.
		if command, _ := os.ReadFile(file); bytes.HasSuffix(command, []byte("\x00stubborn-in-"+namespace+"\x00")) {
			count++
		}
	}
	return count
}

func (w *world) createStubbornEnvironment(namespace, name, more string) error {
	return w.create(namespace, "environments", name, fmt.Sprintf(
		`spec: {version: 3, poolsize: 1, terminationGracePeriod: 86400, runtime: {image: %q, podspec: %s}, %s}`, runtimeImage, stubborn, more))
}

func (w *world) kubectlIn(t *testing.T, namespace, manifest string, args ...string) {
	t.Helper()
	// kubectl takes what begins with a brace for JSON.
	manifest = "---\n" + strings.ReplaceAll(manifest, "$NS", namespace)
	testutil.Must(w.Kubectl(t.Context(), manifest, append([]string{"--namespace", namespace}, args...)...))(t)
}

func (w *world) stoppedMeansStopped(t *testing.T) {
	const suspended, deleted, unlabelled = "stopped-suspended", "stopped-deleted", "stopped-unlabelled"
	want := map[string]int{suspended: 4, deleted: 2, unlabelled: 3}
	connector := stubborn
	if given.minor >= 24 { // It lets a connector's podspec hold little.
		connector, want[suspended] = "{containers: []}", 3
	}
	// Later releases add a preStop handler of another type, which excludes this one.
	container := strings.NewReplacer("name: stubborn,", "name: hidden, ports: [{containerPort: 8888}],", "preStop: {exec: {command: [sleep, \"86400\"]}}", "").Replace(stubborn)
	w.tenants(t, suspended, deleted, unlabelled)
	testutil.Check(t, errors.Join(w.awaitCondition("True", suspended, deleted, unlabelled),
		w.createStubbornEnvironment(suspended, "ending", ""),
		w.create(suspended, "messagequeuetriggers", "keda", `spec: {mqtkind: keda, messageQueueType: kafka, topic: $NS.topic,
  functionref: {type: name, name: hidden}, podspec: `+connector+`}`),
		w.create(suspended, "functions", "hidden", `
metadata: {labels: {executorType: other, functionUid: other, nswatch.fission.io/made-by: other}, finalizers: [example.com/held]}
spec: {environment: {namespace: "", name: ""}, package: {}, podspec: `+container+`,
  InvokeStrategy: {StrategyType: execution, ExecutionStrategy: {ExecutorType: container, MinScale: 1, MaxScale: 1}}}`),
		w.createStubbornEnvironment(deleted, "env", ""),
		w.createStubbornEnvironment(unlabelled, "env", `builder: {image: "`+builderImage+`", command: build, podspec: `+stubborn+`}`)))
	defer w.kubectlIn(t, suspended, "", "patch", "function/hidden", "--type", "merge", "--patch", `{"metadata": {"finalizers": null}}`)
	for tenant := range want {
		// A release that left the grace period alone has made this pod.
		w.kubectlIn(t, tenant, `{apiVersion: v1, kind: Pod, metadata: {name: older, labels: {executorType: poolmgr, functionUid: older}}, spec: `+stubborn+`}`, "create", "-f", "-")
	}
	w.kubectlIn(t, unlabelled, "", "run", "own", "--image", node.Busybox, "--overrides", `{"spec": {"terminationGracePeriodSeconds": 1}}`)
	w.kubectlIn(t, unlabelled, `{apiVersion: v1, kind: Service, metadata: {name: istio-f-$NS, labels: {functionName: f}}, spec: {ports: [{port: 8888}]}}`, "create", "-f", "-")
	patiently(t, "the stubborn containers", func() (all error) {
		for tenant, count := range want {
			all = errors.Join(all, unless(stubbornIn(t, tenant) == count, "%s has %d, want %d", tenant, stubbornIn(t, tenant), count))
		}
		return all
	})

	w.kubectlIn(t, suspended, "", "delete", "messagequeuetrigger/keda", "--cascade=orphan")
	restart := w.stop(t, "buildermgr")
	w.kubectlIn(t, suspended, "", "delete", "environment/ending")
	patiently(t, "a pod that is ending", func() error {
		pods, err := w.Client.CoreV1().Pods(suspended).List(t.Context(), metav1.ListOptions{})
		return errors.Join(err, unless(slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil }), "there is none"))
	})
	began := time.Now()
	w.setLabel(t, suspended, suspendedLabel, "true")
	testutil.Check(t, errors.Join(w.Terminate(t.Context(), deleted), w.Unlabel(t.Context(), unlabelled)))
	t.Run("TheDoctorSaysSoMeanwhile", func(t *testing.T) {
		for _, state := range []string{"suspended", "being deleted", "no longer a tenant"} {
			testutil.Must(w.Diagnose("still-running", state))(t)
		}
	})
	for _, tenant := range []string{suspended, deleted, unlabelled} {
		t.Run(tenant, func(t *testing.T) {
			for stubbornIn(t, tenant) > 0 && time.Since(began) < time.Minute {
				time.Sleep(200 * time.Millisecond)
			}
			testutil.Check(t, unless(stubbornIn(t, tenant) == 0, "%d containers run after a minute", stubbornIn(t, tenant)))
		})
	}
	w.figure(t, "The last code of three stopped tenants ends, with buildermgr down", "%.0f s", time.Since(began).Seconds())
	restart()
	// The orphaned ScaledObject is the customer's own by now, and has nothing to scale.
	patiently(t, "Fission's workloads to go", func() error {
		return errors.Join(w.hasOnly(suspended, "scaledobjects/keda"), w.hasOnly(unlabelled, "pods/own"))
	})
	testutil.Check(t, unless(failure(w.Diagnose("still-running", "stopped-")) != nil, "the doctor still finds pods"))
	w.awaitRoles(t)
}

// quickResumption has a quota that the pods from before each suspension would fill.
func (w *world) quickResumption(t *testing.T) {
	const tenant = "resumed"
	w.tenants(t, tenant)
	w.kubectlIn(t, tenant, "", "create", "quota", "own", "--hard", "pods=3")
	testutil.Check(t, errors.Join(w.createStubbornEnvironment(tenant, "env", ""), w.createPackage(tenant),
		w.createFunction(tenant, "hello", "poolmgr", fromCode), w.createFunction(tenant, "deployed", "newdeploy", fromCode)))
	functions := []string{tenant + "/hello", tenant + "/deployed"}
	for _, function := range functions {
		awaitServed(t, function)
	}
	for _, pause := range []time.Duration{0, 600 * time.Millisecond, 2 * time.Second} {
		t.Run(pause.String(), func(t *testing.T) {
			w.setLabel(t, tenant, suspendedLabel, "true")
			w.awaitReason(t, tenant, "Suspended")
			time.Sleep(pause)
			w.setLabel(t, tenant, suspendedLabel, "")
			testutil.Check(t, w.awaitCondition("True", tenant))
			began := time.Now()
			forEach(t, functions, func(function string) error { return call(function).from(function) })
			t.Logf("the first calls took %v", time.Since(began))
		})
	}
	t.Run("APoolThatLostItsDeploymentGetsAnother", func(t *testing.T) {
		w.kubectlIn(t, tenant, "", "delete", "quota", "own")
		w.kubectlIn(t, tenant, "", "delete", "deployments", "--selector", "executorType=poolmgr")
		w.kubectlIn(t, tenant, "", "delete", "pods", "--selector", "managed=true", "--wait=false")
		testutil.Check(t, w.createFunction(tenant, "later", "poolmgr", fromCode))
		awaitServed(t, tenant+"/later")
	})
}
