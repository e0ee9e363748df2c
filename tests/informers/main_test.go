// Package informers_test runs nswatch/informers against a real API server, under
// the ServiceAccounts of our chart.
package informers_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"nswatch"
	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
	"nswatch/native"
)

var c *cluster.Cluster

func TestMain(m *testing.M) {
	var err error
	if c, err = cluster.Start(cluster.Options{}); err != nil {
		log.Fatal(err)
	}
	code := 1
	if err = errors.Join(c.InstallStandInCRDs(context.Background()), c.InstallChart(context.Background(), nil)); err == nil {
		code = m.Run()
	}
	if err = errors.Join(err, c.Close()); err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

func asExecutor(t testing.TB) (*rest.Config, kubernetes.Interface) {
	config, err := c.ServiceAccountConfig(t.Context(), cluster.FissionNamespace, "fission-executor")
	testutil.Check(t, err)
	client, err := kubernetes.NewForConfig(config)
	testutil.Check(t, err)
	return config, client
}

func open(t testing.TB, options nswatch.Options) nswatch.NamespaceManager {
	options.RESTConfig, _ = asExecutor(t)
	options.IgnoreEnv, options.RemovalStrategy = true, nswatch.NamespaceRemovalStrategyDispatchRemove
	options.Logger = slog.New(slog.DiscardHandler)
	manager, err := native.Open(options)
	testutil.Check(t, err)
	t.Cleanup(func() { testutil.Check(t, manager.Close()) })
	return manager
}

var namespaces int

func newNamespace(t testing.TB, labels map[string]string) string {
	namespaces++
	name := fmt.Sprint("ns", namespaces)
	_, err := c.CreateNamespace(t.Context(), name, labels)
	testutil.Check(t, err)
	return name
}

// createPod makes a bare one. No controller runs here, so it makes its account too.
func createPod(t testing.TB, namespace string) {
	_, err := c.Client.CoreV1().ServiceAccounts(namespace).Create(t.Context(),
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, metav1.CreateOptions{})
	testutil.Check(t, err)
	_, err = c.Client.CoreV1().Pods(namespace).Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "x"},
		Spec:       corev1.PodSpec{AutomountServiceAccountToken: new(bool), Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}, metav1.CreateOptions{})
	testutil.Check(t, err)
}
