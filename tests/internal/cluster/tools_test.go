package cluster_test

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

// machine has the shell's utilities on its PATH, and only such other programs as a test adds.
type machine struct{ path, assets, cache string }

func newMachine(t *testing.T) machine {
	m := machine{t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "a cache")}
	for _, name := range []string{"bash", "cat", "chmod", "ln", "mkdir", "mktemp", "rm", "sed", "touch"} {
		path, err := exec.LookPath(name)
		testutil.Check(t, err)
		testutil.Check(t, os.Symlink(path, filepath.Join(m.path, name)))
	}
	return m
}

func program(t *testing.T, dir, name, script string) string {
	path := filepath.Join(dir, name)
	testutil.Check(t, os.WriteFile(path, []byte("#!/usr/bin/env bash\n"+script), 0o755))
	return path
}

func (m machine) find(name string) (string, error) {
	command := exec.Command(filepath.Join(cluster.Root(), "tools", "kube-tool"), name)
	command.Env = []string{"PATH=" + m.path, "KUBEBUILDER_ASSETS=" + m.assets, "NSWATCH_TOOLS_DIR=" + m.cache}
	path, err := cluster.Output(command)
	return strings.TrimSpace(path), err
}

func (m machine) finds(t *testing.T, name, want string) {
	t.Helper()
	if got, err := m.find(name); got != want {
		t.Errorf("kube-tool %s = %q, %v; want %q", name, got, err, want)
	}
}

func TestKubeToolPrefersAssetsToPath(t *testing.T) {
	m := newMachine(t)
	m.finds(t, "etcd", program(t, m.path, "etcd", ""))
	m.finds(t, "etcd", program(t, m.assets, "etcd", ""))
}

func TestKubeToolFetchesOnceWithAnyCondaClient(t *testing.T) {
	m := newMachine(t)
	program(t, m.path, "mamba", "exit 1")
	conda := program(t, m.path, "conda", `while [[ $1 != --prefix ]]; do shift; done
		mkdir -p "$2/bin" && touch "$2/bin/etcd" && chmod +x "$2/bin/etcd"`)
	want := filepath.Join(m.cache, "conda", "bin", "etcd")
	m.finds(t, "etcd", want)
	testutil.Check(t, os.Remove(conda))
	m.finds(t, "etcd", want)
}

func TestKubeToolFallsBackToEnvtest(t *testing.T) {
	m := newMachine(t)
	fetched := t.TempDir()
	program(t, fetched, "kube-apiserver", "")
	program(t, m.path, "go", `[[ $2 == *setup-envtest@* ]] && echo "`+fetched+`"`)
	m.finds(t, "kube-apiserver", filepath.Join(m.cache, "bin", "kube-apiserver"))
}

func TestKubeToolSaysWhatToInstall(t *testing.T) {
	_, err := newMachine(t).find("helm")
	if err == nil || !strings.Contains(err.Error(), "put helm on PATH") {
		t.Errorf("err = %v", err)
	}
}

func controlPlane(env []string, args ...string) error {
	command := exec.Command(filepath.Join(cluster.Root(), "tools", "control-plane"), args...)
	command.Env = append(os.Environ(), env...)
	_, err := cluster.Output(command)
	return err
}

func sleeper(t *testing.T) *exec.Cmd {
	command := exec.CommandContext(t.Context(), "sleep", "600")
	testutil.Check(t, command.Start())
	return command
}

func TestDownSparesAProcessThatReusedAnID(t *testing.T) {
	dir, bystander := t.TempDir(), sleeper(t)
	testutil.Check(t, os.WriteFile(filepath.Join(dir, "etcd.pid"), []byte(strconv.Itoa(bystander.Process.Pid)), 0o600))
	testutil.Check(t, controlPlane(nil, "down", dir))
	testutil.Check(t, bystander.Process.Signal(syscall.SIGTERM))
	if err := bystander.Wait(); err == nil || !strings.Contains(err.Error(), "terminated") {
		t.Errorf("the bystander ended with: %v", err)
	}
}

func stopped(dir string) error {
	if left, _ := filepath.Glob(filepath.Join(dir, "[ae]*.pid")); len(left) != 0 {
		return errors.New("still running: " + strings.Join(left, ", "))
	}
	return nil
}

func TestUpOnATakenPortSaysSoAndLeavesNothingRunning(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testutil.Check(t, err)
	defer func() { testutil.Check(t, listener.Close()) }()
	dir := t.TempDir()
	t.Cleanup(func() { testutil.Check(t, controlPlane(nil, "down", dir)) })
	err = controlPlane(nil, "up", dir, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	if err == nil || !strings.Contains(err.Error(), "address already in use") {
		t.Errorf("err = %v", err)
	}
	testutil.Check(t, stopped(dir))
}

func TestControlPlaneEndsWithItsOwner(t *testing.T) {
	dir, owner := filepath.Join(t.TempDir(), "it's here"), sleeper(t)
	t.Cleanup(func() { testutil.Check(t, controlPlane(nil, "down", dir)) })
	testutil.Check(t, controlPlane([]string{"CONTROL_PLANE_OWNER=" + strconv.Itoa(owner.Process.Pid)}, "up", dir))
	if stopped(dir) == nil {
		t.Fatal("nothing runs")
	}
	testutil.Check(t, owner.Process.Kill())
	_ = owner.Wait() // It was killed.
	testutil.Eventually(t, func() error { return stopped(dir) })
}
