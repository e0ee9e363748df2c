package stored_test

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

func TestTheFlagsOfThePort(t *testing.T) {
	help := output(t, "go", "run", "nswatch/cmd/nswatch-port", "--help")
	for _, flag := range []string{"  --dry-run ", "  --check ", "  --module DIR "} {
		if !strings.Contains(help, flag) {
			t.Errorf("the help lacks %q", flag)
		}
	}
}

// testCommands needs the tenant acme, with this UID, to be provisioned.
func testCommands(t *testing.T, plane *cluster.Cluster, uid string) {
	ctx, cancel := context.WithTimeout(t.Context(), cluster.Patience)
	defer cancel()
	program := cmp.Or(os.Getenv("NSWATCH_BIN"), filepath.Join(cluster.Root(), "build", "bin", "nswatch"))
	kubeconfig, err := plane.ServiceAccountKubeconfig(ctx, "fission", "fission-executor")
	testutil.Check(t, err)
	command := func(kubeconfig, line string) *exec.Cmd {
		command := exec.CommandContext(ctx, program, append(strings.Fields(line), "--kubeconfig", kubeconfig, "--fission-namespace", "fission")...)
		command.Stderr = t.Output()
		return command
	}
	run := func(kubeconfig, line string, exit int, result any) {
		t.Helper()
		command := command(kubeconfig, line)
		out, err := command.Output()
		if command.ProcessState.ExitCode() != exit {
			t.Fatalf("nswatch %s: %v, want the exit %d", line, err, exit)
		}
		if result != nil {
			testutil.Check(t, json.Unmarshal(out, result))
		}
	}
	has := func(got, want object) {
		t.Helper()
		if err := testutil.Holds(got, want); err != nil {
			t.Error(err)
		}
	}

	provisioned := object{"name": "acme", "uid": uid, "provisioned": true, "state": "provisioned"}
	var row object
	run(kubeconfig, "wait acme --timeout 50s --context local --selector fission.io/managed=true --output json --verbose", 0, &row)
	has(row, provisioned)
	if lacking, isList := row["lacking"].([]any); !isList || len(lacking) > 0 {
		t.Errorf("want an empty list of what is lacking: %v", row)
	}
	var status, doctor object
	run(kubeconfig, "status -l fission.io/managed=true -o json -v", 0, &status)
	has(status["tenants"].([]any)[0].(object), provisioned)
	run(kubeconfig, "status --output text", 0, nil)
	run(kubeconfig, "wait absent --timeout 0s", 1, nil)
	run(kubeconfig, "wait Not-A-Name", 2, nil)
	for shell := range strings.FieldsSeq("bash zsh fish elvish powershell") {
		run(kubeconfig, "completions "+shell, 0, nil)
	}
	has(object{"version": output(t, program, "--version")}, object{"version": "...nswatch "})

	run(plane.Kubeconfig, "doctor absent -o json", 1, &doctor)
	findings := map[any]object{}
	for _, finding := range doctor["findings"].([]any) {
		findings[finding.(object)["check"]] = finding.(object)
	}
	has(findings["missing-namespace"], object{"namespace": "absent"})
	nonEmpty(t, findings["missing-namespace"], "message", "fix")

	// A bad argument would be 2: these are accepted, and only the profile is not there.
	run(kubeconfig, "provision --profile testdata/absent.json --removal track-only", 1, nil)
	run(kubeconfig, "provision --profile testdata/absent.json --removal dispatch-remove", 1, nil)

	watch := command(kubeconfig, "watch -o json")
	lines, err := watch.StdoutPipe()
	testutil.Check(t, err)
	testutil.Check(t, watch.Start())
	events := json.NewDecoder(lines)
	for _, want := range []object{
		{"event": "added", "name": "acme", "uid": uid, "reason": ""},
		{"event": "synced", "name": "", "uid": "", "reason": ""},
	} {
		var event object
		testutil.Check(t, events.Decode(&event))
		has(event, want)
		nonEmpty(t, event, "time")
	}
	testutil.Check(t, watch.Process.Signal(syscall.SIGTERM))
	testutil.Check(t, watch.Wait())
}

func nonEmpty(t *testing.T, object map[string]any, keys ...string) {
	t.Helper()
	for _, key := range keys {
		if value, _ := object[key].(string); value == "" {
			t.Errorf("%v has no %s", object, key)
		}
	}
}
