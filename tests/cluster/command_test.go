package cluster_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

// process is a running nswatch command.
type process struct {
	*exec.Cmd
	stdout, stderr *lockedBuffer
}

func commandPath() string {
	return cmp.Or(os.Getenv("NSWATCH_BIN"), filepath.Join(cluster.Root(), "build", "bin", "nswatch"))
}

// operator stands for the cluster's administrator.
var operator account

func startCommand(t *testing.T, a account, args ...string) process {
	t.Helper()
	kubeconfig := plane.Kubeconfig
	if a != operator {
		var err error
		kubeconfig, err = plane.ServiceAccountKubeconfig(t.Context(), a.namespace, a.name)
		testutil.Check(t, err)
	}
	return start(t, commandPath(), append(args, "--kubeconfig", kubeconfig)...)
}

func start(t *testing.T, program string, args ...string) process {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 2*cluster.Patience)
	p := process{exec.CommandContext(ctx, program, args...), shownOnFailure(t, "stdout"), shownOnFailure(t, "stderr")}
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
	testutil.Check(t, p.Process.Signal(signal))
	if err := p.Wait(); err != nil {
		t.Errorf("after %v: %v", signal, err)
	}
}

// exits waits for this exit code, and decodes the output into result unless that is nil.
func (p process) exits(t *testing.T, code int, result any) {
	t.Helper()
	if err := p.Wait(); p.ProcessState.ExitCode() != code {
		t.Fatalf("%q: %v, want the exit code %d", p.Args, err, code)
	}
	if result != nil {
		testutil.Check(t, json.Unmarshal([]byte(p.stdout.String()), result))
	}
}

type watchLine struct {
	Event, Name, UID, Reason string
	Time                     time.Time
}

func TestWatchCommandPrintsALineOfJSONPerEvent(t *testing.T) {
	useChart(t, defaultValues)
	first := createNamespace(t, "first", tenantLabel)
	p := startCommand(t, routerAccount, "watch", "--output", "json")
	read := 0
	expect := func(want watchLine) {
		t.Helper()
		var lines []string
		testutil.Eventually(t, func() error {
			if lines = strings.Split(p.stdout.String(), "\n"); len(lines) < read+2 {
				return fmt.Errorf("no line for %+v", want)
			}
			return nil
		})
		var got watchLine
		testutil.Check(t, json.Unmarshal([]byte(lines[read]), &got))
		if want.Time = got.Time; got != want || got.Time.IsZero() {
			t.Fatalf("line %d = %s, want %+v", read+1, lines[read], want)
		}
		read++
	}
	expect(watchLine{Event: "added", Name: "first", UID: string(first.UID)})
	expect(watchLine{Event: "synced"})
	second := createNamespace(t, "second", tenantLabel)
	expect(watchLine{Event: "added", Name: "second", UID: string(second.UID)})
	testutil.Check(t, plane.Unlabel(t.Context(), "first"))
	expect(watchLine{Event: "removed", Name: "first", UID: string(first.UID), Reason: "unlabelled"})
	testutil.Check(t, plane.DeleteNamespace(t.Context(), "second"))
	expect(watchLine{Event: "removed", Name: "second", UID: string(second.UID), Reason: "terminating"})
	p.endsQuietlyOn(t, os.Interrupt)
}

// The command gets a /var/run of its own, holding what the kubelet would mount.
func TestCommandFindsTheClusterFromInsideAPod(t *testing.T) {
	private := []string{"--user", "--map-root-user", "--mount", "sh", "-ec"}
	const mount = "mount -t tmpfs none /var/run"
	if output, err := exec.Command("unshare", append(private, mount)...).CombinedOutput(); err != nil {
		t.Skipf("SKIPPED: in-cluster configuration needs a private mount namespace: %v: %s", err, output)
	}
	useChart(t, defaultValues)
	tenant := newTenant(t)
	token := filepath.Join(t.TempDir(), "token")
	testutil.Check(t, os.WriteFile(token, []byte(configOf(t, fissionNS, "fission-executor").BearerToken), 0o600))
	port := plane.Admin.Host[strings.LastIndex(plane.Admin.Host, ":")+1:]
	p := start(t, "unshare", append(private, mount+`
		pod=/var/run/secrets/kubernetes.io/serviceaccount
		mkdir -p $pod && cp "$1" $pod/token && cp "$2" $pod/ca.crt && printf fission >$pod/namespace
		exec env -i KUBERNETES_SERVICE_HOST=127.0.0.1 KUBERNETES_SERVICE_PORT="$3" "$4" provision`,
		"sh", token, plane.Admin.CAFile, port, commandPath())...)
	waitForBindings(t, tenant, boundRoles)
	p.endsQuietlyOn(t, os.Interrupt)
}

type statusRow struct {
	Name, State string
	Provisioned bool
	Lacking     []string
}

func TestStatusAndWaitTellWhetherATenantIsProvisioned(t *testing.T) {
	useChart(t, defaultValues)
	waiting := startCommand(t, executorAccount, "wait", "awaited", "--output", "json")
	m := startProvisioner(t)
	createNamespace(t, "awaited", tenantLabel)
	var row statusRow
	waiting.exits(t, 0, &row)
	if got := len(ourBindings(t, "awaited")); row.Name != "awaited" || !row.Provisioned || got != boundRoles {
		t.Errorf("wait said %+v with %d bindings there", row, got)
	}

	damaged, dying := provisionedTenant(t, m), newNamespace(t, "dying")
	stop(t, m)
	testutil.Check(t, plane.Client.RbacV1().RoleBindings(damaged).Delete(t.Context(), "nswatch-router", metav1.DeleteOptions{}))
	testutil.Check(t, plane.Label(t.Context(), dying))
	testutil.Check(t, plane.Terminate(t.Context(), dying))
	labelForNow(t, "kube-system")
	var status struct{ Tenants []statusRow }
	startCommand(t, executorAccount, "status", "--output", "json").exits(t, 0, &status)
	want := fmt.Sprint([]statusRow{
		{"awaited", "provisioned", true, nil},
		{dying, "terminating", false, nil},
		{"kube-system", "refused", false, nil},
		{damaged, "pending", false, []string{"RoleBinding nswatch-router"}},
	})
	if got := fmt.Sprint(status.Tenants); got != want {
		t.Errorf("status:\n got %s\nwant %s", got, want)
	}

	for name, reason := range map[string]string{damaged: "nswatch-router", dying: "terminating", "kube-system": "cannot be a tenant", "absent": "does not exist"} {
		p := startCommand(t, executorAccount, "wait", name, "--timeout", "0s")
		if p.exits(t, 1, nil); !strings.Contains(p.stderr.String(), reason) {
			t.Errorf("wait %s does not say %q", name, reason)
		}
	}
}
