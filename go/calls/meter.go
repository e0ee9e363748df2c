package calls

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"

	"nswatch"
)

// meter notes one call's status, and counts the bytes of its bodies as they pass.
type meter struct {
	http.ResponseWriter
	// caller ends when the caller hangs up.
	caller context.Context
	status int
	// A proxy copies in goroutines of its own, which can outlast the call.
	in, out atomic.Uint64
	// refusal takes the place of the answer, if it is set before that begins.
	refusal              atomic.Pointer[nswatch.Verdict]
	isRefused, hasHungUp bool
}

// statusHungUp is what proxies log for a caller that left before any answer.
const statusHungUp = 499

type meterKey struct{}

// Refuse has the call of a request's context answered with a refusal, in place of whatever
// the handler behind Handler goes on to write. Such a call is not billed.
func Refuse(ctx context.Context, refusal nswatch.Verdict) {
	if m, isMetered := ctx.Value(meterKey{}).(*meter); isMetered {
		m.refusal.Store(&refusal)
	}
}

func (m *meter) result(unanswered int) nswatch.CallResult {
	if m.hasHungUp || m.status == 0 && m.caller.Err() != nil {
		return nswatch.CallResult{Status: statusHungUp, BytesIn: m.in.Load(), Refused: m.isRefused}
	}
	return nswatch.CallResult{Status: cmp.Or(m.status, unanswered), BytesIn: m.in.Load(), BytesOut: m.out.Load(), Refused: m.isRefused}
}

// answer notes the status of an answer that begins, and reports whether the handler's own is sent.
func (m *meter) answer(status int) bool {
	if m.status != 0 {
		return !m.isRefused
	}
	m.status, m.hasHungUp = status, m.caller.Err() != nil
	m.Header().Del(RefusedHeader)
	if refusal := m.refusal.Load(); refusal != nil {
		m.status, m.isRefused = refusal.Status, true
		refuse(m.ResponseWriter, *refusal)
	}
	return !m.isRefused
}

func (m *meter) WriteHeader(status int) {
	// Any other 1xx comes before the answer.
	if status < http.StatusOK && status != http.StatusSwitchingProtocols || m.answer(status) {
		m.ResponseWriter.WriteHeader(status)
	}
}

func (m *meter) Write(data []byte) (int, error) {
	if !m.answer(http.StatusOK) {
		return len(data), nil
	}
	n, err := m.ResponseWriter.Write(data)
	m.out.Add(uint64(n))
	return n, err
}

func (m *meter) Unwrap() http.ResponseWriter { return m.ResponseWriter }

func (m *meter) Flush() { _ = m.FlushError() }

func (m *meter) FlushError() error {
	m.answer(http.StatusOK)
	return http.NewResponseController(m.ResponseWriter).Flush()
}

func (m *meter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(m.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	m.answer(http.StatusSwitchingProtocols)
	return meteredConn{conn, m}, buffers, nil
}

// request returns a copy, since the server looks at the type of its own request's body.
func (m *meter) request(r *http.Request) *http.Request {
	metered := r.WithContext(context.WithValue(r.Context(), meterKey{}, m))
	if r.Body != nil && r.Body != http.NoBody {
		metered.Body = meteredBody{r.Body, m, r.Trailer}
	}
	return metered
}

type meteredBody struct {
	io.ReadCloser
	meter   *meter
	trailer http.Header
}

func (b meteredBody) Read(data []byte) (int, error) {
	n, err := b.ReadCloser.Read(data)
	b.meter.in.Add(uint64(n))
	if err != nil {
		// The trailers have only now come in.
		removeOurs(b.trailer)
	}
	return n, err
}

type meteredConn struct {
	net.Conn
	meter *meter
}

func (c meteredConn) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	c.meter.in.Add(uint64(n))
	return n, err
}

func (c meteredConn) Write(data []byte) (int, error) {
	n, err := c.Conn.Write(data)
	c.meter.out.Add(uint64(n))
	return n, err
}

// CloseWrite lets a proxy pass on that the function has finished sending.
func (c meteredConn) CloseWrite() error {
	if conn, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return errors.ErrUnsupported
}
