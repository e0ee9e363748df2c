package soak

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"nswatch-tests/internal/testutil"
)

// usage holds what a process has of each resource.
type usage map[string]int

// resources says by how much each may differ, which is far less than a leak of
// one per tenant, and does not depend on the length of the run.
var resources = []struct {
	name  string
	slack int
}{
	{"core KiB", 256},
	{"Go KiB", 256},
	{"RSS KiB", 4096},
	{"threads", 4},
	{"fds", 3},
	{"goroutines", 3},
}

// lingering is how long an idle goroutine may wait for more work before it counts.
const lingering = 300 * time.Millisecond

func measure() (usage, error) {
	time.Sleep(lingering)
	runtime.GC() // The second collection, below, empties the pools.
	debug.FreeOSMemory()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return nil, err
	}
	descriptors, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return nil, err
	}
	used := usage{
		"core KiB":   nativeHeap() >> 10,
		"Go KiB":     int(memory.HeapAlloc >> 10),
		"fds":        len(descriptors),
		"goroutines": runtime.NumGoroutine(),
	}
	for name, field := range map[string]string{"RSS KiB": "RssAnon:", "threads": "Threads:"} {
		var amount int
		_, rest, _ := strings.Cut(string(status), field)
		if _, err := fmt.Sscan(rest, &amount); err != nil {
			return nil, fmt.Errorf("read %s in /proc/self/status: %w", field, err)
		}
		used[name] = amount
	}
	return used, nil
}

// flat compares the least of the early samples with the least of the late
// ones: a spike moves neither, and a leak lifts the second.
func flat(early, late []usage) error {
	var problems []error
	for _, resource := range resources {
		least := func(samples []usage) int {
			return slices.MinFunc(samples, func(a, b usage) int { return a[resource.name] - b[resource.name] })[resource.name]
		}
		if from, to := least(early), least(late); to > from+resource.slack {
			problems = append(problems, fmt.Errorf("%s grew from %d to %d, by more than %d", resource.name, from, to, resource.slack))
		}
	}
	return errors.Join(problems...)
}

func TestALeakOfEachResourceIsNoticed(t *testing.T) {
	before, err := measure()
	testutil.Check(t, err)
	testutil.Check(t, flat([]usage{before}, []usage{before}))

	leakNative(1 << 20)
	held := slices.Repeat([]byte{1}, 32<<20)
	for range 32 {
		file, err := os.Open(os.DevNull)
		testutil.Check(t, err)
		t.Cleanup(func() { testutil.Check(t, file.Close()) })
		locked := make(chan struct{})
		go func() {
			runtime.LockOSThread()
			close(locked)
			<-t.Context().Done()
		}()
		<-locked
	}
	after, err := measure()
	testutil.Check(t, err)
	runtime.KeepAlive(held)

	verdict := fmt.Sprint(flat([]usage{before}, []usage{after}))
	for _, resource := range resources {
		if !strings.Contains(verdict, resource.name+" grew") {
			t.Errorf("a leak of %s went unnoticed: %s", resource.name, verdict)
		}
	}
}
