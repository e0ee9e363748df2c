package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"nswatch-tests/internal/cluster"
)

const (
	labelsEach = 2500
	warmUp     = 50
	restarts   = 3
)

// listener is a contender that hears only of the namespace and label value with its name.
type listener struct {
	name  string
	heard chan time.Time
	took  samples
}

func (b *bench) listen(ctx context.Context, key string, names ...string) []*listener {
	var all []*listener
	for _, name := range names {
		l := &listener{name: key + "-" + name, heard: make(chan time.Time, 1)}
		must(b.plane.CreateNamespace(ctx, l.name, nil))
		contenders[name](ctx, b.kubeconfig, key+"="+l.name, func(bool) { l.heard <- time.Now() })
		all = append(all, l)
	}
	return all
}

// millisUntilHeard waits for the next event.
func (l *listener) millisUntilHeard(start time.Time) float64 {
	select {
	case at := <-l.heard:
		return at.Sub(start).Seconds() * 1000
	case <-time.After(2 * cluster.Patience):
		check(errors.New(l.name + " heard nothing"))
		return 0
	}
}

func (b *bench) setLabel(l *listener, key string, value any) {
	check(b.plane.PatchLabels(b.ctx, l.name, map[string]any{key: value}))
}

// latency gives the contenders turns in a random order, so that they meet the
// same noise and never compete for a core.
func (b *bench) latency() {
	ctx, stop := context.WithCancel(b.ctx)
	defer stop()
	all := b.listen(ctx, "latency", "nswatch", "watch", "informer")
	random := rand.New(rand.NewPCG(1, 1))
	for round := range warmUp + labelsEach {
		for _, turn := range random.Perm(len(all)) {
			l, start := all[turn], time.Now()
			b.setLabel(l, "latency", l.name)
			if took := l.millisUntilHeard(start); round >= warmUp {
				l.took = append(l.took, took)
			}
			b.setLabel(l, "latency", nil)
			l.millisUntilHeard(start)
		}
	}
	row("label to handler, p50, beside a bare watch", "ms", all[0].took, all[1].took, 50, 1.15)
	row("label to handler, p99, beside a bare watch", "ms", all[0].took, all[1].took, 99, 1.15)
	row("label to handler, p50, beside an informer", "ms", all[0].took, all[2].took, 50, 1)
	row("label to handler, p99, beside an informer", "ms", all[0].took, all[2].took, 99, 1)
}

// restart times from the API server being ready again to a change reaching the handler.
func (b *bench) restart() {
	ctx, stop := context.WithCancel(b.ctx)
	defer stop()
	all := b.listen(ctx, "restart", "nswatch", "informer")
	change := func(round int) {
		start := time.Now()
		for _, l := range all {
			b.setLabel(l, "restart", []any{l.name, nil}[round%2])
		}
		for _, l := range all {
			l.took = append(l.took, l.millisUntilHeard(start))
		}
	}
	change(0)
	for round := range restarts {
		check(b.plane.RestartAPIServer())
		change(round + 1)
	}
	row("back after an API server restart, worst, beside an informer", "ms", all[0].took[1:], all[1].took[1:], 99, 0)
}
