package cluster_test

import (
	"os"
	"path/filepath"
	"testing"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

// An upgrade takes seconds, so the tests share a few sets of values, and those
// that need the same set stand together.
const defaultValues = "{}"

var tenantLabel = map[string]string{"fission.io/managed": "true"}

// chartFile returns one of the chart's values files.
func chartFile(t *testing.T, name string) string {
	t.Helper()
	shipped, err := os.ReadFile(filepath.Join(cluster.Chart(), name))
	testutil.Check(t, err)
	return string(shipped)
}

// strangersValues turns everything on.
func strangersValues(t *testing.T) string { return chartFile(t, "values-layer3.yaml") }

// isolatedValues is the shipped isolation profile, on the fork's accounts.
func isolatedValues(t *testing.T) string {
	t.Helper()
	return chartFile(t, "values-isolation.yaml") + `
roles: {buildermgr: {serviceAccount: fission-executor}}
betweenTenants:
  references: {sharedNamespaces: [runtimes]}
  routes: {mode: prefix}
`
}

// customValues changes every name, and gives the provisioner an account of its own.
const customValues = `
removal: {revokeAfterSeconds: 1}
fissionNamespace: faas
tenantLabel: {key: example.com/tenant, value: "1"}
provisioner: {mode: separate, image: nswatch}
informers: {mode: namespaced}
roles: {router: {serviceAccount: gateway}, kafka: {enabled: false}}
betweenTenants:
  routes: {mode: host, hostSuffix: .fn.example.com}
`

func newCustomTenant(t *testing.T) string {
	t.Helper()
	name := newNamespace(t, "tenant")
	testutil.Check(t, plane.PatchLabels(t.Context(), name, map[string]any{"example.com/tenant": "1"}))
	return name
}
