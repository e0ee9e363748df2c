//go:build linux

package node

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"nswatch-tests/internal/cluster"
)

func requireError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func TestWithoutRootItSaysSo(t *testing.T) {
	// A copy, since another user may be unable to read the checkout.
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(filepath.Join(cluster.Root(), "tools"))); err != nil {
		t.Fatal(err)
	}
	command := exec.Command(filepath.Join(dir, "node"), "up", filepath.Join(dir, "new"))
	command.Dir = dir
	if os.Geteuid() == 0 {
		if err := os.Chmod(filepath.Dir(dir), 0o755); err != nil {
			t.Fatal(err)
		}
		command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	}
	requireError(t, run(command), "it needs root")
}

func TestRunWithNoNodeSaysSo(t *testing.T) {
	requireError(t, Tool("node", "run", t.TempDir(), "true"), "run 'node up' first")
}

func TestFissionOnNodeNamesAWrongCheckout(t *testing.T) {
	requireError(t, Tool("fission-on-node", t.TempDir(), t.TempDir(), "bundle", "fetcher"), "has no charts/fission-all")
}
