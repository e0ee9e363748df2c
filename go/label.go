package nswatch

// The label that makes a namespace a tenant.
const (
	ManagedNamespaceLabelKey   = "fission.io/managed"
	ManagedNamespaceLabelValue = "true"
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
