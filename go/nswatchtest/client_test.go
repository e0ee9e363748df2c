package nswatchtest_test

import (
	"context"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"nswatch"
	"nswatch/nswatchtest"
)

func namespace(name, value string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{nswatch.ManagedNamespaceLabelKey: value}}}
}

func TestAFakeClientsetDrivesTheRealCore(t *testing.T) {
	client := fake.NewClientset(namespace("before", "true"), namespace("near-miss", "True"))
	m := nswatchtest.NewFromClient(t, client, nswatch.Options{RemovalStrategy: nswatch.NamespaceRemovalStrategyDispatchRemove})
	heard := make(chan string, 16)
	_, err := m.Subscribe("s", nswatch.Funcs{EventFunc: func(_ context.Context, event nswatch.NamespaceEvent) error {
		if event.Type != nswatch.NamespaceEventReleased {
			heard <- fmt.Sprintf("%s %s %s %s", event.Type, event.Record.Name, event.Record.UID, event.Record.Reason)
		}
		return nil
	}})
	expect := func(err error, want string) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		if got := <-heard; got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	expect(err, "added before uid-1 ")

	namespaces := client.CoreV1().Namespaces()
	_, err = namespaces.Update(t.Context(), namespace("before", "no"), metav1.UpdateOptions{})
	expect(err, "removed before uid-1 unlabelled")
	_, err = namespaces.Create(t.Context(), namespace("a", "true"), metav1.CreateOptions{})
	expect(err, "added a uid-3 ")
	expect(namespaces.Delete(t.Context(), "a", metav1.DeleteOptions{}), "removed a uid-3 deleted")
	_, err = namespaces.Create(t.Context(), namespace("a", "true"), metav1.CreateOptions{})
	expect(err, "added a uid-4 ")
}
