package cluster

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"sync/atomic"

	"k8s.io/client-go/rest"
)

// Proxy stands before the API server, on loopback and with its certificate.
// CloseClientConnections resets what runs through it.
type Proxy struct {
	*httptest.Server
	// Connections counts those that clients have made.
	Connections atomic.Int64
}

// StartProxy passes each request on, unless failure gives it an HTTP status. A 429 asks for a pause of one second.
func (c *Cluster) StartProxy(failure func(*http.Request) int) (*Proxy, error) {
	target, err := url.Parse(c.Admin.Host)
	if err != nil {
		return nil, err
	}
	certificate, err := tls.LoadX509KeyPair(filepath.Join(c.Dir, "certs", "apiserver.crt"), filepath.Join(c.Dir, "certs", "apiserver.key"))
	if err != nil {
		return nil, err
	}
	quiet := log.New(io.Discard, "", 0)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.FlushInterval, forward.ErrorLog = -1, quiet
	// It has no credentials of its own, so each request keeps its account's rights.
	if forward.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(c.Admin)); err != nil {
		return nil, err
	}

	p := &Proxy{Server: httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		code := failure(r)
		if code == 0 {
			forward.ServeHTTP(w, r)
			return
		}
		if code == http.StatusTooManyRequests {
			w.Header().Set("Retry-After", "1")
		}
		http.Error(w, http.StatusText(code), code)
	}))}
	p.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2", "http/1.1"}}
	p.EnableHTTP2, p.Config.ErrorLog = true, quiet
	p.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			p.Connections.Add(1)
		}
	}
	p.StartTLS()
	return p, nil
}

// Close ends the proxy, and the watches that run through it.
func (p *Proxy) Close() {
	_ = p.Listener.Close() // Server.Close closes it again.
	p.CloseClientConnections()
	p.Server.Close()
}
