package cluster_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatch-tests/internal/testutil"
)

// laterRights are those that came with a release, in a tenant.
var laterRights = []struct {
	minor          int
	account, right string
}{
	{25, "fission-buildermgr", "update packages.fission.io/status"},
	{25, "fission-canaryconfig", "update canaryconfigs.fission.io/status"},
	{25, "fission-executor", "update services"},
	{26, "fission-fetcher", "get serviceaccounts"},
	{26, "fission-router", "watch endpointslices.discovery.k8s.io"},
	{26, "fission-mcp", "get functions.fission.io, update functions.fission.io/status"},
}

func TestEachReleaseGetsItsRightsAndNoLaterOnes(t *testing.T) {
	useChart(t, defaultValues)
	tenant := provisionedTenant(t, startProvisioner(t))
	for _, minor := range []int{24, 25, 27} {
		useChart(t, fmt.Sprintf("{fissionVersion: v1.%d.0, roles: {mcp: {enabled: %v}}}", minor, minor >= 26))
		for _, later := range laterRights {
			a := account{fissionNS, later.account}
			if later.account == "fission-fetcher" {
				a.namespace = tenant
			}
			if minor >= later.minor {
				a.can(t, tenant, later.right)
			} else {
				a.cannot(t, tenant, later.right)
			}
		}
	}
	account{fissionNS, "fission-buildermgr"}.loses(t, "", "list pods")
	account{fissionNS, "fission-mcp"}.cannot(t, tenant, "update functions.fission.io, get secrets")
}

func TestChartFindsTheInstalledReleaseAndTheDoctorMissesItsRights(t *testing.T) {
	// With no Fission to look at, the roles get what any release needs.
	useChart(t, `fissionVersion: ""`)
	account{fissionNS, "fission-router"}.can(t, "", "list endpointslices.discovery.k8s.io")
	account{fissionNS, "fission-buildermgr"}.can(t, "", "list pods")

	useChart(t, "fissionVersion: v1.24")
	deployStandIn(t, "executor")
	patch := `{"metadata": {"labels": {"chart": "fission-all-1.26.0"}}}`
	testutil.Check(t, errOf(plane.Client.AppsV1().Deployments(fissionNS).Patch(t.Context(), "executor", types.MergePatchType, []byte(patch), metav1.PatchOptions{})))
	isReported := func() bool {
		var report struct{ Findings []finding }
		startCommand(t, operator, "doctor", "--output", "json").exits(t, 1, &report)
		return slices.ContainsFunc(report.Findings, func(f finding) bool { return strings.HasSuffix(f.Fix, "--set fissionVersion=v1.26") })
	}
	if !isReported() {
		t.Error("the doctor does not say that the chart is for an earlier release")
	}
	useChart(t, `fissionVersion: ""`)
	account{fissionNS, "fission-router"}.can(t, "", "list endpointslices.discovery.k8s.io")
	account{fissionNS, "fission-buildermgr"}.loses(t, "", "list pods")
	if isReported() {
		t.Error("the doctor still says so")
	}
}
