//go:build linux

package e2e

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

// startWithNoChart starts the ported roles where nswatch has no rights at all.
func (w *world) startWithNoChart(t *testing.T) {
	const tenant = "waiting"
	w.chart = nil
	testutil.Check(t, w.UninstallChart(t.Context()))
	ranBefore := len(testutil.Must(w.roles())(t)) > 0
	if w.installFission(t, release{bundle: given.bundle}); ranBefore {
		w.restartRoles(t)
	}
	defer w.withNoRestart(t)()
	w.useStaticNamespace(t)
	w.tenants(t, tenant)
	testutil.Check(t, w.createHello(tenant))
	awaitServed(t, staticNamespace+"/hello")
	testutil.Check(t, call(tenant+"/hello").want(http.StatusNotFound))
	testutil.Must(w.Diagnose("missing-profile"))(t)
	for _, r := range testutil.Must(w.roles())(t) {
		if log := w.logOf(t, r); r.followsTenants() && strings.Count(log, noChartWarning) != 1 {
			t.Errorf("the %s should say %q once. Its log:\n%s", r.name(), noChartWarning, log)
		}
	}

	defer undisturbed(t, staticNamespace+"/hello")()
	w.installChart(t, cluster.Chart())
	testutil.Check(t, w.awaitCondition("True", tenant))
	testutil.Check(t, call(tenant+"/hello").from(tenant+"/hello"))
}

const noChartWarning = "grant that right, as the nswatch chart does"

// firstCall labels namespaces that have their objects, and calls each once, as soon as kubectl says that it is served.
func (w *world) firstCall(t *testing.T) {
	names := numbered("customer", samples)
	w.namespaces(t, nil, names...)
	// With this setting, the pool does not replace the pod that is called, which halves the work.
	forEach(t, names, func(name string) error { return w.createHelloWith(name, "allowedFunctionsPerContainer: infinite") })
	forEach(t, names, func(name string) error {
		if err := errors.Join(w.Label(t.Context(), name), w.awaitCondition("True", name)); err != nil {
			return err
		}
		return errors.Join(call(name+"/hello").from(name+"/hello"), w.Unlabel(t.Context(), name))
	})
	w.figure(t, "First calls that got 200 once the condition was true", "%d of %d", len(names), samples)
}

func (w *world) smoke(t *testing.T) {
	namespaces := func() (names []string) {
		for _, namespace := range testutil.Must(w.Client.CoreV1().Namespaces().List(t.Context(), metav1.ListOptions{}))(t).Items {
			if namespace.DeletionTimestamp == nil {
				names = append(names, namespace.Name)
			}
		}
		return names
	}
	before, code := namespaces(), filepath.Join(t.TempDir(), "hello")
	testutil.Check(t, os.WriteFile(code, []byte("hello"), 0o644))
	result := w.Nswatch("smoke", "--image", runtimeImage, "--code", code)
	testutil.Check(t, result.Want(0, "PASS=6 FAIL=0"))
	t.Logf("nswatch smoke:\n%s", result.Stdout)
	after := namespaces()
	testutil.Check(t, unless(slices.Equal(before, after), "the namespaces were %q, and are %q", before, after))
}
