package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	probeCommand = "probe"
	tenants      = 10_000
	syncRounds   = 61
)

// tenant has three labels and one annotation. The label "first" picks one alone.
func tenant(number int) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name:        fmt.Sprintf("tenant-%06d", number),
		Labels:      map[string]string{"fission.io/managed": "true", "managed-by": "fission-console", "first": strconv.FormatBool(number == 0)},
		Annotations: map[string]string{"example.com/owner": fmt.Sprintf("owner-%06d@example.com", number)},
	}}
}

type reading struct{ Millis, ResidentMB, PeakMB float64 }

// probe runs in a process of its own, and reports once its contender has heard of count tenants.
func probe(name, kubeconfig, count string) {
	selector := "fission.io/managed=true"
	// One tenant rather than none, so that the baseline has run the same code.
	if count == "1" {
		selector += ",first=true"
	}
	var left atomic.Int64
	left.Store(int64(must(strconv.Atoi(count))))
	done, start := make(chan struct{}), time.Now()
	contenders[name](context.Background(), kubeconfig, selector, func(bool) {
		if left.Add(-1) == 0 {
			close(done)
		}
	})
	<-done
	took := time.Since(start)
	// Garbage is not counted against either side; the peak shows it.
	debug.FreeOSMemory()
	check(json.NewEncoder(os.Stdout).Encode(reading{took.Seconds() * 1000, megabytes("VmRSS:"), megabytes("VmHWM:")}))
}

func megabytes(field string) float64 {
	_, rest, _ := strings.Cut(string(must(os.ReadFile("/proc/self/status"))), field)
	return must(strconv.ParseFloat(strings.Fields(rest)[0], 64)) * 1024 / 1e6
}

// series holds one contender's times, and its memory over that with one tenant.
type series struct{ millis, gained, peak samples }

func (s *series) measure(ctx context.Context, name string, kubeconfig func(count int) string, count int) {
	run := func(count int) (r reading) {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
		defer cancel()
		command := exec.CommandContext(ctx, must(os.Executable()), probeCommand, name, kubeconfig(count), strconv.Itoa(count))
		command.Stderr = os.Stderr
		check(json.Unmarshal(must(command.Output()), &r))
		return r
	}
	base, full := run(1), run(count)
	s.millis = append(s.millis, full.Millis)
	s.gained = append(s.gained, full.ResidentMB-base.ResidentMB)
	s.peak = append(s.peak, full.PeakMB-base.PeakMB)
}

// inParallel calls work with each number below count, sixteen at a time.
func inParallel(count int, work func(number int)) {
	const workers = 16
	var running sync.WaitGroup
	for worker := range workers {
		running.Go(func() {
			for number := worker; number < count; number += workers {
				work(number)
			}
		})
	}
	running.Wait()
}

// createTenants adds tenants to the shared control plane until it has this many.
func (b *bench) createTenants(count int) {
	inParallel(count-b.tenants, func(number int) {
		must(b.plane.Client.CoreV1().Namespaces().Create(b.ctx, tenant(b.tenants+number), metav1.CreateOptions{}))
	})
	b.tenants = max(b.tenants, count)
}

func (b *bench) firstSync() {
	b.createTenants(tenants)
	var ours, informer series
	names, all := []string{"nswatch", "informer"}, []*series{&ours, &informer}
	random := rand.New(rand.NewPCG(1, 1))
	kubeconfig := func(int) string { return b.kubeconfig }
	for range syncRounds {
		// In a random order, so that the server's own collections fall on both alike.
		for _, turn := range random.Perm(len(names)) {
			all[turn].measure(b.ctx, names[turn], kubeconfig, tenants)
		}
	}
	row("first sync of 10,000, beside an informer", "ms", ours.millis, informer.millis, 50, 1)
	row("memory gained by 10,000, beside an informer", "MB", ours.gained, informer.gained, 50, 1.0/3)
	row("the same at its peak", "MB", ours.peak, informer.peak, 50, 0)
}
