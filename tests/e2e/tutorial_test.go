//go:build linux

package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/manual"
	"nswatch-tests/internal/node"
	"nswatch-tests/internal/testutil"
)

func init() { addStep(withEverythingOn, "Tutorial", (*world).tutorial) }

// tutorial runs the page from the onboarding on, since this run has done its first two steps.
func (w *world) tutorial(t *testing.T) {
	w.command(t, "", "")
	page, dir := testutil.Must(manual.Read("docs/tutorial.md"))(t), t.TempDir()
	page.Blocks = page.Blocks[slices.IndexFunc(page.Blocks, func(b manual.Block) bool { return strings.Contains(b.Code, "create namespace acme") }):]
	for name, program := range map[string]string{"fission": given.cli, "nswatch": node.Command(), "kubectl": testutil.Must(cluster.Tool("kubectl"))(t)} {
		testutil.Check(t, os.Symlink(program, filepath.Join(dir, name)))
	}
	t.Cleanup(func() { testutil.Check(t, w.Terminate(context.Background(), "acme")) })
	script := exec.CommandContext(t.Context(), "bash", "-euxo", "pipefail", "-c", page.Script())
	script.Dir, script.Env = dir, []string{"PATH=" + dir + ":" + os.Getenv("PATH"), "HOME=" + dir, "KUBECONFIG=" + w.Kubeconfig,
		"FISSION_ROUTER_URL=" + routerURL, "PYTHON_IMAGE=" + runtimeImage, "PYTHON_BUILDER=" + builderImage}
	var printed, trace strings.Builder
	script.Stdout, script.Stderr = &printed, &trace
	err := script.Run()
	_, status, _ := strings.Cut(printed.String(), "Tenant:")
	t.Logf("Tenant:%s", status)
	for _, want := range []string{"HTTP/1.1 200 OK", `"Function":"acme/shop"`, "Plan:      small", "2 admitted", "Mi of 1.0Gi", "pods: "} {
		if err != nil || !strings.Contains(printed.String(), want) {
			t.Fatalf("want %q, got %v:\n%.3000s\n%s", want, err, &printed, &trace)
		}
	}
}
