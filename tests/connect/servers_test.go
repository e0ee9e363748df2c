package connect_test

import (
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"nswatch-tests/internal/testutil"
)

// scene is one client's view of the world: servers on loopback that note what reaches them.
type scene struct {
	*testing.T
	dir string

	mu sync.Mutex
	// login is how the first request identified itself, and route is the proxy that it came through.
	login, route string
}

func (s *scene) note(field *string, what string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if *field == "" {
		*field = what
	}
}

func (s *scene) start(handler http.HandlerFunc, config *tls.Config) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.Cleanup(server.Close)
	if server.TLS = config; config == nil {
		server.Start()
	} else {
		server.StartTLS()
	}
	return server
}

// apiServer has no objects. Without a certificate it speaks plain HTTP.
func (s *scene) apiServer(certificate *identity) *httptest.Server {
	var config *tls.Config
	if certificate != nil {
		config = certificate.serving()
		config.ClientAuth = tls.RequestClientCert
	}
	return s.start(func(w http.ResponseWriter, r *http.Request) {
		login := r.Header.Get("Authorization")
		if r.TLS != nil && len(r.TLS.PeerCertificates) > 0 {
			login += "certificate " + r.TLS.PeerCertificates[0].Subject.CommonName
		}
		if login == "" {
			login = "anonymous"
		}
		if as := r.Header.Get("Impersonate-User"); as != "" {
			login += " as " + as
		}
		s.note(&s.login, login)
		http.NotFound(w, r)
	}, config)
}

// relay leads to the one server of the test's own, whatever the client has asked for.
func relay(client net.Conn, server *httptest.Server) {
	defer func() { _ = client.Close() }()
	upstream, err := net.Dial("tcp", server.Listener.Addr().String())
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(upstream, client)
		_ = upstream.Close()
	}()
	_, _ = io.Copy(client, upstream)
}

// httpProxy returns its address.
func (s *scene) httpProxy(server *httptest.Server, config *tls.Config) string {
	return s.start(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Set("Authorization", r.Header.Get("Proxy-Authorization"))
		user, password, _ := r.BasicAuth()
		s.note(&s.route, fmt.Sprintf("proxy(%s:%s)", user, password))
		if client, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
			relay(client, server)
		}
	}, config).Listener.Addr().String()
}

// socksProxy speaks RFC 1928, and RFC 1929 if it asks for a login. It returns its address.
func (s *scene) socksProxy(server *httptest.Server, asksForLogin bool) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testutil.Check(s.T, err)
	s.Cleanup(func() { _ = listener.Close() })
	serve := func(client net.Conn) {
		read := func(count byte) []byte {
			bytes := make([]byte, count)
			_ = binary.Read(client, binary.BigEndian, bytes) // A broken handshake fails the client.
			return bytes
		}
		var user, password []byte
		if read(read(2)[1]); asksForLogin {
			_, _ = client.Write([]byte{5, 2})
			user = read(read(2)[1])
			password = read(read(1)[0])
			_, _ = client.Write([]byte{1, 0})
		} else {
			_, _ = client.Write([]byte{5, 0})
		}
		const byName = 3
		if read(4)[3] == byName {
			read(read(1)[0] + 2)
		} else {
			read(6)
		}
		s.note(&s.route, fmt.Sprintf("socks(%s:%s)", user, password))
		_, _ = client.Write([]byte{5, 0, 0, 1, 0, 0, 0, 0, 0, 0})
		relay(client, server)
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go serve(client)
		}
	}()
	return listener.Addr().String()
}
