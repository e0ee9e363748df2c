package calls

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"nswatch/internal/backoff"
)

// unwindTime is how long a handler gets to return once its call has been cut off.
const unwindTime = 2 * time.Second

// Drain stops servers so that their calls end, and are counted, before the
// process flushes its billing events and exits. The zero value is ready for use.
type Drain struct {
	stopping atomic.Bool
	running  atomic.Int64

	mu      sync.Mutex
	servers []drained
}

type drained struct {
	*http.Server
	cancelCalls context.CancelFunc
}

// Add takes a server that has its Handler, and does not serve yet.
func (d *Drain) Add(server *http.Server) {
	cutOff, cancel := context.WithCancel(context.Background())
	handler, base := server.Handler, server.BaseContext
	server.BaseContext = func(listener net.Listener) context.Context {
		if base == nil {
			return cutOff
		}
		ctx, cancel := context.WithCancel(base(listener))
		context.AfterFunc(cutOff, cancel)
		return ctx
	}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		d.running.Add(1)
		defer d.running.Add(-1)
		// Closing an idle connection could cross the client's next call, so the client is told to close it.
		if d.stopping.Load() && r.Header.Get("Upgrade") == "" {
			w.Header().Set("Connection", "close")
		}
		handler.ServeHTTP(w, r)
	})
	d.mu.Lock()
	defer d.mu.Unlock()
	d.servers = append(d.servers, drained{server, cancel})
}

// Stop goes on accepting calls for linger, since a pod gets SIGTERM before its
// Service stops sending it any. It then waits for the calls under way, until ctx
// ends. It cuts off those that are left, and upgraded connections, and gives their
// handlers two seconds to return. The error says if a call was cut off by ctx, or is still running.
func (d *Drain) Stop(ctx context.Context, linger time.Duration) error {
	d.stopping.Store(true)
	d.mu.Lock()
	servers := slices.Clone(d.servers)
	d.mu.Unlock()
	if len(servers) == 0 {
		return nil
	}
	backoff.Sleep(ctx, linger)

	var shutdowns sync.WaitGroup
	for _, server := range servers {
		// What matters of a failure shows in the count below.
		shutdowns.Go(func() { _ = server.Shutdown(ctx) })
	}
	shutdowns.Wait()
	var err error
	if left := d.running.Load(); left > 0 && ctx.Err() != nil {
		err = fmt.Errorf("cut off %d calls that had not ended: %w", left, ctx.Err())
	}
	for _, server := range servers {
		// First, so that no caller takes a cancelled handler's last words for the answer.
		_ = server.Close()
		server.cancelCalls()
	}
	for deadline := time.Now().Add(unwindTime); d.running.Load() > 0; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			return fmt.Errorf("%d calls were cut off and have not ended, so they are not counted", d.running.Load())
		}
	}
	return err
}
