// Package cluster_test shows the library and the chart against a real API
// server, under the ServiceAccounts that the chart names. The tests share one
// control plane and run one at a time, since a provisioner acts on every tenant.
package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

const fissionNS = cluster.FissionNamespace

var (
	plane    *cluster.Cluster
	auditLog string

	dryCreate = metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	dryUpdate = metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}}
	dryPatch  = metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}
	dryDelete = metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}
)

// auditPolicy logs each write that a ServiceAccount attempts, before it is answered.
// Leases are left out, since each role renews one for as long as it runs.
const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete]
rules:
  - {level: None, resources: [{group: authorization.k8s.io}, {group: authentication.k8s.io}, {group: coordination.k8s.io}]}
  - {level: Metadata, userGroups: ["system:serviceaccounts"], verbs: [create, update, patch, delete, deletecollection]}
`

func TestMain(m *testing.M) {
	if err := runSuite(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runSuite(m *testing.M) (err error) {
	dir, err := os.MkdirTemp("", "nswatch-audit-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	policy := filepath.Join(dir, "policy.yaml")
	auditLog = filepath.Join(dir, "audit.log")
	if err := os.WriteFile(policy, []byte(auditPolicy), 0o600); err != nil {
		return err
	}
	plane, err = cluster.Start(cluster.Options{APIServerFlags: []string{"--audit-policy-file=" + policy, "--audit-log-path=" + auditLog}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, plane.Close()) }()
	if err := plane.InstallStandInCRDs(context.Background()); err != nil {
		return err
	}
	if m.Run() != 0 {
		return errors.New("a test failed")
	}
	return nil
}

// attemptedWrites counts the writes that ServiceAccounts have sent, refused ones included.
func attemptedWrites(t *testing.T) int {
	t.Helper()
	log, err := os.ReadFile(auditLog)
	testutil.Check(t, err)
	return strings.Count(string(log), "\n")
}

var installed cluster.Values

// useChart makes the release have these values, given as YAML.
func useChart(t *testing.T, values string) {
	t.Helper()
	wanted := parse[cluster.Values](t, values)
	if !reflect.DeepEqual(*wanted, installed) {
		installed = nil
		testutil.Check(t, plane.InstallChart(t.Context(), *wanted))
		installed = *wanted
	}
}

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	testutil.Check(t, yaml.UnmarshalStrict([]byte(text), value))
	return value
}

// errOf drops a call's result, for a request that matters only by its outcome.
func errOf[T any](_ T, err error) error { return err }

// patient returns a context for one wait.
func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), cluster.Patience)
	t.Cleanup(cancel)
	return ctx
}

// refusal is nil if err is a 403 that gives this reason.
func refusal(err error, reason string) error {
	if apierrors.IsForbidden(err) && strings.Contains(err.Error(), reason) {
		return nil
	}
	return fmt.Errorf("want a refusal with %q, got: %v", reason, err)
}

func wantRefusal(t *testing.T, what string, err error, reason string) {
	t.Helper()
	if err := refusal(err, reason); err != nil {
		t.Errorf("%s: %v", what, err)
	}
}

var namespaceCount atomic.Int64

// newNamespace creates an unlabelled namespace that lasts as long as the test.
func newNamespace(t *testing.T, prefix string) string {
	t.Helper()
	name := fmt.Sprintf("%s-%d", prefix, namespaceCount.Add(1))
	createNamespace(t, name, nil)
	return name
}

func createNamespace(t *testing.T, name string, labels map[string]string) *corev1.Namespace {
	t.Helper()
	namespace, err := plane.CreateNamespace(t.Context(), name, labels)
	testutil.Check(t, err)
	t.Cleanup(func() {
		if err := plane.DeleteNamespace(context.Background(), name); err != nil && !apierrors.IsNotFound(err) {
			t.Error(err)
		}
	})
	return namespace
}

func newTenant(t *testing.T) string {
	t.Helper()
	name := newNamespace(t, "tenant")
	testutil.Check(t, plane.Label(t.Context(), name))
	return name
}

// labelForNow labels a namespace that outlives the test.
func labelForNow(t *testing.T, name string) {
	t.Helper()
	testutil.Check(t, plane.Label(t.Context(), name))
	t.Cleanup(func() { testutil.Check(t, plane.Unlabel(context.Background(), name)) })
}

func configOf(t *testing.T, namespace, account string) *rest.Config {
	t.Helper()
	config, err := plane.ServiceAccountConfig(t.Context(), namespace, account)
	testutil.Check(t, err)
	return config
}

func clientOf(t *testing.T, namespace, account string) kubernetes.Interface {
	t.Helper()
	client, err := kubernetes.NewForConfig(configOf(t, namespace, account))
	testutil.Check(t, err)
	return client
}

// writtenAt orders writes: with one etcd, resource versions count them.
func writtenAt(t *testing.T, object metav1.Object) int {
	t.Helper()
	version, err := strconv.Atoi(object.GetResourceVersion())
	testutil.Check(t, err)
	return version
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

// fissionObject returns an object of one of Fission's resources; spec is YAML.
func fissionObject(t *testing.T, resource, spec string) *unstructured.Unstructured {
	t.Helper()
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "fission.io/v1",
		"kind":       cluster.FissionKinds[resource],
		"metadata":   map[string]any{"name": "example"},
		"spec":       *parse[map[string]any](t, spec),
	}}
}
