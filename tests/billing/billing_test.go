// Package billing_test runs examples/billing as a process, against a real API
// server and under an account of the chart, and kills it again and again.
package billing_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch"
	"nswatch-tests/internal/cluster"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type rig struct {
	*testing.T
	plane                            *cluster.Cluster
	program, kubeconfig, ledger, log string
	// kept is the ledger's whole entries when it was last read.
	kept []byte
}

func newRig(t *testing.T) *rig {
	dir := t.TempDir()
	r := &rig{T: t, program: filepath.Join(dir, "billing"), ledger: filepath.Join(dir, "ledger"), log: filepath.Join(dir, "log")}
	build := exec.Command("go", "build", "-o", r.program, "./billing")
	build.Dir, build.Stderr = filepath.Join(cluster.Root(), "examples"), t.Output()
	must(t, build.Run())

	var err error
	r.plane, err = cluster.Start(cluster.Options{})
	must(t, err)
	t.Cleanup(func() { must(t, r.plane.Close()) })
	must(t, r.plane.InstallChart(t.Context(), nil))
	r.kubeconfig, err = r.plane.ServiceAccountKubeconfig(t.Context(), cluster.FissionNamespace, "fission-timer")
	must(t, err)
	return r
}

// start returns the function that ends the process with a signal.
func (r *rig) start() func(syscall.Signal) error {
	log, err := os.Create(r.log)
	must(r.T, err)
	command := exec.CommandContext(r.Context(), r.program, "-kubeconfig", r.kubeconfig, r.ledger)
	command.Stderr = log
	must(r.T, errors.Join(command.Start(), log.Close()))
	return func(signal syscall.Signal) error { return errors.Join(command.Process.Signal(signal), command.Wait()) }
}

func (r *rig) kill(stop func(syscall.Signal) error) {
	r.Helper()
	if err := stop(syscall.SIGKILL); err == nil || err.Error() != "signal: killed" {
		r.Fatalf("it ended before it was killed: %v\n%s", err, r.read(r.log))
	}
}

func (r *rig) read(path string) []byte {
	text, err := os.ReadFile(path)
	if !errors.Is(err, os.ErrNotExist) {
		must(r.T, err)
	}
	return text
}

// accounts audits the ledger, and maps each open account's name to its UID.
func (r *rig) accounts() map[string]string {
	text := r.read(r.ledger)
	text = text[:bytes.LastIndexByte(text, '\n')+1]
	if !bytes.HasPrefix(text, r.kept) {
		r.Fatalf("history was rewritten, from:\n%s\nto:\n%s", r.kept, text)
	}
	r.kept = text
	open := map[string]string{}
	for line := range bytes.Lines(text) {
		var e struct{ Event, Name, UID string }
		must(r.T, json.Unmarshal(line, &e))
		switch {
		case e.Event == "open" && open[e.Name] == "":
			open[e.Name] = e.UID
		case e.Event == "close" && open[e.Name] == e.UID:
			delete(open, e.Name)
		default:
			r.Fatalf("%s is out of turn in:\n%s", line, text)
		}
	}
	return open
}

func (r *rig) waitUntilRight() {
	r.Helper()
	must(r.T, cluster.Eventually(r.Context(), func() error {
		list, err := r.plane.Client.CoreV1().Namespaces().List(r.Context(), metav1.ListOptions{LabelSelector: nswatch.ManagedNamespaceLabelSelector()})
		if err != nil {
			return err
		}
		want := map[string]string{}
		for _, namespace := range list.Items {
			want[namespace.Name] = string(namespace.UID)
		}
		if got := r.accounts(); !maps.Equal(got, want) {
			return fmt.Errorf("the open accounts are %v, want %v\n%s", got, want, r.read(r.log))
		}
		return nil
	}))
}

func (r *rig) create(name string) {
	_, err := r.plane.CreateNamespace(r.Context(), name, map[string]string{nswatch.ManagedNamespaceLabelKey: nswatch.ManagedNamespaceLabelValue})
	must(r.T, err)
}

func (r *rig) recreate(name string) {
	must(r.T, r.plane.DeleteNamespace(r.Context(), name))
	r.create(name)
}

func TestTheLedgerStaysRightAcrossKills(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	names := []string{"stays", "unlabelled", "deleted", "recreated"}
	for _, name := range names {
		r.create(name)
	}
	stop := r.start()
	r.waitUntilRight()
	r.kill(stop)

	t.Log("while it is down, tenants change, its last line is torn, and the API server goes")
	must(t, r.plane.Unlabel(ctx, "unlabelled"))
	must(t, r.plane.DeleteNamespace(ctx, "deleted"))
	r.recreate("recreated")
	r.create("new")
	must(t, os.WriteFile(r.ledger, append(r.read(r.ledger), `{"time":"2026-01-`...), 0o600))
	must(t, r.plane.StopAPIServer())
	stop = r.start()
	must(t, cluster.Eventually(ctx, func() error {
		if log := string(r.read(r.log)); !strings.Contains(log, "refused") {
			return fmt.Errorf("it does not say that the API server is down: %q", log)
		}
		return nil
	}))
	if open := r.accounts(); len(open) != len(names) {
		t.Fatalf("with no API server, the open accounts became %v", open)
	}
	must(t, r.plane.StartAPIServer())
	r.waitUntilRight()
	if entries := bytes.Count(r.kept, []byte("\n")); entries != len(names)+5 {
		t.Fatalf("want three closes and two opens more, got:\n%s", r.kept)
	}

	t.Log("it is killed as it starts, catches up and writes")
	random := rand.New(rand.NewPCG(1, 2))
	names = []string{"unlabelled", "recreated", "new"}
	for range 30 {
		for range random.IntN(12) {
			switch name := names[random.IntN(len(names))]; random.IntN(5) {
			case 0:
				r.recreate(name)
			case 1, 2:
				must(t, r.plane.Label(ctx, name))
			default:
				must(t, r.plane.Unlabel(ctx, name))
			}
		}
		r.kill(stop)
		r.accounts()
		stop = r.start()
	}
	r.create("last")
	r.waitUntilRight()
	must(t, stop(syscall.SIGTERM))
	if count := bytes.Count(r.kept, []byte(`"stays"`)); count != 1 {
		t.Errorf("a tenant that never changed has %d entries", count)
	}
	t.Logf("%d entries", bytes.Count(r.kept, []byte("\n")))
}
