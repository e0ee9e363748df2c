package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch"
	"nswatch-tests/internal/testutil"
)

const keySecret = "fission-internal-auth"

// putKey writes the Secret as Fission's chart does, until the test ends.
func putKey(t *testing.T, namespace, key, oldKey string) {
	t.Helper()
	secrets := plane.Client.CoreV1().Secrets(namespace)
	secret := &corev1.Secret{ObjectMeta: named(keySecret), StringData: map[string]string{"secret": key, "oldSecret": oldKey}}
	err := errOf(secrets.Update(t.Context(), secret, metav1.UpdateOptions{}))
	if apierrors.IsNotFound(err) {
		err = errOf(secrets.Create(t.Context(), secret, metav1.CreateOptions{}))
		t.Cleanup(func() { testutil.Check(t, secrets.Delete(context.Background(), keySecret, metav1.DeleteOptions{})) })
	}
	testutil.Check(t, err)
}

// awaitKey waits until a namespace has a key other than this one.
func awaitKey(t *testing.T, namespace, not string) (key string) {
	t.Helper()
	testutil.Eventually(t, func() error {
		secret, err := plane.Client.CoreV1().Secrets(namespace).Get(t.Context(), keySecret, metav1.GetOptions{})
		if key = string(secret.Data["secret"]); err == nil && key == not {
			return fmt.Errorf("%s still has the key %q", namespace, key)
		}
		return err
	})
	return key
}

// startKeyRole runs a role under its account. It announces the features.
func startKeyRole(t *testing.T, role nswatch.Role, provision bool, features ...string) nswatch.NamespaceManager {
	options := as(t, account{fissionNS, "fission-" + string(role)})
	options.Role, options.Provision = role, provision
	if role != nswatch.RoleStoragesvc {
		options.WaitForRole = role
	}
	m := open(t, options)
	for _, feature := range features {
		testutil.Check(t, m.(nswatch.FeatureAnnouncer).AnnounceFeature(feature))
	}
	testutil.Check(t, m.WaitSynced(patient(t)))
	return m
}

func awaitSigningKey(t *testing.T, m nswatch.NamespaceManager, namespace, want string) {
	t.Helper()
	testutil.Eventually(t, func() error {
		key, err := m.(nswatch.PodKeys).PodKey(t.Context(), namespace, []byte("the host's master"))
		if err == nil && string(key) != want {
			return fmt.Errorf("it signs for %s with %q, want %q", namespace, key, want)
		}
		return err
	})
}

// createKeyedPod makes a pod as the executor would. With no node, it goes as soon as it is deleted.
func createKeyedPod(t *testing.T, namespace string) *corev1.Pod {
	pod := parse[corev1.Pod](t, `
metadata: {generateName: pool-, labels: {executorType: poolmgr}}
spec: {serviceAccountName: fission-fetcher, containers: [{name: fetcher, image: fetcher}]}`)
	pods := plane.Client.CoreV1().Pods(namespace)
	var made *corev1.Pod
	testutil.Eventually(t, func() (err error) {
		made, err = pods.Create(t.Context(), pod, metav1.CreateOptions{})
		return err
	})
	t.Cleanup(func() {
		testutil.Check(t, pods.DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	})
	return made
}

func awaitReplaced(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	testutil.Eventually(t, func() error {
		err := errOf(plane.Client.CoreV1().Pods(pod.Namespace).Get(t.Context(), pod.Name, metav1.GetOptions{}))
		if apierrors.IsNotFound(err) {
			return nil
		}
		return errors.Join(err, errors.New("a pod with an outdated key is still there"))
	})
}

func TestEachTenantGetsItsOwnKeyAndFollowsTheMaster(t *testing.T) {
	useChart(t, defaultValues)
	putKey(t, fissionNS, "one", "")
	static := newNamespace(t, "static")
	putKey(t, static, "one", "")
	testutil.Check(t, plane.Label(t.Context(), static))
	executor := startKeyRole(t, nswatch.RoleExecutor, true, nswatch.FeatureKeys)
	tenant, other := provisionedTenant(t, executor), provisionedTenant(t, executor)

	secrets := plane.Client.CoreV1().Secrets(tenant)
	secret, err := secrets.Get(t.Context(), keySecret, metav1.GetOptions{})
	testutil.Check(t, err)
	binding, err := plane.Client.RbacV1().RoleBindings(tenant).Get(t.Context(), "nswatch-executor", metav1.GetOptions{})
	testutil.Check(t, err)
	if writtenAt(t, secret) > writtenAt(t, binding) {
		t.Error("the executor could start a pod before the key was written")
	}
	key := awaitKey(t, tenant, "one")
	awaitKey(t, other, key)
	awaitSigningKey(t, executor, tenant, key)
	awaitSigningKey(t, executor, static, "the host's master")
	awaitSigningKey(t, executor, newNamespace(t, "keyless"), "")

	secret.Data["secret"] = []byte("edited")
	testutil.Check(t, errOf(secrets.Update(t.Context(), secret, metav1.UpdateOptions{})))
	if repaired := awaitKey(t, tenant, "edited"); repaired != key {
		t.Errorf("an edited key became %q, want %q", repaired, key)
	}

	pod := createKeyedPod(t, other)
	putKey(t, fissionNS, "two", "")
	key = awaitKey(t, tenant, key)
	awaitSigningKey(t, executor, tenant, key)
	awaitReplaced(t, pod)

	// The executor may be down while the master changes.
	stop(t, executor)
	pod = createKeyedPod(t, tenant)
	putKey(t, fissionNS, "three", "")
	startKeyRole(t, nswatch.RoleExecutor, true, nswatch.FeatureKeys)
	awaitReplaced(t, pod)
	if kept := awaitKey(t, static, ""); kept != "one" {
		t.Errorf("Fission's own Secret in a static namespace now holds %q", kept)
	}
}

func TestGuardLetsTheProvisionerWriteOnlyATenantsKey(t *testing.T) {
	useChart(t, defaultValues)
	const wrongSecret = "only the Opaque Secret"
	executor := clientOf(t, fissionNS, "fission-executor")
	create := func(namespace, secret string) error {
		return errOf(executor.CoreV1().Secrets(namespace).Create(t.Context(), parse[corev1.Secret](t, secret), dryCreate))
	}
	const key = "metadata: {name: " + keySecret + "}"
	labelForNow(t, "kube-system")
	tenant := newTenant(t)
	testutil.Eventually(t, func() error { return create(tenant, key) })

	wantRefusal(t, "no tenant", create(newNamespace(t, "plain"), key), notATenant)
	wantRefusal(t, "kube-system", create("kube-system", key), notATenant)
	wantRefusal(t, "Fission's namespace", create(fissionNS, key), notATenant)
	wantRefusal(t, "another name", create(tenant, "metadata: {name: other}"), wrongSecret)
	wantRefusal(t, "a token", create(tenant, `{type: kubernetes.io/service-account-token,
 metadata: {name: `+keySecret+`, annotations: {kubernetes.io/service-account.name: default}}}`), wrongSecret)
	putKey(t, tenant, "Fission's own", "")
	wantRefusal(t, "another's", errOf(executor.CoreV1().Secrets(tenant).Update(t.Context(), parse[corev1.Secret](t, key), dryUpdate)), wrongSecret)
	wantRefusal(t, "a list of all", errOf(executor.CoreV1().Secrets("").List(t.Context(), metav1.ListOptions{})), byRBAC)
}

func TestASeparateProvisionerGivesKeysOnceEveryRoleSignsWithThem(t *testing.T) {
	useChart(t, "provisioner: {mode: separate}")
	putKey(t, fissionNS, "one", "")
	older := startKeyRole(t, nswatch.RoleBuildermgr, false)
	executor := startKeyRole(t, nswatch.RoleExecutor, false, nswatch.FeatureKeys)
	testutil.Eventually(t, func() error {
		leases, err := plane.Client.CoordinationV1().Leases(fissionNS).List(t.Context(), metav1.ListOptions{LabelSelector: "nswatch.fission.io/role=buildermgr"})
		if err == nil && len(leases.Items) == 0 {
			return errors.New("the builder manager has not announced itself")
		}
		return err
	})
	options := as(t, account{fissionNS, "nswatch-provisioner"})
	options.Provision = true
	tenant := provisionedTenant(t, open(t, options))
	if err := errOf(plane.Client.CoreV1().Secrets(tenant).Get(t.Context(), keySecret, metav1.GetOptions{})); !apierrors.IsNotFound(err) {
		t.Fatalf("the tenant has a key, though a role cannot sign with it (error: %v)", err)
	}

	stop(t, older)
	key := awaitKey(t, tenant, "one")
	putKey(t, fissionNS, "two", "")
	awaitSigningKey(t, executor, tenant, awaitKey(t, tenant, key))
}
