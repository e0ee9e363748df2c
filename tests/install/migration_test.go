package install_test

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/manual"
	"nswatch-tests/internal/testutil"
)

// buildFork gives examples/fork our module by the first commands of docs/migration.md, twice, as an update would.
func (s site) buildFork() (program string) {
	page, err := manual.Read("docs/migration.md")
	testutil.Check(s, err)
	dir, addModule := s.TempDir(), page.Blocks[0].Code
	s.shell(dir, `cp "$EXAMPLES"/fork/*.go "$EXAMPLES"/go.{mod,sum} . && go mod edit -module fork -droprequire nswatch -dropreplace nswatch
		export NSWATCH=$P GOFLAGS="${GOFLAGS:-} -race"
		`+addModule+addModule+`
		test ! -e third_party/nswatch/go && go build -o fork .`)
	return filepath.Join(dir, "fork")
}

// startRole returns a function that reads the role's log. The role must live until the test ends.
func (s site) startRole(program string, args ...string) (log func() string) {
	kubeconfig, err := s.plane.ServiceAccountKubeconfig(s.Context(), cluster.FissionNamespace, "fission-"+args[0])
	testutil.Check(s, err)
	output, err := os.Create(filepath.Join(s.TempDir(), "log"))
	testutil.Check(s, err)
	role := exec.Command(program, args...)
	role.Env, role.Stderr = []string{"KUBECONFIG=" + kubeconfig}, output
	testutil.Check(s, role.Start())
	log = func() string {
		text, _ := os.ReadFile(output.Name())
		return string(text)
	}
	s.Cleanup(func() {
		if err := errors.Join(role.Process.Signal(os.Interrupt), role.Wait(), output.Close()); err != nil || s.Failed() {
			s.Errorf("the %s ended with %v:\n%s", args[0], err, log())
		}
	})
	return log
}

func (s site) kubectlPrints(want string, args ...string) {
	s.Helper()
	testutil.Eventually(s, func() error {
		got, err := s.plane.Kubectl(s.Context(), "", args...)
		if err == nil && strings.TrimSpace(got) != want {
			err = fmt.Errorf("kubectl %v printed %q, want %q", args, got, want)
		}
		return err
	})
}

func (s site) addTenant(name string, packages int) {
	manifest := fmt.Sprintf("---\n{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {fission.io/managed: 'true'}}}\n", name)
	add := func(kind, object string) {
		manifest += fmt.Sprintf("---\n{apiVersion: fission.io/v1, kind: %s, metadata: {name: %s, namespace: %s}}\n", kind, object, name)
	}
	add("Function", "hello")
	add("HTTPTrigger", "hello")
	for i := range packages {
		add("Package", fmt.Sprint("p", i))
	}
	testutil.Check(s, s.plane.Apply(s.Context(), manifest))
}

func migratedForkLosesATenantUnderLoad(s site) {
	// The other tests expect to hear of no tenant but their own.
	defer func() {
		testutil.Check(s, errors.Join(s.plane.Unlabel(s.Context(), "stays"), s.plane.Unlabel(s.Context(), "unlabelled")))
	}()
	program := s.buildFork()
	testutil.Check(s, s.plane.InstallStandInCRDs(s.Context()))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testutil.Check(s, err)
	testutil.Check(s, listener.Close())
	s.startRole(program, "executor")
	s.startRole(program, "router", listener.Addr().String())
	builds := s.startRole(program, "buildermgr")
	answers := func(tenant string, status int) func() error {
		return func() error {
			response, err := http.Get(fmt.Sprintf("http://%s/%s/hello", listener.Addr(), tenant))
			if err == nil && response.Body.Close() == nil && response.StatusCode != status {
				err = fmt.Errorf("%s answers %s, want %d", tenant, response.Status, status)
			}
			return err
		}
	}

	const waitingBuilds = 20
	for _, tenant := range []string{"stays", "deleted", "unlabelled"} {
		s.addTenant(tenant, waitingBuilds)
		testutil.Eventually(s, answers(tenant, http.StatusOK))
		s.kubectlPrints("service/hello", "get", "services", "-n", tenant, "-o", "name")
	}
	var callers sync.WaitGroup
	var isDone atomic.Bool
	defer callers.Wait()
	defer isDone.Store(true)
	callers.Go(func() {
		for !isDone.Load() {
			_ = answers("deleted", http.StatusOK)() // It may answer 404 by now.
			if err := answers("stays", http.StatusOK)(); err != nil {
				s.Error(err)
				return
			}
		}
	})

	testutil.Check(s, errors.Join(s.plane.Terminate(s.Context(), "deleted"), s.plane.Unlabel(s.Context(), "unlabelled")))
	for _, tenant := range []string{"deleted", "unlabelled"} {
		testutil.Eventually(s, answers(tenant, http.StatusNotFound))
		testutil.Eventually(s, func() error {
			if ended := strings.Count(builds(), tenant+" is no longer a tenant"); ended != waitingBuilds {
				return fmt.Errorf("%d of the builds in %s have ended", ended, tenant)
			}
			return nil
		})
	}
	s.kubectlPrints("", "get", "services", "-n", "unlabelled", "-o", "name")

	// The roles still work: a waiting build ends once it has a builder, and a tenant comes back.
	testutil.Check(s, s.plane.Apply(s.Context(), `---
{apiVersion: v1, kind: Pod, metadata: {name: builder, namespace: stays},
  spec: {serviceAccountName: fission-builder, containers: [{name: builder, image: none}]}}`))
	s.kubectlPrints("succeeded", "get", "package", "p0", "-n", "stays", "-o", "jsonpath={.status.buildstatus}")
	testutil.Check(s, s.plane.Label(s.Context(), "unlabelled"))
	testutil.Eventually(s, answers("unlabelled", http.StatusOK))
}
