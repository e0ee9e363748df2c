//go:build linux

package e2e

import (
	"errors"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch-tests/internal/manual"
	"nswatch-tests/internal/testutil"
)

func init() {
	addStep(withDefaults, "Restore", (*world).restore)
	addStep(withDefaults, "Uninstall", (*world).uninstall)
}

// restore brings back nswatch's own objects too, as a backup tool does.
func (w *world) restore(t *testing.T) {
	const tenant = "restored"
	w.servedTenant(t, tenant)
	id := testutil.Must(w.storageFrom(t, tenant).Upload(largeCode))(t)
	backup := testutil.Must(w.Kubectl(t.Context(), "", "get", "secrets,rolebindings", "--namespace", tenant, "--output", "yaml"))(t)
	backup = regexp.MustCompile(`(?m)^ +(uid|resourceVersion): .*\n`).ReplaceAllString(backup, "")
	testutil.Check(t, w.Terminate(t.Context(), tenant))
	patiently(t, "the namespace to go", func() error {
		return gone(w.Client.CoreV1().Namespaces().Get(t.Context(), tenant, metav1.GetOptions{}))
	})

	w.namespaces(t, nil, tenant)
	w.kubectlIn(t, tenant, backup, "create", "-f", "-")
	testutil.Check(t, errors.Join(w.createHello(tenant), w.createPackageOf(tenant, "large", id), w.Label(t.Context(), tenant), w.awaitCondition("True", tenant)))
	from := w.storageFrom(t, tenant)
	patiently(t, "its new key", func() error { return from.Lists() })
	testutil.Check(t, from.CannotUse(id))
	finding := testutil.Must(w.Diagnose("restored-tenant", "1 archive", "large"))(t)
	_, command, _ := strings.Cut(finding.Fix, "nswatch ")
	testutil.Check(t, w.Nswatch(strings.Fields(command)...).Want(0, "Gave 1 archive"))
	w.requireRuns(t, tenant, "large", "poolmgr", "large", largeCode)
	testutil.Check(t, errors.Join(w.Nswatch("doctor", tenant).Want(0), w.Nswatch("reclaim", "absent").Want(1, "no namespace")))
}

// keepsArchives stores one for a tenant as the stock command would, and returns a check that it still runs.
func (w *world) keepsArchives(t *testing.T, tenant string) (verify func()) {
	id := testutil.Must(w.storageOfAdministrator(t).Upload(largeCode))(t)
	own := testutil.Must(w.storageFrom(t, tenant).Upload("its own"))(t)
	testutil.Check(t, errors.Join(w.createPackageOf(tenant, "large", id), w.createPackageOf(tenant, "own", own)))
	return func() {
		w.requireRuns(t, tenant, "large", "poolmgr", "large", largeCode)
		w.requireRuns(t, tenant, "own", "poolmgr", "own", "its own")
		stranger := w.storageFrom(t, w.bystander(t))
		patiently(t, "isolation", func() error { return unless(stranger.Reads(id, largeCode) != nil, "a stranger reads it") })
		testutil.Check(t, errors.Join(stranger.CannotUse(id, own), w.storageFrom(t, tenant).Lists(id, own)))
	}
}

// uninstall goes back to stock Fission with the manual's values, and outwaits a run of its pruner.
func (w *world) uninstall(t *testing.T) {
	if given.stockBundle == "" {
		t.Skip("SKIPPED: going back to stock Fission needs E2E_STOCK_BUNDLE: see docs/testing.md")
	}
	const tenant = "left-behind"
	w.servedTenant(t, tenant)
	id := testutil.Must(w.storageFrom(t, tenant).Upload(largeCode))(t)
	testutil.Check(t, w.createPackageOf(tenant, "large", id))
	file, old := archive(strings.TrimPrefix(id, "/fission/fission-functions/")), time.Now().Add(-time.Hour)
	files := []string{file, file + ".nswatch-owners", path.Join(archive(""), "migrated.nswatch-owners")}
	for _, file := range files {
		testutil.Check(t, os.Chtimes(file, old, old))
	}

	values := "storagesvc.archivePruner.interval=1"
	script := testutil.Must(manual.Read("docs/operating.md"))(t).Script()
	for _, match := range regexp.MustCompile(`--set (storagesvc\.\S+)`).FindAllStringSubmatch(script, -1) {
		values += "," + match[1]
	}
	w.installFission(t, release{bundle: given.stockBundle, values: values})
	time.Sleep(time.Until(w.role(t, "storagesvc").started(t).Add(65 * time.Second)))
	for _, file := range files {
		testutil.Must(os.Stat(file))(t)
	}
}
