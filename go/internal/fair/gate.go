package fair

import (
	"context"
	"sync"
)

// Gate lets only some of each tenant's goroutines through at once. In front of something
// that serves in order of arrival, it makes tenants take turns. The zero value is ready.
type Gate struct {
	mu    sync.Mutex
	doors map[string]*door
}

type door struct {
	inside chan struct{}
	users  int
}

// Enter waits until fewer than share are inside. A new share counts once the tenant has been idle.
func (g *Gate) Enter(ctx context.Context, tenant string, share int) (leave func(), _ error) {
	g.mu.Lock()
	if g.doors == nil {
		g.doors = map[string]*door{}
	}
	if g.doors[tenant] == nil {
		g.doors[tenant] = &door{inside: make(chan struct{}, share)}
	}
	d := g.doors[tenant]
	d.users++
	g.mu.Unlock()

	forget := func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if d.users--; d.users == 0 {
			delete(g.doors, tenant)
		}
	}
	select {
	case d.inside <- struct{}{}:
		return func() { <-d.inside; forget() }, nil
	case <-ctx.Done():
		forget()
		return func() {}, ctx.Err()
	}
}
