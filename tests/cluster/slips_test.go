package cluster_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch"
	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

func TestAnEmptySectionIsRefusedByName(t *testing.T) {
	for values, want := range map[string]string{
		"callers:":                           "callers is empty",
		"callers:\n  # mode: anyone":         "callers is empty",
		"callers: {mode: }":                  "callers.mode is empty",
		"plans:":                             "plans is empty",
		"usage:":                             "usage is empty",
		"archives:":                          "archives is empty",
		"limits: {objects: }":                "limits.objects is empty",
		"betweenTenants: {topics: }":         "betweenTenants.topics is empty",
		"isolation: {fissionPods: }":         "isolation.fissionPods is empty",
		"isolation: {resourceQuota: }":       "resourceQuota",
		"betweenTenants: {routes: {mode: }}": "mode",
	} {
		_, err := plane.Helm(t.Context(), values, "template", cluster.Chart(), policyAPI, "--set=fissionVersion=v1.27",
			"--values", filepath.Join(cluster.Chart(), "values-layer3.yaml"), "--values", "-")
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: want an error with %q, got: %v", values, want, err)
		}
	}
}

func TestLosingTheChartOpensNothingUntilItsMarkerIsDeleted(t *testing.T) {
	useChart(t, "callers: {mode: authenticated}")
	t.Cleanup(func() { installed = nil })
	static := newNamespace(t, "static")
	call := nswatch.Call{Tenant: static, Function: "f"}
	withStatic := func(_ *testing.T, o *nswatch.Options) { o.StaticNamespaces = []string{static} }
	p := newProxy(t, nil)
	running := startRole(t, nswatch.RoleRouter, withStatic, p.carries)
	running.answers(t, call, http.StatusUnauthorized)

	var restarted runningRole
	opensNothing := func(slip string, err error) {
		t.Helper()
		testutil.Check(t, err)
		reviews := func() int {
			return len(p.requests(func(r request) bool { return r.resource == "selfsubjectaccessreviews" }))
		}
		before := reviews()
		p.CloseClientConnections()
		restarted = openRole(t, nswatch.RoleRouter, withStatic)
		restarted.log.says(t, "nswatch-installed")
		// A role gives its settings up at the second review, if ever.
		testutil.Eventually(t, func() error {
			if made := reviews() - before; made < 2 {
				return fmt.Errorf("it has made %d reviews", made)
			}
			return nil
		})
		if got := running.admit(t, call).Status; got != http.StatusUnauthorized {
			t.Errorf("after %s, a running router answers %d", slip, got)
		}
		if got := restarted.admit(t, call).Status; got != http.StatusServiceUnavailable {
			t.Errorf("after %s, a restarted router answers %d", slip, got)
		}
	}
	opensNothing("an edit of the ConfigMap", errOf(plane.Kubectl(t.Context(), "", "patch", "configmap/nswatch", "--namespace", fissionNS,
		"--type=merge", "--patch", `{"data": {"settings.json": null}}`)))
	opensNothing("the ConfigMap's deletion", plane.Client.CoreV1().ConfigMaps(fissionNS).Delete(t.Context(), "nswatch", metav1.DeleteOptions{}))
	opensNothing("helm uninstall", errOf(plane.Helm(t.Context(), "", "uninstall", "nswatch", "--namespace", fissionNS)))

	uninstall(t)
	running.answers(t, call, http.StatusOK)
	restarted.answers(t, call, http.StatusOK)
}
