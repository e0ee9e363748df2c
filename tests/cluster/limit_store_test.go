package cluster_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"nswatch"
	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

// finds waits until the doctor's JSON has these texts or, for one that begins with "!", lacks it.
func finds(t *testing.T, texts ...string) {
	t.Helper()
	testutil.Eventually(t, func() error {
		p := startCommand(t, operator, "doctor", "--output", "json")
		_ = p.Wait() // It also misses the Deployments of the roles.
		for _, text := range texts {
			if wanted, lacks := strings.CutPrefix(text, "!"); strings.Contains(p.stdout.String(), wanted) == lacks {
				return fmt.Errorf("want %q of %s%s", text, p.stdout, p.stderr)
			}
		}
		return nil
	})
}

func TestRoutersShareTheirLimitsThroughAStoreAndOutlastIt(t *testing.T) {
	const password = "p@ss word"
	store := testutil.Must(plane.StartValkey(t.Context(), "127.0.0.1", password, true))(t)
	t.Cleanup(store.Close)
	authority := testutil.Must(os.ReadFile(filepath.Join(plane.Dir, "certs", "apiserver.crt")))(t)
	useChart(t, fmt.Sprintf(`{plans: {ten: {requestsPerSecond: 0.001, burst: 10}, two: {concurrentCalls: 2}},
  limits: {store: {url: "valkeys://default@%s/3", passwordSecret: store, caSecret: store}}}`, store.Address))
	dropLeases(t, "")
	startProvisioner(t)
	routers := []runningRole{startRole(t, nswatch.RoleRouter), startRole(t, nswatch.RoleRouter), startRole(t, nswatch.RoleRouter)}
	finds(t, "limit-store-down", "names no Secret fission/store with the key password")
	createSecret(t, "store", map[string]string{"password": password + "\n", "ca.crt": string(authority)})
	finds(t, "!limit-store-down", "!limits-per-router")

	tenantOn := func(plan string) nswatch.Call {
		name := newNamespace(t, "tenant")
		testutil.Check(t, plane.PatchLabels(t.Context(), name, map[string]any{"fission.io/managed": "true", planLabelKey: plan}))
		for _, router := range routers {
			router.heard.is(t, name, "added")
		}
		return nswatch.Call{Tenant: name, Function: "f"}
	}
	// Each router gets 40 calls. With `ends` false, those that are admitted go on running.
	admitted := func(call nswatch.Call, ends bool, routers ...runningRole) int {
		var count atomic.Int32
		var callers sync.WaitGroup
		for i := range 40 * len(routers) {
			callers.Go(func() {
				admitter := routers[i%len(routers)].NamespaceManager.(nswatch.CallAdmitter)
				switch verdict, err := admitter.AdmitCall(t.Context(), call); {
				case err == nil && verdict.Status == 0:
					if count.Add(1); ends {
						_ = admitter.FinishCall(verdict.ID, nswatch.CallResult{Status: http.StatusOK})
					}
				case verdict.Status != http.StatusTooManyRequests || verdict.RetryAfter == 0:
					t.Errorf("got %+v, %v", verdict, err)
				}
			})
		}
		callers.Wait()
		return int(count.Load())
	}
	want := func(what string, got, wanted int) {
		t.Helper()
		if got != wanted {
			t.Errorf("%s: %d, want %d", what, got, wanted)
		}
	}
	scripts := func() int {
		stats := testutil.Must(store.Ask(password, "INFO", "commandstats"))(t)
		return testutil.Must(strconv.Atoi(regexp.MustCompile(`cmdstat_eval:calls=(\d+)`).FindStringSubmatch(stats)[1]))(t)
	}
	want("the calls of a burst of 10", admitted(tenantOn("ten"), true, routers...), 10)
	unlimited := tenantOn("")
	before := scripts()
	want("the calls with no plan", admitted(unlimited, true, routers...), 120)
	if asked := scripts() - before; asked >= 60 { // The routers' probes count too.
		t.Errorf("120 calls with no limit ran %d scripts", asked)
	}

	busy := tenantOn("two")
	want("the calls at once", admitted(busy, false, routers[0]), 2)
	want("more in other routers", admitted(busy, false, routers[1:]...), 0)
	testutil.Check(t, routers[0].Close())
	routers = routers[1:]
	routers[0].answers(t, busy, http.StatusOK)

	testutil.Check(t, store.Signal(syscall.SIGSTOP))
	want("the calls of two routers while the store is silent", admitted(tenantOn("ten"), true, routers...), 20)
	finds(t, "limit-store-down")
	testutil.Check(t, store.Signal(syscall.SIGCONT))
	finds(t, "!limit-store-down")
	want("the calls once it is back", admitted(tenantOn("ten"), true, routers...), 10)

	setSettings(t, "{limits: {}}")
	finds(t, "limits-per-router", "each of the 2 routers")
	err := plane.InstallChart(t.Context(), *parse[cluster.Values](t, `limits: {store: {url: "redis://:secret@host"}}`))
	if err == nil || !strings.Contains(err.Error(), "limits.store.passwordSecret") {
		t.Errorf("a password in the URL gets %v", err)
	}
}
