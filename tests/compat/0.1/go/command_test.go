package compat_test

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
)

// testCommands needs the tenant acme, with this UID, to be provisioned.
func testCommands(t *testing.T, plane *cluster.Cluster, uid string) {
	ctx, cancel := context.WithTimeout(t.Context(), cluster.Patience)
	defer cancel()
	program := cmp.Or(os.Getenv("NSWATCH_BIN"), filepath.Join(cluster.Root(), "build", "bin", "nswatch"))
	kubeconfig, err := plane.ServiceAccountKubeconfig(ctx, "fission", "fission-executor")
	must(t, err)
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
			must(t, json.Unmarshal(out, result))
		}
	}
	type object = map[string]any
	has := func(got, want object) {
		t.Helper()
		for key, value := range want {
			same(t, object{key: got[key]}, object{key: value})
		}
	}

	provisioned := object{"name": "acme", "uid": uid, "provisioned": true, "state": "provisioned", "lacking": []any{}}
	var row object
	run(kubeconfig, "wait acme --timeout 50s --context local --selector fission.io/managed=true --output json --verbose", 0, &row)
	has(row, provisioned)
	var status, doctor object
	run(kubeconfig, "status -l fission.io/managed=true -o json -v", 0, &status)
	has(status["tenants"].([]any)[0].(object), provisioned)
	run(kubeconfig, "status --output text", 0, nil)
	run(kubeconfig, "wait absent --timeout 0s", 1, nil)
	run(kubeconfig, "wait Not-A-Name", 2, nil)
	for shell := range strings.FieldsSeq("bash zsh fish elvish powershell") {
		run(kubeconfig, "completions "+shell, 0, nil)
	}
	mentions(t, "the version", output(t, program, "--version"), "nswatch ")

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
	must(t, err)
	must(t, watch.Start())
	events := json.NewDecoder(lines)
	for _, want := range []object{
		{"event": "added", "name": "acme", "uid": uid, "reason": ""},
		{"event": "synced", "name": "", "uid": "", "reason": ""},
	} {
		var event object
		must(t, events.Decode(&event))
		has(event, want)
		nonEmpty(t, event, "time")
	}
	must(t, watch.Process.Signal(syscall.SIGTERM))
	must(t, watch.Wait())
}

func nonEmpty(t *testing.T, object map[string]any, keys ...string) {
	t.Helper()
	for _, key := range keys {
		if value, _ := object[key].(string); value == "" {
			t.Errorf("%v has no %s", object, key)
		}
	}
}
