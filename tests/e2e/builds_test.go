//go:build linux

package e2e

import (
	"errors"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

func init() { addStep(withDefaults, "SuspendedBuild", (*world).suspendedBuild) }

// suspendedBuild holds a build up by giving its environment a builder only once the tenant is suspended.
func (w *world) suspendedBuild(t *testing.T) {
	const tenant = "builds"
	w.tenants(t, tenant)
	awaitStatus := func(want string) {
		t.Helper()
		w.awaitBuildStatus(t, tenant, "source", want)
	}
	testutil.Check(t, errors.Join(w.createEnvironment(tenant, 1, ""), w.createSource(tenant)))
	// From v1.25 a build begins only once it has a builder.
	if given.minor < 25 {
		awaitStatus("running")
	} else {
		awaitStatus("pending")
	}

	w.setLabel(t, tenant, suspendedLabel, "true")
	awaitStatus("pending")
	testutil.Must(w.Dynamic.Resource(cluster.FissionResource("environments")).Namespace(tenant).Patch(t.Context(), "env",
		types.MergePatchType, toJSON(t, "spec: {"+withBuilder+"}"), metav1.PatchOptions{}))(t)
	w.setLabel(t, tenant, suspendedLabel, "")
	w.awaitBuild(t, tenant)
}
