package cluster_test

import (
	"regexp"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

func TestDoctorSaysBeforeAnUpgradeWhichRouteWillStop(t *testing.T) {
	owner, _, _ := healthyTenant(t)
	rival := servedTenant(t)
	for namespace, spec := range map[string]string{owner: `{relativeurl: /` + owner + `/hello, methods: [GET]}`, rival: `{prefix: /` + owner + `, methods: [GET]}`} {
		testutil.Check(t, errOf(plane.Dynamic.Resource(cluster.FissionResource("httptriggers")).Namespace(namespace).Create(t.Context(),
			fissionObject(t, "httptriggers", spec), metav1.CreateOptions{})))
	}
	open := regexp.MustCompile(`"mode":\s*"owned"`).ReplaceAllString(chartData(t, "settings.json"), `"mode": "any"`)
	writeChartData(t, "settings.json", open)
	diagnoses(t, nil, "route-conflict "+rival)
	writeChartData(t, "settings.json", regexp.MustCompile(`"version":\s*2`).ReplaceAllString(open, `"version": 1`))
	diagnoses(t, nil, "route-stops-at-upgrade "+rival)
}
