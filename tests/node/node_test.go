//go:build linux

package node

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/node"
	"nswatch-tests/internal/testutil"
)

const (
	commandImage = "local.test/nswatch:1"
	kubectlImage = "local.test/kubectl:1"
	provisioner  = "nswatch-provisioner"
)

var unavailable error

func TestMain(m *testing.M) {
	if unavailable = node.Check(); unavailable != nil {
		os.Exit(m.Run())
	}
	os.Exit(node.Run(m, ""))
}

type world struct{ node.Node }

// The steps share one installation, and each makes its own tenant.
func TestOnRealPods(t *testing.T) {
	if unavailable != nil {
		// The reason goes in a line of its own, since `make test` shows only the lines with this word.
		fmt.Println("SKIPPED: the tests on real pods, because:", strings.ReplaceAll(unavailable.Error(), "\n", " "))
		t.Skip(unavailable)
	}
	w := world{testutil.Must(node.Connect())(t)}
	w.loadCommand(t)
	testutil.Check(t, w.LoadImage(kubectlImage, map[string]string{"usr/bin/kubectl": testutil.Must(cluster.Tool("kubectl"))(t)}, "kubectl"))
	w.install(t)

	t.Run("TenantMayBeOlderThanFissionsKinds", w.tenantMayBeOlderThanFissionsKinds)
	t.Run("TenantsPodHasItsOwnRightsOnly", w.tenantsPodHasItsOwnRightsOnly)
	t.Run("ProvisionedIsNotServedWithoutFission", w.provisionedIsNotServed)
	t.Run("ProvisionerFollowsHelmWithNoRestart", w.provisionerFollowsHelm)
	t.Run("NumberOfObjectsIsLimited", w.numberOfObjectsIsLimited)
	t.Run("NewProvisionerPodCatchesUp", w.newPodCatchesUp)
	t.Run("DoctorFindsAProvisionerThatCannotStart", w.doctorFindsBrokenProvisioner)
}

// loadCommand takes the image of a release, if `make check-dist` names one.
func (w world) loadCommand(t *testing.T) {
	dist := os.Getenv("NSWATCH_DIST")
	if dist == "" {
		t.Setenv("IMAGE_USER", "65532") // As in a release's image.
		testutil.Check(t, w.LoadImage(commandImage, map[string]string{"usr/bin/nswatch": node.Command()}, "nswatch"))
		return
	}
	testutil.Check(t, node.Tool("node", "run", w.Dir, "sh", "-ec", `ctr -n k8s.io images import "$1"/nswatch-*-image.tar
		ctr -n k8s.io images tag "$(ctr -n k8s.io images list --quiet | grep ^localhost/nswatch:)" "$2"`, "-", dist, commandImage))
}

// install is the README's command, on a cluster that starts with no namespace of Fission's.
func (w world) install(t *testing.T, flags ...string) {
	t.Helper()
	testutil.Must(w.Helm(t.Context(), "", append([]string{"upgrade", "--install", "nswatch", cluster.Chart(),
		"--namespace", cluster.FissionNamespace, "--create-namespace",
		"--set", "provisioner.mode=separate,provisioner.image=" + commandImage + ",removal.revokeAfterSeconds=1"}, flags...)...))(t)
}

func (w world) tenant(t *testing.T, name string) {
	t.Helper()
	testutil.Must(w.CreateNamespace(t.Context(), name, nil))(t)
	testutil.Check(t, errors.Join(w.Label(t.Context(), name), w.Nswatch("wait", name).Want(0)))
}

// provisionerPod waits until there is one, and it runs.
func (w world) provisionerPod(t *testing.T) (pod corev1.Pod) {
	t.Helper()
	testutil.Eventually(t, func() error {
		pods := testutil.Must(w.Client.CoreV1().Pods(cluster.FissionNamespace).List(t.Context(), metav1.ListOptions{}))(t).Items
		if len(pods) != 1 || pods[0].DeletionTimestamp != nil || pods[0].Status.Phase != corev1.PodRunning {
			return fmt.Errorf("want one running pod, found %+v", pods)
		}
		pod = pods[0]
		return nil
	})
	return pod
}

func (w world) awaitNoBindings(t *testing.T, namespace string) {
	t.Helper()
	testutil.Eventually(t, func() error {
		if left := testutil.Must(w.Client.RbacV1().RoleBindings(namespace).List(t.Context(), metav1.ListOptions{}))(t).Items; len(left) > 0 {
			return fmt.Errorf("%s still has %d RoleBindings", namespace, len(left))
		}
		return nil
	})
}

// readSecretInPod runs kubectl under a tenant's fetcher account, and returns what it printed.
func (w world) readSecretInPod(t *testing.T, tenant, owner string) string {
	pods := w.Client.CoreV1().Pods(tenant)
	pod := testutil.Must(pods.Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "reader-"},
		Spec: corev1.PodSpec{ServiceAccountName: "fission-fetcher", RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{
			{Name: "kubectl", Image: kubectlImage, Args: []string{"get", "--raw", "/api/v1/namespaces/" + owner + "/secrets/key"}},
		}},
	}, metav1.CreateOptions{}))(t)
	testutil.Eventually(t, func() error {
		if status := testutil.Must(pods.Get(t.Context(), pod.Name, metav1.GetOptions{}))(t).Status; status.Phase != corev1.PodSucceeded && status.Phase != corev1.PodFailed {
			return fmt.Errorf("the pod has not ended: %+v", status)
		}
		return nil
	})
	return string(testutil.Must(pods.GetLogs(pod.Name, &corev1.PodLogOptions{}).DoRaw(t.Context()))(t))
}

func (w world) tenantsPodHasItsOwnRightsOnly(t *testing.T) {
	for _, name := range []string{"acme", "rival"} {
		w.tenant(t, name)
		testutil.Must(w.Client.CoreV1().Secrets(name).Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "key"}}, metav1.CreateOptions{}))(t)
	}
	require := func(owner, want string) {
		t.Helper()
		if got := w.readSecretInPod(t, "acme", owner); !strings.Contains(got, want) {
			t.Errorf("reading the Secret of %s: want %s, got %q", owner, want, got)
		}
	}
	require("acme", `"kind":"Secret"`)
	require("rival", "Forbidden")
	testutil.Check(t, w.Unlabel(t.Context(), "acme"))
	w.awaitNoBindings(t, "acme")
	require("acme", "Forbidden")
}

func (w world) provisionedIsNotServed(t *testing.T) {
	w.tenant(t, "lonely")
	testutil.Check(t, w.Nswatch("wait", "lonely", "--for", "served", "--timeout", "0s").Want(1, "executor"))
	testutil.Eventually(t, func() error {
		condition := node.Served(testutil.Must(w.Client.CoreV1().Namespaces().Get(t.Context(), "lonely", metav1.GetOptions{}))(t))
		if condition.Status != corev1.ConditionFalse || !strings.Contains(condition.Message, "executor") {
			return fmt.Errorf("want a false condition that names the executor, got %+v", condition)
		}
		events := testutil.Must(w.Client.CoreV1().Events("lonely").List(t.Context(), metav1.ListOptions{FieldSelector: "reason=NotServed"}))(t)
		if len(events.Items) == 0 {
			return errors.New("the tenant has no Event")
		}
		return nil
	})
}

func (w world) provisionerFollowsHelm(t *testing.T) {
	w.tenant(t, "limited")
	before := w.provisionerPod(t)
	w.install(t, "--set-string", "isolation.resourceQuota.hard.pods=7")
	testutil.Eventually(t, func() error {
		_, err := w.Client.CoreV1().ResourceQuotas("limited").Get(t.Context(), "nswatch", metav1.GetOptions{})
		return err
	})
	if after := w.provisionerPod(t); after.UID != before.UID || after.Status.ContainerStatuses[0].RestartCount > 0 {
		t.Errorf("the provisioner has restarted: %+v", after.Status)
	}
}

func (w world) newPodCatchesUp(t *testing.T) {
	scale := func(replicas string) {
		testutil.Must(w.Kubectl(t.Context(), "", "scale", "deployment", provisioner, "--namespace", cluster.FissionNamespace, "--replicas", replicas))(t)
	}
	awaitAnnouncedBy := func(want ...string) {
		t.Helper()
		testutil.Eventually(t, func() error {
			var pods []string
			for _, announcement := range testutil.Must(w.Announcements(t.Context()))(t) {
				pods = append(pods, announcement.Pod)
			}
			if !slices.Equal(pods, want) {
				return fmt.Errorf("the Leases are of %q, want %q", pods, want)
			}
			return nil
		})
	}
	w.tenant(t, "leaver")
	old := w.provisionerPod(t)
	awaitAnnouncedBy(old.Name)
	scale("0")
	testutil.Must(w.Kubectl(t.Context(), "", "wait", "--for=delete", "pod", old.Name, "--namespace", cluster.FissionNamespace, "--timeout", "20s"))(t)
	awaitAnnouncedBy()

	testutil.Must(w.CreateNamespace(t.Context(), "joiner", nil))(t)
	testutil.Check(t, errors.Join(w.Label(t.Context(), "joiner"), w.Unlabel(t.Context(), "leaver")))
	testutil.Check(t, w.Nswatch("wait", "joiner", "--timeout", "0s").Want(1))
	scale("1")
	testutil.Check(t, w.Nswatch("wait", "joiner").Want(0))
	w.awaitNoBindings(t, "leaver")
	awaitAnnouncedBy(w.provisionerPod(t).Name)
}

func (w world) doctorFindsBrokenProvisioner(t *testing.T) {
	const finding, missing = "role-down", "local.test/missing:1"
	w.provisionerPod(t)
	if found, err := w.Diagnose(finding, "provisioner"); err == nil {
		t.Fatalf("the provisioner runs, but the doctor says: %+v", found)
	}
	testutil.Check(t, w.Client.AppsV1().Deployments(cluster.FissionNamespace).Delete(t.Context(), provisioner, metav1.DeleteOptions{}))
	w.install(t, "--set", "provisioner.image="+missing)
	testutil.Eventually(t, func() error {
		_, err := w.Diagnose(finding, "provisioner", missing)
		return err
	})
}
