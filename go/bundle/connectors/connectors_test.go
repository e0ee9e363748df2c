package connectors_test

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch"
	"nswatch/bundle/connectors"
	"nswatch/bundle/internal/rig"
	"nswatch/internal/testutil"
)

func TestAnOlderConnectorIsLabelledOnceItsNamespaceIs(t *testing.T) {
	r := rig.New(t, nswatch.RoleKeda)
	connectors.Add(r.Runtime)
	add := func(namespace, name string, owners ...metav1.OwnerReference) {
		testutil.Check(t, r.Client.Tracker().Add(&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, OwnerReferences: owners}}))
	}
	isLabelled := func(namespace, name string) bool {
		deployment, err := r.Client.AppsV1().Deployments(namespace).Get(t.Context(), name, metav1.GetOptions{})
		testutil.Check(t, err)
		return deployment.Spec.Template.Labels["executorType"] != ""
	}
	trigger := metav1.OwnerReference{APIVersion: "fission.io/v1", Kind: "MessageQueueTrigger"}
	add("static", "old", trigger)
	add("a", "old", trigger)
	add("a", "teams")
	r.Serve(t).RunPods(t, "MessageQueueTrigger", "static/old", "a/teams", "a/none", "a/old")
	testutil.Eventually(t, func() bool { return isLabelled("a", "old") })
	if isLabelled("static", "old") {
		t.Error("a static namespace's connector was restarted")
	}

	r.Cluster.Label("static")
	testutil.Eventually(t, func() bool { return isLabelled("static", "old") })
	if isLabelled("a", "teams") {
		t.Error("a team's own Deployment was changed")
	}
}
