package cluster_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch-tests/internal/testutil"
	"nswatch/native"
)

// standIn is what a cluster shows of one of Fission's roles: a Deployment, a pod and a Lease.
// No controller or kubelet runs here, so the test writes their statuses.
type standIn struct {
	t          *testing.T
	role, name string
}

var standInFlags = map[string]string{"executor": "--executorPort", "router": "--routerPort", "timer": "--timer", "storagesvc": "--storageServicePort"}

// deployStandIn deploys a role that has long been healthy. Its image is named like a stock one, which must not matter.
func deployStandIn(t *testing.T, role string) standIn {
	t.Helper()
	s := standIn{t, role, role + "-pod"}
	testutil.Check(t, errOf(plane.Token(t.Context(), fissionNS, "fission-"+role)))
	deployment := parse[appsv1.Deployment](t, fmt.Sprintf(`
metadata: {name: %[1]s}
spec:
  selector: {matchLabels: {svc: %[1]s}}
  template:
    metadata: {name: %[1]s-pod, labels: {svc: %[1]s}}
    spec:
      serviceAccountName: fission-%[1]s
      containers: [{name: main, image: "fission/fission-bundle:v1.22.0", args: [%[2]s]}]`, role, standInFlags[role]))
	testutil.Check(t, errOf(plane.Client.AppsV1().Deployments(fissionNS).Create(t.Context(), deployment, metav1.CreateOptions{})))
	pod := &corev1.Pod{ObjectMeta: deployment.Spec.Template.ObjectMeta, Spec: deployment.Spec.Template.Spec}
	testutil.Check(t, errOf(plane.Client.CoreV1().Pods(fissionNS).Create(t.Context(), pod, metav1.CreateOptions{})))
	t.Cleanup(func() {
		testutil.Check(t, errOf(plane.Kubectl(context.Background(), "", "delete", "--namespace", fissionNS, "--ignore-not-found", "--wait=false",
			"deployment/"+role, "pod/"+s.name, "lease/"+s.lease())))
	})
	s.recovers()
	return s
}

func (s standIn) lease() string { return "nswatch-" + s.role + "-" + s.name }

func (s standIn) recovers() {
	s.t.Helper()
	s.shows(runningFor(time.Hour))
	s.announces(nil)
}

func runningFor(age time.Duration) string {
	return fmt.Sprintf(`state: {running: {startedAt: %q}}`, time.Now().Add(-age).UTC().Format(time.RFC3339))
}

func (s standIn) shows(container string) {
	s.t.Helper()
	showPod(s.t, fissionNS, s.name, container)
}

// showPod sets the status of a pod's container, given as fields of YAML.
func showPod(t *testing.T, namespace, name, container string) {
	t.Helper()
	pods := plane.Client.CoreV1().Pods(namespace)
	pod, err := pods.Get(t.Context(), name, metav1.GetOptions{})
	testutil.Check(t, err)
	pod.Status.Phase = corev1.PodRunning
	pod.Status.ContainerStatuses = *parse[[]corev1.ContainerStatus](t, `[{name: main, image: "the-image:1", `+container+`}]`)
	testutil.Check(t, errOf(pods.UpdateStatus(t.Context(), pod, metav1.UpdateOptions{})))
}

// announces writes a Lease that outlasts the test, and that has confirmed every tenant but for these changes.
func (s standIn) announces(changes map[string]any) {
	s.t.Helper()
	s.announcedAt(time.Now().Add(time.Hour), changes)
}

func (s standIn) announcedAt(renewed time.Time, changes map[string]any) {
	s.t.Helper()
	word := map[string]any{"version": native.Version(), "hostVersion": "v1.22.0", "selector": "fission.io/managed=true", "removal": "dispatch-remove",
		"provisions": s.role == "executor", "synced": true, "namespacesVersion": 1 << 40,
		"features": []string{"rules", "triggers", "archives", "isolation"}}
	maps.Copy(word, changes)
	encoded, err := json.Marshal(word)
	testutil.Check(s.t, err)
	lease := parse[coordinationv1.Lease](s.t, fmt.Sprintf(`
metadata:
  name: %s
  labels: {nswatch.fission.io/role: %s}
  annotations: {nswatch.fission.io/announcement: %q}
  ownerReferences: [{apiVersion: v1, kind: Pod, name: %s, uid: any}]
spec: {holderIdentity: %[4]s}`, s.lease(), s.role, encoded, s.name))
	lease.Spec.RenewTime = &metav1.MicroTime{Time: renewed}
	leases := plane.Client.CoordinationV1().Leases(fissionNS)
	if old, err := leases.Get(s.t.Context(), lease.Name, metav1.GetOptions{}); err == nil {
		lease.ResourceVersion = old.ResourceVersion
		testutil.Check(s.t, errOf(leases.Update(s.t.Context(), lease, metav1.UpdateOptions{})))
		return
	}
	testutil.Check(s.t, errOf(leases.Create(s.t.Context(), lease, metav1.CreateOptions{})))
}

func (s standIn) fallsSilent() {
	s.t.Helper()
	testutil.Check(s.t, plane.Client.CoordinationV1().Leases(fissionNS).Delete(s.t.Context(), s.lease(), metav1.DeleteOptions{}))
}

// dropLeases removes what the processes of this and earlier tests have announced as one of these roles.
func dropLeases(t *testing.T, roles string) {
	t.Helper()
	testutil.Check(t, plane.Client.CoordinationV1().Leases(fissionNS).DeleteCollection(t.Context(), metav1.DeleteOptions{},
		metav1.ListOptions{LabelSelector: "nswatch.fission.io/role " + roles}))
}

// standInFission installs the chart, and deploys an executor and a router.
func standInFission(t *testing.T, values string) (executor, router standIn) {
	t.Helper()
	useChart(t, values)
	dropLeases(t, "")
	return deployStandIn(t, "executor"), deployStandIn(t, "router")
}

// servedTenant returns a tenant that `nswatch provision` has marked as served. That has ended by then.
func servedTenant(t *testing.T) string {
	t.Helper()
	provisioner := startCommand(t, executorAccount, "provision")
	tenant := newTenant(t)
	startCommand(t, operator, "wait", tenant, "--for", "served").exits(t, 0, nil)
	provisioner.endsQuietlyOn(t, os.Interrupt)
	dropLeases(t, "in (provisioner)")
	return tenant
}

// showCondition writes a tenant's condition FissionServed.
func showCondition(t *testing.T, tenant string, status corev1.ConditionStatus, message string) {
	t.Helper()
	namespaces := plane.Client.CoreV1().Namespaces()
	namespace, err := namespaces.Get(t.Context(), tenant, metav1.GetOptions{})
	testutil.Check(t, err)
	namespace.Status.Conditions = []corev1.NamespaceCondition{{Type: "FissionServed", Status: status, Message: message, LastTransitionTime: metav1.Now()}}
	testutil.Check(t, errOf(namespaces.UpdateStatus(t.Context(), namespace, metav1.UpdateOptions{})))
}

// createService puts a Service, given as YAML, in Fission's namespace until the test ends.
func createService(t *testing.T, manifest string) {
	t.Helper()
	services := plane.Client.CoreV1().Services(fissionNS)
	service, err := services.Create(t.Context(), parse[corev1.Service](t, manifest), metav1.CreateOptions{})
	testutil.Check(t, err)
	t.Cleanup(func() { testutil.Check(t, services.Delete(context.Background(), service.Name, metav1.DeleteOptions{})) })
}
