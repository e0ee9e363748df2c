package router

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"nswatch"
	"nswatch/internal/backoff"
)

// cutEvery is how often the tenants that have open calls are looked at.
const cutEvery = time.Second

// openCalls are those that have been admitted and have not ended, upgraded connections included.
type openCalls struct {
	mu       sync.Mutex
	byTenant map[string]map[*openCall]bool
}

type openCall struct {
	cancel context.CancelFunc
	// connection carries only this call, since the router speaks HTTP/1.
	connection net.Conn
	// uid is its tenant's, from the first look.
	uid string
}

type connectionKey struct{}

func noteConnections(server *http.Server) {
	before := server.ConnContext
	server.ConnContext = func(ctx context.Context, connection net.Conn) context.Context {
		if before != nil {
			ctx = before(ctx, connection)
		}
		return context.WithValue(ctx, connectionKey{}, connection)
	}
}

func (o *openCalls) track(tenant string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		ctx, cancel := context.WithCancel(request.Context())
		defer cancel()
		call := &openCall{cancel: cancel}
		call.connection, _ = ctx.Value(connectionKey{}).(net.Conn)
		o.mu.Lock()
		if o.byTenant[tenant] == nil {
			o.byTenant[tenant] = map[*openCall]bool{}
		}
		o.byTenant[tenant][call] = true
		o.mu.Unlock()
		defer func() {
			o.mu.Lock()
			defer o.mu.Unlock()
			delete(o.byTenant[tenant], call)
		}()
		next.ServeHTTP(w, request.WithContext(ctx))
	})
}

// tenants also forgets those that have no call.
func (o *openCalls) tenants() (names []string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for name, calls := range o.byTenant {
		if len(calls) > 0 {
			names = append(names, name)
		} else {
			delete(o.byTenant, name)
		}
	}
	return names
}

// cutOffStopped ends the calls of each tenant that is suspended, has left or has been made anew.
func (r *Router) cutOffStopped() {
	for backoff.Sleep(r.Stopped, cutEvery) {
		for _, name := range r.open.tenants() {
			tenant, err := r.Manager.Record(name)
			if err == nil || errors.Is(err, nswatch.ErrNotFound) {
				r.open.cutOff(name, tenant.UID, tenant.Suspended || !r.Manager.IsTenant(name))
			}
		}
	}
}

func (o *openCalls) cutOff(tenant, uid string, isStopped bool) {
	var connections []net.Conn
	var cancels []context.CancelFunc
	o.mu.Lock()
	for call := range o.byTenant[tenant] {
		if call.uid == "" {
			call.uid = uid
		}
		if isStopped || call.uid != uid {
			connections, cancels = append(connections, call.connection), append(cancels, call.cancel)
			delete(o.byTenant[tenant], call)
		}
	}
	o.mu.Unlock()
	for i, connection := range connections {
		// A cancel alone would not end a write to a caller that does not read.
		if connection != nil {
			_ = connection.Close()
		}
		cancels[i]()
	}
}
