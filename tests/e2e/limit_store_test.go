//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"syscall"
	"testing"
	"time"

	"nswatch-tests/e2e/load"
	"nswatch-tests/internal/node"
	"nswatch-tests/internal/testutil"
)

func init() { addStep(withEverythingOn, "SharedLimits", (*world).sharedLimits) }

func (w *world) routers(t *testing.T) []role {
	return slices.DeleteFunc(testutil.Must(w.roles())(t), func(r role) bool { return r.name() != "router" })
}

func (w *world) awaitNoFinding(t *testing.T, name string) {
	t.Helper()
	patiently(t, "the doctor to lose "+name, func() error { return unless(failure(w.Diagnose(name)) != nil, "it has it") })
}

func (w *world) sharedLimits(t *testing.T) {
	const password, rate = "for-the-receiver", 20 // The rate is that of the plan "small".
	store := testutil.Must(w.StartValkey(t.Context(), node.Address, password, false))(t)
	t.Cleanup(store.Close)
	testutil.Check(t, w.Apply(t.Context(), "---\n{apiVersion: v1, kind: Secret, metadata: {name: store, namespace: fission}, stringData: {password: "+password+"}}"))
	use := func(url string) {
		w.installForStrangers(t, "--set", "limits.store.passwordSecret=store,limits.store.url="+url)
		time.Sleep(1500 * time.Millisecond) // A router tries again each second while it may not read the Secret.
	}
	w.edit(t, "spec: {replicas: 3}", "router")
	w.servedTenant(t, "shared-limit")
	c := w.customer(t, "shared-limit")
	plan := w.warm(t, c)
	w.awaitRoles(t)
	testutil.Check(t, w.Nswatch("doctor", c.name).Want(0, "limits-per-router", "3 routers"))
	use("redis://" + store.Address)
	routers := w.routers(t)
	// The runtime's pod may call only the Service, so these calls come from the node.
	admitted := func(t *testing.T, workers int, routers ...role) float64 {
		count := func(duration time.Duration) (calls int) {
			var waits []func() load.Result
			for _, r := range routers {
				waits = append(waits, meanwhile(load.Plan{URL: r.url(8888, "/"+c.name+"/warm"), Token: c.token, Workers: workers, PerSecond: 5 * rate, Duration: duration}.Run))
			}
			for _, wait := range waits {
				result := wait()
				testutil.Check(t, result.Only(http.StatusOK, http.StatusTooManyRequests))
				calls += result.Statuses[http.StatusOK]
			}
			return calls
		}
		count(2 * time.Second) // This uses up the burst.
		return float64(count(5*time.Second)) / 5
	}

	t.Run("Rate", func(t *testing.T) {
		w.setPlan(t, c.name, "small")
		one, many := admitted(t, 1, routers[0]), admitted(t, 4, routers...)
		w.figure(t, "Calls a second that three routers admit under a plan of 20, over one connection; over twelve", "%.1f; %.1f", one, many)
		testutil.Check(t, unless(math.Abs(one/rate-1) <= 0.1 && math.Abs(many/rate-1) <= 0.1, "they are not within 10%%"))
	})
	t.Run("SilentStore", func(t *testing.T) {
		testutil.Check(t, store.Signal(syscall.SIGSTOP))
		got := admitted(t, 4, routers...)
		w.awaitFinding(t, "limit-store-down")
		testutil.Check(t, errors.Join(store.Signal(syscall.SIGCONT), unless(math.Abs(got/3/rate-1) <= 0.1, "three routers admit %.1f calls a second by themselves", got)))
		w.awaitNoFinding(t, "limit-store-down")
	})
	t.Run("ConcurrencyAndAKilledRouter", func(t *testing.T) {
		w.setPlan(t, c.name, "two-at-once")
		through := func(r role, query string) response {
			return sendBy(client, http.MethodGet, r.url(8888, "/"+c.hello+query), tokenHeader, c.token)
		}
		victim := w.role(t, "router")
		others := slices.DeleteFunc(w.routers(t), func(r role) bool { return r.UID == victim.UID })
		for range 2 {
			defer meanwhile(func() response { return through(victim, "?sleep=50s") })()
		}
		w.awaitSleeping(t, c, 2)
		for began := time.Now(); time.Since(began) < 12*time.Second; time.Sleep(time.Second) { // Longer than a permit lasts unless it is renewed.
			testutil.Check(t, errors.Join(through(others[0], "").overLimit(), through(others[1], "").overLimit()))
		}
		killed := w.kill(t, "router")
		patiently(t, "its permits to come back", func() error { return through(others[0], "").from(c.hello) })
		w.awaitRestart(t, killed)
	})
	t.Run("Cost", func(t *testing.T) {
		w.setPlan(t, c.name, "vast")
		plan.Duration = time.Second
		var rates, medians []float64
		for range 5 {
			var results []load.Result
			for _, url := range []string{"", "redis://" + store.Address} {
				use(url)
				results = append(results, c.load(plan))
				testutil.Check(t, results[len(results)-1].Only(http.StatusOK))
			}
			rates = append(rates, float64(results[1].Statuses[http.StatusOK])/float64(results[0].Statuses[http.StatusOK]))
			medians = append(medians, float64(results[1].Median)/float64(results[0].Median))
		}
		w.figure(t, "A warm function with the store against without: calls a second; p50", "%s", fmt.Sprint(spread(rates), "; ", spread(medians)))
	})
}
