package soak

import (
	"cmp"
	"fmt"
	"log"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"nswatch"
	"nswatch-tests/internal/cluster"
	"nswatch-tests/internal/testutil"
)

const (
	// A round is churn, a kill of the API server, more churn, and a comparison.
	halfRound = 3 * time.Second
	// The first rounds grow the thread pools and buffers, with each kind of kill.
	warmUpRounds = 2
	leastRounds  = warmUpRounds + 4
)

func TestMain(m *testing.M) {
	if os.Getenv(hostVariable) == "" {
		os.Exit(m.Run())
	}
	if err := serve(); err != nil {
		log.Fatal(err)
	}
}

func TestSoak(t *testing.T) {
	if os.Getenv("NSWATCH_SOAK") == "" {
		t.Skip("SKIPPED: the soak takes minutes. Run it with `make soak`")
	}
	duration, err := time.ParseDuration(cmp.Or(os.Getenv("SOAK_DURATION"), "2m"))
	if err != nil || duration <= 0 {
		t.Fatalf("SOAK_DURATION is %q: set it to a duration such as 90s or 8h", os.Getenv("SOAK_DURATION"))
	}
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("SOAK_SEED"), "1"), 10, 64)
	if err != nil {
		t.Fatalf("SOAK_SEED is %q: set it to a whole number", os.Getenv("SOAK_SEED"))
	}
	fmt.Printf("seed %d, for %v and at least %d rounds, of which %d warm up\n", seed, duration, leastRounds, warmUpRounds)

	plane, h := setUp(t, seed)
	changes := &churn{t: t, plane: plane, random: rand.New(rand.NewPCG(seed, 0)), counts: map[string]int{}}
	fmt.Printf("%5s %7s %7s %8s", "round", "changes", "tenants", "bindings")
	for _, resource := range resources {
		fmt.Printf(" %10s", resource.name)
	}
	fmt.Println()

	var samples []usage
	for end := time.Now().Add(duration); time.Now().Before(end) || len(samples) < leastRounds; {
		changes.run(halfRound)
		kill(t, h, changes, len(samples)%2 == 1)
		changes.run(halfRound)

		var found *truth
		testutil.Eventually(t, func() (err error) {
			if found, err = readTruth(t.Context(), plane); err != nil {
				return err
			}
			return equal(found, h.ask(question{}))
		})
		if len(found.wanted) == 0 {
			t.Fatal("there is no tenant, so the comparison showed nothing")
		}
		used := h.ask(question{Measure: true}).Usage
		samples = append(samples, used)
		fmt.Printf("%5d %7d %7d %8d", len(samples), changes.total, len(found.tenants), len(found.bindings))
		for _, resource := range resources {
			fmt.Printf(" %10d", used[resource.name])
		}
		fmt.Println()
	}

	fmt.Printf("%d kills of the API server; changes: %v\n", len(samples), changes.counts)
	checkFaultsStruck(t, h.ask(question{}))
	warm := samples[warmUpRounds:]
	third := max(2, len(warm)/3)
	testutil.Check(t, flat(warm[:third], warm[len(warm)-third:]))
	fmt.Println("equal to the cluster after every round, and flat")
}

func setUp(t *testing.T, seed uint64) (*cluster.Cluster, *host) {
	plane, err := cluster.Start(cluster.Options{})
	testutil.Check(t, err)
	t.Cleanup(func() { testutil.Check(t, plane.Close()) })
	testutil.Check(t, plane.InstallChart(t.Context(), cluster.Values{"removal": cluster.Values{"revokeAfterSeconds": 1}}))
	config := hostConfig{Seed: seed, Kubeconfigs: map[nswatch.Role]string{}}
	for _, role := range []nswatch.Role{nswatch.RoleExecutor, nswatch.RoleRouter} {
		config.Kubeconfigs[role], err = plane.ServiceAccountKubeconfig(t.Context(), cluster.FissionNamespace, "fission-"+string(role))
		testutil.Check(t, err)
	}
	h := startHost(t, config)
	h.ask(question{})
	return plane, h
}

// kill restarts the API server. A frozen host also misses changes from before
// the restart, which no watch can replay: it has to find them in a list.
func kill(t *testing.T, h *host, changes *churn, frozen bool) {
	if frozen {
		testutil.Check(t, h.command.Process.Signal(syscall.SIGSTOP))
		changes.run(halfRound / 3)
	}
	testutil.Check(t, changes.plane.RestartAPIServer())
	if frozen {
		testutil.Check(t, h.command.Process.Signal(syscall.SIGCONT))
	}
}

// checkFaultsStruck fails a run that was too gentle to show anything.
func checkFaultsStruck(t *testing.T, last report) {
	for _, role := range slices.Sorted(maps.Keys(last.Roles)) {
		state, events := last.Roles[role], 0
		struck := map[string]int{}
		for name, belief := range state.Subscribers {
			events += belief.Events
			if faults[name] != nil {
				struck[name] = belief.Faults
			}
		}
		fmt.Printf("%s: %d deliveries, %d relists; faults: %v\n", role, events, state.Status.Relists, struck)
		if state.Status.Relists == 0 || slices.Min(slices.Collect(maps.Values(struck))) == 0 {
			t.Errorf("%s: a kind of fault never struck", role)
		}
	}
}
