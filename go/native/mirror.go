package native

// #include "bridge.h"
import "C"

import (
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"nswatch"
)

// mirror is Go's copy of the snapshot, so that a request never waits for the core.
//
// A goroutine keeps it current. Whatever else tells a caller of a change catches
// up first, so no caller ever sees the mirror behind what it already knows.
type mirror struct {
	handle C.uint64_t

	catchingUp sync.Mutex
	updating   sync.Mutex
	generation atomic.Uint64

	mu    sync.RWMutex
	names map[string]struct{}
	// sorted is nil until the first Snapshot after a change.
	sorted atomic.Pointer[[]string]
}

func (m *mirror) IsTenant(name string) bool {
	m.mu.RLock()
	_, found := m.names[name]
	m.mu.RUnlock()
	return found
}

func (m *mirror) Snapshot() []string {
	if sorted := m.sorted.Load(); sorted != nil {
		return slices.Clone(*sorted)
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	sorted := slices.AppendSeq(make([]string, 0, len(m.names)), maps.Keys(m.names))
	slices.Sort(sorted)
	m.sorted.Store(&sorted)
	return slices.Clone(sorted)
}

func (m *mirror) SnapshotWithOptions(options ...nswatch.SnapshotOption) []string {
	return nswatch.ApplySnapshotOptions(m.Snapshot(), options...)
}

// follow keeps the mirror current until the core ends, and returns why it did.
func (m *mirror) follow() (err error) {
	for err == nil {
		err = m.fetch(C.NSW_FOREVER)
	}
	return err
}

// catchUp brings the mirror to the core's present. A closed core leaves it as it is.
func (m *mirror) catchUp() { m.catchUpTo(math.MaxUint64) }

// catchUpTo does so only if the mirror is behind a generation.
func (m *mirror) catchUpTo(generation uint64) {
	if m.generation.Load() >= generation {
		return
	}
	// After a long list many handlers arrive at once, and one copy will do for all.
	m.catchingUp.Lock()
	defer m.catchingUp.Unlock()
	if m.generation.Load() < generation {
		_ = m.fetch(0)
	}
}

func (m *mirror) fetch(timeout C.uint32_t) error {
	since := C.uint64_t(m.generation.Load())
	return withResult(&arguments{}, func(result *C.uint64_t, err *C.nsw_error) C.nsw_status {
		return C.nsw_changes(m.handle, since, timeout, result, err)
	}, m.apply)
}

// apply takes changes from any generation up to the mirror's own: they say what
// each name is now, so repeating some does no harm.
func (m *mirror) apply(changes object) {
	m.updating.Lock()
	defer m.updating.Unlock()
	generation := changes.number(C.NSW_FIELD_GENERATION)
	if generation <= m.generation.Load() {
		return
	}
	joined, left := changes.texts(C.NSW_FIELD_TENANTS), changes.texts(C.NSW_FIELD_LEFT)
	whole := changes.number(C.NSW_FIELD_WHOLE) != 0

	m.mu.Lock()
	defer m.mu.Unlock()
	if whole {
		m.names = make(map[string]struct{}, len(joined))
	}
	for _, name := range left {
		delete(m.names, name)
	}
	for _, name := range joined {
		m.names[name] = struct{}{}
	}
	m.sorted.Store(nil)
	m.generation.Store(generation)
}
