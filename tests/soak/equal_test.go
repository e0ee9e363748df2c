package soak

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch"
	"nswatch-tests/internal/cluster"
)

// truth is the cluster as its admin sees it.
type truth struct {
	// tenants maps each name to its UID.
	tenants map[string]string
	// bindings and wanted map namespace/name to what describe returns.
	bindings, wanted map[string]string
}

func describe(tenantUID, clusterRole string, subjects []rbacv1.Subject) string {
	return fmt.Sprint(tenantUID, " ", clusterRole, " ", subjects)
}

func readTruth(ctx context.Context, plane *cluster.Cluster) (*truth, error) {
	settings, err := plane.Client.CoreV1().ConfigMaps(cluster.FissionNamespace).Get(ctx, "nswatch", metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	var profile struct {
		Bindings []struct {
			Role, ServiceAccount string
			InTenant             bool
		}
	}
	if err := json.Unmarshal([]byte(settings.Data["profile.json"]), &profile); err != nil {
		return nil, err
	}
	namespaces, err := plane.Client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	bindings, err := plane.Client.RbacV1().RoleBindings("").List(ctx, metav1.ListOptions{LabelSelector: "nswatch.fission.io/role"})
	if err != nil {
		return nil, err
	}

	found := &truth{map[string]string{}, map[string]string{}, map[string]string{}}
	live := map[string]bool{}
	for _, namespace := range namespaces.Items {
		name, uid := namespace.Name, string(namespace.UID)
		if live[name] = namespace.DeletionTimestamp == nil; !live[name] || !nswatch.IsManagedNamespace(namespace.Labels) {
			continue
		}
		found.tenants[name] = uid
		for _, binding := range profile.Bindings {
			subject := rbacv1.Subject{Kind: "ServiceAccount", Name: binding.ServiceAccount, Namespace: cluster.FissionNamespace}
			if binding.InTenant {
				subject.Namespace = name
			}
			found.wanted[name+"/nswatch-"+binding.Role] = describe(uid, "nswatch-tenant-"+binding.Role, []rbacv1.Subject{subject})
		}
	}
	for _, binding := range bindings.Items {
		// Emptying a terminating namespace is Kubernetes's job.
		if live[binding.Namespace] {
			found.bindings[binding.Namespace+"/"+binding.Name] = describe(binding.Annotations["nswatch.fission.io/tenant-uid"], binding.RoleRef.Name, binding.Subjects)
		}
	}
	return found, nil
}

func differences(what string, got, want map[string]string) (problems []error) {
	both := maps.Clone(want)
	maps.Copy(both, got)
	for _, key := range slices.Sorted(maps.Keys(both)) {
		if got[key] != want[key] {
			problems = append(problems, fmt.Errorf("%s: %s is %q, want %q", what, key, got[key], want[key]))
		}
	}
	return problems
}

// equal is nil if the host and the bindings agree with the cluster, and are at rest.
func equal(want *truth, got report) error {
	problems := differences("bindings", want.bindings, want.wanted)
	names := slices.Sorted(maps.Keys(want.tenants))
	for role, state := range got.Roles {
		if !slices.Equal(state.Snapshot, names) {
			problems = append(problems, fmt.Errorf("%s: the snapshot is %v, want %v", role, state.Snapshot, names))
		}
		if !state.Status.Healthy {
			problems = append(problems, fmt.Errorf("%s: not healthy: %s", role, state.Status.Error))
		}
		for phase, count := range state.Status.Tenants {
			if count > 0 && phase != nswatch.NamespacePhaseActive && phase != nswatch.NamespacePhaseRemoved {
				problems = append(problems, fmt.Errorf("%s: %d tenants are %s: %v", role, count, phase, state.Status.Problems))
			}
		}
		for name, belief := range state.Subscribers {
			who := fmt.Sprintf("%s/%s", role, name)
			problems = append(problems, differences(who, belief.Tenants, want.tenants)...)
			for _, promise := range belief.Broken {
				problems = append(problems, fmt.Errorf("%s: %s", who, promise))
			}
		}
	}
	return errors.Join(problems...)
}

func TestEachDifferenceIsNoticed(t *testing.T) {
	for complaint, spoil := range map[string]func(*truth, *roleReport){
		"<nil>":                   func(*truth, *roleReport) {},
		"the snapshot is []":      func(_ *truth, r *roleReport) { r.Snapshot = nil },
		"not healthy":             func(_ *truth, r *roleReport) { r.Status.Healthy = false },
		"1 tenants are failed":    func(_ *truth, r *roleReport) { r.Status.Tenants[nswatch.NamespacePhaseFailed] = 1 },
		`router/s: a is ""`:       func(_ *truth, r *roleReport) { clear(r.Subscribers["s"].Tenants) },
		`router/s: a is "old"`:    func(_ *truth, r *roleReport) { r.Subscribers["s"].Tenants["a"] = "old" },
		`router/s: gone is "2"`:   func(_ *truth, r *roleReport) { r.Subscribers["s"].Tenants["gone"] = "2" },
		"router/s: twice":         func(_ *truth, r *roleReport) { r.Subscribers["s"] = belief{Broken: []string{"twice"}} },
		`bindings: a/x is ""`:     func(c *truth, _ *roleReport) { clear(c.bindings) },
		`bindings: gone/x is "2"`: func(c *truth, _ *roleReport) { c.bindings["gone/x"] = "2" },
	} {
		want := &truth{map[string]string{"a": "1"}, map[string]string{"a/x": "1"}, map[string]string{"a/x": "1"}}
		state := roleReport{
			Snapshot:    []string{"a"},
			Status:      nswatch.Status{Healthy: true, Tenants: map[nswatch.NamespacePhase]int{nswatch.NamespacePhaseActive: 1}},
			Subscribers: map[string]belief{"s": {Tenants: map[string]string{"a": "1"}}},
		}
		spoil(want, &state)
		verdict := fmt.Sprint(equal(want, report{Roles: map[nswatch.Role]roleReport{nswatch.RoleRouter: state}}))
		if !strings.Contains(verdict, complaint) {
			t.Errorf("want %q, got: %s", complaint, verdict)
		}
	}
}
