// Package install_test builds programs outside the checkout against the
// installed files, and runs each against a real API server.
package install_test

import (
	"bufio"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

type site struct {
	*testing.T
	plane      *cluster.Cluster
	prefix     string
	kubeconfig string
}

// shell runs a script in dir, offline, with only the installed files to go by.
func (s site) shell(dir, script string) {
	s.Helper()
	command := exec.Command("bash", "-euc", script)
	command.Dir = dir
	command.Env = append(os.Environ(), "P="+s.prefix, "EXAMPLES="+filepath.Join(cluster.Root(), "examples"),
		"PKG_CONFIG_PATH="+s.prefix+"/lib/pkgconfig", "KUBECONFIG=/nonexistent", "GOPROXY=off", "GOSUMDB=off")
	if output, err := command.CombinedOutput(); err != nil {
		s.Fatalf("%s: %v\n%s", script, err, output)
	}
}

// watches expects a program to report a label coming and going, and to end cleanly.
func (s site) watches(program *exec.Cmd) {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), 2*time.Minute)
	defer cancel()
	if program.Env == nil {
		program.Env = append(os.Environ(), "KUBECONFIG="+s.kubeconfig, "LD_LIBRARY_PATH="+s.prefix+"/lib")
	}
	program.Stderr = s.Output()
	stdout, err := program.StdoutPipe()
	testutil.Check(s, err)
	testutil.Check(s, program.Start())
	context.AfterFunc(ctx, func() { _ = program.Process.Kill() })

	lines := bufio.NewScanner(stdout)
	expect := func(err error, want string) {
		s.Helper()
		if testutil.Check(s, err); !lines.Scan() || lines.Text() != want {
			s.Fatalf("got %q, want %q", lines.Text(), want)
		}
	}
	expect(s.plane.Label(ctx, "tenant"), "added tenant")
	expect(s.plane.Unlabel(ctx, "tenant"), "removed tenant")
	testutil.Check(s, errors.Join(program.Process.Signal(os.Interrupt), program.Wait()))
}

func (s site) need(program string) {
	if _, err := exec.LookPath(program); err != nil {
		s.Skipf("SKIPPED: this test needs %s", program)
	}
}

func (s site) run(name string, test func(site)) {
	s.Run(name, func(t *testing.T) {
		s.T = t
		test(s)
	})
}

// newModule makes examples/watch a module of its own that uses the installed one.
func (s site) newModule() (dir string) {
	dir = s.TempDir()
	s.shell(dir, `cp "$EXAMPLES/watch/main.go" . && go mod init outside
		go mod edit -require nswatch@v0.0.0 -replace "nswatch=$P/share/nswatch/go" && go list -mod=mod -deps . >/dev/null`)
	return dir
}

func newSite(t *testing.T) site {
	s := site{T: t, prefix: t.TempDir()}
	var err error
	s.plane, err = cluster.Start(cluster.Options{})
	testutil.Check(s, err)
	t.Cleanup(func() { testutil.Check(s, s.plane.Close()) })
	testutil.Check(s, s.plane.InstallChart(t.Context(), nil))
	_, err = s.plane.CreateNamespace(t.Context(), "tenant", nil)
	testutil.Check(s, err)
	s.kubeconfig, err = s.plane.ServiceAccountKubeconfig(t.Context(), "fission", "fission-router")
	testutil.Check(s, err)
	// A new module reads the go.mod of dependencies that a build of ours never fetches.
	for _, module := range []string{"go", "examples"} {
		download := exec.Command("go", "-C", filepath.Join(cluster.Root(), module), "mod", "download")
		download.Stderr = s.Output()
		testutil.Check(s, download.Run())
	}
	return s
}

func TestInstalledFiles(t *testing.T) {
	s := newSite(t)
	s.shell(cluster.Root(), `make install PREFIX="$P"`)

	s.run("the commands run", func(s site) {
		s.shell(s.prefix, `bin/nswatch --version && bin/nswatch-port --help`)
	})
	s.run("packed as a release", packedBuild)
	s.run("C, shared and static", func(s site) {
		s.need("pkg-config")
		dir := s.TempDir()
		s.shell(dir, `cc -std=c99 -Wall -Wextra -Werror "$EXAMPLES/c/watch.c" $(pkg-config --cflags --libs nswatch) -o shared
			cc -static "$EXAMPLES/c/watch.c" $(pkg-config --static --cflags --libs nswatch) -o static`)
		s.watches(exec.Command(dir + "/shared"))
		s.shell(dir, `cc "$EXAMPLES/c/watch.c" $(pkg-config --cflags --libs nswatch) -Wl,-rpath,"$P/lib" -o found && ldd found | grep -F "$P/lib"`)
		s.watches(exec.Command(dir + "/static"))
		s.shell(dir, `cc -std=c99 -Wall -Wextra -Wconversion -Werror -c "$EXAMPLES/c/manual.c" $(pkg-config --cflags nswatch)`)
	})
	s.run("Python", func(s site) {
		s.need("python3")
		s.watches(exec.Command("python3", filepath.Join(cluster.Root(), "examples/python/watch.py")))
	})
	s.run("the migrated fork", migratedForkLosesATenantUnderLoad)

	module := s.newModule()
	// -race reuses the dependencies that the tests compiled.
	s.shell(module, `go build -race -o with .`)
	s.run("Go", func(s site) { s.watches(exec.Command(module + "/with")) })
	s.run("Go, vendored and static, resolves a host name in an empty root", func(s site) {
		s.shell(module, `go mod vendor && rm -r "$P/share/nswatch/go" && mkdir -p root/etc
			go build -tags netgo,osusergo -ldflags '-linkmode external -extldflags -static' -o root/watch .
			echo '127.0.0.1 cluster.test' >root/etc/hosts`)
		config, err := clientcmd.LoadFromFile(s.kubeconfig)
		testutil.Check(s, err)
		for _, named := range config.Clusters {
			if named.CertificateAuthority != "" {
				named.CertificateAuthorityData, err = os.ReadFile(named.CertificateAuthority)
				testutil.Check(s, err)
			}
			named.CertificateAuthority, named.TLSServerName = "", "127.0.0.1"
			named.Server = strings.Replace(named.Server, "127.0.0.1", "cluster.test", 1)
		}
		testutil.Check(s, clientcmd.WriteToFile(*config, module+"/root/kubeconfig"))
		if os.Geteuid() != 0 {
			s.Skip("SKIPPED: the static program was built, but only root can run it in an empty root")
		}
		program := exec.Command("/watch")
		program.Dir, program.Env = "/", []string{"KUBECONFIG=/kubeconfig"}
		program.SysProcAttr = &syscall.SysProcAttr{Chroot: module + "/root"}
		s.watches(program)
	})
}
