package main

import (
	"runtime"
	"slices"
	"sync"
	"time"

	"nswatch"
	"nswatch/native"
)

const readRounds = 15

type reader interface {
	IsTenant(name string) bool
	Snapshot() []string
}

// lockedMap is what the fork keeps.
type lockedMap struct {
	mu    sync.RWMutex
	names map[string]string
}

func (m *lockedMap) IsTenant(name string) bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	_, found := m.names[name]
	return found
}

func (m *lockedMap) Snapshot() []string {
	m.mu.RLock()
	defer m.mu.RUnlock()
	names := make([]string, 0, len(m.names))
	for name := range m.names {
		names = append(names, name)
	}
	slices.Sort(names)
	return names
}

func timeEach(count int, unit time.Duration, work func(i int)) float64 {
	start := time.Now()
	for i := range count {
		work(i)
	}
	return float64(time.Since(start)) / float64(unit) / float64(count)
}

func (b *bench) reads() {
	manager, _, err := native.OpenInjected(nswatch.Options{IgnoreEnv: true})
	check(err)
	defer func() { check(manager.Close()) }()
	peer, names := &lockedMap{names: map[string]string{}}, make([]string, tenants)
	for i := range names {
		names[i] = tenant(i).Name
		peer.names[tenant(i).Name] = names[i]
		must(manager.AddNamespace(names[i]))
	}

	var lookups, snapshots, afterChange [2]samples
	for range readRounds {
		for side, r := range []reader{manager, peer} {
			snapshot := func(int) { runtime.KeepAlive(r.Snapshot()) }
			lookups[side] = append(lookups[side], timeEach(1_000_000, time.Nanosecond, func(i int) { runtime.KeepAlive(r.IsTenant(names[i%tenants])) }))
			check(manager.DispatchAdd(b.ctx, "passing"), manager.DispatchRemove(b.ctx, "passing"))
			afterChange[side] = append(afterChange[side], timeEach(1, time.Microsecond, snapshot))
			snapshots[side] = append(snapshots[side], timeEach(20, time.Microsecond, snapshot))
		}
	}
	row("membership among 10,000, beside a locked map", "ns", lookups[0], lookups[1], 50, 2)
	row("sorted snapshot, beside a locked map", "us", snapshots[0], snapshots[1], 50, 2)
	row("the same, right after a change", "us", afterChange[0], afterChange[1], 50, 2)
}
