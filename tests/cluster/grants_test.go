package cluster_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch-tests/internal/testutil"
)

// boundRoles is how many RoleBindings a tenant gets with the default values.
const boundRoles = 12

type account struct{ namespace, name string }

// rights is nil if RBAC answers `want` to each action: "verb resource[.group][/subresource]", with commas between.
func (a account) rights(t *testing.T, namespace, actions string, want bool) error {
	for action := range strings.SplitSeq(actions, ",") {
		verb, resource, _ := strings.Cut(strings.TrimSpace(action), " ")
		resource, subresource, _ := strings.Cut(resource, "/")
		resource, group, _ := strings.Cut(resource, ".")
		got, err := plane.Allowed(t.Context(), a.namespace, a.name, authorizationv1.ResourceAttributes{
			Namespace: namespace, Verb: verb, Group: group, Resource: resource, Subresource: subresource,
		})
		if err != nil {
			return err
		}
		if got != want {
			return fmt.Errorf("%s may %s in %q: %v, want %v", a.name, strings.TrimSpace(action), namespace, got, want)
		}
	}
	return nil
}

func (a account) can(t *testing.T, namespace, actions string) {
	t.Helper()
	testutil.Eventually(t, func() error { return a.rights(t, namespace, actions, true) })
}

func (a account) cannot(t *testing.T, namespace, actions string) {
	t.Helper()
	if err := a.rights(t, namespace, actions, false); err != nil {
		t.Error(err)
	}
}

func (a account) loses(t *testing.T, namespace, actions string) {
	t.Helper()
	testutil.Eventually(t, func() error { return a.rights(t, namespace, actions, false) })
}

func (a account) binding(name, roleKind, role string) *rbacv1.RoleBinding {
	return &rbacv1.RoleBinding{
		ObjectMeta: named(name),
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: roleKind, Name: role},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: a.namespace, Name: a.name}},
	}
}

// ourBinding is what the provisioner would write for a role of Fission's namespace.
func ourBinding(t *testing.T, tenant, role string) *rbacv1.RoleBinding {
	t.Helper()
	namespace, err := plane.Client.CoreV1().Namespaces().Get(t.Context(), tenant, metav1.GetOptions{})
	testutil.Check(t, err)
	binding := account{fissionNS, "fission-" + role}.binding("nswatch-"+role, "ClusterRole", "nswatch-tenant-"+role)
	binding.Labels = map[string]string{"app.kubernetes.io/managed-by": "nswatch", "nswatch.fission.io/role": role}
	binding.Annotations = map[string]string{"nswatch.fission.io/tenant-uid": string(namespace.UID)}
	return binding
}

func bind(t *testing.T, namespace string, binding *rbacv1.RoleBinding) {
	t.Helper()
	testutil.Check(t, errOf(plane.Client.RbacV1().RoleBindings(namespace).Create(t.Context(), binding, metav1.CreateOptions{})))
}

// grantEverywhere binds a ClusterRole with these rules, as YAML, until revoke or the test's end.
func (a account) grantEverywhere(t *testing.T, name, rules string) (revoke func()) {
	t.Helper()
	rbac := plane.Client.RbacV1()
	binding := a.binding(name, "ClusterRole", name)
	role := &rbacv1.ClusterRole{ObjectMeta: named(name), Rules: *parse[[]rbacv1.PolicyRule](t, rules)}
	testutil.Check(t, errOf(rbac.ClusterRoles().Create(t.Context(), role, metav1.CreateOptions{})))
	testutil.Check(t, errOf(rbac.ClusterRoleBindings().Create(t.Context(),
		&rbacv1.ClusterRoleBinding{ObjectMeta: named(name), RoleRef: binding.RoleRef, Subjects: binding.Subjects}, metav1.CreateOptions{})))
	revoke = func() {
		for _, err := range []error{
			rbac.ClusterRoleBindings().Delete(context.Background(), name, metav1.DeleteOptions{}),
			rbac.ClusterRoles().Delete(context.Background(), name, metav1.DeleteOptions{}),
		} {
			if err != nil && !apierrors.IsNotFound(err) {
				t.Error(err)
			}
		}
	}
	t.Cleanup(revoke)
	return revoke
}

// ourBindings lists what the provisioner has bound in a namespace, or everywhere for "".
func ourBindings(t *testing.T, namespace string) []rbacv1.RoleBinding {
	t.Helper()
	list, err := plane.Client.RbacV1().RoleBindings(namespace).List(t.Context(),
		metav1.ListOptions{LabelSelector: "app.kubernetes.io/managed-by=nswatch"})
	testutil.Check(t, err)
	return list.Items
}

func waitForBindings(t *testing.T, namespace string, want int) {
	t.Helper()
	testutil.Eventually(t, func() error {
		if got := len(ourBindings(t, namespace)); got != want {
			return fmt.Errorf("%q has %d of our bindings, want %d", namespace, got, want)
		}
		return nil
	})
}

var (
	executorAccount = account{fissionNS, "fission-executor"}
	routerAccount   = account{fissionNS, "fission-router"}
)
