package nswatchtest

import (
	"context"
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"

	"nswatch"
)

// NewFromClient is New, fed from a client's namespaces. It returns synced, and
// sees every change made after that; subscribers hear of each a moment later.
//
// It does not use an informer, which can miss what a test does to a fake
// clientset between its list and its watch.
func NewFromClient(t testing.TB, client kubernetes.Interface, options nswatch.Options) *Manager {
	t.Helper()
	m := New(t, options)
	ctx, cancel := context.WithCancel(context.Background())
	events, err := m.listAndWatch(ctx, client)
	if err != nil {
		cancel()
		t.Fatalf("nswatchtest: %v", err)
	}
	stopped := make(chan struct{})
	t.Cleanup(func() {
		cancel()
		<-stopped
	})
	go func() {
		defer close(stopped)
		var err error
		for err == nil {
			if err = m.forward(ctx, events); err == nil {
				events, err = m.listAndWatch(ctx, client)
			}
		}
		if ctx.Err() == nil && !errors.Is(err, nswatch.ErrClosed) {
			t.Errorf("nswatchtest: follow the client's namespaces: %v", err)
		}
	}()
	m.settle()
	return m
}

// listAndWatch asks for every namespace, since a fake's watch ignores selectors. The core selects.
func (m *Manager) listAndWatch(ctx context.Context, client kubernetes.Interface) (watch.Interface, error) {
	list, err := client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	items := make([]*corev1.Namespace, len(list.Items))
	for i := range list.Items {
		items[i] = m.store(&list.Items[i])
	}
	if err := m.send("LIST", "items", items); err != nil {
		return nil, err
	}
	return client.CoreV1().Namespaces().Watch(ctx, metav1.ListOptions{ResourceVersion: list.ResourceVersion})
}

// forward returns nil when the watch ends.
func (m *Manager) forward(ctx context.Context, events watch.Interface) error {
	defer events.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case event := <-events.ResultChan():
			namespace, isNamespace := event.Object.(*corev1.Namespace)
			if !isNamespace {
				return nil
			}
			// A fake gives no UIDs, so we do, and a new one after each deletion.
			kind, object := "MODIFIED", m.store(namespace)
			if event.Type == watch.Deleted {
				kind, object = "DELETED", m.forget(namespace.Name)
			}
			if err := m.send(kind, "object", object); err != nil {
				return err
			}
		}
	}
}
