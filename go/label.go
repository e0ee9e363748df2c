package nswatch

// The label that makes a namespace a tenant.
const (
	ManagedNamespaceLabelKey   = "fission.io/managed"
	ManagedNamespaceLabelValue = "true"
)

// The labels that an operator may add to a tenant. A change of either is a resynced event.
const (
	// PlanLabelKey names one of the chart's plans.
	PlanLabelKey = "nswatch.fission.io/plan"
	// SuspendedLabelKey suspends the tenant, with any value but "false" or none.
	SuspendedLabelKey = "nswatch.fission.io/suspended"
)

// ManagedNamespaceLabelSelector returns the default selector of tenants.
func ManagedNamespaceLabelSelector() string {
	return ManagedNamespaceLabelKey + "=" + ManagedNamespaceLabelValue
}

// IsManagedNamespace reports whether a namespace with these labels matches the
// default selector. The match is exact: "True" and "yes" do not count.
func IsManagedNamespace(labels map[string]string) bool {
	return labels[ManagedNamespaceLabelKey] == ManagedNamespaceLabelValue
}
