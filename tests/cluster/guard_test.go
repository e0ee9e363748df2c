package cluster_test

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"nswatch-tests/internal/testutil"
)

// The guard's reasons, and RBAC's.
const (
	notATenant   = "only in a namespace labelled"
	reserved     = "kube-* or in Fission's own namespace"
	wrongName    = "an object of this name"
	wrongBinding = "to that role's ServiceAccount alone"
	onlyDelete   = "may only delete"
	byRBAC       = "cannot"
	escalation   = "not currently held"
)

func tryAccount(t *testing.T, client kubernetes.Interface, namespace, name string) error {
	return errOf(client.CoreV1().ServiceAccounts(namespace).Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: named(name)}, dryCreate))
}

func tryBinding(t *testing.T, client kubernetes.Interface, namespace string, binding *rbacv1.RoleBinding) error {
	return errOf(client.RbacV1().RoleBindings(namespace).Create(t.Context(), binding, dryCreate))
}

// poolDeployment has the shape of a pool of Fission's: a runtime with no
// resources, and a fetcher with small requests and no limits.
func poolDeployment(t *testing.T) *appsv1.Deployment {
	return parse[appsv1.Deployment](t, `
metadata: {name: pool}
spec:
  selector: {matchLabels: {app: pool}}
  template:
    metadata: {name: pool, labels: {app: pool}}
    spec:
      serviceAccountName: fission-fetcher
      volumes: [{name: code, emptyDir: {}}]
      containers:
        - {name: runtime, image: runtime, ports: [{containerPort: 8888}]}
        - {name: fetcher, image: fetcher, resources: {requests: {cpu: 10m, memory: 16Mi}}}
`)
}

func TestGuardKeepsTheExecutorOutOfOtherNamespaces(t *testing.T) {
	useChart(t, defaultValues)
	executor := clientOf(t, fissionNS, "fission-executor")
	nearMiss := newNamespace(t, "near-miss")
	testutil.Check(t, plane.PatchLabels(t.Context(), nearMiss, map[string]any{"fission.io/managed": "True"}))
	places := map[string]string{newNamespace(t, "plain"): notATenant, nearMiss: notATenant}
	for _, name := range []string{"kube-system", newNamespace(t, "kube-new"), fissionNS} {
		labelForNow(t, name)
		places[name] = reserved
	}
	// Once the last label is in force, so are the earlier ones.
	tenant := newTenant(t)
	testutil.Eventually(t, func() error { return tryAccount(t, executor, tenant, "fission-fetcher") })

	for namespace, reason := range places {
		bindings := executor.RbacV1().RoleBindings(namespace)
		wantRefusal(t, "an account in "+namespace, tryAccount(t, executor, namespace, "fission-fetcher"), reason)
		wantRefusal(t, "a binding in "+namespace, tryBinding(t, executor, namespace, ourBinding(t, namespace, "executor")), reason)
		wantRefusal(t, "a deployment in "+namespace,
			errOf(executor.AppsV1().Deployments(namespace).Create(t.Context(), poolDeployment(t), dryCreate)), byRBAC)
		wantRefusal(t, "the label of "+namespace, errOf(executor.CoreV1().Namespaces().Patch(t.Context(), namespace,
			types.MergePatchType, []byte(`{"metadata":{"labels":{"fission.io/managed":"true"}}}`), dryPatch)), byRBAC)

		// It has our name and not our label, so it is someone else's.
		foreign := ourBinding(t, namespace, "timer")
		foreign.Labels = nil
		bind(t, namespace, foreign)
		wantRefusal(t, "an update in "+namespace, errOf(bindings.Update(t.Context(), ourBinding(t, namespace, "timer"), dryUpdate)), reason)
		wantRefusal(t, "a delete in "+namespace, bindings.Delete(t.Context(), foreign.Name, dryDelete), reason)
		testutil.Check(t, plane.Client.RbacV1().RoleBindings(namespace).Delete(t.Context(), foreign.Name, metav1.DeleteOptions{}))
	}
}

func TestGuardAdmitsOnlyOurNamesRolesAndSubjects(t *testing.T) {
	useChart(t, defaultValues)
	executor := clientOf(t, fissionNS, "fission-executor")
	tenant := newTenant(t)
	testutil.Eventually(t, func() error { return tryBinding(t, executor, tenant, ourBinding(t, tenant, "router")) })

	type edit = func(*rbacv1.RoleBinding)
	otherSubjects := map[string]edit{
		"another account":   func(b *rbacv1.RoleBinding) { b.Subjects[0].Name = "default" },
		"another role's":    func(b *rbacv1.RoleBinding) { b.Subjects[0].Name = "fission-executor" },
		"another namespace": func(b *rbacv1.RoleBinding) { b.Subjects[0].Namespace = tenant },
		"no namespace":      func(b *rbacv1.RoleBinding) { b.Subjects[0].Namespace = "" },
		"a user":            func(b *rbacv1.RoleBinding) { b.Subjects[0].Kind = rbacv1.UserKind },
		"a group":           func(b *rbacv1.RoleBinding) { b.Subjects[0].Kind = rbacv1.GroupKind },
		"nobody":            func(b *rbacv1.RoleBinding) { b.Subjects = nil },
		"a second subject": func(b *rbacv1.RoleBinding) {
			b.Subjects = append(b.Subjects, rbacv1.Subject{Kind: rbacv1.GroupKind, Name: "system:authenticated"})
		},
	}
	edited := func(change edit) *rbacv1.RoleBinding {
		binding := ourBinding(t, tenant, "router")
		change(binding)
		return binding
	}
	for what, change := range otherSubjects {
		wantRefusal(t, "create with "+what, tryBinding(t, executor, tenant, edited(change)), wrongBinding)
	}
	for what, c := range map[string]struct {
		change edit
		reason string
	}{
		"another name":         {func(b *rbacv1.RoleBinding) { b.Name = "nswatch-extra" }, wrongName},
		"another of our roles": {func(b *rbacv1.RoleBinding) { b.RoleRef.Name = "nswatch-tenant-kafka" }, wrongBinding},
		"a role that it holds": {func(b *rbacv1.RoleBinding) { b.RoleRef.Name = "system:basic-user" }, wrongBinding},
		"cluster-admin":        {func(b *rbacv1.RoleBinding) { b.RoleRef.Name = "cluster-admin" }, escalation},
	} {
		wantRefusal(t, what, tryBinding(t, executor, tenant, edited(c.change)), c.reason)
	}
	wantRefusal(t, "another tenant's fetcher", tryBinding(t, executor, tenant,
		account{"other", "fission-fetcher"}.binding("nswatch-fetcher", "ClusterRole", "nswatch-tenant-fetcher")), wrongBinding)
	wantRefusal(t, "another account", tryAccount(t, executor, tenant, "intruder"), wrongName)

	bindings := executor.RbacV1().RoleBindings(tenant)
	bind(t, tenant, ourBinding(t, tenant, "router"))
	for what, change := range otherSubjects {
		wantRefusal(t, "update to "+what, errOf(bindings.Update(t.Context(), edited(change), dryUpdate)), wrongBinding)
	}
	bind(t, tenant, account{tenant, "owner"}.binding("owner", "ClusterRole", "view"))
	wantRefusal(t, "the tenant's own binding", bindings.Delete(t.Context(), "owner", dryDelete), wrongName)
}

func TestExecutorMayOnlyCleanUpInAFormerTenant(t *testing.T) {
	useChart(t, defaultValues)
	executor := clientOf(t, fissionNS, "fission-executor")
	tenant := newTenant(t)
	bind(t, tenant, ourBinding(t, tenant, "executor"))
	deployments := executor.AppsV1().Deployments(tenant)
	testutil.Eventually(t, func() error { return errOf(deployments.Create(t.Context(), poolDeployment(t), metav1.CreateOptions{})) })
	pod := &corev1.Pod{ObjectMeta: named("pool"), Spec: poolDeployment(t).Spec.Template.Spec}
	testutil.Check(t, errOf(plane.Token(t.Context(), tenant, "fission-fetcher")))
	testutil.Check(t, errOf(executor.CoreV1().Pods(tenant).Create(t.Context(), pod, metav1.CreateOptions{})))

	testutil.Check(t, plane.Unlabel(t.Context(), tenant))
	testutil.Eventually(t, func() error {
		return refusal(errOf(deployments.Update(t.Context(), poolDeployment(t), dryUpdate)), onlyDelete)
	})
	wantRefusal(t, "a pod", errOf(executor.CoreV1().Pods(tenant).Create(t.Context(), pod, dryCreate)), onlyDelete)
	wantRefusal(t, "scaling", errOf(deployments.Patch(t.Context(), "pool", types.MergePatchType,
		[]byte(`{"spec":{"replicas":9}}`), dryPatch, "scale")), onlyDelete)
	wantRefusal(t, "a binding", tryBinding(t, executor, tenant, ourBinding(t, tenant, "router")), notATenant)

	testutil.Check(t, deployments.Delete(t.Context(), "pool", metav1.DeleteOptions{}))
	testutil.Check(t, executor.CoreV1().Pods(tenant).Delete(t.Context(), "pool", metav1.DeleteOptions{}))
	testutil.Check(t, executor.RbacV1().RoleBindings(tenant).Delete(t.Context(), "nswatch-executor", metav1.DeleteOptions{}))
}

func TestGuardLeavesStockFissionItsStaticNamespaces(t *testing.T) {
	useChart(t, defaultValues)
	executor := clientOf(t, fissionNS, "fission-executor")
	static := newNamespace(t, "static")
	testutil.Check(t, errOf(plane.Client.RbacV1().Roles(static).Create(t.Context(), parse[rbacv1.Role](t, `
metadata: {name: listed}
rules:
  - {apiGroups: [""], resources: [replicationcontrollers, serviceaccounts, secrets], verbs: [get, create]}
  - {apiGroups: [apps], resources: [deployments], verbs: [create]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [create]}
`), metav1.CreateOptions{})))
	bind(t, static, executorAccount.binding("listed", "Role", "listed"))
	executorAccount.can(t, static, "create deployments.apps")

	// What the executor's check of ServiceAccounts does at start, and then its daily work.
	testutil.Check(t, tryAccount(t, executor, static, "fission-fetcher"))
	testutil.Check(t, errOf(executor.RbacV1().Roles(static).Create(t.Context(), parse[rbacv1.Role](t,
		`{metadata: {name: fetch}, rules: [{apiGroups: [""], resources: [secrets], verbs: [get]}]}`), metav1.CreateOptions{})))
	testutil.Check(t, tryBinding(t, executor, static, account{static, "fission-fetcher"}.binding("fetch", "Role", "fetch")))
	testutil.Check(t, errOf(executor.AppsV1().Deployments(static).Create(t.Context(), poolDeployment(t), dryCreate)))

	wantRefusal(t, "our role", tryBinding(t, executor, static, ourBinding(t, static, "router")), notATenant)
	wantRefusal(t, "another subject", tryBinding(t, executor, static, account{static, "default"}.binding("fetch", "Role", "fetch")), notATenant)
	wantRefusal(t, "its own chart's binding", executor.RbacV1().RoleBindings(static).Delete(t.Context(), "listed", dryDelete), notATenant)

	// A static namespace that was also labelled for a while still has our binding.
	bind(t, static, ourBinding(t, static, "executor"))
	executorAccount.can(t, static, "serve tenants.nswatch.fission.io")
	testutil.Check(t, errOf(executor.AppsV1().Deployments(static).Create(t.Context(), poolDeployment(t), dryCreate)))
}
