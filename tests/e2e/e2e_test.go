//go:build linux

package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"nswatch-tests/internal/cluster"
)

const archiveFolder = "/fission/fission-functions"

// world is a control plane with Fission on it.
type world struct {
	*cluster.Cluster
	mode     string
	roles    map[string]*role
	heard    tally
	auditLog string
	// served lists the functions that should answer from now on.
	served []string
}

// The steps share one world and run in order. Each makes its own tenants, so
// any of them can run alone.
func TestBundle(t *testing.T) {
	if os.Getenv("FISSION_BUNDLE") == "" {
		t.Skip("FISSION_BUNDLE is not set: run make e2e FISSION_BUNDLE=path FISSION_SRC=path")
	}
	tenants, err := strconv.Atoi(cmp.Or(os.Getenv("E2E_TENANTS"), "250"))
	if err != nil || tenants < 1 {
		t.Fatalf("E2E_TENANTS is %q: set it to a positive number", os.Getenv("E2E_TENANTS"))
	}
	empty := numbered("empty", tenants)
	w := newWorld(t, empty)
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"EmptyTenants", func(t *testing.T) { w.measureEmptyTenants(t, empty) }},
		{"LabelTo200", w.measureLabelTo200},
		{"RouterRestartAtScale", func(t *testing.T) { w.measureRouterRestart(t, empty) }},
		{"LabelThenObjects", w.labelThenObjects},
		{"ObjectsThenLabel", w.objectsThenLabel},
		{"StaticNamespace", w.staticNamespace},
		{"UnlabelledNamespace", w.unlabelledNamespace},
		{"EveryRole", w.everyRole},
		{"Unlabel", w.underTraffic(w.unlabel)},
		{"DeleteAndRecreate", w.underTraffic(w.deleteAndRecreate)},
		{"APIServerOutage", w.underTraffic(w.apiServerOutage)},
		{"RouterRestart", w.restart("router")},
		{"ExecutorRestart", w.restart("executor")},
		{"Pruner", w.pruner},
		{"UnlabelWhileDown", w.unlabelWhileDown},
	} {
		t.Run(step.name, step.run)
		for _, r := range w.roles {
			r.requireAlive(t)
		}
	}
}

func newWorld(t *testing.T, audited []string) *world {
	bundle := os.Getenv("FISSION_BUNDLE")
	w := &world{mode: cmp.Or(os.Getenv("E2E_MODE"), "cluster"), roles: map[string]*role{}}
	if w.mode != "cluster" && w.mode != "namespaced" {
		t.Fatalf("E2E_MODE is %q: set it to cluster or namespaced", w.mode)
	}
	static := isStatic(t, bundle)
	logs := must(os.MkdirTemp("", "nswatch-e2e-logs-"))(t)
	w.Cluster = must(cluster.Start(cluster.Options{APIServerFlags: w.auditFlags(t, audited)}))(t)
	t.Cleanup(func() {
		for _, r := range w.roles {
			r.kill()
		}
		if check(t, w.Close()); t.Failed() {
			t.Logf("the roles' logs are in %s", logs)
		} else {
			check(t, os.RemoveAll(logs))
		}
	})

	pods := install(t, w.Cluster, os.Getenv("FISSION_SRC"), w.mode)
	// Started after the CRDs, or its watches on them would open in mid-measurement.
	if out, err := exec.Command(filepath.Join(cluster.Root(), "tools", "control-plane"), "controllers", w.Dir).CombinedOutput(); err != nil {
		t.Fatalf("start kube-controller-manager: %v\n%s", err, out)
	}
	startKubelet(t, w.Cluster).servePods(t, &w.heard, func(name string) (string, error) {
		return archiveURL(name), w.storeArchive(name)
	})
	for _, name := range roleNames {
		r := newRole(t, w.Cluster, name, pods[name], bundle, logs)
		r.start(t)
		w.roles[name] = r
	}
	for _, r := range w.roles {
		r.await(t, r.readyURL)
	}
	t.Logf("%d roles are ready, each under its own ServiceAccount; informers: %s; static binary in an empty root: %t", len(w.roles), w.mode, static)
	return w
}

// serve waits for a function's first answer, and expects it to answer ever after.
func (w *world) serve(t *testing.T, function string) response {
	t.Helper()
	r := awaitServed(t, function)
	w.served = append(w.served, function)
	return r
}

func archiveURL(name string) string {
	return "http://storagesvc.fission/v1/archive?id=" + url.QueryEscape(archiveFolder+"/"+name)
}

func (w *world) archivePath(name string) string {
	return w.roles["storagesvc"].path(archiveFolder + "/" + name)
}

// storeArchive makes one that is old enough to be pruned.
func (w *world) storeArchive(name string) error {
	old := time.Now().Add(-time.Hour)
	return errors.Join(os.WriteFile(w.archivePath(name), []byte(name), 0o644), os.Chtimes(w.archivePath(name), old, old))
}

// awaitHeard waits until a stand-in has been asked something once more.
func (w *world) awaitHeard(t *testing.T, what string, before int) {
	t.Helper()
	eventually(t, what, func() error {
		if w.heard.count(what) > before {
			return nil
		}
		return fmt.Errorf("still %d calls", before)
	})
}
