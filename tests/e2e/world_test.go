//go:build linux

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/node"
	"nswatch-tests/internal/testutil"
)

const (
	runtimeImage = "local.test/runtime:1"
	builderImage = "local.test/builder:1"
	// staticNamespace is the one that Fission's chart lists by default.
	staticNamespace = "default"
)

// KEDA's operator is not under test, so its kind needs no schema.
const scaledObjectCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: scaledobjects.keda.sh}
spec:
  group: keda.sh
  scope: Namespaced
  names: {plural: scaledobjects, kind: ScaledObject}
  versions:
    - {name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

// world is the node, and what is installed on it.
type world struct {
	node.Node
	// all is the test that holds the steps. What outlives a step is cleaned up with it.
	all     *testing.T
	fission release
	chart   []string
	// exits counts the restarts of each role's pod that a step has accounted for.
	exits map[types.UID]int32

	empty       []string
	hasArchives bool
	figures     []string
}

// release is a way to install Fission.
type release struct {
	bundle string
	// checkout is set for another release than the one under test. Its fetcher is beside its bundle.
	checkout string
	// tag names the image, so that the same bundle under another tag restarts every role.
	tag string
	// values go to Fission's chart, as for --set.
	values string
}

func newWorld(t *testing.T) *world {
	w := &world{Node: testutil.Must(node.Connect())(t), all: t, exits: map[types.UID]int32{}}
	testutil.Check(t, w.Nswatch("--version").Want(0))
	runtime := filepath.Join(t.TempDir(), "runtime")
	build := exec.Command("go", "build", "-race=false", "-o", runtime, "./runtime")
	build.Dir, build.Env = filepath.Join(cluster.Root(), "tests", "e2e"), append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build the function runtime: %v\n%s", err, output)
	}
	// It also takes the place of fluent-bit, whose path Fission's chart fixes.
	testutil.Check(t, w.LoadImage(runtimeImage, map[string]string{"runtime": runtime, "fluent-bit/bin/fluent-bit": runtime}, "/runtime"))
	testutil.Check(t, w.LoadImage(builderImage, map[string]string{"builder": given.builder, "bin/build": runtime}, "/builder"))
	testutil.Check(t, w.Apply(t.Context(), scaledObjectCRD))
	for _, r := range testutil.Must(w.roles())(t) {
		w.exits[r.UID] = r.exits() // An earlier run on a kept node caused these.
	}
	return w
}

// installFission returns once only the release's pods run, and they have started.
func (w *world) installFission(t *testing.T, wanted release) {
	t.Helper()
	if w.fission == wanted {
		return
	}
	w.fission = release{}
	t.Setenv("TAG", wanted.tag)
	const connector = "mqt_keda.connector_images.kafka"
	checkout, fetcher := given.checkout, given.fetcher
	if wanted.checkout != "" {
		checkout, fetcher = wanted.checkout, filepath.Join(filepath.Dir(wanted.bundle), "fetcher")
	}
	testutil.Check(t, node.Tool("fission-on-node", w.Dir, checkout, wanted.bundle, fetcher,
		"--set-string", connector+".image=local.test/runtime,"+connector+".tag=1", "--set", wanted.values))
	w.fission = wanted
	w.awaitRoles(t)
}

// installChart installs a chart of nswatch, with its default values but for the flags.
func (w *world) installChart(t *testing.T, chart string, flags ...string) {
	t.Helper()
	wanted := append([]string{chart, "--set", fmt.Sprintf("fissionVersion=v1.%d,informers.mode=%s", given.minor, given.mode)}, flags...)
	if slices.Equal(w.chart, wanted) {
		return
	}
	w.chart = nil
	testutil.Must(w.Helm(t.Context(), "", append([]string{"upgrade", "--install", "--reset-values",
		"--namespace", cluster.FissionNamespace, "--create-namespace", "nswatch"}, wanted...)...))(t)
	w.chart = wanted
}

// installed runs a step on the user's Fission and our chart, both with their default values.
func (w *world) installed(step func(*testing.T)) func(*testing.T) { return w.withValues("", step) }

func (w *world) withValues(values string, step func(*testing.T)) func(*testing.T) {
	return func(t *testing.T) {
		w.installChart(t, cluster.Chart())
		w.installFission(t, release{bundle: given.bundle, values: values})
		step(t)
	}
}

// explainFailure saves what a later step would destroy.
func (w *world) explainFailure(t *testing.T) {
	if !t.Failed() {
		return
	}
	var report strings.Builder
	for _, command := range []string{
		"get pods --all-namespaces --output wide",
		"get events --all-namespaces --field-selector type=Warning",
		"get leases --namespace fission --output yaml",
		"logs --namespace fission --selector svc --all-containers --prefix --tail 1000 --ignore-errors",
	} {
		output, err := w.Kubectl(context.Background(), "", strings.Fields(command)...)
		fmt.Fprintf(&report, "$ kubectl %s\n%s%v\n", command, output, errors.Unwrap(err))
	}
	path := filepath.Join(w.Dir, strings.ReplaceAll(t.Name(), "/", "-")+".log")
	testutil.Check(t, os.WriteFile(path, []byte(report.String()), 0o644))
	t.Logf("the pods, events and roles' logs of this moment are in %s", path)
}

// figure adds a row to the table that ends the run.
func (w *world) figure(t *testing.T, name, format string, values ...any) {
	t.Helper()
	value := fmt.Sprintf(format, values...)
	t.Logf("%s: %s", name, value)
	w.figures = append(w.figures, "| "+name+" | "+value+" |")
}

func (w *world) printFigures() {
	if len(w.figures) > 0 {
		fmt.Printf("\n| Figure | This run |\n|---|---|\n%s\n\n", strings.Join(w.figures, "\n"))
	}
}
