package bundle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"nswatch"
)

// catchUpTimeout bounds how long former tenants can keep a role from the present ones.
const catchUpTimeout = 10 * time.Second

var (
	namespaces   = corev1.SchemeGroupVersion.WithResource("namespaces")
	roleBindings = rbacv1.SchemeGroupVersion.WithResource("rolebindings")
)

// catchUp sweeps the tenants that left while the role was down. It runs before
// the role makes anything, so a tenant whose label returns meanwhile loses
// nothing that is not made again. A failure never stops the role.
func (r *Runtime) catchUp(ctx context.Context, settings settings) {
	leftovers, sweeps := leftoversOf[r.config.Role]
	if !sweeps || !settings.waitForRole || settings.removal != nswatch.NamespaceRemovalStrategyDispatchRemove {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	names, err := r.formerTenants(ctx, cmp.Or(settings.selector, nswatch.ManagedNamespaceLabelSelector()))
	if err != nil {
		r.config.Logger.Warn("cannot find every tenant that left while this role was down; restart it, or delete their workloads by hand", "error", err)
	}
	for _, name := range names {
		if _, failures := r.sweeper(leftovers).pass(ctx, name); len(failures) > 0 {
			r.config.Logger.Warn("cannot delete the workloads of a former tenant; delete them by hand", "namespace", name, "error", errors.Join(failures...))
		}
	}
}

// formerTenants have lost their label, but not yet this role's RoleBinding.
func (r *Runtime) formerTenants(ctx context.Context, selector string) (names []string, _ error) {
	tenantLabels, err := labels.Parse(selector)
	if err != nil {
		return nil, err
	}
	role := string(r.config.Role)
	bindings, err := r.config.metadata.Resource(roleBindings).List(ctx, metav1.ListOptions{
		LabelSelector: "nswatch.fission.io/role=" + role, FieldSelector: "metadata.name=nswatch-" + role, ResourceVersion: "0",
	})
	if err != nil {
		return nil, fmt.Errorf("list its RoleBindings: %w", err)
	}
	working := workingNamespaces()
	var failures []error
	for _, binding := range bindings.Items {
		name := binding.Namespace
		if r.manager.IsTenant(name) || slices.Contains(working, name) {
			continue
		}
		// The manager's first list may be stale, and must cost no tenant its pods.
		namespace, err := r.config.metadata.Resource(namespaces).Get(ctx, name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
		case err != nil:
			failures = append(failures, fmt.Errorf("read the namespace %s: %w", name, err))
		case namespace.DeletionTimestamp == nil && !tenantLabels.Matches(labels.Set(namespace.Labels)):
			names = append(names, name)
		}
	}
	return names, errors.Join(failures...)
}
