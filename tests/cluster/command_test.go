package cluster_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"nswatch-tests/internal/cluster"
)

// process is a running nswatch command.
type process struct {
	*exec.Cmd
	stdout, stderr *lockedBuffer
}

func startCommand(t *testing.T, a account, args ...string) process {
	t.Helper()
	program := os.Getenv("NSWATCH_BIN")
	if program == "" {
		program = filepath.Join(cluster.Root(), "build", "bin", "nswatch")
	}
	kubeconfig, err := plane.ServiceAccountKubeconfig(t.Context(), a.namespace, a.name)
	check(t, err)
	ctx, cancel := context.WithTimeout(context.Background(), 2*cluster.Patience)
	p := process{exec.CommandContext(ctx, program, append(args, "--kubeconfig", kubeconfig)...), shownOnFailure(t, "stdout"), shownOnFailure(t, "stderr")}
	p.Stdout, p.Stderr = p.stdout, p.stderr
	t.Cleanup(func() {
		cancel()
		_ = p.Wait() // It was killed, or the test has looked at its exit.
	})
	if err := p.Start(); err != nil {
		t.Fatalf("%v: run `make build`, or set NSWATCH_BIN", err)
	}
	return p
}

func (p process) endsQuietlyOn(t *testing.T, signal os.Signal) {
	t.Helper()
	check(t, p.Process.Signal(signal))
	if err := p.Wait(); err != nil {
		t.Errorf("after %v: %v", signal, err)
	}
}

type watchLine struct {
	Event, Name, UID, Reason string
	Time                     time.Time
}

func TestWatchCommandPrintsALineOfJSONPerEvent(t *testing.T) {
	useChart(t, standardValues)
	first := createNamespace(t, "first", tenantLabel)
	p := startCommand(t, routerAccount, "watch", "--output", "json")
	read := 0
	expect := func(want watchLine) {
		t.Helper()
		var lines []string
		eventually(t, func() error {
			if lines = strings.Split(p.stdout.String(), "\n"); len(lines) < read+2 {
				return fmt.Errorf("no line for %+v", want)
			}
			return nil
		})
		var got watchLine
		check(t, json.Unmarshal([]byte(lines[read]), &got))
		if want.Time = got.Time; got != want || got.Time.IsZero() {
			t.Fatalf("line %d = %s, want %+v", read+1, lines[read], want)
		}
		read++
	}
	expect(watchLine{Event: "added", Name: "first", UID: string(first.UID)})
	expect(watchLine{Event: "synced"})
	second := createNamespace(t, "second", tenantLabel)
	expect(watchLine{Event: "added", Name: "second", UID: string(second.UID)})
	check(t, plane.Unlabel(t.Context(), "first"))
	expect(watchLine{Event: "removed", Name: "first", UID: string(first.UID), Reason: "unlabelled"})
	check(t, plane.DeleteNamespace(t.Context(), "second"))
	expect(watchLine{Event: "removed", Name: "second", UID: string(second.UID), Reason: "terminating"})
	p.endsQuietlyOn(t, os.Interrupt)
}

func TestProvisionCommandServesACustomInstallation(t *testing.T) {
	useChart(t, customValues)
	// Run what the chart's Deployment would run, as whom it would.
	spec, err := plane.Kubectl(t.Context(), "", "get", "deployment/nswatch-provisioner", "--namespace=faas",
		"--output=jsonpath={.spec.template.spec.serviceAccountName} {.spec.template.spec.containers[0].args[*]}")
	check(t, err)
	words := strings.Fields(spec)
	p := startCommand(t, account{"faas", words[0]}, words[1:]...)

	bystander := newTenant(t)
	tenant := newCustomTenant(t)
	gateway, executor := account{"faas", "gateway"}, account{"faas", "fission-executor"}
	gateway.can(t, tenant, "watch httptriggers.fission.io")
	executor.can(t, tenant, "create deployments.apps")
	waitForBindings(t, tenant, boundRoles-1)
	waitForBindings(t, bystander, 0)
	account{"faas", "fission-kafka"}.cannot(t, tenant, "get packages.fission.io")
	executor.cannot(t, tenant, "create rolebindings.rbac.authorization.k8s.io, create serviceaccounts")

	// informers.mode is namespaced, which leaves only the pruner reading everywhere.
	gateway.cannot(t, "", "list httptriggers.fission.io")
	executor.cannot(t, "", "list pods")
	account{"faas", "fission-storagesvc"}.can(t, "", "list packages.fission.io")

	provisioner := clientOf(t, "faas", words[0])
	wantRefusal(t, "an account outside a tenant", tryAccount(t, provisioner, bystander, "fission-fetcher"), notATenant)
	wantRefusal(t, "an account beside Fission", tryAccount(t, provisioner, "faas", "fission-fetcher"), reserved)

	check(t, plane.PatchLabels(t.Context(), tenant, map[string]any{"example.com/tenant": nil}))
	waitForBindings(t, tenant, 0)
	p.endsQuietlyOn(t, syscall.SIGTERM)
}

func TestProvisionCommandRefusesAnInvalidProfile(t *testing.T) {
	useChart(t, customValues)
	profile := filepath.Join(t.TempDir(), "profile.json")
	check(t, os.WriteFile(profile, []byte(profileWith(`"isolation": {"podSecurity": "strict"}`)), 0o600))
	p := startCommand(t, account{"faas", "nswatch-provisioner"}, "provision", "--profile", profile)
	if err := p.Wait(); p.ProcessState.ExitCode() <= 0 || !strings.Contains(p.stderr.String(), "podSecurity") {
		t.Errorf("want a failure that names podSecurity, got: %v", err)
	}
}
