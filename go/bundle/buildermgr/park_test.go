//go:build cgo

package buildermgr

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch/internal/testutil"
)

func TestABuilderIsMadeOnlyOnceAPackageNeedsIt(t *testing.T) {
	r, _ := start(t)
	r.Cluster.Settings(`{"idle": {"parkAfterSeconds": 900}}`)
	r.RunPods(t, "Environment", "a/env")
	r.RunPods(t, "Package")
	exists := func(namespace string) bool {
		_, err := r.Client.AppsV1().Deployments(namespace).Get(t.Context(), "builder", metav1.GetOptions{})
		return err == nil
	}
	for _, namespace := range []string{"a", "static"} {
		builder := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "builder", Labels: map[string]string{"envName": "env"}}}
		_, err := r.Runtime.Client(r.Client).AppsV1().Deployments(namespace).Create(t.Context(), builder, metav1.CreateOptions{})
		testutil.Check(t, err)
	}
	if exists("a") || !exists("static") {
		t.Fatal("only a static namespace gets a builder with no build")
	}
	testutil.Check(t, r.Client.Tracker().Add(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "pending"}}))
	testutil.Eventually(t, func() bool { return exists("a") })
}
