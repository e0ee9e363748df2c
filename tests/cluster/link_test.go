package cluster_test

import (
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"nswatch-tests/internal/testutil"
)

// link is a way to the API server that a test can cut, while it goes on changing the cluster.
type link struct {
	url string

	mu          sync.Mutex
	down        bool
	connections []net.Conn
}

func newLink(t *testing.T) *link {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testutil.Check(t, err)
	l := &link{url: "https://" + listener.Addr().String()}
	t.Cleanup(func() {
		_ = listener.Close()
		l.cut()
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			l.connect(client)
		}
	}()
	return l
}

func (l *link) connect(client net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.down {
		_ = client.Close()
		return
	}
	server, err := net.Dial("tcp", strings.TrimPrefix(plane.Admin.Host, "https://"))
	if err != nil {
		_ = client.Close()
		return
	}
	l.connections = append(l.connections, client, server)
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go pipe(client, server)
	go pipe(server, client)
}

func (l *link) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = true
	for _, connection := range l.connections {
		_ = connection.Close()
	}
	l.connections = nil
}

func (l *link) mend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = false
}
