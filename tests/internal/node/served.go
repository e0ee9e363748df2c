package node

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch-tests/internal/cluster"
)

// Served returns a namespace's condition FissionServed, or an empty one.
func Served(namespace *corev1.Namespace) corev1.NamespaceCondition {
	for _, condition := range namespace.Status.Conditions {
		if condition.Type == "FissionServed" {
			return condition
		}
	}
	return corev1.NamespaceCondition{}
}

// Announcement is what a process says of itself in its Lease.
type Announcement struct {
	Role, Pod                  string
	Version, Selector, Removal string
	Synced                     bool
	Error                      string
}

// Announcements reads the Leases in Fission's namespace.
func (n Node) Announcements(ctx context.Context) (all []Announcement, _ error) {
	const label = "nswatch.fission.io/role"
	leases, err := n.Client.CoordinationV1().Leases(cluster.FissionNamespace).List(ctx, metav1.ListOptions{LabelSelector: label})
	if err != nil {
		return nil, err
	}
	for _, lease := range leases.Items {
		announcement := Announcement{Role: lease.Labels[label]}
		if holder := lease.Spec.HolderIdentity; holder != nil {
			announcement.Pod = *holder
		}
		if err := json.Unmarshal([]byte(lease.Annotations["nswatch.fission.io/announcement"]), &announcement); err != nil {
			return nil, fmt.Errorf("the Lease %s: %w", lease.Name, err)
		}
		all = append(all, announcement)
	}
	return all, nil
}
