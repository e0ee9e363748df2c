//go:build linux

package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

func init() { addStep(withEverythingOn, "UninstallByMistake", (*world).uninstallByMistake) }

func (w *world) uninstallByMistake(t *testing.T) {
	const tenant = "uninstalled"
	w.servedTenant(t, tenant)
	w.useStaticNamespace(t)
	awaitServed(t, staticNamespace+"/hello")
	operatorToken.Store("")
	requireClosed := func() {
		t.Helper()
		for _, function := range []string{tenant + "/hello", staticNamespace + "/hello"} {
			r := call(function)
			testutil.Check(t, unless(r.status != http.StatusOK, "%s answers a call with no token", function))
		}
	}
	requireClosed()

	w.chart = nil
	testutil.Must(w.Helm(t.Context(), "", "uninstall", "nswatch", "--namespace", cluster.FissionNamespace))(t)
	// A role looks for the chart every 5 seconds, and believes the second answer.
	for end := time.Now().Add(12 * time.Second); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		requireClosed()
	}
	testutil.Must(w.Kubectl(t.Context(), "", "delete", "pods", "--namespace", cluster.FissionNamespace, "--selector", "svc=router"))(t)
	patiently(t, "the new router to say why it waits", func() error {
		log, err := w.Kubectl(t.Context(), "", "logs", "--namespace", cluster.FissionNamespace, "deployment/router")
		return unless(strings.Contains(log, "nswatch-installed"), "its log is %q: %v", log, err)
	})
	requireClosed()

	w.installForStrangers(t)
	w.awaitRoles(t)
	operatorToken.Store(w.token(t, "operator", "operator", audience))
	awaitServed(t, tenant+"/hello")
}
