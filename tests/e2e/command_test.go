//go:build linux

package e2e

import (
	"fmt"
	"os/exec"
	"testing"
)

// command returns a way to run Fission's own command in a folder, with a kubeconfig and
// further variables, as NAME=VALUE. It skips the test if the command was not given.
func (w *world) command(t *testing.T, home, kubeconfig string, variables ...string) func(args ...string) (string, error) {
	t.Helper()
	if given.cli == "" {
		w.figure(t, t.Name(), "SKIPPED")
		t.Skip("SKIPPED: this needs FISSION_CLI, the program built from Fission's cmd/fission-cli")
	}
	return func(args ...string) (string, error) {
		command := exec.CommandContext(t.Context(), given.cli, args...)
		command.Dir, command.Env = home, append([]string{"HOME=" + home, "KUBECONFIG=" + kubeconfig}, variables...)
		output, err := command.CombinedOutput()
		if err != nil {
			err = fmt.Errorf("fission %q: %w\n%s", args, err, output)
		}
		return string(output), err
	}
}
